"""`origami simulate`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Annotated

import typer

from kappafold import origami
from kappafold._core.tables import to_json
from kappafold.cli import options
from kappafold.cli.groups import grouped
from kappafold.cli.origami import rigs
from kappafold.cli.origami.rigs import Number, in_panel
from kappafold.cli.terminal import progress_bar

app = typer.Typer()
_drive, _camera = partial(in_panel, "Drive"), partial(in_panel, "Camera")


@app.command()
@grouped
def simulate(
    *,
    output: options.OptionalOutput = None,
    rig: rigs.Named = None,
    mass: Annotated[rigs.Numbers, rigs.masses("9, or 3,8,13 or 3..18.")] = (0,),
    at: Annotated[Sequence[str], rigs.places("a to h, or markers: m12.")] = "a",
    drives: rigs.Drives,
    duration_s: Annotated[Number, _drive("--duration", "S", "Default: the drive's own, or 15.")] = None,
    corner_hz: Annotated[Number, _drive("--shaker-corner", "HZ", "The stroke falls above this.")] = None,
    axis: Annotated[str, _drive("--shaker-axis", "AXIS", "x, y or z (up).")] = "z",
    miura: rigs.Miura,
    pattern: rigs.Pattern,
    clamp: rigs.Clamp = (),
    material: rigs.Material,
    view: Annotated[str, _camera("--view", "VIEW", "front, side, top or 3d.")] = "front",
    fps: Annotated[float, _camera("--fps", "N", "Frames a second.")] = 25.0,
    noise: Annotated[Number, _camera("--noise", "MM", "The error of each coordinate. Default: 0.")] = None,
    distance: Annotated[Number, _camera("--distance", "MM", "For perspective. Default: far away.")] = None,
    step: Annotated[Number, typer.Option(metavar="S", help="The time step. Default: automatic.")] = None,
    seed: options.Seed = 0,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    as_json: options.Json = False,
    force: options.Force = False,
) -> None:
    """Shake a folded sheet. One run is written as a recording, and several as a labelled campaign."""
    from kappafold.origami.simulation.simulate import WARNINGS
    from kappafold.origami.simulation.sweep import simulate_to_file

    sheet = rigs.build_sheet(rig, miura, pattern, clamp, material)
    usual = origami.rig(rig) if rig else origami.Rig(sheet)
    lens = rigs.given(fps=fps, view=view.lower(), noise_mm=noise, distance_mm=distance)
    with progress_bar() as progress:
        rows = simulate_to_file(
            output,
            sheet,
            force=force,
            masses_g=mass,
            positions=at,
            drives=drives.build(duration_s, fps, seed, origami.Sine(3, usual.amplitude_mm)),
            duration_s=duration_s,
            camera=replace(usual.camera, **lens),
            shaker=replace(usual.shaker, **rigs.given(corner_hz=corner_hz, axis=axis.lower())),
            step_s=step,
            seed=seed,
            workers=workers,
            scheduler=scheduler,
            progress=progress,
        )
    if as_json:
        typer.echo("\n".join(to_json({"file": output, **row}) for row in rows))
        return
    typer.echo(f"Sheet: {len(sheet.markers)} markers ({len(sheet.clamped)} clamped), {sheet.mass_g:.3g} g")
    typer.echo(f"Largest sag: {max(row['sag_mm'] for row in rows):.3g} mm")
    if len(rows) == 1:
        typer.echo(
            f"Natural frequencies: {', '.join(f'{f:.3g}' for f in rows[0]['natural_frequencies_hz'])} Hz"
        )
    counts = {key: sum(bool(row[key]) for row in rows) for key in WARNINGS}
    doubts = ", ".join(f"{count} {key}" for key, count in counts.items() if count) or "none buckled"
    typer.echo(f"Simulated {len(rows)} run{'s' * (len(rows) > 1)} of {rows[0]['duration_s']:.4g} s; {doubts}")
    typer.echo(f"Wrote {output}" if output else "Add -o run.h5 to keep the recording.")
