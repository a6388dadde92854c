"""The elastic constants of each phase, checked."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from kappafold._core.errors import InputError
from kappafold.micro.colours import label_name
from kappafold.micro.elasticity.voigt import PAIRS, as_strain, isotropic

MAX_CONTRAST = 1e10
_MAX_POISSON = 0.4999
_IN_PLANE = [1, 2, 3]
"""The rows yy, xx and yx of a volume's."""


@dataclass(frozen=True)
class Elastic:
    """A linear elastic phase. Give `young` and `poisson`, or `bulk` and `shear`, or `stiffness`, in any one unit.

    Attributes:
        young: Young's modulus. 0 is a void, which needs nothing else.
        poisson: Poisson's ratio, above -1 and below 0.5.
        expansion: the free strain for each kelvin: a number, a term for each axis, or a tensor.
        bulk, shear: the bulk and shear moduli.
        stiffness: 6 x 6 in Voigt's form over the array's axes, (zz, yy, xx, yx, zx, zy), with engineering shear.
            For 2D images it may also be 3 x 3, (yy, xx, yx), which is then taken as it is.
    """

    WORDS: ClassVar = ("material", "materials", "--young")

    young: float | None = None
    poisson: float | None = None
    expansion: Any = None
    _: KW_ONLY
    bulk: float | None = None
    shear: float | None = None
    stiffness: Any = None

    def __post_init__(self) -> None:
        given = [name for name, value in vars(self).items() if value is not None and name != "expansion"]
        for name in {*given} - {"stiffness"}:
            object.__setattr__(self, name, _number(name, getattr(self, name)))
        if given not in (["young", "poisson"], ["bulk", "shear"], ["stiffness"]) and (given, self.young) != (
            ["young"],
            0,
        ):
            raise InputError(
                f"A phase needs young and poisson, or bulk and shear, or stiffness, and this one has "
                f"{' and '.join(given) or 'none'}. young=0 alone is a void."
            )
        if self.bulk is not None and self.shear is not None and (self.bulk or self.shear):
            _check_ratio(
                (3 * self.bulk - 2 * self.shear) / (6 * self.bulk + 2 * self.shear),
                "bulk and shear give poisson",
            )
        elif self.young and self.poisson is not None:
            _check_ratio(self.poisson, "poisson is")
        if self.stiffness is not None:
            object.__setattr__(self, "stiffness", _frozen(_checked_stiffness(self.stiffness)))
        if self.expansion is not None:
            shapes, form = (
                ((), (2,), (3,), (2, 2), (3, 3)),
                "a number, a term for each axis or a symmetric tensor",
            )
            object.__setattr__(
                self, "expansion", _frozen(_symmetric("expansion", self.expansion, shapes, form))
            )

    def __repr__(self) -> str:
        return f"Elastic({', '.join(f'{name}={value}' for name, value in vars(self).items() if value is not None)})"

    @property
    def tensor(self) -> np.ndarray:
        """The stiffness in Voigt's form."""
        if self.stiffness is not None:
            return np.array(self.stiffness)
        if self.young and self.poisson is not None:
            return isotropic(self.young / (3 - 6 * self.poisson), self.young / (2 + 2 * self.poisson), 3)
        return isotropic(self.bulk or 0, self.shear or 0, 3)


Phases = Mapping[Any, Elastic] | Sequence[Elastic] | Elastic
"""By label, or darkest phase first."""


def phase_table(phases: Mapping[Any, Any], dimensions: int, plane: str) -> tuple[np.ndarray, np.ndarray]:
    """Each label's stiffness (labels, n, n) and its expansion (labels, n), as a strain or NaN."""
    if dimensions == 3 and plane == "stress":
        raise InputError("plane is 'stress', which is for 2D images, and this one is a volume. Leave it out.")
    rows = []
    for label, phase in phases.items():
        try:
            rows.append(_in_dimensions(phase, dimensions, plane))
        except InputError as error:
            raise InputError(f"The phase of label {label_name(label)} {error}") from None
    tensors, expansions = map(np.array, zip(*rows, strict=True))
    moduli = tensors.diagonal(axis1=1, axis2=2)[tensors[:, 0, 0] > 0]
    if moduli.size and moduli.max() > MAX_CONTRAST * moduli.min():
        raise InputError(
            f"The stiffnesses span {moduli.min():g} to {moduli.max():g}, and the limit is a factor of "
            f"{MAX_CONTRAST:g}. Check that they share a unit, and give a pore young=0."
        )
    return tensors, expansions


