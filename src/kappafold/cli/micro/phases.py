"""`micro segment` and `micro measure`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument

from kappafold._core.errors import InputError
from kappafold.cli import options
from kappafold.cli.groups import grouped
from kappafold.cli.micro import inputs
from kappafold.cli.output import Shown
from kappafold.cli.terminal import progress_bar

app = typer.Typer()


@app.command()
@grouped
def segment(
    image: Annotated[
        Path, Argument(help="A picture, stack, array file, or folder of slices.", show_default=False)
    ],
    output: Annotated[
        Path | None,
        options.written("--output", "-o", help="Save the labels to this .tif, .png or .npy file."),
    ] = None,
    report: options.Report = None,
    force: options.Force = False,
    *,
    reading: inputs.Reading,
) -> None:
    """Turn a grey-scale scan into the labels 0, 1, ..., darkest first. The default threshold is auto."""
    from kappafold.cli.micro.results import described, label_table
    from kappafold.micro.images.write import OUTSIDE, check_labels_name, write_labels

    if output:
        check_labels_name(output)
    paths, reading = (
        inputs.image_paths([image], False),
        replace(reading, threshold=reading.threshold or "auto"),
    )
    with progress_bar() as progress:
        batch = reading.batch(paths, None, "plates", progress, inputs.Running(force=force), report)
    sample = batch.sample(0)
    typer.echo(f"{image}: {described(sample)}\n\n{label_table(batch)}")
    if output:
        write_labels(output, sample, force=force)
        typer.echo(
            f"\nWrote {output}." + f" The outside has the label {OUTSIDE}." * (sample.mask is not None)
        )
    if report:
        from kappafold.micro.report.phase_pages import write_phases

        total = sum(batch.counts.values())
        shares = ", ".join(f"label {label} is {batch.counts[label] / total:.1%}" for label in batch.labels)
        write_phases(report, sample, f"Of the sample, {shares}.", image.name, force)


@app.command()
@grouped
def measure(
    context: typer.Context,
    images: inputs.Images,
    boundary: inputs.Boundary = "auto",
    report: options.Report = None,
    each: inputs.Each = False,
    *,
    running: inputs.Running,
    reading: inputs.Reading,
) -> None:
    """Phase fractions with their errors, connected shares, areas, triple-phase boundaries, sizes and profiles."""
    from kappafold.cli.micro.measurements import MeasureView
    from kappafold.micro.morphology.measure import MEASURING
    from kappafold.micro.report.measurements import fractions_line

    paths = inputs.image_paths(images, each)
    if len(paths) > 1 and report:
        raise InputError(f"--report shows one image, and there are {len(paths)}. Use --csv.")
    with progress_bar() as progress:
        view = MeasureView(batch := reading.batch(paths, None, boundary, progress, running, report))

        def show(path: Path, measured: Any) -> Shown:
            if report:
                from kappafold.micro.report.phase_pages import write_phases

                statement = f"Of the sample, {fractions_line(measured)}."
                write_phases(report, batch.sample(0), statement, path.name, running.force, measured)
            return view.show(path, measured)

        running.deliver(context, batch, MEASURING, progress, show, view.header)
