"""What a solve returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Bracketed:
    """A quantity for each axis. `lower` and `upper` are NaN where one scheme ran alone."""

    value: np.ndarray
    lower: np.ndarray
    upper: np.ndarray


@dataclass(frozen=True)
class Fields:
    """Pixel means under a unit mean temperature gradient along each axis in turn.

    `temperature` is (load axis, *shape), and `flux` is (load axis, component, *shape). Heat flows down the
    gradient, so the mean flux is minus a column of the scheme's tensor. In a bracket that is the volume scheme,
    or the element scheme if a phase is tilted. Temperature is NaN where nothing conducts.
    With `refine`, `shape` and `spacing` are those of the split pixels.
    """

    temperature: np.ndarray
    flux: np.ndarray
    spacing: tuple[float, ...]


@dataclass(frozen=True)
class Result:
    """An image's effective conductivity, in the units of the phases'. Indices are array axes.

    Attributes:
        tensor: (d, d), the best estimate. Between plates the off-diagonal terms are NaN.
        lower, upper: (d, d), the bracket round the pixel geometry's true tensor. NaN for one scheme alone.
        gap: the bracket's width relative to `tensor`, along the axis where it is widest.
        boundary: "periodic" or "plates".
        scheme: "bracket", "element" or "volume".
        shape, spacing, unit, history: those of the `Sample`.
        error: the iteration's relative error, which is at most `tol`.
        steps: conjugate-gradient steps, summed over schemes and axes.
        fractions: each label's share of the image.
        principal_values: (d,), ascending. NaN between plates.
        principal_axes: (d, d), a unit column for each principal value. NaN between plates.
        wiener: (2, d, d), the harmonic and arithmetic means of the phases, which bound the result.
        hashin_shtrikman: (2,), bounds for an isotropic medium. None if a phase is anisotropic.
        blocked: the axes along which no face-connected conducting path runs.
        tortuosity, formation_factor: for each axis where exactly one isotropic phase conducts, else None.
        notes: what a reader of these numbers should know, as sentences.
        fields: temperature and flux, if they were asked for.
    """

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
    fields: Fields | None = field(default=None, repr=False)


def axis_names(dimensions: int) -> str:
    """The array axes as people name them: "yx" or "zyx"."""
    return "zyx"[-dimensions:]
