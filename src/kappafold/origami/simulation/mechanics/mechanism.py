"""The bars and hinges that stand for a sheet, and the energy that they store. Units are SI."""

from typing import NamedTuple

import numpy as np

from kappafold.origami.simulation.material import Paper
from kappafold.origami.simulation.mechanics.mesh import Mesh

# Facets start to repel each other 20 degrees before they touch, ten times as stiffly as a facet bends.
_CONTACT_ANGLE = np.radians(160)
_CONTACT_RATIO = 10.0

SMALL_TURN = 0.6
"""Radians from rest within which the kernels find a hinge's turn by an arcsine."""


class Mechanism(NamedTuple):
    """Flat arrays for the kernels. Hinge h turns about bar h, so the bars of the border come last."""

    bars: np.ndarray  # (bars, 2) vertices
    triangles: np.ndarray  # (triangles, 3) vertices, anticlockwise
    hinges: np.ndarray  # (hinges, 2) the triangles to the left and to the right of the bar
    bar_stiffness: np.ndarray
    rest_length: np.ndarray
    hinge_stiffness: np.ndarray
    rest_angle: np.ndarray
    contact_stiffness: np.ndarray
    contact_angle: np.ndarray
    rest_turn: np.ndarray  # (hinges, 2) cosine and sine of the rest angle
    halfway: np.ndarray  # and of half of it
    small_turn_cosine: np.ndarray  # of the largest turn from rest that is small and makes no contact

    def resting_at(self, angles: np.ndarray) -> "Mechanism":
        """The same, with hinges that rest at these fold angles."""
        contact = np.maximum(_CONTACT_ANGLE, abs(angles))
        room = np.minimum(SMALL_TURN, contact - abs(angles))
        return self._replace(
            rest_angle=angles,
            contact_angle=contact,
            rest_turn=np.column_stack([np.cos(angles), np.sin(angles)]),
            halfway=np.column_stack([np.cos(angles / 2), np.sin(angles / 2)]),
            # Rounding can lift a cosine past 1, so a hinge that rests in contact needs more than that.
            small_turn_cosine=np.where(room > 1e-3, np.cos(room), 2.0),
        )

    def fold_angles(self, x: np.ndarray) -> np.ndarray:
        """(hinges,) angles at positions `x`: zero when flat, positive for a valley.

        They are measured from halfway to the rest angle, so a crease that is folded flat has no jump nearby.
        """
        left, right = _unit(area_vectors(x, self.triangles))[self.hinges.T]
        start, end = x[self.bars[: len(self.hinges)].T]
        turn = np.vecdot(right, left) + 1j * np.vecdot(np.cross(right, left), _unit(end - start))
        return self.rest_angle / 2 + np.angle(turn * np.exp(-0.5j * self.rest_angle))

    def energy(self, x: np.ndarray) -> float:
        """Sum of k (l - l0)^2 / 2 over bars, and of K (phi - phi0)^2 / 2 and a contact term over hinges."""
        angles = self.fold_angles(x)
        stretch = self.bar_stiffness @ (lengths(x, self.bars) - self.rest_length) ** 2
        bending = self.hinge_stiffness @ (angles - self.rest_angle) ** 2
        contact = self.contact_stiffness @ np.maximum(abs(angles) - self.contact_angle, 0) ** 2
        return float(stretch + bending + contact) / 2


def build_mechanism(
    mesh: Mesh, x: np.ndarray, paper: Paper, creased: np.ndarray, mountain: np.ndarray
) -> Mechanism:
    """A mechanism that is free of stress at `x`.

    `creased` marks the hinges that are creases, and `mountain` those that are mountains if they are shut.
    A bar has k = E t A / l^2, with A the area of the triangles beside it, which is exact for a lattice of
    equilateral triangles. A facet's hinge has K = D (l / t)^(1/3), as a ridge in a thin plate does.
    """
    modulus, thickness = paper.modulus_gpa * 1e9, paper.thickness_mm * 1e-3
    length = lengths(x, mesh.bars)
    areas = np.append(np.linalg.norm(area_vectors(x, mesh.triangles), axis=1), 0.0)
    rigidity = modulus * thickness**3 / (12 * (1 - (1 / 3) ** 2))
    facet = rigidity * (length[: mesh.hinge_count] / thickness) ** (1 / 3)
    flat = np.zeros(mesh.hinge_count)
    mechanism = Mechanism(
        bars=mesh.bars,
        triangles=mesh.triangles,
        hinges=mesh.sides[: mesh.hinge_count],
        bar_stiffness=modulus * thickness * areas[mesh.sides].sum(axis=1) / length**2,
        rest_length=length,
        hinge_stiffness=facet * np.where(creased, paper.crease_ratio, 1.0),
        rest_angle=flat,
        contact_stiffness=_CONTACT_RATIO * facet,
        contact_angle=flat,
        rest_turn=flat,
        halfway=flat,
        small_turn_cosine=flat,
    )
    angles = mechanism.fold_angles(x)
    side = np.where(mountain, -1, 1)
    # Some files name mountains and valleys from the back. The creases that are open give that away.
    if (side * angles)[creased & (abs(angles) < np.pi - 1e-3)].sum() < -1e-3:
        side = -side
    wrapped = side * angles < 1e-3 - np.pi
    return mechanism.resting_at(angles + 2 * np.pi * side * wrapped)


def area_vectors(x: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """(triangles, 3) normals, each as long as its triangle's area."""
    first, second, third = x[triangles.T]
    return np.cross(second - first, third - first) / 2


def lengths(x: np.ndarray, bars: np.ndarray) -> np.ndarray:
    """(bars,) the distance between each bar's ends."""
    edges = x.take(bars[:, 1], axis=0) - x.take(bars[:, 0], axis=0)
    return np.sqrt(np.einsum("ij,ij->i", edges, edges))


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
