"""Images of conductivity in the solver's own units: cubic cells of side 1, and conductivities up to 1."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kappafold.micro.conduction.faces import Faces

MULTIGRID_FROM = 200
"""The contrast from which multigrid is used. Below it, the inverse Laplacian is about as fast and proves its error."""

_FLOAT32_CYCLE = 1e13


@dataclass(frozen=True)
class Medium:
    """A batch of images. Cell n conducts as `tensors[codes[n]]`.

    Attributes:
        codes: (batch, *shape) indices into `tensors`.
        tensors: (kinds, d, d).
        reference: (d,), the diagonal of a uniform medium that conducts at least as well as any cell.
        scalars: (kinds,) if each tensor is a multiple of the reference, else None.
        mean: (batch, d, d), each image's mean tensor.
        min_eigenvalue: the least that any cell conducts, relative to the reference. 0 with pores.
        phases: (kinds, d, d), `tensors` as the user gave them.
        unit: (d, d), the factors that take a tensor back to the user's units.
        faces: those with a resistance across each axis, or nothing if there are none. They need a batch of one.
    """

    codes: np.ndarray
    tensors: np.ndarray
    reference: np.ndarray
    scalars: np.ndarray | None
    mean: np.ndarray
    min_eigenvalue: float
    phases: np.ndarray
    unit: np.ndarray
    faces: tuple[Faces, ...] = ()

    @property
    def has_off_diagonal(self) -> bool:
        """Whether some cell's principal axes are not the grid's."""
        return self.scalars is None and bool((self.tensors * (1 - np.eye(len(self.reference)))).any())

    @cached_property
    def needs_multigrid(self) -> bool:
        if not 0 < self.weakest_link * MULTIGRID_FROM < 1 or self.scalars is not None:
            return self.weakest_link * MULTIGRID_FROM < 1
        # Multigrid takes out the contrast between cells, and not that between the directions in one.
        anisotropy = (self.principal_values[:, -1] / self.principal_values[:, 0]).max()
        return bool(self.weakest_link * min(10 * anisotropy, 50 * MULTIGRID_FROM) < 1)

    @cached_property
    def resistance_range(self) -> tuple[float, float]:
        """The least and the most that an interface resists, relative to a cell of the reference."""
        own = [each.resistances * k for each, k in zip(self.faces, self.reference, strict=False)]
        every = np.concatenate([[], *own])
        return (float(every.min()), float(every.max())) if len(every) else (math.inf, 0.0)

    @property
    def weakest_link(self) -> float:
        """`min_eigenvalue`, with the largest resistance in series with half a cell."""
        if not self.faces:
            return self.min_eigenvalue
        return self.min_eigenvalue / (1 + 2 * self.resistance_range[1] * self.min_eigenvalue)

    @cached_property
    def conducting(self) -> np.ndarray:
        """The tensors that are not pores."""
        return self.tensors[self.tensors[:, 0, 0] > 0]

    @cached_property
    def principal_values(self) -> np.ndarray:
        """(conducting kinds, d), ascending."""
        if self.scalars is None:
            return np.linalg.eigvalsh(self.conducting)
        return np.sort(self.conducting.diagonal(axis1=1, axis2=2))

    @cached_property
    def diagonal_share(self) -> float:
        """The least that a cell conducts in any direction, relative to the diagonal part of its tensor."""
        scale = self.conducting.diagonal(axis1=1, axis2=2) ** -0.5
        return float(
            np.linalg.eigvalsh(self.conducting * scale[:, :, None] * scale[:, None]).min(initial=1.0)
        )

    @cached_property
    def contrast(self) -> float:
        """Between any two directions of any two cells that conduct, or between a cell and an interface."""
        values, (least, most) = self.principal_values, self.resistance_range
        return max(float(values.max() / values.min()) + most, 0.1 / least) if values.size else 1.0

    @cached_property
    def widest_step(self) -> tuple[float, float]:
        """The two traces, of cells that conduct, that lie the furthest apart with none between."""
        levels = np.unique(self.conducting.trace(axis1=1, axis2=2))
        step = np.argmax(levels[1:] / levels[:-1]) if len(levels) > 1 else None
        return (1.0, 1.0) if step is None else (levels[step], levels[step + 1])

    def precision(self, tol: float) -> type[np.floating]:
        """float32 where its round-off, magnified by the cancellation that the contrast can cause, is below `tol`."""
        return (
            np.float32
            if 5e-7 * (1 + 0.25 * self.contrast * (1 if self.min_eigenvalue else 10)) <= tol
            else np.float64
        )

    @property
    def cycle_precision(self) -> type[np.floating]:
        """For multigrid. In float32 the good phase's round-off must stay below the poor phase's heat."""
        return np.float32 if self.contrast * max(self.codes.shape) ** 2 <= _FLOAT32_CYCLE else np.float64

    def bytes_needed(
        self,
        shape: tuple[int, ...],
        periodic: bool,
        dtype: type[np.floating],
        fields: bool,
        resistive: bool = False,
    ) -> float:
        """The peak memory of solving one image of `shape`, roughly. It is `resistive` if faces are yet to come."""
        d = len(shape)
        arrays = 4.0 + (d if periodic else 2)
        if self.needs_multigrid or resistive:
            arrays += 6 if d == 3 else 11
        if self.scalars is None:
            arrays += 3**d // 2 + 1 + self.has_off_diagonal * d * (8 + d * periodic)
        if self.faces or resistive:
            arrays += 4 * d
        if fields:
            arrays += (d + 1) ** 2 + 2
        return math.prod(size + 3 for size in shape) * (3 + arrays * np.dtype(dtype).itemsize)

    def with_faces(self, faces: Sequence[Faces]) -> "Medium":
        return replace(self, faces=tuple(faces) if any(len(each.resistances) for each in faces) else ())

    def diagonal_part(self) -> "Medium":
        return replace(self, tensors=self.tensors * np.eye(len(self.reference)))

    def transposed(self, order: tuple[int, ...]) -> "Medium":
        """The same medium with its axes in another order."""
        if order == tuple(range(len(order))):
            return self
        rows, columns = np.ix_(order, order)
        return replace(
            self,
            codes=np.ascontiguousarray(self.codes.transpose(0, *(axis + 1 for axis in order))),
            tensors=self.tensors[:, rows, columns],
            reference=self.reference[list(order)],
            mean=self.mean[:, rows, columns],
            phases=self.phases[:, rows, columns],
            unit=self.unit[rows, columns],
            faces=tuple(
                replace(self.faces[axis], cells=self.faces[axis].cells[list(order)])
                for axis in order
                if self.faces
            ),
        )


def phase_medium(
    codes: np.ndarray, tensors: np.ndarray, fractions: np.ndarray, spacing: np.ndarray
) -> Medium:
    """Images `codes` (batch, *shape) of phases `tensors` (phases, d, d) with `fractions` (batch, phases)."""
    diagonals = tensors.diagonal(axis1=1, axis2=2)
    largest = diagonals.max() or 1.0
    shape = diagonals[diagonals.sum(axis=1).argmax()] / largest if diagonals.any() else np.ones(len(spacing))
    relative = tensors / (largest * np.sqrt(shape[:, None] * shape))
    # Dividing by square roots must not make a diagonal phase look like a general one.
    levels = diagonals[:, 0] / (largest * shape[0])
    scalar = (tensors == diagonals[:, :, None] * np.eye(len(shape))).all() and (
        np.abs(relative.diagonal(axis1=1, axis2=2) - levels[:, None]) <= 1e-15 * levels[:, None]
    ).all()
    strengths = levels if scalar else np.linalg.eigvalsh(relative)
    top = strengths.max() or 1.0
    stretch = spacing / spacing.min()
    unit = largest * top * stretch[:, None] * stretch
    scaled = tensors / unit
    return Medium(
        codes=codes,
        tensors=scaled,
        reference=shape / stretch**2,
        scalars=levels / top if scalar else None,
        mean=(fractions[:, :, None, None] * scaled).sum(axis=1),
        min_eigenvalue=max(float(strengths.min() / top), 0.0),
        phases=tensors,
        unit=unit,
    )


def times_cells(tensors: np.ndarray, codes: np.ndarray, vector: list[np.ndarray]) -> list[np.ndarray]:
    """tensors[codes] @ vector, a component at a time so that no tensor field is formed."""
    tables = tensors.astype(vector[0].dtype).transpose(1, 2, 0)
    return [
        sum(
            (table[codes] * part for table, part in zip(row, vector, strict=True) if table.any()),
            0 * vector[0],
        )
        for row in tables
    ]
