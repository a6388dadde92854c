"""What a solve returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kappafold._core.display import Plotted
from kappafold.micro.brackets import Bracketed
from kappafold.micro.paraview import named_by_load
from kappafold.micro.uncertainty.total import Uncertainty


@dataclass(frozen=True)
class Fields:
    """Pixel means under a unit mean temperature gradient along each axis in turn.

    `temperature` is (load axis, *shape), and `flux` is (load axis, component, *shape). Heat flows down the
    gradient, so the mean flux is minus a column of the scheme's tensor. In a bracket that is the volume scheme,
    or the element scheme if a phase is tilted. Temperature is NaN where nothing conducts, and outside the
    region that was solved along that axis.
    With `refine`, `shape` and `spacing` are those of the split pixels.
    """

    temperature: np.ndarray
    flux: np.ndarray
    spacing: tuple[float, ...]

    def for_paraview(self) -> dict[str, Sequence[np.ndarray]]:
        """Each array's components by its name, with vectors in the order x, y, z."""
        return named_by_load(("temperature", self.temperature), ("flux", self.flux))


@dataclass(frozen=True, repr=False)
class Result(Plotted):
    """An image's effective conductivity, in the units of the phases'. Indices are array axes.

    Attributes:
        tensor: (d, d), the best estimate. Between plates the off-diagonal terms are NaN.
        lower, upper: (d, d), the bracket round the pixel geometry's true tensor. NaN for one scheme alone.
        gap: the bracket's width relative to `tensor`, along the axis where it is widest.
        uncertainty: the 95% half-widths of the diagonal terms, from pixels, sampling and segmentation, and their
            total. None if it was turned off, as is `sensitivity`.
        sensitivity: for each label, (d, d), the derivative of `tensor` by that phase's conductivity. NaN for a pore.
            A tensor-valued phase keeps its shape, and its conductivity is the mean of its diagonal.
        boundary: "periodic" or "plates".
        scheme: "bracket", "element" or "volume".
        shape, spacing, unit, history: those of the `Sample`.
        regions: with a mask, the part that was solved along each axis, in words. Else empty.
        error: the iteration's relative error, which is at most `tol`.
        steps: conjugate-gradient steps, summed over schemes and axes.
        fractions: each label's share of the image, or of what lies inside its mask.
        principal_values: (d,), ascending. NaN between plates.
        principal_axes: (d, d), a unit column for each principal value. NaN between plates.
        wiener: (2, d, d), the harmonic and arithmetic means of the phases, which bound the result.
        hashin_shtrikman: (2,), bounds for an isotropic medium. None if a phase is anisotropic.
        blocked: the axes along which no face-connected conducting path runs.
        tortuosity: for each axis, the phases' mean conductivity over the effective one. None with anisotropic phases.
        formation_factor: for each axis where exactly one isotropic phase conducts beside pores, else None.
        notes: what a reader of these numbers should know, as sentences.
        conductivity: each label's own, as it was given.
        fields: temperature and flux, if they were asked for.
    """

    _VIEW = "micro.conductivity"

    tensor: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    gap: float
    boundary: str
    scheme: str
    shape: tuple[int, ...]
    spacing: tuple[float, ...] | None
    unit: str | None
    history: Mapping[str, Any]
    error: float
    steps: int
    fractions: dict[int, float]
    principal_values: np.ndarray
    principal_axes: np.ndarray
    wiener: np.ndarray
    hashin_shtrikman: np.ndarray | None
    blocked: tuple[int, ...]
    tortuosity: Bracketed | None
    formation_factor: Bracketed | None
    notes: tuple[str, ...]
    uncertainty: Uncertainty | None = None
    sensitivity: dict[int, np.ndarray] | None = None
    regions: tuple[str, ...] = ()
    conductivity: Mapping[int, Any] = field(default_factory=dict)
    fields: Fields | None = field(default=None, repr=False)
