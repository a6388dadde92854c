"""`describe`: images in, named descriptors out."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from kappafold._core.errors import InputError
from kappafold._core.jobs import run_jobs
from kappafold._core.memory import require_memory
from kappafold._core.progress import Progress, silent
from kappafold.micro.colours import label_name
from kappafold.micro.descriptors.band import band_features, band_names
from kappafold.micro.descriptors.cells import CELL_NAMES, EDGE_NAMES, PROJECTION_NAMES, cell_features
from kappafold.micro.descriptors.phases import PhaseChoice, as_images, labels_of
from kappafold.micro.descriptors.two_point import SIDE, correlation, default_basis, transform
from kappafold.micro.sample import Sample

MAX_DIRECTIONS = 180

MEANINGS = {
    "fraction": "The inclusions' share of the image.",
    "two_point_*": "The two-point correlation's coefficient on one of its modes. Mode 0 is the strongest.",
    "band_*_inclusion": "The largest share of a straight band that can lie in the inclusions. Band 0 runs down the "
    "main diagonal, 2 along x, 4 along the other diagonal and 6 along y.",
    "band_*_matrix": "The same for the matrix.",
    "*_blocked": "The share of the columns, or of the rows, that meet any inclusion.",
    "cells_*": "Of 8 x 8 cells, the shares that are empty, in the low, middle or high third, or full; and the "
    "standard deviation (sd) and skewness of their fractions.",
    "edge_*": "The amount of interface met along x, y or a diagonal: its mean, standard deviation (sd) and "
    "skewness over those cells.",
}
"""A key to the default descriptors' names, in which * stands for any text."""


@dataclass(frozen=True)
class Descriptors:
    """`values` is (images, descriptors), and `names` has one name for each column."""

    values: np.ndarray
    names: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Describer:
    """The descriptors' settings. Calling it on a uint8 0/1 image gives that image's values."""

    basis: np.ndarray = field(default_factory=lambda: default_basis()[:13])
    directions: int = 8
    half_width_px: float = 4.0
    cells: int = 8

    def __post_init__(self) -> None:
        if np.shape(self.basis)[1:] != (SIDE, SIDE):
            raise InputError(f"The basis has shape {np.shape(self.basis)}. Make one with fit_basis.")
        if not (isinstance(self.directions, Integral) and 1 <= self.directions <= MAX_DIRECTIONS):
            raise InputError(f"directions is {self.directions}, and must be from 1 to {MAX_DIRECTIONS}.")
        if not (isinstance(self.cells, Integral) and self.cells >= 1):
            raise InputError(f"cells is {self.cells}, and must be a whole number from 1 up.")
        if not self.half_width_px >= 0.5:
            raise InputError(f"The bands' half-width is {self.half_width_px} px, and must be at least 0.5.")

    @classmethod
    def with_modes(cls, modes: int, basis: np.ndarray | None = None, **settings: Any) -> Self:
        """On the first `modes` of `basis`, by default the shipped one."""
        basis = default_basis() if basis is None else basis
        if not (isinstance(modes, Integral) and 0 <= modes <= len(basis)):
            raise InputError(
                f"modes is {modes}, and the basis has {len(basis)}. Ask for fewer, or fit a larger one."
            )
        return cls(basis[:modes], **settings)

    @property
    def names(self) -> tuple[str, ...]:
        """The name of each value, in the paper's order."""
        modes = [f"two_point_{mode}" for mode in range(len(self.basis))]
        return ("fraction", *modes, *band_names(self.directions), *PROJECTION_NAMES, *CELL_NAMES, *EDGE_NAMES)

    def __call__(self, image: np.ndarray) -> np.ndarray:
        needed_bytes = image.size * (24 + 2 * self.directions)
        require_memory(needed_bytes, f"Describing an image of shape {image.shape}", "Crop it.")
        spectrum = transform(image)
        return np.concatenate(
            [
                [np.count_nonzero(image) / image.size],
                np.einsum("mij,ij->m", self.basis, correlation(spectrum, image.shape)),
                band_features(spectrum, image.shape, self.directions, self.half_width_px),
                cell_features(image, self.cells),
            ]
        )

    def of_phases(self, choice: PhaseChoice, image: np.ndarray) -> np.ndarray:
        """The values of each chosen phase of a label image, one phase after another."""
        return np.ravel([self(phase) for phase in choice.indicators(image)])

    def names_of_phases(self, choice: PhaseChoice) -> tuple[str, ...]:
        """The names of those values."""
        if not choice.multi_phase or len(choice.every) == 1:
            return self.names
        return tuple(f"phase_{label_name(label)}_{name}" for label in choice.every for name in self.names)


def describe(
    images: ArrayLike | Sample | Iterable[ArrayLike | Sample],
    *,
    modes: int = 13,
    directions: int = 8,
    half_width_px: float = 4.0,
    cells: int = 8,
    basis: np.ndarray | None = None,
    labels: Iterable[int] | None = None,
    workers: int | None = None,
    progress: Progress = silent,
) -> Descriptors:
    """The paper's descriptors, 51 by default, of one 2D image or several of any sizes, taken as periodic.

    In a two-phase image they describe the brighter phase. If any image has more phases, every phase of the
    batch gets its own set, named like "phase_85_band_0_inclusion".

    Args:
        images: arrays of phase labels, or `Sample`s with square pixels.
        modes: the number of two-point coefficients.
        directions, half_width_px: the number of bands and their half-width.
        cells: the coarse grid's cells along each side.
        basis: two-point modes from `fit_basis`, in place of the shipped ones.
        labels: the phases to describe, in place of the rule above.
    """
    describer = Describer.with_modes(
        modes, basis, directions=directions, half_width_px=half_width_px, cells=cells
    )
    batch, rows = as_images(images), []
    choice = (
        PhaseChoice.for_batch(map(labels_of, batch)) if labels is None else PhaseChoice(tuple(labels), True)
    )
    for row in run_jobs(
        partial(describer.of_phases, choice), batch, workers=workers if len(batch) > 1 else 1
    ):
        rows.append(row)
        progress("Describing", len(rows) / len(batch))
    return Descriptors(np.array(rows), describer.names_of_phases(choice))
