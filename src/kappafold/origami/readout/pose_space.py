"""The poses that training showed, and the move of the camera that brings a new pose back among them."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

# Between the trained loads the pose bends out of their span, by a share of its travel that each further load shrinks.
_BEND, _LEAST_BEND = 0.15, 0.003
# A move has to take this much off the squared distance, in units of the noise, and leave no more than this share.
_SIGNIFICANT, _LEFT = 40.0, 0.25
_FEWEST_MARKERS = 4


@dataclass(frozen=True, eq=False)
class PoseSpace:
    """A Gaussian over poses, with the training poses' covariance and independent noise on top.

    Attributes:
        centre: (sensors, axes).
        noise: (sensors,) how well a sensor's pose is known. Those that the loads don't move are known best.
        basis: (components, channels) such that |x|^2 - |basis x|^2 is the squared distance of x, in units of noise.
    """

    centre: np.ndarray
    noise: np.ndarray
    basis: np.ndarray

    @classmethod
    def fit(cls, poses: np.ndarray, noise: np.ndarray, levels: int) -> "PoseSpace":
        """From `poses` (runs, sensors, axes) under so many `levels` of a label, and their `noise` in one window."""
        centre, travel = poses.mean(axis=0), np.linalg.norm(poses.std(axis=0), axis=1)
        own = np.sqrt((noise**2).mean(axis=1) + (max(_BEND ** (levels - 1), _LEAST_BEND) * travel) ** 2)
        offsets = ((poses - centre) / own[:, None]).reshape(len(poses), -1)
        _, sizes, axes = np.linalg.svd(offsets / np.sqrt(len(poses)), full_matrices=False)
        return cls(centre, own, (sizes / np.hypot(sizes, 1))[:, None] * axes)

    def registration(self, poses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The matrices (runs, axes, axes) and shifts (runs, 1, axes) that bring `poses` back to the training camera.

        They shift, turn and zoom, and are the identity unless that explains most of a clear misfit. What is NaN in
        a pose follows the markers that are seen.
        """
        runs, _, axes = poses.shape
        matrices, shifts = np.tile(np.eye(axes), (runs, 1, 1)), np.zeros((runs, 1, axes))
        seen = ~np.isnan(poses[:, :, 0])
        if axes == 1:
            return matrices, shifts
        for pattern in np.unique(seen[seen.sum(axis=1) >= _FEWEST_MARKERS], axis=0):
            rows = (seen == pattern).all(axis=1)
            matrices[rows], shifts[rows] = self._of(pattern)._register(poses[rows][:, pattern])
        return matrices, shifts

    def _of(self, sensors: np.ndarray) -> "PoseSpace":
        """The marginal Gaussian of some `sensors`."""
        if sensors.all():
            return self
        kept = self.basis[:, np.repeat(sensors, self.centre.shape[1])]
        loadings = kept / np.sqrt(np.maximum(1 - (self.basis**2).sum(axis=1, keepdims=True), 1e-15))
        _, sizes, axes = np.linalg.svd(loadings, full_matrices=False)
        basis = (sizes / np.hypot(sizes, 1))[:, None] * axes
        return PoseSpace(self.centre[sensors], self.noise[sensors], basis)

    def _register(self, poses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Generalised least squares over small moves, repeated, since turns in space are not linear."""
        runs, _, axes = poses.shape
        eye, middle = np.eye(axes), self.centre.mean(axis=0)
        turns = [np.outer(eye[i], eye[j]) - np.outer(eye[j], eye[i]) for i, j in combinations(range(axes), 2)]
        generators = np.array([eye, *turns])
        matrices, shifts, distances = np.tile(eye, (runs, 1, 1)), np.zeros((runs, 1, axes)), []
        for _ in range(2 if axes == 2 else 4):
            points = (poses - middle) @ matrices + shifts
            along = np.broadcast_to(eye[:, None], (runs, axes, *self.centre.shape))
            moves = np.concatenate([along, points[:, None] @ generators], axis=1)
            both = self._in_noise(np.concatenate([moves, (self.centre - middle - points)[:, None]], axis=1))
            products = self._product(both, both)
            normal = products[:, :-1, :-1] * (1 + 1e-12 * np.eye(moves.shape[1])) + 1e-30 * np.eye(
                moves.shape[1]
            )
            terms = np.linalg.solve(normal, products[:, :-1, -1:])[..., 0]
            step = eye + np.tensordot(terms[:, axes:], generators, 1)
            matrices, shifts = matrices @ step, shifts @ step + terms[:, None, :axes]
            distances.append(products[:, -1, -1])
        before, after = distances[0], distances[-1]
        excess = np.maximum(after - self.centre.size, 0)
        zoom = np.linalg.det(matrices)
        moved = (before - after > _SIGNIFICANT) & (excess < _LEFT * (before - after + excess))
        moved = (moved & (0.5**axes < zoom) & (zoom < 2**axes))[:, None, None]
        return np.where(moved, matrices, eye), np.where(
            moved, shifts + middle - (middle @ matrices)[:, None], 0
        )

    def _in_noise(self, offsets: np.ndarray) -> np.ndarray:
        return (offsets / self.noise[:, None]).reshape(*offsets.shape[:-2], -1)

    def _product(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return first @ second.mT - (first @ self.basis.T) @ (second @ self.basis.T).mT
