"""`micro predict`, and the command that makes its weights."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from kappafold import micro
from kappafold._core.errors import InputError, require_extra
from kappafold._core.progress import silent
from kappafold.cli import options
from kappafold.cli.micro import inputs
from kappafold.cli.terminal import progress_bar

app = typer.Typer()


@app.command()
def predict(
    images: inputs.Images,
    conductivity: inputs.Conductivity = None,
    boundary: inputs.Boundary = "auto",
    max_error: Annotated[
        str,
        Option(
            metavar="SHARE",
            help="How far the 95% interval may reach, as 0.01 or 1%, before the solver takes over; or none.",
        ),
    ] = "1%",
    model: Annotated[
        str | None, Option(metavar="FILE", help="A model from micro train. Default: the shipped one.")
    ] = None,
    spacing: Annotated[str | None, Option(metavar="Z,Y,X", help="A pixel's sides, if they differ.")] = None,
    as_json: options.Json = False,
    csv: options.Csv = None,
    force: options.Force = False,
    device: options.Device = "cpu",
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    threshold: inputs.Threshold = None,
    crop: inputs.Crop = None,
    shape: inputs.Shape = None,
    dtype: inputs.Dtype = None,
    array: inputs.Array = None,
    colour: inputs.Colour = None,
    each: inputs.Each = False,
) -> None:
    """A quick estimate of what solve gives, with its uncertainty. Where it is unsure, it solves."""
    from kappafold.cli.micro.predictions import PredictionView
    from kappafold.micro.solver.backends import torch_device

    paths = inputs.image_paths(images, each)
    inputs.check_outputs([csv], [*paths, *([Path(model)] if model else [])], force=force)
    given = inputs.parse_conductivity(conductivity)
    sides = None if spacing is None else inputs.parse_numbers(spacing, "--spacing")
    estimate = partial(
        micro.predict_many, max_error=_parse_share(max_error), model=model, spacing=sides, device=device
    )
    # Faults of the options should come once, and before the files are read.
    estimate([], [])
    if device != "cpu" and scheduler is None:
        torch_device(device)

    with progress_bar() as progress:
        reading = {"threshold": threshold, "crop": crop, "shape": shape, "dtype": dtype, "array": array}
        batch = inputs.open_batch(paths, given, boundary, progress, colour=colour, **reading)
        view = PredictionView(batch, chosen=boundary == "auto", as_json=as_json)
        steps = progress if len(paths) == 1 and scheduler is None else silent
        work = partial(estimate, conductivity=batch.conductivity, boundary=batch.boundary, progress=steps)
        outcomes = batch.run(
            work, progress, stage="Predicting", workers=workers, scheduler=scheduler, device=device
        )
        code = inputs.deliver(
            outcomes,
            len(paths),
            view.show,
            as_json=as_json,
            csv=csv,
            header=view.header,
            rows=view.rows,
            force=force,
        )
    view.finish()
    raise typer.Exit(code)


@app.command(hidden=True)
def rebuild_surrogate(
    output: options.Output,
    quick: options.Quick = False,
    force: options.Force = False,
    device: options.Device = "cpu",
    scheduler: options.Scheduler = None,
) -> None:
    """Make the shipped weights again: generate and solve their images, then train and calibrate."""
    require_extra("learn", "torch", "Training")
    from kappafold.micro.learn.surrogate import shipped

    with progress_bar() as progress:
        shipped.rebuild_surrogate(
            output, quick=quick, device=device, scheduler=scheduler, force=force, progress=progress
        )
    typer.echo(f"Wrote {output}. Use it with: kappafold micro predict --model {output}")


def _parse_share(text: str) -> float | None:
    number = text.strip().lower()
    try:
        return (
            None
            if number == "none"
            else float(number.removesuffix("%")) / (100 if number.endswith("%") else 1)
        )
    except ValueError:
        raise InputError(
            f"--max-error is {text!r}, and must be a share such as 0.01 or 1%, or none."
        ) from None
