"""`origami calibrate`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kappafold import origami
from kappafold._core.errors import InputError
from kappafold._core.tables import to_json
from kappafold.cli import lists, options
from kappafold.cli.groups import grouped
from kappafold.cli.origami import campaigns, inputs, rigs
from kappafold.cli.terminal import progress_bar, show_table

if TYPE_CHECKING:
    from kappafold.origami.simulation.calibration.result import Calibration

app = typer.Typer()
_OUTPUT_HELP = (
    "Simulate a campaign with the calibrated sheet and camera, for `origami fit`, into this HDF5 file."
)


@app.command()
@grouped
def calibrate(
    runs: Annotated[Path, typer.Argument(help=campaigns.RUNS_HELP)],
    *,
    output: Annotated[Path | None, options.written("--output", "-o", help=_OUTPUT_HELP)] = None,
    column: Annotated[
        list[str] | None,
        typer.Option(metavar="ROLE=NAME", help="The column for mass, position or frequency."),
    ] = None,
    where: campaigns.Where = None,
    rig: rigs.Named = None,
    miura: rigs.Miura,
    pattern: rigs.Pattern,
    clamp: rigs.Clamp = (),
    material: rigs.Material,
    mass: Annotated[rigs.Numbers, rigs.masses("For -o. Default: eight that span the runs' masses.")] = None,
    at: Annotated[Sequence[str] | None, rigs.places("For -o. Default: the runs' positions.")] = None,
    hz: Annotated[
        rigs.Numbers,
        rigs.in_panel("Drive", "--frequency", "HZ", "For -o. Default: the runs' sines.", lists.numbers),
    ] = None,
    mm: Annotated[
        rigs.Numbers, rigs.in_panel("Drive", "--amplitude", "MM", "With --frequency.", lists.numbers)
    ] = None,
    tracking: inputs.Tracking,
    cache: inputs.Cache = None,
    seed: options.Seed = 0,
    workers: options.Workers = None,
    as_json: options.Json = False,
    force: options.Force = False,
) -> None:
    """Fit a simulated sheet's stiffness and damping, and the camera's view, to a few runs with known payloads."""
    from kappafold.origami.batch import open_campaign, picked

    sheet = rigs.build_sheet(rig, miura, pattern, clamp, material)
    columns, wanted = lists.pairs(column, "--column", "mass=weight"), campaigns.wanted(where)
    if bool(hz) != bool(mm):
        raise InputError("--frequency and --amplitude go together.")
    if not output and (mass or at or hz):
        raise InputError("--mass, --at and --frequency choose the runs that -o simulates. Name that file.")
    drives = rigs.sines(hz, mm) if hz and mm else None
    with progress_bar() as progress:
        campaign = open_campaign(runs, **tracking.given, cache=cache, workers=workers, progress=progress)
        found = origami.calibrate(sheet, picked(campaign, wanted), columns=columns, progress=progress)
    # The calibration is shown first, since it stands even if the simulation is refused.
    if as_json:
        typer.echo(to_json(found.figures))
    else:
        _show(found)
    if output:
        with progress_bar() as progress:
            simulated = found.simulate(
                masses_g=mass, positions=at, drives=drives, seed=seed, workers=workers, progress=progress
            )
        simulated.save(output, force=force)
        typer.echo(f"Wrote {len(simulated)} simulated runs to {output}.", err=as_json)


def _show(found: "Calibration") -> None:
    from kappafold.origami.notebook.summaries import parameter_table

    show_table(**vars(parameter_table(found)))
    typer.echo(
        f"The simulation misses the {len(found.drives)} runs by {found.residual_mm:.2g} mm RMS, and their noise is "
        f"{found.camera.noise_mm:.2g} mm. The markers sit {found.offset_mm:.2g} mm from the vertices."
    )
