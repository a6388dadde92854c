"""`origami simulate`."""

from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from kappafold._core.errors import InputError
from kappafold._core.tables import to_json
from kappafold.cli import options
from kappafold.cli.origami.lists import names, numbers
from kappafold.cli.terminal import progress_bar

if TYPE_CHECKING:
    from kappafold.origami import Campaign, Sheet
    from kappafold.origami.simulation.drives import Drive

app = typer.Typer()


def _grouped(panel: str) -> Any:
    def option(flag: str, metavar: str, text: str) -> Any:
        return typer.Option(flag, metavar=metavar, help=text, rich_help_panel=panel)

    return option


_payload, _drive, _sheet, _camera = map(_grouped, ("Payload", "Drive", "Sheet", "Camera"))
Number = float | None
Count = int | None
Text = str | None


@app.command()
def simulate(
    output: options.OptionalOutput = None,
    mass: Annotated[str, _payload("--mass", "G", "One or several: 9, or 3,8,13 or 3..18.")] = "0",
    at: Annotated[str, _payload("--at", "PLACES", "a to h along the top, or markers: a..h or m12.")] = "a",
    frequency: Annotated[Text, _drive("--frequency", "HZ", "Of a sine; one or several. Default: 3.")] = None,
    amplitude: Annotated[Text, _drive("--amplitude", "MM", "Of a sine; one or several. Default: 4.")] = None,
    sequence: Annotated[Text, _drive("--sequence", "HZ:MM:S,...", "Sines in turn: 4:2:5,6:1:5.")] = None,
    signal: Annotated[
        Path | None, _drive("--signal", "FILE", "A table of time_s and the stroke in mm.")
    ] = None,
    random: Annotated[Number, _drive("--random", "MM", "A random position within this, each frame.")] = None,
    duration: Annotated[Number, _drive("--duration", "S", "Default: the drive's own, or 15.")] = None,
    corner: Annotated[Number, _drive("--shaker-corner", "HZ", "The stroke falls above this.")] = None,
    axis: Annotated[str, _drive("--shaker-axis", "AXIS", "x, y or z (up).")] = "z",
    rows: Annotated[Count, _sheet("--rows", "N", "Of a Miura-ori's vertices. Default: 4.")] = None,
    columns: Annotated[Count, _sheet("--columns", "N", "Default: 7.")] = None,
    side_a: Annotated[Number, _sheet("--side-a", "MM", "A facet across the ridges. Default: 35.")] = None,
    side_b: Annotated[Number, _sheet("--side-b", "MM", "A facet along them. Default: 68.75.")] = None,
    sector: Annotated[Number, _sheet("--sector", "DEG", "A facet's acute angle. Default: 60.")] = None,
    tilt: Annotated[Number, _sheet("--tilt", "DEG", "How far it is folded; 0 is flat. Default: 50.")] = None,
    pattern: Annotated[
        Path | None, _sheet("--pattern", "FILE", "A FOLD file in place of the Miura-ori.")
    ] = None,
    size: Annotated[Number, _sheet("--size", "MM", "The pattern's longest side.")] = None,
    fold: Annotated[
        Number, _sheet("--fold", "SHARE", "How far to fold a flat pattern. Default: 0.5.")
    ] = None,
    clamp: Annotated[Text, _sheet("--clamp", "PART", "corner, bottom, top, left, right or markers.")] = None,
    thickness: Annotated[Number, _sheet("--thickness", "MM", "Default: 0.2.")] = None,
    modulus: Annotated[Number, _sheet("--modulus", "GPA", "Young's modulus. Default: 3.")] = None,
    density: Annotated[Number, _sheet("--density", "KG/M3", "Default: 800.")] = None,
    damping: Annotated[Number, _sheet("--damping", "1/S", "Default: 3.")] = None,
    view: Annotated[str, _camera("--view", "VIEW", "front, side, top or 3d.")] = "front",
    fps: Annotated[float, _camera("--fps", "N", "Frames a second.")] = 25.0,
    noise: Annotated[float, _camera("--noise", "MM", "The error of each coordinate.")] = 0.0,
    distance: Annotated[Number, _camera("--distance", "MM", "For perspective. Default: far away.")] = None,
    step: Annotated[Number, typer.Option(metavar="S", help="The time step. Default: automatic.")] = None,
    seed: options.Seed = 0,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    json: options.Json = False,
    force: options.Force = False,
) -> None:
    """Shake a folded sheet. One run is written as a recording, and several as a labelled campaign."""
    from kappafold import origami
    from kappafold.origami.recording_files import checked_format
    from kappafold.origami.simulation.checkpoint import discard

    masses, places = numbers(mass, "--mass"), names(at)
    camera = origami.Camera(fps=fps, noise_mm=noise, view=view.lower(), distance_mm=distance)
    drives = _drives(frequency, amplitude, sequence, signal, random, duration, fps, seed)
    count = len(masses) * len(places) * len(drives)
    if count > 1 and (not output or output.suffix.lower() not in (".h5", ".hdf5")):
        raise InputError(f"These options make a campaign of {count} runs. Name its file with -o NAME.h5.")
    if output:
        checked_format(output, None, force=force)

    material = _given(
        thickness_mm=thickness, modulus_gpa=modulus, density_kg_m3=density, damping_per_s=damping
    )
    held = names(clamp) if clamp else []
    common = _given(paper=origami.Paper(**material), clamp=held[0] if len(held) == 1 else held or None)
    shape = _given(rows=rows, columns=columns, a_mm=side_a, b_mm=side_b, sector_deg=sector, tilt_deg=tilt)
    scaling = _given(size_mm=size, fold=fold)
    if shape if pattern else scaling:
        raise InputError("--size and --fold go with --pattern, and the rows, sides and angles without it.")
    sheet = origami.load_fold(pattern, **scaling, **common) if pattern else origami.miura(**shape, **common)

    checkpoints = output.with_name(f"{output.name}.partial") if output and count > 1 else None
    with progress_bar() as progress:
        campaign = origami.simulate_campaign(
            sheet,
            masses_g=masses,
            positions=places,
            drives=drives,
            duration_s=duration,
            camera=camera,
            shaker=origami.Shaker(corner, axis.lower()),
            step_s=step,
            seed=seed,
            workers=workers,
            scheduler=scheduler,
            checkpoints=checkpoints,
            progress=progress,
        )
    if output:
        (campaign if count > 1 else campaign[0]).save(output, force=force)
    if checkpoints:
        discard(checkpoints)
    _show(sheet, campaign, output, as_json=json)


