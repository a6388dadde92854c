"""What a camera makes of a sheet's motion."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from kappafold._core.errors import InputError
from kappafold.origami.recording import Recording
from kappafold.origami.simulation.checks import require_positive

# The picture's right, its up, and the direction away from the camera.
_VIEWS = {
    "front": ((1, 0, 0), (0, 0, 1), (0, 1, 0)),
    "side": ((0, 1, 0), (0, 0, 1), (-1, 0, 0)),
    "top": ((1, 0, 0), (0, 1, 0), (0, 0, -1)),
}


@dataclass(frozen=True, kw_only=True)
class Camera:
    """A fixed camera. Its positions are in millimetres, rightwards and upwards in the picture.

    Attributes:
        fps: Frames a second. Each is an instant, so motion from half that rate up aliases as in a real camera.
        noise_mm: The standard deviation of independent Gaussian errors in each coordinate.
        view: "front", "side" (from the right), "top", or "3d" for all three coordinates.
        distance_mm: From the lens to `aim_mm`, where the scale is true. None is a distant camera.
        aim_mm: The point that a near camera looks at. `simulate` aims at the sheet's centre unless it is given.
    """

    fps: float = 25.0
    noise_mm: float = 0.0
    view: str = "front"
    distance_mm: float | None = None
    aim_mm: tuple[float, float, float] | None = None

    def __post_init__(self) -> None:
        require_positive(fps=self.fps, distance_mm=1 if self.distance_mm is None else self.distance_mm)
        require_positive(noise_mm=self.noise_mm, or_zero=True)
        if self.view not in (*_VIEWS, "3d"):
            raise InputError(f"view is {self.view!r}, and must be {', '.join(_VIEWS)} or 3d.")

    def observe(self, positions_mm: np.ndarray, seed: Any = 0) -> np.ndarray:
        """(..., 3) positions with z up, as they are measured: (..., 2), or (..., 3) in the 3d view."""
        seen = positions_mm
        if self.view != "3d":
            axes = np.array(_VIEWS[self.view], dtype=np.float64).T
            seen = positions_mm @ axes[:, :2]
            if self.distance_mm is not None:
                aim = np.array(self.aim_mm or (0, 0, 0)) @ axes
                depth = self.distance_mm + positions_mm @ axes[:, 2:] - aim[2]
                if depth.min() <= 0:
                    raise InputError(
                        f"At {self.distance_mm:g} mm the camera is inside the sheet. Move it back."
                    )
                seen = aim[:2] + (seen - aim[:2]) * self.distance_mm / depth
        return (
            seen + np.random.default_rng(seed).normal(0, self.noise_mm, seen.shape) if self.noise_mm else seen
        )

    def film(self, run: Recording, *, seed: int = 0) -> Recording:
        """Project a 3D run and add noise, to try cameras without simulating again. Its frames are kept."""
        if run.positions.shape[2] != 3 or (run.unit, run.up) != ("mm", "z"):
            raise InputError("A camera films 3D positions in mm with z up, as `simulate` gives by default.")
        if abs(run.fps / self.fps - 1) > 1e-6:
            raise InputError(
                f"The run has {run.fps:g} frames a second and the camera {self.fps:g}. Pass the camera to `simulate`."
            )
        step = {"step": "film", **asdict(self), "seed": seed}
        return run.processed(step, positions=self.observe(run.positions, seed), up=None)
