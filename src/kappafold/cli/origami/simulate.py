"""`origami simulate`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from kappafold import origami
from kappafold._core.errors import InputError
from kappafold._core.tables import to_json
from kappafold.cli import lists, options
from kappafold.cli.groups import grouped
from kappafold.cli.terminal import progress_bar

if TYPE_CHECKING:
    from kappafold.origami.simulation.drives import Drive

app = typer.Typer()
_MOST_SINES = 100_000
Number = float | None
Numbers = Sequence[float] | None


def _option(panel: str, flag: str, metavar: str, text: str, parse: Any = None) -> Any:
    declare = partial(lists.option, parse) if parse else typer.Option
    return declare(flag, metavar=metavar, help=text, rich_help_panel=panel)


def _lower_case_names(text: str) -> list[str]:
    return lists.names(text.lower())


_payload, _drive, _sheet, _camera = (
    partial(_option, name) for name in ("Payload", "Drive", "Sheet", "Camera")
)


@dataclass(frozen=True)
class Drives:
    """The four kinds of drive, of which one may be given."""

    hz: Annotated[Numbers, _drive("--frequency", "HZ", "One or several. Default: 3.", lists.numbers)] = None
    mm: Annotated[Numbers, _drive("--amplitude", "MM", "One or several. Default: 4.", lists.numbers)] = None
    sequence: Annotated[str, _drive("--sequence", "HZ:MM:S,...", "Sines in turn: 4:2:5,6:1:5.")] = ""
    signal: Annotated[Path | None, _drive("--signal", "FILE", "A table of time_s and the stroke in mm.")] = (
        None
    )
    random: Annotated[Number, _drive("--random", "MM", "A random position within this, each frame.")] = None

    def build(self, duration_s: Number, fps: float, seed: int) -> list["Drive"]:
        if sum(map(bool, [self.hz or self.mm, self.sequence, self.signal, self.random is not None])) > 1:
            raise InputError(
                "Choose one drive: --frequency with --amplitude, --sequence, --signal or --random."
            )
        if self.signal:
            from kappafold.origami.io.shaker_log import read_log

            return [origami.Sampled(*read_log(self.signal))]
        if self.random is not None:
            return [origami.Sampled.random(self.random, duration_s or 15.0, rate_hz=fps, seed=seed)]
        if self.sequence:
            parts = lists.records(self.sequence, "HZ:MM:S", "--sequence")
            return [origami.SineSequence([(origami.Sine(hz, mm), seconds) for hz, mm, seconds in parts])]
        hz, mm = self.hz or [3.0], self.mm or [4.0]
        if len(hz) * len(mm) > _MOST_SINES:
            raise InputError(f"There are {len(hz) * len(mm):,} sines, and the limit is {_MOST_SINES:,}.")
        return [origami.Sine(*each) for each in product(hz, mm)]


@dataclass(frozen=True)
class Miura:
    rows: Annotated[int | None, _sheet("--rows", "N", "Of a Miura-ori's vertices. Default: 4.")] = None
    columns: Annotated[int | None, _sheet("--columns", "N", "Default: 7.")] = None
    a_mm: Annotated[Number, _sheet("--side-a", "MM", "A facet across the ridges. Default: 35.")] = None
    b_mm: Annotated[Number, _sheet("--side-b", "MM", "A facet along them. Default: 68.75.")] = None
    sector_deg: Annotated[Number, _sheet("--sector", "DEG", "A facet's acute angle. Default: 60.")] = None
    tilt_deg: Annotated[Number, _sheet("--tilt", "DEG", "How far it is folded. Default: 50.")] = None


@dataclass(frozen=True)
class Pattern:
    path: Annotated[Path | None, _sheet("--pattern", "FILE", "A FOLD file in place of the Miura-ori.")] = None
    frame: Annotated[int | None, _sheet("--frame", "N", "Which of its frames; 0 is the key frame.")] = None
    size_mm: Annotated[Number, _sheet("--size-mm", "MM", "The pattern's longest side.")] = None
    fold: Annotated[Number, _sheet("--fold", "SHARE", "How far to fold a flat pattern. Default: 0.5.")] = None


@dataclass(frozen=True)
class Material:
    thickness_mm: Annotated[Number, _sheet("--thickness", "MM", "Default: 0.2.")] = None
    modulus_gpa: Annotated[Number, _sheet("--modulus", "GPA", "Young's modulus. Default: 3.")] = None
    density_kg_m3: Annotated[Number, _sheet("--density", "KG/M3", "Default: 800.")] = None
    damping_per_s: Annotated[Number, _sheet("--damping", "1/S", "Default: 3.")] = None


@app.command()
@grouped
def simulate(
    *,
    output: options.OptionalOutput = None,
    mass: Annotated[Numbers, _payload("--mass", "G", "9, or 3,8,13 or 3..18.", lists.numbers)] = (0,),
    at: Annotated[
        Sequence[str], _payload("--at", "PLACES", "a to h, or markers: m12.", _lower_case_names)
    ] = "a",
    drives: Drives,
    duration_s: Annotated[Number, _drive("--duration", "S", "Default: the drive's own, or 15.")] = None,
    corner_hz: Annotated[Number, _drive("--shaker-corner", "HZ", "The stroke falls above this.")] = None,
    axis: Annotated[str, _drive("--shaker-axis", "AXIS", "x, y or z (up).")] = "z",
    miura: Miura,
    pattern: Pattern,
    clamp: Annotated[str, _sheet("--clamp", "PART", "corner, bottom, top, left, right or markers.")] = "",
    material: Material,
    view: Annotated[str, _camera("--view", "VIEW", "front, side, top or 3d.")] = "front",
    fps: Annotated[float, _camera("--fps", "N", "Frames a second.")] = 25.0,
    noise: Annotated[float, _camera("--noise", "MM", "The error of each coordinate.")] = 0.0,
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

    if _typed(miura) if pattern.path else _typed(pattern):
        raise InputError(
            "--frame, --size-mm and --fold go with --pattern, and rows, sides and angles without."
        )
    shape: dict[str, Any] = _typed(miura) | _typed(pattern) | {"paper": origami.Paper(**_typed(material))}
    if held := _lower_case_names(clamp):
        shape["clamp"] = held[0] if len(held) == 1 else held
    sheet = origami.load_fold(**shape) if pattern.path else origami.miura(**shape)
    with progress_bar() as progress:
        rows = simulate_to_file(
            output,
            sheet,
            force=force,
            masses_g=mass,
            positions=at,
            drives=drives.build(duration_s, fps, seed),
            duration_s=duration_s,
            camera=origami.Camera(fps=fps, noise_mm=noise, view=view.lower(), distance_mm=distance),
            shaker=origami.Shaker(corner_hz, axis.lower()),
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


def _typed(group: object) -> dict[str, Any]:
    """The options that were given, so that the library's defaults hold for the others."""
    return {name: value for name, value in vars(group).items() if value is not None}
