"""A stack of like samples: the boundary that suits each, and the regions of a masked one."""

import math
from dataclasses import fields, is_dataclass, replace
from typing import Any

import numpy as np

from kappafold._core.memory import require_memory
from kappafold._core.progress import Progress
from kappafold.micro.elasticity.alignment import is_dense, lies_askew
from kappafold.micro.elasticity.cells import stack_cells
from kappafold.micro.elasticity.notes import notes_on, notes_on_phases
from kappafold.micro.elasticity.prisms import solve_prisms
from kappafold.micro.elasticity.result import Fields, Stiffness
from kappafold.micro.elasticity.settings import MEMORY_REMEDY, Settings
from kappafold.micro.regions import Box, regions
from kappafold.micro.sample import Sample
from kappafold.micro.stack import Stack

_WRAPPED_NOTE = (
    "The scan is not periodic, and was wrapped round all the same: its grains or features lie askew, which plates "
    "would misjudge."
)
_ASKEW_NOTE = (
    "Its grains or features lie askew, so this is the stiffness of this box between plates, which can differ from "
    "the material's by tens of percent. Turn the scan so that they follow its axes."
)
_CORE_NOTE = "Young's modulus along the core is that of its whole section. All else is of the largest box."


def solve_stack(settings: Settings, choose: bool, stack: Stack, progress: Progress) -> list[Stiffness]:
    """A result for each sample. `choose` lets a scan be wrapped round where that suits it better than plates."""
    if stack.mask is not None:
        return [_masked(settings, choose, stack, progress)]
    count, cells = len(stack.samples), stack_cells(stack, settings.plane)
    askew = {False} if stack.periodic else lies_askew(cells)
    if count > 1 and (settings.fields or len(askew) > 1):
        return [solve_stack(settings, choose, stack.part([at]), progress)[0] for at in range(count)]
    wrapped = choose and True in askew and is_dense(cells.tensors)
    notes = [_WRAPPED_NOTE if wrapped else _ASKEW_NOTE] * (True in askew)
    notes += notes_on_phases(cells)
    results = solve_prisms(settings, cells, stack.periodic or wrapped, progress)
    return [replace(each, notes=(*notes_on(each), *notes)) for each in results]


def _masked(settings: Settings, choose: bool, stack: Stack, progress: Progress) -> Stiffness:
    """A tensor needs all its loads on one body: the largest box. Along a core, Young's modulus is the whole core's."""
    [sample], [box] = stack.samples, regions(stack.samples[0], periodic=True)
    [result] = solve_stack(settings, choose, stack.of(box.cut(sample)), progress)
    texts, moduli, steps = [box.text] * len(stack.shape), result.moduli, result.steps
    sections = [region for region in regions(sample, stack.periodic) if region.section is not None]
    for region in sections:
        [axis] = region.axes
        freed = stack_cells(stack.of(_freed(region.cut(sample), axis)), settings.plane)
        [core] = solve_prisms(replace(settings, fields=False), freed, False, progress)
        moduli = _where(np.arange(len(result.tensor)) == axis, core.moduli, moduli)
        texts[axis], steps = region.text, steps + core.steps
    return replace(
        result,
        moduli=moduli,
        shape=stack.shape,
        regions=tuple(texts),
        steps=steps,
        fractions=dict(zip(stack.labels, stack.fractions[0].tolist(), strict=True)),
        phases=stack.own_values,
        notes=result.notes + (_CORE_NOTE,) * bool(sections),
        fields=result.fields and _placed(result.fields, box.box, stack.shape, settings.refine),
    )


def _freed(core: Sample, axis: int) -> Sample:
    """With a layer of outside round it, so that no plate touches its sides."""
    margins = [(int(other != axis),) * 2 for other in range(len(core.shape))]
    places: Any = np.ix_(
        *(np.pad(np.arange(size), own, "edge") for size, own in zip(core.shape, margins, strict=True))
    )
    return core.cut(places, np.pad(core.mask, margins))


def _where(chosen: np.ndarray, first: Any, second: Any) -> Any:
    """`np.where` on all the arrays of two like dataclasses."""
    if not is_dataclass(first):
        return None if first is None else np.where(chosen, first, second)
    names = [each.name for each in fields(first) if each.init]
    return replace(
        second, **{name: _where(chosen, getattr(first, name), getattr(second, name)) for name in names}
    )


def _placed(found: Fields, box: Box, shape: tuple[int, ...], refine: int) -> Fields:
    """A box's fields on the whole grid."""
    sides = [(side.start, size - side.stop) for side, size in zip(box, shape, strict=True)]
    margins = np.multiply([(0, 0), (0, 0), *sides], refine)
    needed = 2 * found.strain.itemsize * math.prod((found.strain.shape + margins.sum(axis=1)).tolist())
    require_memory(needed, "Holding the fields", MEMORY_REMEDY)
    strain = np.pad(found.strain, margins, constant_values=np.nan)
    return Fields(strain, np.pad(found.stress, margins), found.spacing)
