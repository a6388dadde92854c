"""An image's conductivity while that of one phase runs through a range."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from kappafold._core.errors import InputError
from kappafold._core.progress import Progress
from kappafold.micro.batch import Task
from kappafold.micro.conduction.homogenize import Settings
from kappafold.micro.conduction.material import Sweep
from kappafold.micro.conduction.response import response_task
from kappafold.micro.conduction.solve import solve_task
from kappafold.micro.conduction.stacks import solve_stack
from kappafold.micro.stack import Stack

# Past this, one run for all contrasts takes longer than solving the few that lie beyond.
_MOST_IN_ONE_RUN = 1e4


@dataclass(frozen=True)
class Curve:
    """`tensors`, `lower` and `upper` are (values, d, d), as in `Result`, for each of the `values` of a `label`."""

    boundary: str
    scheme: str
    label: Any
    values: tuple[float, ...]
    tensors: np.ndarray
    lower: np.ndarray
    upper: np.ndarray


def swept_label(conductivity: Mapping[Any, Any]) -> Any:
    """The label whose conductivity is a `Sweep`, or None."""
    labels = [label for label, value in conductivity.items() if isinstance(value, Sweep)]
    if len(labels) > 1:
        raise InputError(f"{len(labels)} phases have a range of conductivities. Give a range to one.")
    return labels[0] if labels else None


def sweep_task(settings: Settings, conductivity: Mapping[Any, Any]) -> Task:
    """Gives each image's `Curve`. Two isotropic phases need one run, and others a solve for each value."""
    label = swept_label(conductivity)
    cases = [{**conductivity, label: value} for value in conductivity[label].values]
    pairs = [list(case.values()) for case in cases if len(case) == 2 and not any(map(np.ndim, case.values()))]
    contrasts = [max(pair) / min(pair) for pair in pairs if 0 < max(pair) <= _MOST_IN_ONE_RUN * min(pair)]
    responding = (
        response_task(settings, conductivity, max(contrasts))
        if len(contrasts) > 1 and not settings.interfaces
        else None
    )
    sized = partial(_bytes_needed, solve_task(settings), cases[0])
    run = partial(_curves, settings, label, cases, responding)
    return Task("Solving", run, sized, settings.device, takes_masks=True)


def _curves(
    settings: Settings,
    label: Any,
    cases: list[Any],
    responding: Task | None,
    stack: Stack,
    progress: Progress,
) -> list[Curve]:
    if responding and (box := stack.as_box()):
        ends: Any = [[response.bracket(case) for case in cases] for response in responding.run(box, progress)]
    else:
        results = zip(
            *(solve_stack(settings, replace(stack, values=case), progress) for case in cases), strict=True
        )
        ends = [[(each.tensor, each.lower, each.upper) for each in own] for own in results]
    boundary, values = "periodic" if stack.periodic else "plates", tuple(case[label] for case in cases)
    return [Curve(boundary, settings.scheme, label, values, *np.swapaxes(own, 0, 1)) for own in ends]


def _bytes_needed(solving: Task, case: Mapping[Any, Any], stack: Stack) -> float:
    return solving.bytes_needed(replace(stack, values=case))
