"""`origami convert`."""

from pathlib import Path
from typing import Annotated

import typer

from kappafold.cli import options
from kappafold.cli.origami import inputs
from kappafold.cli.origami.summary import show_summary

app = typer.Typer()


@app.command()
def convert(
    file: Annotated[Path, typer.Argument(help="A table, MATLAB file, tracker's export or recording.")],
    output: options.OptionalOutput = None,
    format: inputs.Format = None,
    fps: inputs.Fps = None,
    unit: inputs.Unit = None,
    up: inputs.Up = None,
    variable: inputs.Variable = None,
    camera: inputs.Camera = None,
    drive: inputs.Drive = None,
    min_likelihood: inputs.MinLikelihood = 0.6,
    scale: inputs.Scale = None,
    max_gap_s: inputs.FillGaps = 0.0,
    json: options.Json = False,
    force: options.Force = False,
) -> None:
    """Read marker positions from another program, summarise them, and write HDF5, CSV or an OpenPRC file."""
    from kappafold import origami
    from kappafold.origami.io.read_run import Preparation
    from kappafold.origami.recording_files import checked_format

    preparation = Preparation.checked(scale, None, max_gap_s)
    if output:
        checked_format(output, format, force=force)
    recording = origami.load(
        file,
        fps=fps,
        unit=unit,
        up=up,
        variable=variable,
        camera=camera,
        drive=drive,
        min_likelihood=min_likelihood,
    )
    if scale or max_gap_s:
        recording = preparation.apply(recording, None, fps=fps)
    if output:
        recording.save(output, format=format, force=force)
    show_summary(file, recording, as_json=json)
