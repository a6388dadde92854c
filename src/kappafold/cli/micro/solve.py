"""`micro solve`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Option

from kappafold import micro
from kappafold._core.errors import InputError
from kappafold._core.progress import Progress, silent
from kappafold.cli import options
from kappafold.cli.micro import inputs
from kappafold.cli.terminal import progress_bar

if TYPE_CHECKING:
    from kappafold.micro.batch import Batch

app = typer.Typer()

_DEFAULT_CONTRASTS = "0.01:100:17"
_curve = partial(Option, rich_help_panel="Every contrast of a two-phase image, in place of -k")


@app.command()
def solve(
    images: inputs.Images,
    conductivity: inputs.Conductivity = None,
    boundary: inputs.Boundary = "auto",
    scheme: Annotated[
        Literal["bracket", "element", "volume"],
        Option(case_sensitive=False, help="Both discretisations, which bound the truth, or one alone."),
    ] = "bracket",
    tol: Annotated[float, Option(help="Relative error at which each scheme stops.")] = 1e-4,
    refine: Annotated[
        int, Option(min=1, help="Split each pixel along each axis, to narrow the bracket.")
    ] = 1,
    spacing: Annotated[str | None, Option(metavar="Z,Y,X", help="A pixel's sides, if they differ.")] = None,
    as_json: options.Json = False,
    csv: options.Csv = None,
    report: options.Report = None,
    fields: Annotated[
        Path | None, options.written(help="Write temperature and flux to this .vti (ParaView) or .npz file.")
    ] = None,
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
    contrasts: Annotated[
        str | None,
        _curve(
            metavar="RATIOS", help="Bright over dark conductivity: 0.1,10, or FROM:TO:COUNT on a log scale."
        ),
    ] = None,
    plot: Annotated[Path | None, options.written(help="Plot them to this .png, .svg or .pdf file.")] = None,
) -> None:
    """The effective conductivity of images, with a bracket round its true value."""
    from kappafold.cli.micro import results
    from kappafold.micro.report.fields import check_fields_name, write_fields
    from kappafold.micro.solver.backends import torch_device

    paths = inputs.image_paths(images, each)
    inputs.check_outputs([csv, report, fields, plot], paths, force=force)
    if len(paths) > 1 and (report or fields or plot):
        raise InputError(
            f"--report, --fields and --plot show one image, and there are {len(paths)}. Use --csv."
        )
    ratios = None
    if contrasts or plot:
        if conductivity or report or fields or refine > 1 or scheme == "volume":
            raise InputError(
                "--contrasts and --plot give the element scheme's values, with the dark phase at 1. "
                "Leave out -k, --report, --fields, --refine and --scheme."
            )
        ratios = _parse_contrasts(contrasts or _DEFAULT_CONTRASTS, plot)
    given = None if ratios else inputs.parse_conductivity(conductivity)
    sides = None if spacing is None else inputs.parse_numbers(spacing, "--spacing")
    settings: dict[str, Any] = {"tol": tol, "spacing": sides, "device": device}
    # Faults of the options should come once, and before the files are read.
    micro.solve_many([], [], tol=tol)
    if fields:
        check_fields_name(fields)
    if device != "cpu" and scheduler is None:
        torch_device(device)

    with progress_bar() as progress:
        reading = {"threshold": threshold, "crop": crop, "shape": shape, "dtype": dtype, "array": array}
        batch = inputs.open_batch(paths, given, boundary, progress, colour=colour, **reading)
        settings["boundary"] = batch.boundary
        view: results.SolveView | results.CurveView
        if ratios:
            work = _curves(batch, ratios, settings)
            view = results.CurveView(batch, ratios, as_json=as_json)
        else:
            steps: Progress = progress if len(paths) == 1 and scheduler is None else silent
            settings |= {
                "scheme": scheme,
                "refine": refine,
                "fields": bool(report or fields),
                "progress": steps,
            }
            work = partial(micro.solve_many, conductivity=batch.conductivity, **settings)
            view = results.SolveView(batch, chosen=boundary == "auto", as_json=as_json)

        def show(path: Path, outcome: Any) -> None:
            view.show(path, outcome)
            if fields:
                write_fields(fields, batch.image(0), outcome, force=force)
            if report:
                from kappafold.micro.report.page import write_report

                write_report(report, batch.image(0), batch.conductivity, outcome, name=path.name, force=force)
            if plot and ratios:
                from kappafold.micro.report.contrast import plot_contrasts

                plot_contrasts(plot, ratios, outcome, path.name, force=force)

        outcomes = batch.run(work, progress, workers=workers, scheduler=scheduler, device=device)
        table: dict[str, Any] = {"csv": csv, "header": view.header, "rows": view.rows, "force": force}
        code = inputs.deliver(outcomes, len(paths), show, as_json=as_json, **table)
    view.finish()
    raise typer.Exit(code)


def _curves(batch: "Batch", ratios: list[float], settings: dict[str, Any]) -> Any:
    from kappafold.micro.report.contrast import contrast_tables

    if len(batch.labels) != 2 and batch.labels:
        raise InputError(
            f"--contrasts needs two phases, and there are {len(batch.labels)}. Use -k, or --threshold."
        )
    return partial(contrast_tables, ratios=ratios, labels=batch.labels, **settings)


def _parse_contrasts(text: str, plot: Path | None) -> list[float]:
    import numpy as np

    if plot and plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"--plot writes a .png, .svg or .pdf file, and {plot} is none of them.")
    numbers = inputs.parse_numbers(text.replace(":", ","), "--contrasts")
    if all(0 <= number < np.inf for number in numbers):
        if ":" not in text:
            return numbers
        if len(numbers) == 3 and min(numbers) > 0 and numbers[2] in range(2, 10_001):
            return np.geomspace(numbers[0], numbers[1], int(numbers[2])).tolist()
    raise InputError(
        f"--contrasts is {text!r}, and must be ratios from 0 up, such as 0,0.1,10, "
        f"or FROM:TO:COUNT with 2 to 10,000 steps, such as {_DEFAULT_CONTRASTS}."
    )
