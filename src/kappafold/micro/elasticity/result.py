"""What `stiffness` returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kappafold._core.display import Plotted
from kappafold.micro.brackets import Bracketed
from kappafold.micro.elasticity.voigt import row_names
from kappafold.micro.uncertainty.total import Uncertainty


@dataclass(frozen=True)
class Fields:
    """The finite elements' means over each pixel, as (load, row, *shape) in Voigt's form with engineering shear.

    The loads are a unit mean strain in each row in turn, so the mean stress is that column of `upper`. Where the
    phases' expansions differ, a last load is a rise of 1 K under which the sample expands freely. Strain is NaN and
    stress 0 where nothing was solved, as in voids. With `refine`, `shape` and `spacing` are those of the split pixels.
    """

    strain: np.ndarray
    stress: np.ndarray
    spacing: tuple[float, ...]

    def for_paraview(self) -> dict[str, Sequence[np.ndarray]]:
        """Each tensor by its name, in ParaView's order xx, yy, zz, xy, yz, xz, with a tensor's own shear strains."""
        rows, arrays = row_names(len(self.spacing)), {}
        zeros = np.broadcast_to(self.stress.dtype.type(0), self.stress.shape[2:])
        loads = [*(f"load_{row}" for row in rows), "heated"]
        for load, strain, stress in zip(loads, self.strain, self.stress, strict=False):
            halved = [*strain[: len(self.spacing)], *strain[len(self.spacing) :] / 2]
            for name, parts in (("strain", halved), ("stress", stress)):
                named = dict(zip(rows, parts, strict=True))
                arrays[f"{name}_{load}"] = [
                    named.get(row, zeros) for row in ("xx", "yy", "zz", "yx", "zy", "zx")
                ]
        return dict(arrays)


@dataclass(frozen=True, repr=False)
class Stiffness(Plotted):
    """An image's effective stiffness, in the unit of the phases' moduli.

    Matrices are in Voigt's form over the array's axes, (yy, xx, yx) or (zz, yy, xx, yx, zx, zy), with engineering
    shear, so that n is 3 or 6. Between plates, all terms but the orthotropic ones are NaN.

    Attributes:
        tensor: (n, n), the best estimate.
        lower, upper: (n, n). Under any strain, the pixel geometry's true energy lies between theirs. `lower` is NaN
            with voids, and both are for the elements alone.
        gap: the bracket's width relative to `tensor`, in the row where it is widest.
        uncertainty: the whole error of the diagonal of `tensor`.
        moduli: (n,), Young's modulus along each axis and then each shear modulus, with their bounds and whole error.
        young, shear: (d,) and (n - d,), those values.
        poisson: (d, d), the contraction along the column's axis for a stretch along the row's. The diagonal is NaN.
        expansion, expansion_lower, expansion_upper: (d, d), the free strain for each kelvin, and bounds on each term.
            NaN unless every solid has an expansion.
        expansion_uncertainty: the whole error of the diagonal of `expansion`.
        reuss, voigt: (n, n), the harmonic and arithmetic means of the phases, which bound the result.
        hashin_shtrikman: (2, 2), the lower and then the upper bulk and shear modulus of an isotropic medium.
            None if a phase is anisotropic.
        carried: (n, n), the projector on to the mean stresses that the solid can carry.
        boundary: "periodic" or "plates".
        plane: "strain" or "stress", or None for a volume.
        scheme: "bracket" or "element".
        estimate: "mean" for the bounds' geometric mean, "softened" for softened elements, or "element".
        shape, spacing, unit, history: those of the `Sample`.
        regions: for a masked sample, where each axis' Young's modulus was solved. All else is of the box among them.
        error: the iteration's relative error in the bounds, which is at most `tol`.
        steps: conjugate-gradient steps, summed over schemes and loads.
        fractions: each label's share of the sample.
        phases: each label's `Elastic`, as it was given.
        notes: what a reader of these numbers should know, as sentences.
        fields: strain and stress, if they were asked for.
    """

    _VIEW = "micro.stiffness"

    tensor: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    gap: float
    uncertainty: Uncertainty | None
    moduli: Bracketed
    poisson: np.ndarray
    expansion: np.ndarray
    expansion_lower: np.ndarray
    expansion_upper: np.ndarray
    expansion_uncertainty: Uncertainty | None
    reuss: np.ndarray
    voigt: np.ndarray
    hashin_shtrikman: np.ndarray | None
    carried: np.ndarray
    boundary: str
    plane: str | None
    scheme: str
    estimate: str
    shape: tuple[int, ...]
    spacing: tuple[float, ...] | None
    unit: str | None
    history: Mapping[str, Any]
    error: float
    steps: int
    fractions: dict[int, float]
    phases: Mapping[int, Any] = field(default_factory=dict)
    regions: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    fields: Fields | None = field(default=None, repr=False)

    @property
    def young(self) -> np.ndarray:
        return self.moduli.value[: len(self.shape)]

    @property
    def shear(self) -> np.ndarray:
        return self.moduli.value[len(self.shape) :]
