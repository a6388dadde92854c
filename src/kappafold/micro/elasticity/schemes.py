"""The operators of the two bounds. See `solver.protocols.Operator`.

A load is a mean strain, or for `Stresses` a mean stress, and then a rise in temperature, which acts through the
misfits. Heating alone can relax to no energy, which no relative tolerance could be met on. So its energy has the
unrelaxed misfits' added to it, once for the elements and twice for the stresses, and `homogenize` takes that out again.
"""

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from kappafold.micro.elasticity import displacements, stresses
from kappafold.micro.elasticity.medium import Medium
from kappafold.micro.elasticity.voigt import PAIRS, constants
from kappafold.micro.solver.grid import Array
from kappafold.micro.solver.protocols import Preconditioner
from kappafold.micro.solver.splines.devices import spectra_for
from kappafold.micro.solver.splines.green import Green

_NODE_WITH_VOIDS = 0.02
"""Voids leave no least eigenvalue, so the stopping rule starts from this, and lowers it as it finds others."""


class Scheme(ABC):
    """A medium's operator, for fields that are periodic if `odd` is None, and else mirrored as `Space` says.

    Attributes:
        moduli: (kinds, constants), for `formula`.
        numbers: those of the reference medium, for the module's `symbol`.
        moments: (batch, n + 1, n + 1), the loads' mean energy.
    """

    name: str
    module: Any
    formula: Any

    def __init__(self, medium: Medium, odd: tuple[bool, ...] | None, device: str, dtype: Any) -> None:
        self.medium, kinds = medium, medium.kinds
        self.space, size = self.module.space(medium.codes.shape[1:], odd), kinds.tensors.shape[1]
        self.spectra = spectra_for(
            self.space, 1 / kinds.stretch, medium.codes, len(kinds.tensors), device, dtype
        )
        self.backend, self.shape = self.spectra.backend, self.spectra.shape
        self.gross_energy = np.zeros(len(medium.codes))
        self.moments = np.zeros((len(medium.codes), size + 1, size + 1))
        self.moduli, self.numbers, self.moments[:, :-1] = self.assemble()
        self.moments[:, -1] = np.c_[self.moments[:, :-1, -1], 2 * medium.mean(kinds.misfit_energies)]
        self.table = self.spectra.prepare(self.moduli)

    @abstractmethod
    def assemble(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """`moduli`, `numbers`, and all but the last row of `moments`."""

    @abstractmethod
    def response(self, load: np.ndarray) -> np.ndarray:
        """(kinds, n): what `formula` makes of the load alone."""

    def apply(self, u: Array, out: Array) -> None:
        self.spectra.assemble(self.formula, self.table, u, out)

    def rhs(self, load: np.ndarray) -> Array:
        b = self.backend.zeros(self.shape)
        self.spectra.assemble(self.module.load_terms, self.spectra.prepare(-self.response(load)), None, b)
        return b

    def load_energy(self, loads: np.ndarray) -> np.ndarray:
        return math.prod(self.space.cells) * loads @ self.moments @ loads.T

    def preconditioner(self) -> Preconditioner:
        kinds = self.medium.kinds
        least = np.full(self.shape[0], (_NODE_WITH_VOIDS if kinds.has_voids else 1) / kinds.reference[1])
        # Round-off loads the voids, which cannot answer, so the iteration must end at its floor on r . z or diverge.
        # Between plates, running sums make round-off grow with the sides. A smaller z meets that floor sooner.
        gain = 1 / max(self.space.cells) if kinds.has_voids and not self.space.periodic else 1
        return Green(
            self.spectra, self.module.symbol, np.r_[self.numbers, gain], gain * least, not kinds.has_voids
        )

    def noise(self, fields: list[Array]) -> np.ndarray:
        """(batch, loads): the round-off that the transforms add to each solution's energy, relative to its load's."""
        return np.full((self.shape[0], len(fields)), 2 * float(np.finfo(self.backend.dtype).eps))


class Elements(Scheme):
    """The upper bound. Cells become cubes: a strain is its row's `scale` times theirs."""

    name, module, share = "elements", displacements, 1.0
    formula: Any = staticmethod(displacements.forces)

    def assemble(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        medium, kinds = self.medium, self.medium.kinds
        self.scale = 1 / kinds.stretch[np.array(PAIRS[len(kinds.stretch)])].prod(axis=1)
        both, thermal = np.outer(self.scale, self.scale), -kinds.tensors @ kinds.misfits[..., None]
        return (
            constants(kinds.tensors * both),
            np.r_[constants(kinds.reference[0][None] * both)[0], self.share],
            np.concatenate([medium.mean(kinds.tensors), medium.mean(thermal)], axis=2),
        )

    def response(self, load: np.ndarray) -> np.ndarray:
        kinds = self.medium.kinds
        return self.scale * np.einsum("kij,kj->ki", kinds.tensors, load[:-1] - load[-1] * kinds.misfits)

    def noise(self, fields: list[Array]) -> np.ndarray:
        """Strains are small differences of displacements, whose sines and cosines are found by running sums.

        The factors are twice the largest that laminates up to 8,000 cells long have shown.
        """
        if self.space.periodic:
            return super().noise(fields)
        squares = self.backend.get([self.backend.dot(u, u) for u in fields]).reshape(len(fields), -1).T
        size = np.finfo(self.backend.dtype).eps * np.sqrt(squares) / self.medium.kinds.stretch.max()
        return super().noise(fields) + size / 4 + 15 * max(self.space.cells) * size**2

    def state(self, u: Array, strain: np.ndarray, elastic: np.ndarray) -> list[np.ndarray]:
        """The cells' strain and stress (batch, n, *cells) and energy (batch, 1, *cells), on the host.

        The load has a `strain` (n,), of which the part `elastic`, (n,) or (kinds, n), is not thermal.
        """
        size, cells = len(self.scale), [1] * len(self.space.cells)
        vectors = (np.broadcast_to(each / self.scale, (len(self.moduli), size)) for each in (strain, elastic))
        table = self.spectra.prepare(np.hstack([self.moduli, *vectors]))
        values = self.spectra.cell_values(displacements.state, table, u, 2 * size + 1)
        if (self.scale != 1).any():
            values *= np.r_[self.scale, 1 / self.scale, 1].astype(values.dtype).reshape(-1, *cells)
        return np.split(values, [size, 2 * size], axis=1)


class SoftenedElements(Elements):
    """No bound, but the best estimate where thin struts carry the load."""

    name, share = "softened elements", displacements.HOURGLASS
    formula = staticmethod(displacements.softened_forces)


class Stresses(Scheme):
    """The lower bound, of a medium without voids."""

    name, module, formula = "stresses", stresses, staticmethod(stresses.strains)

    def assemble(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        medium, kinds = self.medium, self.medium.kinds
        reference, contrast = kinds.reference
        return (
            constants(kinds.compliances),
            np.r_[constants(contrast * np.linalg.inv(reference)[None])[0], 1 / kinds.stretch],
            np.concatenate([medium.mean(kinds.compliances), medium.mean(kinds.misfits[..., None])], axis=2),
        )

    def response(self, load: np.ndarray) -> np.ndarray:
        return self.medium.kinds.compliances @ load[:-1] + load[-1] * self.medium.kinds.misfits
