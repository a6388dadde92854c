"""`origami convert`."""

from pathlib import Path
from typing import Annotated

import typer

from kappafold.cli import options
from kappafold.cli.groups import grouped
from kappafold.cli.origami import inputs
from kappafold.cli.origami.summary import show_summary

app = typer.Typer()


@app.command()
@grouped
def convert(
    file: Annotated[Path, typer.Argument(help="A table, MATLAB file, tracker's export or recording.")],
    reading: inputs.Reading,
    output: options.OptionalOutput = None,
    format: inputs.Format = None,
    scale: inputs.Scale = None,
    max_gap_s: inputs.FillGaps = None,
    json: options.Json = False,
    force: options.Force = False,
) -> None:
    """Read marker positions from another program, summarise them, and write HDF5, CSV or an OpenPRC file."""
    from kappafold import origami

    recording = origami.load(file, **vars(reading))
    if scale or max_gap_s:
        from kappafold.origami.preparation import Preparation

        recording = Preparation(scale=scale, max_gap_s=max_gap_s or 0).apply(recording)
    if output:
        recording.save(output, format=format, force=force)
    show_summary(file, recording, as_json=json)
