"""Images of stiffness in the solver's own units, in which the largest modulus and the shortest side of a cell are 1."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kappafold.micro.brackets import geometric_mean
from kappafold.micro.elasticity.voigt import orthotropic, turned_rows


class Kinds:
    """What each code stands for. There may be very many, so nothing here loops over them.

    Args:
        tensors: (kinds, n, n), positive definite or 0.
        expansions: (kinds, n), each one's free strain, or NaN.
        spacing: (d,).

    Attributes:
        given: those three.
        tensors: over `unit`.
        stretch: the spacing over its least.
        solid: (kinds,), False for a void.
        base, misfits, misfit_unit: an expansion is `base` (n,) plus its misfit (kinds, n) times their unit. Only
            misfits cause stress. They are 0 if all solids expand alike, or if an expansion is unknown.
    """

    def __init__(self, tensors: np.ndarray, expansions: np.ndarray, spacing: np.ndarray) -> None:
        self.given = tensors, expansions, spacing
        self.unit, self.stretch = float(tensors.max()) or 1.0, spacing / spacing.min()
        self.tensors, self.solid = tensors / self.unit, tensors[:, 0, 0] > 0
        own, d = expansions[self.solid], len(spacing)
        self.base = np.full(tensors.shape[1], np.nan)
        self.misfits, self.misfit_unit = np.zeros(expansions.shape), 0.0
        if own.size and (own == own[0]).all():
            self.base = own[0]
        elif own.size and np.isfinite(own).all():
            # Near the stiffest phase's, so that the misfits' energy is no larger than it need be.
            stress = np.einsum("kij,kj->i", self.tensors[self.solid, :d], own)
            self.base[:d], self.base[d:] = np.linalg.solve(self.tensors.sum(axis=0)[:d, :d], stress), 0
            self.misfit_unit = float(np.abs(own - self.base).max())
            self.misfits[self.solid] = (own - self.base) / self.misfit_unit

    @property
    def has_voids(self) -> bool:
        return not self.solid.all()

    @cached_property
    def compliances(self) -> np.ndarray:
        """Of the solids."""
        return np.linalg.inv(self.tensors[self.solid])

    @cached_property
    def misfit_energies(self) -> np.ndarray:
        """(kinds,): misfit . stiffness misfit."""
        return np.einsum("ki,kij,kj->k", self.misfits, self.tensors, self.misfits)

    @cached_property
    def reference(self) -> tuple[np.ndarray, float]:
        """An orthotropic stiffness that no solid exceeds, and the factor by which one may fall short of it."""
        tensors, kept = self.tensors[self.solid], orthotropic(len(self.stretch))
        means = np.linalg.inv(self.compliances.mean(axis=0) * kept), tensors.mean(axis=0) * kept
        middle = geometric_mean(means[0][None], means[1][None])[0] * kept
        whiten = np.linalg.inv(np.linalg.cholesky(middle))
        values = np.linalg.eigvalsh(whiten @ tensors @ whiten.T)
        return middle * values.max(), float(values.max() / values.min())

    def precision(self, tol: float) -> type[np.floating]:
        """float32 where its round-off, magnified by the contrast and by flat cells, is below `tol`."""
        contrast = self.reference[1] * (10 if self.has_voids else 1) if self.solid.any() else 1
        return np.float32 if 5e-7 * (4 + 0.25 * contrast + self.stretch.max() ** 2) <= tol else np.float64

    def bytes_needed(self, shape: Sequence[int], periodic: bool, tol: float, fields: bool) -> float:
        """The peak memory of solving one image of `shape`, roughly."""
        d, n, thermal = len(shape), self.tensors.shape[1], bool(self.misfit_unit)
        arrays = d * ((n if periodic else d) + thermal + 3) + 1.25 * n + fields * 2 * n * (n + 1 + thermal)
        voxels = math.prod(size + 2 for size in shape)
        return voxels * (8 + arrays * np.dtype(self.precision(tol)).itemsize) + 8 * self.tensors.nbytes


@dataclass(frozen=True)
class Medium:
    """A batch of images: `codes` (batch, *shape) index the `kinds`, whose shares are `fractions` (batch, kinds)."""

    codes: np.ndarray
    kinds: Kinds
    fractions: np.ndarray

    def transposed(self, order: tuple[int, ...]) -> "Medium":
        """The same medium with its axes in another order."""
        if order == tuple(range(len(order))):
            return self
        (tensors, expansions, spacing), rows = self.kinds.given, turned_rows(order)
        kinds = Kinds(tensors[:, rows][..., rows], expansions[:, rows], spacing[list(order)])
        return Medium(self.codes.transpose(0, *(axis + 1 for axis in order)), kinds, self.fractions)

    def mean(self, table: np.ndarray) -> np.ndarray:
        """(batch, ...) from (kinds, ...)."""
        return np.tensordot(self.fractions, table, 1)
