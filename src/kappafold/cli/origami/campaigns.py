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
Exclude = Annotated[
    Sequence[str], lists.option(lists.names, "--exclude", help="Leave out these markers or channels.")
]
Channels = Annotated[
    bool,
    Option(
        "--channels",
        help="Read tables as plain channels, even with x and y in their titles.",
        rich_help_panel="Reading",
    ),
]
Where = Annotated[
    list[str] | None,
    Option("--where", metavar="LABEL=A,B", help="Keep only the runs with these values. May be repeated."),
]


def wanted(where: Where) -> dict[str, list[str]]:
    """The values that --where lists for each label."""
    return {name: lists.names(text) for name, text in lists.pairs(where, "--where", "mass_g=3,16").items()}
