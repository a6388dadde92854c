"""Resistance at the interfaces between phases and at grain boundaries."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from kappafold._core.errors import InputError
from kappafold.micro.colours import label_name, label_of
from kappafold.micro.conduction.faces import Faces
from kappafold.micro.conduction.medium import Medium
from kappafold.micro.orientation.given import grain_numbers
from kappafold.micro.sample import UNITLESS, Sample
from kappafold.micro.stack import Stack
from kappafold.micro.surfaces import Staircase, sides

Resistances = float | Mapping[tuple[Any, Any], float]
"""One resistance per area for every interface and grain boundary, or one for each pair of labels that has any."""

ALL_INTERFACES = "interfaces"
"""The key of the one resistance for all, where a pair of labels could stand."""

MOST_RESISTANCE = 1e12
"""Relative to that of one voxel of the best phase."""

_NEGLIGIBLE, _LEAST_SHARE = 1e-14, 0.1


@dataclass(frozen=True)
class Interfaces:
    """Checked `resistances`: for pairs of labels in rising order, or else one for `ALL_INTERFACES`."""

    resistances: Mapping[Any, float]

    @classmethod
    def of(cls, given: "Resistances | Interfaces | None") -> "Interfaces | None":
        """None if nothing resists."""
        if given is None or isinstance(given, Interfaces):
            return given
        if isinstance(given, Mapping):
            found: Any = {checked_pair(pair): _checked_resistance(value) for pair, value in given.items()}
            if len(found) < len(given):
                raise InputError(f"The interfaces {list(given)} name one pair of labels twice.")
        else:
            found = {ALL_INTERFACES: _checked_resistance(given)}
        return cls(found) if any(found.values()) else None

    def by_name(self) -> dict[str, float]:
        return {key_name(key): value for key, value in self.resistances.items()}

    def added_to(self, medium: Medium, stack: Stack, refine: int) -> Medium:
        """The medium of a stack of one, with each face's resistance divided by the share of its area that is real."""
        [sample], [codes] = stack.samples, stack.codes()
        grains = grain_numbers(sample.orientation)
        self._check(stack, sample)
        regions = codes if grains is None else grains.astype(np.int64) * (len(stack.labels) + 1) + codes
        staircase, (classes, table) = (
            Staircase(regions, stack.spacing, stack.periodic),
            self._table(stack.labels),
        )
        conducts = (medium.tensors[:, 0, 0] > 0)[medium.codes[0][(slice(None, None, refine),) * codes.ndim]]
        values, found = np.array([*self.resistances.values(), 0]), []
        for axis, (size, k) in enumerate(zip(stack.spacing / refine, medium.reference, strict=True)):
            cells = staircase.faces(axis)
            before, behind = sides(codes, cells, axis)
            groups = table[classes[before], classes[behind]]
            own = values[groups] * (medium.unit[axis, axis] / size)
            kept = np.flatnonzero((own * k > _NEGLIGIBLE) & np.logical_and(*sides(conducts, cells, axis)))
            if (most := own[kept].max(initial=0) * k) > MOST_RESISTANCE:
                raise InputError(
                    f"An interface resists as much as {most:.3g} voxels of the best phase, and the limit is "
                    f"{MOST_RESISTANCE:g}. Check the units of the resistance and the spacing."
                )
            shares = np.maximum(staircase.shares(axis, cells[:, kept]), _LEAST_SHARE)
            found.append(Faces(cells[:, kept], own[kept] / shares, groups[kept]).refined(axis, refine))
        return medium.with_faces(found)

    def _check(self, stack: Stack, sample: Sample) -> None:
        """Refuse a pair that could not meet in the stack's batch, and a voxel of unknown size."""
        if sample.spacing is None or UNITLESS in sample.history:
            raise InputError(
                "An interface's resistance is per area, so it needs the voxels' real size, and "
                f"{'that is not known' if sample.spacing is None else 'the file gives that without a unit'}. "
                "Give it with --spacing, as in 1.3um (spacing=)."
            )
        for a, b in self.resistances.keys() - {ALL_INTERFACES}:
            if a not in stack.values or b not in stack.values:
                names = ", ".join(map(label_name, list(stack.values)[:12]))
                raise InputError(
                    f"There is no interface between {label_name(a)} and {label_name(b)}, as the labels are {names}."
                )
            if a == b and grain_numbers(sample.orientation) is None:
                raise InputError(
                    f"Label {label_name(a)} has no grains, and so no interface with itself. If each label is a grain, "
                    "give one resistance for all: --interface R (interfaces=R)."
                )

    def _table(self, labels: Sequence[Any]) -> tuple[np.ndarray, np.ndarray]:
        """The class of each label and of a mask's outside, and for two classes the place of their resistance."""
        pairs = [key for key in self.resistances if key != ALL_INTERFACES]
        named = {label: at for at, label in enumerate({label for pair in pairs for label in pair}, 1)}
        table = np.full((len(named) + 1,) * 2, len(pairs), np.min_scalar_type(len(pairs)))
        for place, (a, b) in enumerate(pairs):
            table[named[a], named[b]] = table[named[b], named[a]] = place
        return np.array([*(named.get(label, 0) for label in labels), 0]), table


def key_name(key: Any) -> str:
    """A label, or a pair of them as `--interface` takes it, such as "0:1". `ALL_INTERFACES` stays as it is."""
    return (
        key if isinstance(key, str) else ":".join(map(label_name, key if isinstance(key, tuple) else [key]))
    )


def checked_pair(pair: Any) -> tuple[Any, Any]:
    """Two labels or colours, as labels in rising order."""
    if not isinstance(pair, tuple) or len(pair) != 2:
        raise InputError(
            f"An interface is named {pair!r}, and must be named by a pair of labels, as in (0, 1)."
        )
    first, second = sorted(label if isinstance(label, Real) else label_of(label) for label in pair)
    return first, second


def _checked_resistance(value: Any) -> float:
    if not (isinstance(value, Real) and 0 <= float(value) < math.inf):
        raise InputError(
            f"An interface's resistance is {value!r}, and must be a finite number that is not negative. "
            "It is per area, as in m^2 K/W: the inverse of a conductance."
        )
    return float(value)
