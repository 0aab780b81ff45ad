"""Runs many random programs, or shrinks one that fails."""

import functools
from collections import Counter

import click

import tests.conftest  # noqa: F401

from .check import CHECKS, outcomes, share_of_checks
from .programs import program, smallest


@click.group(help=__doc__)
def main():
    pass


@main.command()
@click.argument("first", type=int)
@click.argument("stop", type=int)
@click.option("--share", default=1, help="Gives each check but LiteRT's only one program in so many.")
def run(first, stop, share):
    """Checks the programs of the seeds from FIRST up to STOP."""
    counts, faults = Counter(), 0
    for seed in range(first, stop):
        for outcome in outcomes(program(seed), share_of_checks(seed, share)):
            counts[outcome.check, outcome.verdict] += 1
            faults += outcome.is_fault
            click.echo(f"{seed} {outcome.check} {outcome.verdict} {' '.join(outcome.message.split())[:400]}")
    for (check, verdict), count in sorted(counts.items()):
        click.echo(f"{check} {verdict}: {count}")
    raise SystemExit(bool(faults))


@main.command()
@click.argument("seed", type=int)
def show(seed):
    """Prints a program."""
    click.echo(program(seed))


@main.command()
@click.argument("seed", type=int)
@click.argument("check", type=click.Choice(list(CHECKS)))
def shrink(seed, check):
    """Prints the smallest part of a program for which CHECK ends as it does for the whole."""
    verdict = functools.cache(lambda source: outcomes(source, [check])[0].verdict)
    click.echo(smallest(seed, lambda source: verdict(source) == verdict(program(seed))))


if __name__ == "__main__":
    main()
