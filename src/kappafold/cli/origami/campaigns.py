"""Options that the commands on labelled runs share."""

from collections.abc import Sequence
from typing import Annotated

from typer import Option

from kappafold.cli import lists

RUNS_HELP = "A stored campaign, or a sheet (CSV, xlsx) with a file column and a column for each label."
Trim = Annotated[
    Sequence[float] | None,
    lists.option(
        lists.numbers, "--trim", metavar="SECONDS", help="Drop this from each end of a run, or START,END."
    ),
]
Where = Annotated[
    list[str] | None,
    Option("--where", metavar="LABEL=A,B", help="Keep only the runs with these values. May be repeated."),
]


def wanted(where: Where) -> dict[str, list[str]]:
    """The values that --where lists for each label."""
    return {name: lists.names(text) for name, text in lists.pairs(where, "--where", "mass_g=3,16").items()}
