"""The steps of a multigrid cycle, on the CPU and in torch."""

from typing import Any, NamedTuple

from numba import typed, uint32, uint64

from kappafold._core.compiled import brief, kernel
from kappafold.micro.solver.backends.cpu import spread
from kappafold.micro.solver.grid import Array
from kappafold.micro.solver.preconditioners import cycle
from kappafold.micro.solver.sparse import apply_runs

SPARE = 32
"""The places that each slab needs behind a coarse level's `b`."""


class Stage(NamedTuple):
    """What the steps need of one level. `slabs` and `group` lead to the next."""

    layout: Any
    ground: Array
    damping: Array
    slabs: Any
    group: Array
    x: Array
    product: Array
    b: Array


class CpuSteps:
    @staticmethod
    def smooth(out: Any, damping: Any, b: Any, x: Any, product: Any) -> None:
        """out = x + damping (b - product), where None is 0."""
        spread(_smooth, len(out), len(out), out, damping, b, None if x is out else x, product)

    @staticmethod
    def restrict(slabs: Any, group: Any, b: Any, product: Any, out: Any) -> None:
        """out = the sums of b - product over each group."""
        out[:] = 0
        spread(_restrict, len(slabs) - 1, 4 * len(b), slabs, group, b, product, out)

    @staticmethod
    def prolong(x: Any, group: Any, coarse: Any, factor: float) -> None:
        """x += factor coarse[group]."""
        spread(_prolong, len(x), 2 * len(x), x, group, coarse, factor)


class TorchSteps:
    @staticmethod
    def smooth(out: Any, damping: Any, b: Any, x: Any, product: Any) -> None:
        b = b[: len(out)]
        out.copy_(damping * b if x is None else x.addcmul(damping, b - product))

    @staticmethod
    def restrict(slabs: Any, group: Any, b: Any, product: Any, out: Any) -> None:
        out.zero_().index_add_(0, group, (b[: len(product)] - product).to(out.dtype))

    @staticmethod
    def prolong(x: Any, group: Any, coarse: Any, factor: float) -> None:
        x.add_(coarse.index_select(0, group), alpha=factor)

    @staticmethod
    def multiply(matrix: Any, x: Any, out: Any) -> None:
        out.copy_(matrix @ x[: len(out)].double())


@kernel
def _smooth(first: int, last: int, out: Any, damping: Any, b: Any, x: Any, product: Any) -> None:
    """An `x` of None is `out` itself, since the loop does not vectorise if two arrays overlap."""
    for at in range(uint64(first), uint64(last)):
        if product is None:
            out[at] = damping[at] * b[at]
        else:
            out[at] = (out[at] if x is None else x[at]) + damping[at] * (b[at] - product[at])


@kernel
def _restrict(first: int, last: int, slabs: Any, group: Any, b: Any, product: Any, out: Any) -> None:
    """What belongs to no group goes to spare places, since a branch could not be foreseen and one place would stall."""
    for slab in range(first, last):
        spare = uint64(len(out) - (slab + 1) * SPARE)
        for at in range(uint64(slabs[slab]), uint64(slabs[slab + 1])):
            own = uint64(uint32(group[at]))
            out[own if own else spare + (at & uint64(SPARE // 2 - 1))] += b[at] - product[at]


@kernel
def _prolong(first: int, last: int, x: Any, group: Any, coarse: Any, factor: float) -> None:
    scale = x.dtype.type(factor)
    for at in range(uint64(first), uint64(last)):
        x[at] += scale * coarse[uint32(group[at])]


@kernel
def _multiply(matrix: Any, x: Any, out: Any) -> None:
    """Not by BLAS, whose threads would spin against ours."""
    for row in range(len(out)):
        total = 0.0
        for at in range(len(out)):
            total += matrix[row, at] * x[at]
        out[row] = total


def compiled_list(stages: list[Stage]) -> Any:
    """As `run_small` takes them. A list made in Python would compile its methods anew in every process."""
    listed = _list_of(stages[0])
    for stage in stages[1:]:
        _append(listed, stage)
    return listed


@brief
def _list_of(stage: Stage) -> Any:
    listed = typed.List()
    listed.append(stage)
    return listed


@brief
def _append(listed: Any, stage: Stage) -> None:
    listed.append(stage)


@kernel
def run_small(steps: Any, stages: Any, inverse: Any) -> None:
    """Most steps fall on the small levels, where calling each would cost more than it does, and hold the GIL."""
    for at in range(len(steps)):
        step, own = steps[at, 0], stages[steps[at, 1]]
        if step == cycle.START:
            _smooth(0, len(own.x), own.x, own.damping, own.b, None, None)
        elif step == cycle.APPLY:
            apply_runs(0, 1, own.layout, own.ground, own.x, own.product)
        elif step == cycle.SMOOTH:
            _smooth(0, len(own.x), own.x, own.damping, own.b, None, own.product)
        elif step == cycle.SOLVE:
            _multiply(inverse, own.b, own.x)
        elif step == cycle.RESTRICT:
            coarse = stages[steps[at, 1] + 1].b
            coarse[:] = 0
            _restrict(0, len(own.slabs) - 1, own.slabs, own.group, own.b, own.product, coarse)
        else:
            factor = cycle.OVERCORRECTION if step == cycle.OVERCORRECT else 1.0
            _prolong(0, len(own.x), own.x, own.group, stages[steps[at, 1] + 1].x, factor)
