"""A sheet and a camera as functions of thirteen unknowns, and the least-squares fit of those to measured tracks.

Six are the sheet's: the logarithms of its `MATERIAL` and of its fold over their guesses, and its lean to the right and
to the back. Then come the camera's three turns, the logarithm of its scale, the sheet's size over its distance, and
its aim's place in units of that size. Angles are in radians.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from kappafold._core.jobs import run_jobs
from kappafold._core.process import no_warnings
from kappafold.origami.simulation.calibration.misfit import Parts, Weights, covariance
from kappafold.origami.simulation.camera import Camera, turning
from kappafold.origami.simulation.folding import refolding
from kappafold.origami.simulation.sheet import Sheet

MATERIAL = ("modulus_gpa", "crease_ratio", "damping_per_s")
MODULUS, DAMPING, FOLD, LEAN = 0, 2, 3, slice(4, 6)
TURN, SCALE, NEARNESS, AIM = slice(6, 9), 9, 10, slice(11, 13)
PHYSICAL = 6
"""How many of the unknowns are the sheet's."""

# Standard deviations about 0 that keep an unknown in place where the runs say nothing of it.
_PRIOR = np.array([2.3, 2.3, 2.3, 0.2, 0.03, 0.03, 10, 10, 10, 100, 1, 0.5, 0.5])
_WIDEST = np.array([5, 5, 5, 0.7, 0.5, 0.5, *[np.inf] * 7])
_NUDGE, _CAMERA_NUDGE = 1e-3, 1e-6

Simulator = Callable[[Sheet], list[np.ndarray]]
"""Gives, for each run, (frames, vertices, 3) positions in mm."""


@dataclass(frozen=True)
class Model:
    """The guessed `sheet`, and a `camera` that gives the picture's axes."""

    sheet: Sheet
    camera: Camera

    def sheet_at(self, unknowns: np.ndarray) -> Sheet:
        """The sheet that the unknowns describe."""
        paper = self.sheet.paper
        values = {name: float(getattr(paper, name) * np.exp(unknowns[n])) for n, name in enumerate(MATERIAL)}
        shape = self._refolded(float(np.exp(unknowns[FOLD])))
        middle, (right, back) = shape.mean(axis=0), unknowns[LEAN]
        shape = middle + (shape - middle) @ turning(np.array([0, back, right])).T
        return replace(self.sheet, positions_mm=shape, paper=replace(paper, **values))

    @cached_property
    def _refolded(self) -> Callable[[float], np.ndarray]:
        return lru_cache(2)(refolding(self.sheet))

    def aim_mm(self, unknowns: np.ndarray) -> np.ndarray:
        """(3,) the point at the middle of the lens's view."""
        return (
            self.sheet.positions_mm.mean(axis=0)
            + self.sheet.size_mm * turning(unknowns[TURN])[:, ::2] @ unknowns[AIM]
        )

    def picture(self, unknowns: np.ndarray, positions_mm: np.ndarray) -> np.ndarray:
        """(..., axes) where points appear, from the aim. The nearness may be negative, as for a mirrored sheet."""
        local = (positions_mm - self.aim_mm(unknowns)) @ turning(unknowns[TURN])
        return np.exp(unknowns[SCALE]) * self.camera.pictured(local, unknowns[NEARNESS] / self.sheet.size_mm)

    def per_mm(self, unknowns: np.ndarray) -> np.ndarray:
        """(3, clamped markers, axes) how far the clamp moves in the picture for a millimetre along x, y and z."""
        points, steps = self.sheet.positions_mm[~self.sheet.free], np.eye(3)[:, None] / 2
        return self.picture(unknowns, points + steps) - self.picture(unknowns, points - steps)

    def first_view(self, poses_mm: np.ndarray, seen: np.ndarray) -> tuple[np.ndarray, float]:
        """The seven unknowns of the distant camera that best maps (..., 3) `poses_mm` to `seen`, and its miss in mm."""
        known = ~np.isnan(seen[..., 0])
        points, pictured = (each[known] - each[known].mean(axis=0) for each in (poses_mm, seen))
        # A flat sheet has no depth to tell a turn by, and is then seen square on.
        mapping = np.linalg.lstsq(points, pictured @ self.camera.pictured(np.eye(3), 0).T, rcond=1e-3)[0]
        left, scales, right = np.linalg.svd(mapping)
        left[:, 2] *= np.linalg.det(left @ right)
        unknowns = np.zeros(len(_PRIOR))
        with no_warnings:  # from straight above, yaw and roll are one turn
            unknowns[TURN] = Rotation.from_matrix(left @ right).as_euler("ZXY") * [1, -1, 1]
        unknowns[SCALE] = np.log(max(scales[0], 1e-12))
        miss = np.std(pictured / np.exp(unknowns[SCALE]) - self.camera.pictured(points @ left @ right, 0))
        return unknowns[PHYSICAL:], float(miss)


