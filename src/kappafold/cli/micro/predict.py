"""`micro predict`, and the command that makes its weights."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from kappafold._core.errors import InputError, require_extra
from kappafold.cli import options
from kappafold.cli.groups import grouped
from kappafold.cli.micro import inputs
from kappafold.cli.terminal import progress_bar

app = typer.Typer()


@app.command()
@grouped
def predict(
    context: typer.Context,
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
        Path | None, Option(metavar="FILE", help="A model from micro train. Default: the shipped one.")
    ] = None,
    device: options.Device = "cpu",
    each: inputs.Each = False,
    *,
    running: inputs.Running,
    reading: inputs.Reading,
) -> None:
    """A quick estimate of what solve gives, with its uncertainty. Where it is unsure, it solves."""
    from kappafold.cli.micro.predictions import PredictionView
    from kappafold.micro.surrogate.predict import predict_task

    task = predict_task(_parse_share(max_error), model and str(model), device)
    paths, given = inputs.image_paths(images, each), inputs.parse_conductivity(conductivity)
    with progress_bar() as progress:
        batch = reading.batch(paths, given or None, boundary, progress, running)
        if not given:
            inputs.list_labels(batch, running)
            return
        view = PredictionView(batch)
        running.deliver(context, batch, task, progress, view.show, view.header, view.heading)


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