def _given(**values: Any) -> dict[str, Any]:
    """The options that were typed, so that the library's defaults hold for the others."""
    return {name: value for name, value in values.items() if value is not None}


def _drives(
    frequency: Text,
    amplitude: Text,
    sequence: Text,
    signal: Path | None,
    random: Number,
    duration: Number,
    fps: float,
    seed: int,
) -> list["Drive"]:
    from kappafold import origami

    if len(_given(sine=frequency or amplitude, sequence=sequence, signal=signal, random=random)) > 1:
        raise InputError("Choose one drive: --frequency with --amplitude, --sequence, --signal or --random.")
    if signal:
        from kappafold.origami.io.shaker_log import read_log

        return [origami.Sampled(*read_log(signal))]
    if random is not None:
        return [origami.Sampled.random(random, duration or 15.0, rate_hz=fps, seed=seed)]
    if sequence:
        parts = [numbers(part.replace(":", ","), "A part of --sequence") for part in names(sequence)]
        if {len(part) for part in parts} != {3}:
            raise InputError(f"--sequence is {sequence!r}, and each part must be HZ:MM:S, as in 4:2:5,6:1:5.")
        return [origami.SineSequence([(origami.Sine(hz, mm), seconds) for hz, mm, seconds in parts])]
    grid = product(numbers(frequency or "3", "--frequency"), numbers(amplitude or "4", "--amplitude"))
    return [origami.Sine(hz, mm) for hz, mm in grid]


def _show(sheet: "Sheet", campaign: "Campaign", output: Path | None, *, as_json: bool) -> None:
    from kappafold import origami

    rows: list[dict[str, Any]] = [
        {name: column[row].item() for name, column in campaign.labels.items()}
        | {"duration_s": run.duration_s}
        | {key: run.history[0][key] for key in ("step_s", "sag_mm", "buckled")}
        for row, run in enumerate(campaign)
    ]
    first = rows[0]
    if len(rows) == 1:
        payload = origami.Payload(first["mass_g"], first["position"])
        first["natural_frequencies_hz"] = origami.natural_frequencies(sheet, payload, count=3)
    if as_json:
        typer.echo("\n".join(to_json({"file": output, **row}) for row in rows))
        return
    typer.echo(f"Sheet: {len(sheet.markers)} markers ({len(sheet.clamped)} clamped), {sheet.mass_g:.3g} g")
    typer.echo(f"Largest sag: {max(row['sag_mm'] for row in rows):.3g} mm")
    if len(rows) == 1:
        typer.echo(
            f"Natural frequencies: {', '.join(f'{hz:.3g}' for hz in first['natural_frequencies_hz'])} Hz"
        )
    runs, buckled = f"{len(rows)} run{'s' * (len(rows) > 1)}", sum(row["buckled"] for row in rows)
    typer.echo(f"Simulated {runs} of {first['duration_s']:.4g} s; {buckled or 'none'} buckled")
    typer.echo(f"Wrote {output}" if output else "Add -o run.h5 to keep the recording.")
