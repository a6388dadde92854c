"""`micro solve`."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Option

from kappafold import micro
from kappafold._core.errors import InputError
from kappafold.cli import options
from kappafold.cli.groups import grouped
from kappafold.cli.micro import inputs
from kappafold.cli.output import Shown, deliver, failing_alone
from kappafold.cli.terminal import progress_bar

app = typer.Typer()

_DEFAULT_CURVE = "1,0.01:100:17"


@app.command()
@grouped
def solve(
    context: typer.Context,
    images: inputs.Images,
    conductivity: inputs.Conductivity = None,
    interface: inputs.Interface = None,
    boundary: inputs.Boundary = "auto",
    scheme: Annotated[
        Literal["bracket", "element", "volume"],
        Option(case_sensitive=False, help="Both discretisations, which bound the truth, or one alone."),
    ] = "bracket",
    tol: Annotated[float, Option(help="Relative error at which each scheme stops.")] = 1e-4,
    refine: Annotated[
        int, Option(min=1, help="Split each pixel along each axis, to narrow the bracket.")
    ] = 1,
    report: options.Report = None,
    fields: Annotated[
        Path | None, options.written(help="Write temperature and flux to this .vti (ParaView) or .npz file.")
    ] = None,
    plot: Annotated[
        Path | None,
        options.written(
            help=f"Plot a range in -k (default: {_DEFAULT_CURVE}) to this .png, .svg or .pdf file."
        ),
    ] = None,
    tile: Annotated[
        int | None,
        Option(
            metavar="SIDE", help="Solve in tiles of this side, such as 128, for a scan larger than memory."
        ),
    ] = None,
    device: options.Device = "cpu",
    each: inputs.Each = False,
    *,
    running: inputs.Running,
    reading: inputs.Reading,
) -> None:
    """The effective conductivity of images, with its whole error."""
    from kappafold.cli.micro.results import CurveView, SolveView
    from kappafold.micro.conduction.homogenize import Settings
    from kappafold.micro.conduction.solve import solve_task
    from kappafold.micro.conduction.sweep import sweep_task, swept_label
    from kappafold.micro.report.curve import check_plot_name, plot_curve
    from kappafold.micro.report.fields import check_fields_name

    paths, force = (
        inputs.image_paths(images, each, report=report, fields=fields, plot=plot, tile=tile),
        running.force,
    )
    for path, check in ((fields, check_fields_name), (plot, check_plot_name)):
        if path:
            check(path)
    settings = Settings(
        scheme,
        tol,
        refine,
        bool(fields or (report and tile is None)),
        device,
        inputs.parse_interfaces(interface),
    )
    given = inputs.parse_conductivity(conductivity or ([_DEFAULT_CURVE] if plot else []))
    if tile is not None:
        _solve_in_tiles(paths[0], given, boundary, settings, tile, report, running, reading)
        return

    with progress_bar() as progress:
        batch = reading.batch(paths, given or None, boundary, progress, running, report)
        if not given:
            inputs.list_labels(batch, running, report, fields)
            return
        swept = swept_label(batch.values)
        if (swept is None and plot) or (swept is not None and settings.fields):
            raise InputError(
                f"--plot needs a range in -k, such as {_DEFAULT_CURVE}. --report and --fields need none."
            )
        task = solve_task(settings, uncertainty=True) if swept is None else sweep_task(settings, batch.values)
        view = SolveView(batch, scheme) if swept is None else CurveView(batch, scheme, swept)

        def show(path: Path, outcome: Any) -> Shown:
            if fields:
                micro.write_fields(fields, batch.sample(0), outcome, force=force)
            if report:
                micro.write_report(
                    report, batch.sample(0), batch.values, outcome, name=path.name, force=force
                )
            if plot:
                plot_curve(plot, outcome, path.name, force=force)
            return view.show(path, outcome)

        running.deliver(context, batch, task, progress, show, view.header, view.heading)


def _solve_in_tiles(
    path: Path,
    given: Any,
    boundary: str,
    settings: Any,
    tile: int,
    report: Path | None,
    running: inputs.Running,
    reading: inputs.Reading,
) -> None:
    from kappafold.cli.micro.results import Inputs, SolveView
    from kappafold.micro.conduction.material import Sweep
    from kappafold.micro.conduction.tiled import solve_tiled

    if not given or any(
        isinstance(value, Sweep) for value in (given.values() if isinstance(given, dict) else given)
    ):
        raise InputError("--tile needs -k, with one conductivity for each phase and no range.")
    with (
        progress_bar() as progress,
        failing_alone([path], running.as_json),
        inputs.picturing_refusals(path, report, running.force),
    ):
        where = (progress, running.workers, running.scheduler)
        result, values, scan = solve_tiled(path, given, boundary, settings, tile, vars(reading), *where)
    if report:
        from kappafold.micro.report.page import write_page

        write_page(report, scan.middle_slice(), values, result, path.name, running.force)
    view = SolveView(Inputs([path], list(values), values, len(scan.shape), "plates"), settings.scheme)
    output: dict[str, Any] = {"as_json": running.as_json, "csv": running.csv, "force": running.force}
    deliver([(path, view.show(path, result))], 1, header=view.header, **output)
