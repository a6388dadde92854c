"""One result for a masked sample, from those of its regions."""

import math
from collections.abc import Sequence
from dataclasses import fields, is_dataclass, replace
from typing import Any

import numpy as np

from kappafold.micro.conduction.result import Fields, Result
from kappafold.micro.conduction.summary import completed
from kappafold.micro.regions import Region

_BY_AXIS = ("tensor", "lower", "upper", "wiener", "tortuosity", "formation_factor", "uncertainty")


def join_regions(parts: Sequence[Result], regions: Sequence[Region], shape: tuple[int, ...]) -> Result:
    """Each axis from the part that was solved along it. The first part, the largest, gives all else."""
    source = np.zeros(len(shape), int)
    for index, region in enumerate(regions):
        source[list(region.axes)] = index

    def joined(values: Sequence[Any]) -> Any:
        """The last index of every array is an axis."""
        if any(value is None for value in values):
            return None
        if is_dataclass(first := values[0]):
            names = [each.name for each in fields(first) if each.init]
            return type(first)(*(joined([getattr(value, name) for value in values]) for name in names))  # type: ignore[misc]
        return np.choose(source, values)

    sensitivity = None
    if parts[0].sensitivity is not None:
        each, absent = [part.sensitivity or {} for part in parts], 0 * parts[0].tensor
        labels = dict.fromkeys(label for own in each for label in own)
        sensitivity = {label: joined([own.get(label, absent) for own in each]) for label in labels}
    whole = replace(
        parts[0],
        **{name: joined([getattr(part, name) for part in parts]) for name in _BY_AXIS},
        sensitivity=sensitivity,
        shape=shape,
        regions=tuple(regions[index].text for index in source),
        error=max(part.error for part in parts),
        steps=sum(part.steps for part in parts),
        blocked=tuple(axis for axis, index in enumerate(source) if axis in parts[index].blocked),
        fields=parts[0].fields and _placed(parts, regions, shape),
    )
    return completed(whole)


def _placed(parts: Sequence[Any], regions: Sequence[Region], shape: tuple[int, ...]) -> Fields:
    """The parts' fields on the whole grid. Beyond a load's region there is no temperature and no flux."""
    first, d = parts[0].fields, len(shape)
    refine = first.temperature.shape[-1] // parts[0].shape[-1]
    fine = tuple(size * refine for size in shape)
    temperature = np.full((d, *fine), math.nan, first.temperature.dtype)
    flux = np.zeros((d, d, *fine), first.flux.dtype)
    for part, region in zip(parts, regions, strict=True):
        box = tuple(slice(side.start * refine, side.stop * refine) for side in region.box)
        for axis in region.axes:
            temperature[axis][box] = part.fields.temperature[axis]
            flux[axis][(..., *box)] = part.fields.flux[axis]
    return Fields(temperature, flux, first.spacing)
