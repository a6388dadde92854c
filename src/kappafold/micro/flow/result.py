"""What `permeability` returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kappafold._core.display import Plotted
from kappafold.micro.paraview import named_by_load
from kappafold.micro.uncertainty.total import Uncertainty

DARCY_M2 = 1e-3 * 1e-2 * 1e-2 / 101_325
"""The permeability at which an atmosphere for each centimetre drives a centipoise at a centimetre a second."""


@dataclass(frozen=True)
class FlowFields:
    """Voxel means for unit viscosity, where the pressure falls by 1 per unit length along each axis in turn.

    `velocity` is (load axis, component, *shape), so its mean is a column of the tensor. For a real fluid, multiply it
    by the pressure gradient over the viscosity. `pressure` is (load axis, *shape) and 0 at the inlet. It is NaN, and
    the velocity 0, outside the pores that cross the sample. With `refine`, `shape` and `spacing` are the split voxels'.
    """

    velocity: np.ndarray
    pressure: np.ndarray
    spacing: tuple[float, ...]

    def for_paraview(self) -> dict[str, Sequence[np.ndarray]]:
        return named_by_load(("pressure", self.pressure), ("velocity", self.velocity))


@dataclass(frozen=True, repr=False)
class Permeability(Plotted):
    """A sample's permeability K, for which the mean velocity is -K grad p / viscosity. Indices are array axes.

    Attributes:
        tensor: (d, d), in the unit of `spacing` squared, or in voxels squared if that is None. Between plates the
            off-diagonal terms are NaN.
        uncertainty: the 95% half-widths of the diagonal terms, from pixels, sampling and segmentation, and their
            total. None if it was turned off.
        smoothed: (d,), an estimate of the diagonal for the smooth walls that the voxels' steps stand for. `tensor` and
            its uncertainty are those of the stepped shape itself.
        boundary: "periodic" or "plates".
        shape, spacing, unit, history: those of the `Sample`.
        regions: with a mask, the part that was solved along each axis, in words. Else empty.
        fluid: the labels that are pore.
        refine: how many times each voxel was split along each axis.
        porosity: the fluid's share of the image, or of what lies inside its mask.
        connected: (d,), the share of the fluid whose pores cross the sample along each axis.
        tortuosity: (d,), the hydraulic one: the mean speed over the mean velocity. NaN along a blocked axis.
        principal_values: (d,), ascending. NaN between plates.
        principal_axes: (d, d), a unit column for each principal value. NaN between plates.
        blocked: the axes along which no face-connected pore runs.
        error: the iteration's relative error, which is at most `tol`.
        steps: of the iteration, summed over the axes.
        notes: what a reader of these numbers should know, as sentences.
        fields: velocity and pressure, if they were asked for.
    """

    _VIEW = "micro.permeability"

    tensor: np.ndarray
    uncertainty: Uncertainty | None
    smoothed: np.ndarray
    boundary: str
    shape: tuple[int, ...]
    spacing: tuple[float, ...] | None
    unit: str | None
    history: Mapping[str, Any]
    regions: tuple[str, ...]
    fluid: tuple[int, ...]
    refine: int
    porosity: float
    connected: np.ndarray
    tortuosity: np.ndarray
    principal_values: np.ndarray
    principal_axes: np.ndarray
    blocked: tuple[int, ...]
    error: float
    steps: int
    notes: tuple[str, ...]
    fields: FlowFields | None = field(default=None, repr=False)

    @property
    def tensor_unit(self) -> str:
        """One of "m²", "voxel²", and "(spacing unit)²" for a spacing whose unit was not stated."""
        return "voxel²" if self.spacing is None else f"{self.unit or '(spacing unit)'}²"

    @property
    def darcy(self) -> np.ndarray | None:
        """`tensor` in darcy, or None unless the voxels' size is known in metres."""
        return self.tensor / DARCY_M2 if self.spacing is not None and self.unit == "m" else None
