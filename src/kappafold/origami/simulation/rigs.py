"""Whole set-ups by name: a sheet, the shaker that drives it and the camera that films it."""

from dataclasses import dataclass, field

from kappafold._core.errors import InputError
from kappafold.origami.simulation.camera import Camera
from kappafold.origami.simulation.checks import require_positive
from kappafold.origami.simulation.drives import Shaker
from kappafold.origami.simulation.material import Paper
from kappafold.origami.simulation.miura import miura
from kappafold.origami.simulation.sheet import Sheet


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
            paper = Paper(
                thickness_mm=0.233, modulus_gpa=4.6, density_kg_m3=550, crease_ratio=0.24, damping_per_s=15.6
            )
            sheet = miura(
                7, 4, a_mm=33.4, b_mm=86, sector_deg=65, tilt_deg=59, ridges="horizontal", paper=paper
            )
            return Rig(sheet, 13.4, Shaker(corner_hz=6), Camera(noise_mm=0.01, distance_mm=600))
        case "plain":
            # The paper's shaker lost stroke towards 6 Hz. With this corner, 57% of it is left there.
            return Rig(miura(), 4.0, Shaker(corner_hz=5), Camera(noise_mm=0.1))
    raise InputError(f"The rig is {name!r}, and must be fitted or plain.")
