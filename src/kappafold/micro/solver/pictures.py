"""Checking a batch of images, and gathering those that can be solved as one."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np

from kappafold._core.errors import InputError
from kappafold._core.memory import require_memory
from kappafold.micro.conduction.material import Conductivities, phase_tensors
from kappafold.micro.labels import as_labels, count_labels, encode, match_conductivities, total_counts
from kappafold.micro.solver.plan import MEMORY_REMEDY

MAX_ASPECT = 1e3


@dataclass(frozen=True)
class Stack:
    """Images of one shape that hold the same `labels`, with `fractions` (images, labels)."""

    images: list[np.ndarray]
    labels: tuple[Any, ...]
    fractions: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        return self.images[0].shape

    def codes(self) -> np.ndarray:
        """(images, *shape), each pixel's index into `labels`."""
        each = [encode(image, self.labels) for image in self.images]
        return np.stack(each) if len(each) > 1 else each[0][None]


def checked_images(images: Iterable[Any]) -> tuple[list[np.ndarray], list[dict[Any, int]]]:
    """The images as arrays of labels, and each one's label counts."""
    pictures, counts = [], []
    for image in images:
        pictures.append(as_labels(image))
        require_memory(
            2 * pictures[-1].size, f"Reading the labels of {pictures[-1].shape} pixels", MEMORY_REMEDY
        )
        counts.append(count_labels(pictures[-1]))
    return pictures, counts


def checked_materials(
    images: Sequence[np.ndarray], counts: Sequence[dict[Any, int]], conductivity: Conductivities, spacing: Any
) -> tuple[dict[int, dict[Any, np.ndarray]], dict[int, np.ndarray]]:
    """Each label's tensor, and a pixel's sides, for each number of dimensions in the batch."""
    matched = match_conductivities(conductivity, total_counts(counts)) if images else {}
    dimensions = {image.ndim for image in images}
    return {d: phase_tensors(matched, d) for d in dimensions}, {
        d: checked_spacing(spacing, d) for d in dimensions
    }


def stacks(
    images: Sequence[np.ndarray], counts: Sequence[dict[Any, int]], capacity: Callable[[Stack], int]
) -> Iterator[Stack]:
    """Runs of like images, in order, each cut to the `capacity` for a stack of its first."""
    for (_, labels), run in groupby(range(len(images)), lambda at: (images[at].shape, tuple(counts[at]))):
        members = list(run)
        alike = [images[at] for at in members]
        fractions = np.array([list(counts[at].values()) for at in members]) / alike[0].size
        size = max(1, capacity(Stack(alike[:1], labels, fractions[:1]))) if len(alike) > 1 else 1
        for start in range(0, len(alike), size):
            yield Stack(alike[start : start + size], labels, fractions[start : start + size])


def checked_spacing(spacing: Any, dimensions: int) -> np.ndarray:
    """A pixel's size along each axis."""
    if spacing is None:
        return np.ones(dimensions)
    try:
        sizes = np.broadcast_to(np.asarray(spacing, np.float64), dimensions)
    except (TypeError, ValueError):
        raise InputError(
            f"spacing is {spacing!r}, and must be one size for each of {dimensions} axes."
        ) from None
    if not (np.isfinite(sizes).all() and sizes.min() > 0 and sizes.max() <= MAX_ASPECT * sizes.min()):
        raise InputError(
            f"spacing is {spacing!r}, and must be positive sizes within a factor of {MAX_ASPECT:g}."
        )
    return sizes


def checked_tol(tol: Any) -> float:
    if not (isinstance(tol, int | float | np.floating) and 1e-13 <= tol <= 0.1):
        raise InputError(f"tol is {tol!r}, and must be a relative error from 1e-13 to 0.1.")
    return float(tol)
