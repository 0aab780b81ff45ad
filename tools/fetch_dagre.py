"""Fetches dagre, which lays out `atoll view`'s graphs, with npm. Run it after changing the version here."""

import subprocess
import tarfile
import tempfile
from pathlib import Path

PACKAGE = "@dagrejs/dagre@3.1.5"
STATIC = Path(__file__).parents[1] / "src" / "atoll" / "workbench" / "viewer" / "static"


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["npm", "pack", "--silent", PACKAGE], cwd=folder, check=True)
        with tarfile.open(next(Path(folder).iterdir())) as archive:
            notice, code = (
                archive.extractfile(f"package/{name}").read().decode() for name in ("LICENSE", "dist/dagre.min.js")
            )
    # The notice goes into the script, so that each page carries it. The last lines point to files that are left out.
    code = code.partition("/*! For license information")[0]
    (STATIC / "dagre.min.js").write_text(f"/*! {PACKAGE}\n\n{notice.strip()}\n*/\n{code}", encoding="utf-8")


if __name__ == "__main__":
    main()
