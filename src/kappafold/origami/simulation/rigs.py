"""Whole set-ups by name: a sheet, the shaker that drives it and the camera that films it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from kappafold._core.errors import InputError
from kappafold.origami.simulation.camera import Camera
from kappafold.origami.simulation.checks import require_positive
from kappafold.origami.simulation.drives import Shaker
from kappafold.origami.simulation.material import Paper
from kappafold.origami.simulation.miura import miura
from kappafold.origami.simulation.sheet import Sheet

FITTED = {
    "a_mm": 35,
    "b_mm": 126.8,
    "sector_deg": 44.4,
    "tilt_deg": 57,
    "thickness_mm": 0.215,
    "modulus_gpa": 5.28,
    "density_kg_m3": 500,
    "crease_ratio": 0.143,
    "damping_per_s": 30,
    "amplitude_mm": 16.5,
    "corner_hz": 8.85,
    "noise_mm": 0.006,
    "distance_mm": 395,
    "yaw_deg": -17.9,
    "pitch_deg": -14.6,
    "roll_deg": 14.1,
}
"""What a search found, so that Wang and Li's readout gives their results. None of it was measured."""


@dataclass(frozen=True)
class Rig:
    """A sheet on a shaker before a camera.

    Attributes:
        amplitude_mm: The stroke that is asked of the shaker at Wang and Li's usual "level 2".
    """

    sheet: Sheet
    amplitude_mm: float = 4.0
    shaker: Shaker = field(default_factory=Shaker)
    camera: Camera = field(default_factory=Camera)

    def __post_init__(self) -> None:
        require_positive(amplitude_mm=self.amplitude_mm)


def rig(name: str = "fitted") -> Rig:
    """One of the two set-ups that stand for Wang and Li's, whose dimensions and strokes they do not give.

    "fitted" was searched for until their readout gave their results, so its results are no independent check of
    theirs. "plain" is `miura()` with typical values, on which their readout mostly fails.
    """
    match str(name).lower():
        case "fitted":
            return fitted_rig(FITTED)
        case "plain":
            # The paper's shaker lost stroke towards 6 Hz. With this corner, 57% of it is left there.
            return Rig(miura(), 4.0, Shaker(corner_hz=5), Camera(noise_mm=0.1))
    raise InputError(f"The rig is {name!r}, and must be fitted or plain.")


def fitted_rig(values: Mapping[str, float]) -> Rig:
    """Seven rows of four vertices with horizontal ridges, and `values` under the names in `FITTED`."""

    def named(*names: str) -> dict[str, Any]:
        return {name: values[name] for name in names}

    paper = Paper(**named("thickness_mm", "modulus_gpa", "density_kg_m3", "crease_ratio", "damping_per_s"))
    sheet = miura(7, 4, **named("a_mm", "b_mm", "sector_deg", "tilt_deg"), ridges="horizontal", paper=paper)
    turn_deg = values["yaw_deg"], values["pitch_deg"], values["roll_deg"]
    camera = Camera(**named("noise_mm", "distance_mm"), turn_deg=turn_deg)
    return Rig(sheet, values["amplitude_mm"], Shaker(values["corner_hz"]), camera)
