"""`atoll convert`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from atoll import conversion

from .options import selection_options


@click.command()
@click.argument("model", type=click.Path(path_type=Path))
@click.option("-o", "--output", type=click.Path(path_type=Path), help="The file to write.")
@click.option("--to", type=click.Choice(conversion.TARGETS), help="The target. [default: by the output's suffix]")
@selection_options
@click.option("--runtime", type=click.Choice(["litert", "micro"]), default="litert", help="What is to run a .tflite.")
@click.option("--max-list-size", type=click.IntRange(1), help="For StableHLO: room for a value that grows in a loop.")
@click.option("--pad-outputs", is_flag=True, help="For StableHLO: pad an output whose shape depends on data.")
@click.option("--raw", is_flag=True, help="Only translate between a file format and MLIR: run no pass.")
def convert(model: Path, output: Path | None, to: str | None, **options: Any) -> None:
    """Converts a SavedModel or GraphDef.

    \b
      atoll convert saved_model/ -o model.tflite
      atoll convert graph.pb -o model.tflite --inputs image --outputs logits
      atoll convert saved_model/ -o model.mlir --input-shape x=1,128,9
      atoll convert saved_model/ --to mlir
    """
    if output is None and to != "mlir":
        raise click.UsageError("Name the file to write with -o.")
    result = conversion.convert(model, output, to=to, **options)
    click.echo(result if output else result.data, nl=bool(output))
