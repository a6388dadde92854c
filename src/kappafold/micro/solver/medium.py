"""Pictures of conductivity in the solver's own units: cubic cells of side 1, and conductivities up to 1."""

from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True)
class Medium:
    """A batch of pictures. Cell n conducts as `tensors[codes[n]]`.

    Attributes:
        codes: (batch, *shape) indices into `tensors`.
        tensors: (kinds, d, d).
        reference: (d,), the diagonal of a uniform medium that conducts at least as well as any cell.
        scalars: (kinds,) if each tensor is a multiple of the reference, else None.
        mean: (batch, d, d), each picture's mean tensor.
        floor: (batch,), the least that any cell conducts, relative to the reference. 0 with pores.
        unit: (d, d), the factors that take a tensor back to the user's units.
    """

    codes: np.ndarray
    tensors: np.ndarray
    reference: np.ndarray
    scalars: np.ndarray | None
    mean: np.ndarray
    floor: np.ndarray
    unit: np.ndarray

    @property
    def tilted(self) -> bool:
        """Whether some cell's principal axes are not the grid's."""
        return self.scalars is None and bool((self.tensors * (1 - np.eye(len(self.reference)))).any())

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
            unit=self.unit[rows, columns],
        )


def phase_medium(
    codes: np.ndarray, tensors: np.ndarray, fractions: np.ndarray, spacing: np.ndarray
) -> Medium:
    """Pictures `codes` (batch, *shape) of phases `tensors` (phases, d, d) with `fractions` (batch, phases)."""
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
        floor=np.full(len(codes), max(strengths.min() / top, 0.0)),
        unit=unit,
    )
