"""`micro permeability`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from kappafold import micro
from kappafold.cli import lists, options
from kappafold.cli.groups import grouped
from kappafold.cli.micro import inputs
from kappafold.cli.output import Shown
from kappafold.cli.terminal import progress_bar

app = typer.Typer()


@app.command()
@grouped
def permeability(
    context: typer.Context,
    images: inputs.Images,
    fluid: Annotated[
        str,
        Option(
            metavar="LABELS",
            help="The pores' label or colour, or several: 0, white or 0,2. After --threshold, 0 is the darkest.",
        ),
    ] = "0",
    boundary: inputs.Boundary = "auto",
    tol: Annotated[float, Option(help="Relative error at which the iteration stops.")] = 1e-4,
    refine: Annotated[int, Option(min=1, help="Split each pixel along each axis, to shrink its error.")] = 1,
    report: options.Report = None,
    fields: Annotated[
        Path | None, options.written(help="Write velocity and pressure to this .vti (ParaView) or .npz file.")
    ] = None,
    each: inputs.Each = False,
    *,
    running: inputs.Running,
    reading: inputs.Reading,
) -> None:
    """The permeability of images, from Stokes flow through their pores, with its whole error."""
    from kappafold.cli.micro.flows import FlowView
    from kappafold.micro.flow.settings import FlowSettings
    from kappafold.micro.flow.solve import flow_task, fluid_labels
    from kappafold.micro.report.fields import check_fields_name

    paths, force = inputs.image_paths(images, each, report=report, fields=fields), running.force
    if fields:
        check_fields_name(fields)
    settings = FlowSettings(fluid_labels(lists.names(fluid)), tol, refine, bool(fields or report))
    with progress_bar() as progress:
        batch = reading.batch(paths, None, boundary, progress, running, report)
        view = FlowView(batch)

        def show(path: Path, result: Any) -> Shown:
            if fields:
                micro.write_fields(fields, batch.sample(0), result, force=force)
            if report:
                micro.write_permeability_report(report, batch.sample(0), result, name=path.name, force=force)
            return view.show(path, result)

        running.deliver(context, batch, flow_task(settings, batch), progress, show, view.header, view.heading)
