"""What is read from the elements' fields while they exist: strain and stress, and the sampling error."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kappafold.micro.elasticity.medium import Medium
from kappafold.micro.elasticity.moduli import compliance
from kappafold.micro.elasticity.schemes import Elements
from kappafold.micro.elasticity.voigt import turned_rows
from kappafold.micro.solver.grid import Array
from kappafold.micro.uncertainty.blocks import block_sums, block_volumes
from kappafold.micro.uncertainty.sampling import sampling_error


class FieldRecorder:
    """Gathers the arrays of `Fields` for a medium of one image, which is solved with its axes in `order`."""

    def __init__(self, medium: Medium, projector: np.ndarray, order: Sequence[int], dtype: Any) -> None:
        self.projector, self.rows, n = projector[0], turned_rows(order), projector.shape[1]
        shape = (n + bool(medium.kinds.misfit_unit), n, *np.take(medium.codes.shape[1:], np.argsort(order)))
        self.strain, self.stress = np.full(shape, np.nan, dtype), np.zeros(shape, dtype)
        self._turned = [
            each.transpose(0, 1, *(2 + axis for axis in order)) for each in (self.strain, self.stress)
        ]

    def __call__(self, operator: Elements, rows: list[int], fields: list[Array], energy: np.ndarray) -> None:
        kinds, n = operator.medium.kinds, len(self.rows)
        voids = ~kinds.solid[operator.medium.codes[0]]
        for row, u in zip(rows, fields, strict=True):
            mean = np.eye(n + 1)[row, :n]
            elastic, size = mean, 1.0
            if row == n:  # with the mean strain that frees it of mean stress
                inverse = compliance(energy[0, :-1, :-1], self.projector[np.ix_(rows[:-1], rows[:-1])])
                mean[rows[:-1]] = free = -inverse @ energy[0, :-1, -1]
                u, size = sum(map(lambda a, b: a * b, free.tolist(), fields), u), kinds.misfit_unit
                mean, elastic = mean + kinds.base / size, mean - kinds.misfits
            strain, stress, _ = operator.state(u, mean, elastic)
            strain[0, :, voids] = np.nan
            for values, unit, whole in zip(
                (strain, stress), (size, size * kinds.unit), self._turned, strict=True
            ):
                for at, own in enumerate(self.rows):
                    np.multiply(values[0, at], unit, out=whole[[*self.rows, n][row], own])


class SamplingErrors:
    """95% half-widths from the size of a scan, of which `mask` marks the inside.

    To first order e . C e scatters as the mean of e . (stress - C strain) under the strain e, and the expansion as
    that of strain - S stress under free heating.

    Attributes:
        relative: (batch, 2, n), for the tensor's diagonal and for the engineering moduli.
        expansion: (batch, n), in the misfits' unit.
    """

    def __init__(self, projector: np.ndarray, mask: np.ndarray | None) -> None:
        self.projector, self.mask = projector, mask
        self.relative = np.zeros((len(projector), 2, projector.shape[1]))
        self.expansion = np.zeros(projector.shape[:2])

    def __call__(self, operator: Elements, loads: list[int], fields: list[Array], energy: np.ndarray) -> None:
        cells, n = operator.space.cells, self.projector.shape[1]
        rows, volumes = [row for row in loads if row < n], block_volumes(cells, self.mask)
        count = len(rows)

        def sums(load: int, u: Array) -> np.ndarray:
            mean = np.eye(n + 1)[load, :n]
            strain, stress, density = operator.state(
                u, mean, mean if load < n else -operator.medium.kinds.misfits
            )
            parts = (*(each[:, at] for each in (strain, stress) for at in rows), density[:, 0])
            return np.array(
                [block_sums(each if self.mask is None else each * self.mask, len(cells)) for each in parts]
            )

        # Each is (load, component, image, *blocks).
        strain, stress, density = np.split(
            np.array(list(map(sums, loads, fields))), [count, 2 * count], axis=1
        )
        energy = energy * np.prod(cells) / volumes.sum()
        tensor = energy[:, :count, :count]
        commutator = stress - np.einsum("bij,ljb...->lib...", tensor, strain)
        # Under a stress in one row alone, the strain is that row of the compliance.
        inverse = compliance(tensor, self.projector[:, rows][..., rows])

        def widths(left: np.ndarray, right: np.ndarray) -> np.ndarray:
            """(batch, rows), from the commutator's combinations over its loads and over its components."""
            own = np.einsum("bkl,bki,lib...->kb...", left, right, commutator[: left.shape[2]], optimize=True)
            return sampling_error(own, volumes, density[:count, 0]).reshape(count, -1).T

        for kind, strains in enumerate((np.broadcast_to(np.eye(count), tensor.shape), inverse)):
            means = np.einsum("bki,bij,bkj->bk", strains, tensor, strains)
            self.relative[:, kind, rows] = widths(strains, strains) / np.where(means > 0, means, np.inf)
        if n in loads:
            free = np.c_[-np.einsum("bij,bj->bi", inverse, energy[:, :-1, -1]), np.ones(len(energy))]
            self.expansion[:, rows] = widths(free[:, None].repeat(count, axis=1), inverse)
