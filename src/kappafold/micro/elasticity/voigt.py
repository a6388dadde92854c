"""Voigt's notation over array axes: (00, 11, 01) or (00, 11, 22, 12, 02, 01), with engineering shear."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from kappafold.micro.sample import axis_names
from kappafold.micro.solver.splines.space import add_to

PAIRS = {2: ((0, 0), (1, 1), (0, 1)), 3: ((0, 0), (1, 1), (2, 2), (1, 2), (0, 2), (0, 1))}
"""The two axes of each row, by the number of dimensions."""

DIMENSIONS = {3: 2, 6: 3}
"""By the number of rows."""


def orthotropic(dimensions: int) -> np.ndarray:
    """Booleans: the terms that a material has whose planes of symmetry are the grid's."""
    rows = np.arange(len(PAIRS[dimensions]))
    return (rows[:, None] == rows) | (np.maximum(rows[:, None], rows) < dimensions)


def isotropic(bulk: float, shear: float, dimensions: int) -> np.ndarray:
    """The stiffness of these moduli. In 2D, `bulk` is that of the plane."""
    normal = np.arange(len(PAIRS[dimensions])) < dimensions
    return (bulk - 2 * shear / dimensions) * np.outer(normal, normal) + shear * np.diag(1 + normal)


def as_strain(tensor: np.ndarray) -> np.ndarray:
    """(..., n) from a symmetric (..., d, d)."""
    rows, columns = np.transpose(PAIRS[tensor.shape[-1]])
    return tensor[..., rows, columns] * np.where(rows == columns, 1, 2)


def from_strain(strain: np.ndarray) -> np.ndarray:
    """The inverse of `as_strain`."""
    d = DIMENSIONS[strain.shape[-1]]
    return strain[..., [[row_of(a, b, d) for b in range(d)] for a in range(d)]] * (1 + np.eye(d)) / 2


def row_of(a: int, b: int, dimensions: int) -> int:
    return PAIRS[dimensions].index((min(a, b), max(a, b)))


def turned_rows(order: Sequence[int]) -> list[int]:
    """The row that each one was, before an image was transposed to this `order` of its axes."""
    return [row_of(order[a], order[b], len(order)) for a, b in PAIRS[len(order)]]


def turned(tensor: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """(..., 6, 6): a stiffness whose own axes are the columns of `frames` (..., 3, 3)."""
    frames = frames[..., None, :, :]
    strains = as_strain(frames.swapaxes(-1, -2) @ from_strain(np.eye(6)) @ frames)
    found = strains @ tensor @ strains.swapaxes(-1, -2)
    found[np.abs(found) < 1e-14 * tensor.max()] = 0  # what a quarter turn leaves behind
    return (found + found.swapaxes(-1, -2)) / 2


def row_names(dimensions: int) -> list[str]:
    """Such as "yy", "xx" and "yx"."""
    axes = axis_names(dimensions)
    return [axes[a] + axes[b] for a, b in PAIRS[dimensions]]


def constants(tensors: np.ndarray) -> np.ndarray:
    """(kinds, constants): the upper triangles, or only their orthotropic terms if all others are 0."""
    d = DIMENSIONS[tensors.shape[-1]]
    rows, columns = np.transpose(_places(d, not tensors[:, ~orthotropic(d)].any()))
    return tensors[:, rows, columns]


def as_terms(values: Sequence[Any], dimensions: int) -> dict[tuple[int, int], Any]:
    """One kind's `constants` by their row and column, in both triangles."""
    places = _places(dimensions, len(values) < len(_places(dimensions, False)))
    return {key: value for (a, b), value in zip(places, values, strict=True) for key in ((a, b), (b, a))}


def times(terms: Mapping[tuple[int, int], Any], vector: Mapping[int, Any]) -> dict[int, Any]:
    """A matrix times a vector, in the rows that the vector has. The rest of it is 0."""
    product: dict[int, Any] = {}
    for (row, column), value in terms.items():
        if row in vector and column in vector:
            add_to(product, row, value * vector[column])
    return product


def dot(vector: Sequence[Any], other: Any) -> Any:
    """Of two lists, or of a list and what `times` gives."""
    return sum([value * other[row] for row, value in enumerate(vector)])


def _places(d: int, aligned: bool) -> list[tuple[int, int]]:
    size = len(PAIRS[d])
    return [(a, b) for a in range(size) for b in range(a, size) if a == b or b < d or not aligned]
