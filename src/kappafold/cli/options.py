"""Options that read alike in every command."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Option

written = partial(Option, writable=True, dir_okay=False)
"""Declares a `Path` option as a file that the command writes. It is claimed before the command starts."""
filled = partial(Option, writable=True)
"""Declares a `Path` option as a folder to write into, or as a name that the library claims itself."""

Output = Annotated[Path, written("--output", "-o", help="The file to write.")]
OptionalOutput = Annotated[Path | None, written("--output", "-o", help="The file to write.")]
Force = Annotated[bool, Option("--force", help="Replace files that exist.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object for each input, a line each.")]
Csv = Annotated[Path | None, written("--csv", help="Write the results to this table.")]
Report = Annotated[Path | None, written("--report", help="Write an HTML report to this file.")]
Seed = Annotated[int, Option("--seed", min=0, help="Seed of the random numbers.")]
Quick = Annotated[bool, Option("--quick", help="A small run that shows the steps, not the figures.")]
Workers = Annotated[int | None, Option("--workers", min=1, help="Jobs at once. Default: one for each core.")]
Scheduler = Annotated[
    str | None, Option("--scheduler", metavar="ADDRESS", help="Run on the Dask cluster at this address.")
]
Device = Annotated[str, Option("--device", help="cpu, cuda or cuda:N.")]
