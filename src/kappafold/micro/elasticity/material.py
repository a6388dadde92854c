"""The elastic constants of each phase, checked."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from kappafold._core.errors import InputError
from kappafold.micro.elasticity.voigt import isotropic

MAX_CONTRAST = 1e10
_MAX_POISSON = 0.4999
_FORMS = (["young", "poisson"], ["bulk", "shear"], ["stiffness"])


@dataclass(frozen=True)
class Elastic:
    """A linear elastic phase. Give `young` and `poisson`, or `bulk` and `shear`, or `stiffness`, in any one unit.

    What is not isotropic is given in the phase's own axes 1, 2, 3, which a sample's orientation turns. Without one,
    they are the array's axes z, y, x. A fibre lies along axis 1.

    Attributes:
        young: Young's modulus. 0 is a void, which needs nothing else. A fibre has [along, across].
        poisson: Poisson's ratio, above -1 and below 0.5. A fibre has [nu12, nu23]: its contraction under a pull along
            it, and that within its section.
        expansion: the free strain for each kelvin: a number, a term for each axis, or a tensor. A fibre may have
            [along, across].
        bulk, shear: the bulk and shear moduli. A fibre needs `shear` too, as G12.
        stiffness: 6 x 6 in Voigt's form, (11, 22, 33, 23, 13, 12), with engineering shear. Or [C11, C12, C44] of a
            cubic crystal, or [C11, C12, C13, C33, C44] of a hexagonal one. For 2D images without an orientation it
            may also be 3 x 3, (yy, xx, yx), which is then taken as it is.
    """

    WORDS: ClassVar = ("material", "materials", "--young")

    young: Any = None
    poisson: Any = None
    expansion: Any = None
    _: KW_ONLY
    bulk: float | None = None
    shear: float | None = None
    stiffness: Any = None

    def __post_init__(self) -> None:
        given = [name for name, value in vars(self).items() if value is not None and name != "expansion"]
        fibre = _is_pair(self.young)
        if fibre and (given != ["young", "poisson", "shear"] or not _is_pair(self.poisson)):
            raise InputError("A fibre needs young=[along, across], poisson=[nu12, nu23] and shear=G12.")
        for name in {*given} - {"stiffness"}:
            value = getattr(self, name)
            pair = fibre and name != "shear"
            object.__setattr__(
                self, name, tuple(_number(name, each) for each in value) if pair else _number(name, value)
            )
        if fibre:
            _check_fibre(self.young, self.poisson, self.shear)
        elif given not in _FORMS and (given, self.young) != (["young"], 0):
            raise InputError(
                f"A phase needs young and poisson, or bulk and shear, or stiffness, and this one has "
                f"{' and '.join(given) or 'none'}. young=0 alone is a void."
            )
        elif self.bulk is not None and self.shear is not None and (self.bulk or self.shear):
            ratio = (3 * self.bulk - 2 * self.shear) / (6 * self.bulk + 2 * self.shear)
            _check_ratio(ratio, "bulk and shear give poisson")
        elif self.young:
            _check_ratio(self.poisson, "poisson is")
        if self.stiffness is not None:
            object.__setattr__(self, "stiffness", _frozen(_checked_stiffness(self.stiffness)))
        if self.expansion is not None:
            form = "a number, a term for each axis or a symmetric tensor"
            terms = _symmetric("expansion", self.expansion, ((), (2,), (3,), (2, 2), (3, 3)), form)
            object.__setattr__(self, "expansion", _frozen(terms))

    def __repr__(self) -> str:
        return f"Elastic({', '.join(f'{name}={value}' for name, value in vars(self).items() if value is not None)})"

    @property
    def tensor(self) -> np.ndarray:
        """The stiffness in Voigt's form."""
        if self.stiffness is not None:
            return _matrix(np.array(self.stiffness))
        if _is_pair(self.young):
            return np.linalg.inv(_fibre_compliance(self.young, self.poisson, self.shear))
        if self.young:
            return isotropic(self.young / (3 - 6 * self.poisson), self.young / (2 + 2 * self.poisson), 3)
        return isotropic(self.bulk or 0, self.shear or 0, 3)

    @property
    def anisotropic(self) -> bool:
        """Whether it is a solid whose constants are given along axes."""
        return any(isinstance(value, tuple) for value in vars(self).values()) and bool(self.tensor.any())


Phases = Mapping[Any, Elastic] | Sequence[Elastic] | Elastic
"""By label, or darkest phase first."""


def _is_pair(value: Any) -> bool:
    return (isinstance(value, list | tuple) or np.ndim(value) == 1) and len(value) == 2


def _fibre_compliance(young: Sequence[float], poisson: Sequence[float], shear: Any) -> np.ndarray:
    (along, across), (major, within) = young, poisson
    terms = np.diag([1 / along, 1 / across, 1 / across, 2 * (1 + within) / across, 1 / shear, 1 / shear])
    terms[0, 1:3] = terms[1:3, 0] = -major / along
    terms[1, 2] = terms[2, 1] = -within / across
    return terms


def _check_fibre(young: Sequence[float], poisson: Sequence[float], shear: Any) -> None:
    if (
        not min(*young, shear)
        or np.linalg.eigvalsh(_fibre_compliance(young, poisson, shear))[0] * max(young) < 1e-4
    ):
        raise InputError(
            f"young {list(young)}, poisson {list(poisson)} and shear {shear:g} give no stable fibre. The moduli must "
            "be above 0, and nu23 must lie between -1 and 1 - 2 nu12^2 across / along."
        )


def _matrix(terms: np.ndarray) -> np.ndarray:
    """A crystal's list of constants as a matrix. A matrix stays as it is."""
    if terms.ndim == 2:
        return terms
    c11, c12, c13, c33, c44 = terms if len(terms) == 5 else terms[[0, 1, 1, 0, 2]]
    matrix = np.diag([0, 0, 0, c44, c44, (c11 - c12) / 2 if len(terms) == 5 else c44])
    matrix[:3, :3] = [[c11, c12, c13], [c12, c11, c13], [c13, c13, c33]]
    return matrix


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
    form = (
        "a symmetric 6 x 6 or 3 x 3 matrix in Voigt's form, or [C11, C12, C44], or [C11, C12, C13, C33, C44]"
    )
    tensor = _symmetric("stiffness", value, ((3, 3), (6, 6), (3,), (5,)), form)
    least, *_, most = np.linalg.eigvalsh(_matrix(tensor))
    if tensor.any() and least <= most / MAX_CONTRAST:
        raise InputError(
            f"stiffness has the eigenvalue {least:g}, and must be positive definite, or 0 throughout for a void. "
            "Check the order of its terms: those of the normal strains come first."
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
