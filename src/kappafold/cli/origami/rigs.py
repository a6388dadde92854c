"""Options that describe a simulated sheet, its payloads and its drives."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from kappafold import origami
from kappafold._core.errors import InputError
from kappafold.cli import lists

if TYPE_CHECKING:
    from kappafold.origami.simulation.drives import Drive, Sine
    from kappafold.origami.simulation.sheet import Sheet

_MOST_SINES = 100_000
Number = float | None
Numbers = Sequence[float] | None


def in_panel(panel: str, flag: str, metavar: str, text: str, parse: Any = None) -> Any:
    """An option that the help lists under `panel`."""
    declare = partial(lists.option, parse) if parse else typer.Option
    return declare(flag, metavar=metavar, help=text, rich_help_panel=panel)


def _lower_case_names(text: str) -> list[str]:
    return lists.names(text.lower())


_drive, _sheet = partial(in_panel, "Drive"), partial(in_panel, "Sheet")
masses = partial(in_panel, "Payload", "--mass", "G", parse=lists.numbers)
places = partial(in_panel, "Payload", "--at", "PLACES", parse=_lower_case_names)

Named = Annotated[
    str | None,
    typer.Option(
        "--rig", metavar="NAME", help="A simulated set-up: fitted (to the paper's results) or plain."
    ),
]
Clamp = Annotated[
    Sequence[str],
    _sheet("--clamp", "PART", "corner, bottom, top, left, right or markers.", _lower_case_names),
]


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

    def build(self, duration_s: Number, fps: float, seed: int, usual: "Sine") -> list["Drive"]:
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
        return sines(self.hz or [usual.frequency_hz], self.mm or [usual.amplitude_mm])


@dataclass(frozen=True)
class Miura:
    rows: Annotated[int | None, _sheet("--rows", "N", "Of a Miura-ori's vertices. Default: 4.")] = None
    columns: Annotated[int | None, _sheet("--columns", "N", "Default: 7.")] = None
    a_mm: Annotated[Number, _sheet("--side-a", "MM", "A facet across the ridges. Default: 35.")] = None
    b_mm: Annotated[Number, _sheet("--side-b", "MM", "A facet along them. Default: 68.75.")] = None
    sector_deg: Annotated[Number, _sheet("--sector", "DEG", "A facet's acute angle. Default: 60.")] = None
    tilt_deg: Annotated[Number, _sheet("--tilt", "DEG", "How far it is folded. Default: 50.")] = None
    ridges: Annotated[
        str | None, _sheet("--ridges", "WAY", "vertical (the default) or horizontal.", str.lower)
    ] = None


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
    crease_ratio: Annotated[
        Number, _sheet("--crease-ratio", "SHARE", "Of a facet's stiffness. Default: 0.25.")
    ] = None
    damping_per_s: Annotated[Number, _sheet("--damping", "1/S", "Default: 3.")] = None


def sines(hz: Sequence[float], mm: Sequence[float]) -> list["Drive"]:
    """Every frequency at every amplitude."""
    if len(hz) * len(mm) > _MOST_SINES:
        raise InputError(f"There are {len(hz) * len(mm):,} sines, and the limit is {_MOST_SINES:,}.")
    return [origami.Sine(*each) for each in product(hz, mm)]


def build_sheet(
    rig: str | None, miura: Miura, pattern: Pattern, clamp: Sequence[str], material: Material
) -> "Sheet":
    """The sheet that the options describe."""
    if given(**vars(miura if pattern.path else pattern)):
        raise InputError(
            "--frame, --size-mm and --fold go with --pattern, and rows, sides and angles without."
        )
    shape, paper = given(**vars(miura), **vars(pattern)), given(**vars(material))
    if clamp:
        shape["clamp"] = clamp[0] if len(clamp) == 1 else clamp
    if not rig:
        return (origami.load_fold if pattern.path else origami.miura)(**shape, paper=origami.Paper(**paper))
    if shape:
        raise InputError("--rig sets the sheet's shape and clamp. Leave it out to give your own.")
    sheet = origami.rig(rig).sheet
    return replace(sheet, paper=replace(sheet.paper, **paper))


def given(**options: Any) -> dict[str, Any]:
    """The options that were typed, so that the library's defaults hold for the others."""
    return {name: value for name, value in options.items() if value is not None}
