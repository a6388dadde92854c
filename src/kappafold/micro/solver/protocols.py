"""What an equation gives the solver, and what a device does for both.

Under a load l, a field u has the energy E(l, l) - 2 b(l) . u + u . A u, with A symmetric and positive semidefinite.
The least energies under all pairs of loads make up an effective property.

Fields are (batch, size). Numbers that belong to a field, such as u . v, are float64, with one for each image,
or a plain float for a lone image on the CPU.
Ghosts and fixed values are 0 in every residual, in A u, and in what a preconditioner writes.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from kappafold.micro.solver.grid import Array, Grid


@dataclass(frozen=True)
class Stencil:
    """out = A u at a grid's unknowns, once for each kind of device.

    Attributes:
        loop: a compiled `loop(first, last, u, out, strides, *coefficients)`, which writes `out[:, first:last]`.
            The arrays' padded axes are flattened into one, along which `strides` lead to the neighbours. It may
            write anything to ghosts. Its indices are unsigned, since a check for negative ones stops vectorising.
        expression: `expression(view of u, *coefficients)` gives A u at all but the ghosts by slicing and
            arithmetic alone, so that torch can compile it to one pass.
    """

    loop: Callable[..., None]
    expression: Callable[..., Array]


class Backend(Protocol):
    """Fields of one precision on one device."""

    device: str
    dtype: type[np.floating]
    steps_between_checks: int

    def zeros(self, shape: tuple[int, ...]) -> Array:
        """A new array of this precision."""

    def put(self, values: np.ndarray) -> Array:
        """Numbers from the host, on the device."""

    def get(self, values: Any) -> np.ndarray:
        """An array, or a list of them, on the host."""

    def lookup(self, grid: Grid, table: np.ndarray, codes: np.ndarray, outside: float) -> Array:
        """table[codes] in the shape `grid.padded`. It is `outside` beyond an image that is not periodic."""

    def sweep(self, grid: Grid, stencil: Stencil, u: Array, out: Array, *coefficients: Array) -> None:
        """Write out = A u, with the ghosts of `u` as they are."""

    def by_layers(self, work: Callable[[slice], None], count: int, size: int) -> None:
        """Do array arithmetic on `count` layers of `size` values in all, in whatever slices suit the device."""

    def combine(self, y: Array, keep: Array, x: Array, add: Array) -> None:
        """y = keep y + add x."""

    def advance(self, u: Array | None, r: Array, length: Array, p: Array, product: Array) -> None:
        """u += length p, unless it is None, and r -= length product."""

    def numbers(self, values: np.ndarray) -> Array:
        """A number for each image, as `dot` gives them."""

    def dot(self, x: Array, y: Array) -> Array:
        """x . y."""


class Preconditioner(Protocol):
    """Writes z = M^-1 r. The spectrum of M^-1 A lies above `min_eigenvalue`: for certain if `proven`, else as a rule.

    Where the fields are constrained, it projects on those that are allowed, and may drop from `r` what it maps to 0.
    """

    min_eigenvalue: np.ndarray
    proven: bool

    def __call__(self, r: Array, z: Array) -> None: ...


class Operator(Protocol):
    """A discretised equation on a batch of images, whose fields have `shape`. A load is a row of numbers.

    Where large terms cancel in E, `gross_energy` (batch,) is their size under a unit load, which sets the round-off.
    """

    backend: Backend
    gross_energy: np.ndarray
    shape: tuple[int, int]

    def apply(self, u: Array, out: Array) -> None:
        """Write out = A u. It may change the ghosts of `u`."""

    def rhs(self, load: np.ndarray) -> Array:
        """b(load), as a new field."""

    def load_energy(self, loads: np.ndarray) -> np.ndarray:
        """(batch, m, m): E for each pair of m loads, which is their energy while u is 0."""

    def preconditioner(self) -> Preconditioner:
        """The preconditioner that suits this operator best."""
