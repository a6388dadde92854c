"""What a camera makes of a sheet's motion."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from kappafold._core.errors import InputError
from kappafold.origami.recording import Recording
from kappafold.origami.simulation.checks import require_positive

# The picture's right, the direction away from the camera, and the picture's up.
_VIEWS = {
    "front": ((1, 0, 0), (0, 1, 0), (0, 0, 1)),
    "side": ((0, 1, 0), (-1, 0, 0), (0, 0, 1)),
    "top": ((1, 0, 0), (0, 0, -1), (0, 1, 0)),
    "3d": ((1, 0, 0), (0, 1, 0), (0, 0, 1)),
}


@dataclass(frozen=True, kw_only=True)
class Camera:
    """A fixed camera. By default its positions are in millimetres, rightwards and upwards in the picture.

    Attributes:
        fps: Frames a second. Each is an instant, so motion from half that rate up aliases as in a real camera.
        noise_mm: The standard deviation of independent Gaussian errors in each coordinate.
        view: "front", "side" (from the right), "top", or "3d" for all three coordinates.
        distance_mm: From the lens to `aim_mm`, where the scale is true. None is a distant camera.
        aim_mm: The point that it looks at. `simulate` aims at the sheet's centre unless it is given.
        turn_deg: From that view, it swings about the aim to the right, then upwards, and then rolls clockwise.
        unit, up: Of its recordings. Pixels count downwards, unless `up` says otherwise.
        scale: Its unit's count for a millimetre at the aim.
        centre: Where the aim appears in the picture. By default at its own coordinates, scaled.
        offsets: For each marker, what is added to its position in the picture, as if it sat beside its vertex.
    """

    fps: float = 25.0
    noise_mm: float = 0.0
    view: str = "front"
    distance_mm: float | None = None
    aim_mm: tuple[float, float, float] | None = None
    turn_deg: tuple[float, float, float] = (0.0, 0.0, 0.0)
    unit: str = "mm"
    up: str | None = None
    scale: float = 1.0
    centre: Sequence[float] | None = None
    offsets: Sequence[Sequence[float]] | None = None

    def __post_init__(self) -> None:
        distance_mm = 1 if self.distance_mm is None else self.distance_mm
        require_positive(fps=self.fps, scale=self.scale, distance_mm=distance_mm)
        require_positive(noise_mm=self.noise_mm, or_zero=True)
        if self.view not in _VIEWS:
            raise InputError(f"view is {self.view!r}, and must be front, side, top or 3d.")
        axes = 3 if self.view == "3d" else 2
        for name, dimensions, count in (
            ("aim_mm", 1, 3),
            ("turn_deg", 1, 3),
            ("centre", 1, axes),
            ("offsets", 2, axes),
        ):
            if (given := getattr(self, name)) is not None:
                values = np.array(given, dtype=np.float64)
                if values.ndim != dimensions or values.shape[-1] != count or not np.isfinite(values).all():
                    each = " for each marker" * (dimensions - 1)
                    raise InputError(f"{name} is {given}, and must be {count} finite numbers{each}.")
                vars(self)[name] = tuple(values.tolist() if dimensions == 1 else map(tuple, values.tolist()))
        Recording([0], np.zeros((1, 1, axes)), unit=self.unit, up=self.up)  # refuses a wrong unit or axis

    def observe(self, positions_mm: np.ndarray, seed: Any = 0) -> np.ndarray:
        """(..., markers, 3) positions with z up, as they are measured: (..., 2), or (..., 3) in the 3d view."""
        aim, axes = np.array(self.aim_mm or (0, 0, 0)), np.array(_VIEWS[self.view], dtype=np.float64).T
        turned, nearness = axes @ turning(np.radians(self.turn_deg)), 1 / (self.distance_mm or np.inf)
        local = (positions_mm - aim) @ turned
        if self.view != "3d" and nearness * local[..., 1].min() <= -1:
            raise InputError(f"At {self.distance_mm:g} mm the camera is inside the sheet. Move it back.")
        seen = self.scale * self.pictured(local, nearness)
        seen += self.scale * self.pictured(aim @ axes, 0) if self.centre is None else self.centre
        if self.offsets is not None:
            if len(self.offsets) != seen.shape[-2]:
                raise InputError(
                    f"The camera has offsets for {len(self.offsets)} markers, and sees {seen.shape[-2]}."
                )
            seen += self.offsets
        if self.noise_mm:
            seen += np.random.default_rng(seed).normal(0, self.scale * self.noise_mm, seen.shape)
        return seen

    def pictured(self, local: np.ndarray, nearness: float) -> np.ndarray:
        """(..., 3) points, to the right of the aim, beyond and above it, along the picture's axes in mm.

        `nearness` is one over the lens's distance.
        """
        if self.view == "3d":
            return local
        downwards = self.up == "-y" if self.up else self.unit == "px"
        return local[..., ::2] / (1 + nearness * local[..., 1:2]) * (1, -1 if downwards else 1)

    def film(self, run: Recording, *, seed: int = 0) -> Recording:
        """Project a 3D run and add noise, to try cameras without simulating again. Its frames are kept."""
        if run.positions.shape[2] != 3 or (run.unit, run.up) != ("mm", "z"):
            raise InputError("A camera films 3D positions in mm with z up, as `simulate` gives by default.")
        if abs(run.fps / self.fps - 1) > 1e-6:
            raise InputError(
                f"The run has {run.fps:g} frames a second and the camera {self.fps:g}. Pass the camera to `simulate`."
            )
        step = {"step": "film", **asdict(self), "seed": seed}
        return run.processed(step, positions=self.observe(run.positions, seed), unit=self.unit, up=self.up)


def turning(angles: np.ndarray) -> np.ndarray:
    """(3, 3) a front camera's right, away and up as columns, after it turned by the three `angles` in radians."""
    (cos_z, cos_x, cos_y), (sin_z, sin_x, sin_y) = np.cos(angles), np.sin(angles)
    yaw = np.array([[cos_z, -sin_z, 0], [sin_z, cos_z, 0], [0, 0, 1]])
    pitch = np.array([[1, 0, 0], [0, cos_x, sin_x], [0, -sin_x, cos_x]])
    return yaw @ pitch @ np.array([[cos_y, 0, sin_y], [0, 1, 0], [-sin_y, 0, cos_y]])
