"""`micro fit`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from kappafold import micro
from kappafold.cli import options
from kappafold.cli.groups import grouped
from kappafold.cli.micro import inputs
from kappafold.cli.output import Shown, deliver
from kappafold.cli.terminal import progress_bar

app = typer.Typer()


@app.command()
@grouped
def fit(
    image: Annotated[Path, Argument(help="A picture, stack, array file, or folder of slices.")],
    measured: Annotated[float, Option(help="The sample's measured conductivity, in the unit of -k.")],
    conductivity: inputs.Conductivity = None,
    interface: inputs.Interface = None,
    axis: Annotated[
        str | None, Option(metavar="z|y|x", help="That of the measurement, unless the sample is isotropic.")
    ] = None,
    error: Annotated[float, Option(help="The measurement's 95% half-width.")] = 0.0,
    boundary: inputs.Boundary = "auto",
    refine: Annotated[
        int, Option(min=1, help="Split each pixel along each axis, to narrow the interval.")
    ] = 1,
    device: options.Device = "cpu",
    as_json: options.Json = False,
    *,
    reading: inputs.Reading,
) -> None:
    """The one conductivity or interface resistance, written as the word unknown, that explains a measurement."""
    from kappafold.cli.micro.results import described, solve_record
    from kappafold.micro.conduction.interfaces import key_name

    given, resistances = inputs.parse_conductivity(conductivity), inputs.parse_interfaces(interface)
    with progress_bar() as progress:
        batch = reading.batch([image], given or None, boundary, progress, running := inputs.Running(as_json))
        if not given:
            inputs.list_labels(batch, running)
            return
        found = micro.fit_conductivity(
            batch.sample(0),
            batch.values,
            measured=measured,
            axis=axis,
            error=error,
            interfaces=resistances,
            boundary=boundary,
            refine=refine,
            device=device,
            progress=progress,
        )
    result = found.result
    record = {**vars(found), "unknown": key_name(found.unknown), "result": solve_record(result)}
    text = f"{image}: {found.statement}\n\n{described(result, result.regions)}"
    deliver(
        [(image, Shown(record, [], text, list(result.notes)))],
        1,
        as_json=as_json,
        csv=None,
        force=False,
        header=(),
    )