class Fit:
    """Fits a `model`, which `simulate` moves, to the (frames, vertices, axes) `tracks` of each run.

    The shaker's stroke along `axis` was measured in the picture, with the camera of the unknowns `view`.
    """

    def __init__(
        self, model: Model, simulate: Simulator, tracks: Sequence[np.ndarray], view: np.ndarray, axis: int = 2
    ) -> None:
        self.model, self._simulate, self._tracks, self._view, self._axis = model, simulate, tracks, view, axis
        self._motion = lru_cache(2)(lambda physical: simulate(model.sheet_at(np.array(physical))))

    def motion(self, unknowns: np.ndarray) -> list[np.ndarray]:
        """Each run's simulated (frames, vertices, 3) positions in mm."""
        return self._motion(tuple(unknowns[:PHYSICAL]))

    def parts(self, unknowns: np.ndarray, motion: Sequence[np.ndarray] | None = None) -> Parts:
        """The misfit in mm."""
        then, now = (
            np.linalg.norm(self.model.per_mm(each)[self._axis]) + 1e-9 for each in (self._view, unknowns)
        )
        differences = []
        for seen, moved in zip(self._tracks, motion or self.motion(unknowns), strict=True):
            pictured = self.model.picture(unknowns, moved)
            # Another camera would have measured another stroke, so the swing's size says nothing of the scale.
            pictured += (then / now - 1) * (pictured - pictured.mean(axis=0))
            differences.append((seen - pictured) / np.exp(self._view[SCALE]))
        return Parts.of(differences)

    def best_of(self, candidates: Sequence[np.ndarray]) -> np.ndarray:
        """The unknowns, among `candidates`, that leave the smallest median misfit."""
        return min(candidates, key=lambda unknowns: np.median(self.parts(unknowns).by_run))

    def improve(self, start: np.ndarray, steps: int) -> tuple[np.ndarray, np.ndarray]:
        """Better unknowns after up to so many `steps`, with the weights at `start`, and their covariance."""
        weights = Weights.of(self.parts(start))

        def residuals(change: np.ndarray) -> np.ndarray:
            return np.append(weights.residuals(self.parts(start + change)), (start + change) / _PRIOR)

        def jacobian(change: np.ndarray) -> np.ndarray:
            return np.vstack(
                [self._jacobian(start + change, weights).reshape(-1, len(start)), np.diag(1 / _PRIOR)]
            )

        bounds = -_WIDEST - start, _WIDEST - start
        found = least_squares(
            residuals, np.zeros(len(start)), jacobian, bounds, xtol=1e-3, ftol=1e-3, max_nfev=steps + 1
        )
        shape = -1, *self._tracks[0].shape[1:]
        slopes, misses = (
            found.jac[: -len(start)].reshape(*shape, len(start)),
            found.fun[: -len(start)].reshape(shape),
        )
        return start + found.x, covariance(slopes, misses, np.diag(_PRIOR**-2), list(map(len, self._tracks)))

    def _jacobian(self, unknowns: np.ndarray, weights: Weights) -> np.ndarray:
        nudges, count = np.eye(len(unknowns)), PHYSICAL
        sheets = [self.model.sheet_at(unknowns + _NUDGE * nudge) for nudge in nudges[:count]]
        here = weights.residuals(self.parts(unknowns))
        moved = [(self.parts(unknowns, motion), _NUDGE) for motion in run_jobs(self._simulate, sheets)]
        turned = [(self.parts(unknowns + _CAMERA_NUDGE * nudge), _CAMERA_NUDGE) for nudge in nudges[count:]]
        return np.stack(
            [(weights.residuals(parts) - here) / nudge for parts, nudge in moved + turned], axis=-1
        )