def in_plane(tensors: np.ndarray, expansions: np.ndarray, plane: str) -> tuple[np.ndarray, np.ndarray]:
    """Solids' stiffness (..., 6, 6) and expansion (..., 6) in the plane of y and x, under plane strain or stress."""
    if plane == "stress":
        return np.linalg.inv(np.linalg.inv(tensors)[..., _IN_PLANE, :][..., _IN_PLANE]), expansions[
            ..., _IN_PLANE
        ]
    rows = tensors[..., _IN_PLANE, :]
    return rows[..., _IN_PLANE], np.linalg.solve(rows[..., _IN_PLANE], rows @ expansions[..., None])[..., 0]


def _in_dimensions(phase: Any, d: int, plane: str) -> tuple[np.ndarray, np.ndarray]:
    if not isinstance(phase, Elastic):
        raise InputError(f"is {phase!r}, and must be like micro.Elastic(young=3, poisson=0.35).")
    tensor, size = phase.tensor, len(PAIRS[d])
    if not tensor.any():
        return np.zeros((size, size)), np.zeros(size)
    if len(tensor) < size:
        raise InputError("has a 3 x 3 stiffness, and a volume needs 6 x 6.")
    free = np.array(math.nan if phase.expansion is None else phase.expansion)
    if free.shape[:1] == (2,) and len(tensor) == 6 and (d == 3 or plane == "strain"):
        raise InputError("needs its expansion along z, y and x, in a volume and under plane strain.")
    free = free if free.ndim == 2 else np.diag(np.broadcast_to(free, free.shape or 3))
    strain = as_strain(np.pad(free, (3 - len(free), 0)))
    if len(tensor) == size:
        return tensor, strain if d == 3 else strain[_IN_PLANE]
    return in_plane(tensor, strain, plane)


def _number(name: str, value: Any) -> float:
    if not isinstance(value, Real) or isinstance(value, bool) or not math.isfinite(value):
        raise InputError(f"{name} is {value!r}, and must be a finite number.")
    if name != "poisson" and value < 0:
        raise InputError(f"{name} is {value!r}, and must not be negative. A void has young=0.")
    return float(value)


def _check_ratio(poisson: float, what: str) -> None:
    if not -1 < poisson <= _MAX_POISSON:
        raise InputError(
            f"{what} {poisson:g}, and it must lie above -1 and at most at {_MAX_POISSON}. "
            "For rubber or a liquid, take 0.49."
        )


def _checked_stiffness(value: Any) -> np.ndarray:
    tensor = _symmetric(
        "stiffness", value, ((3, 3), (6, 6)), "a symmetric 6 x 6 or 3 x 3 matrix in Voigt's form"
    )
    least, *_, most = np.linalg.eigvalsh(tensor)
    if tensor.any() and least <= most / MAX_CONTRAST:
        raise InputError(
            f"stiffness has the eigenvalue {least:g}, and must be positive definite, or 0 throughout for a void. "
            "Check the order of its rows: the normal strains come first."
        )
    tensor[np.abs(tensor) < 1e-14 * most] = 0  # what a quarter turn leaves behind
    return tensor


def _symmetric(name: str, value: Any, shapes: Sequence[tuple[int, ...]], form: str) -> np.ndarray:
    refusal = InputError(f"{name} is {value!r}, and must be {form}, with finite terms.")
    try:
        terms = np.asarray(value).astype(np.float64, casting="same_kind")
    except (TypeError, ValueError):
        raise refusal from None
    if terms.shape not in shapes or not np.isfinite(terms).all():
        raise refusal
    if np.abs(terms - terms.T).max() > 1e-6 * np.abs(terms).max():
        raise refusal
    return (terms + terms.T) / 2


def _frozen(terms: np.ndarray) -> Any:
    return tuple(map(_frozen, terms)) if terms.ndim else float(terms)
