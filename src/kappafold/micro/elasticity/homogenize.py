"""Images of codes and a table of tensors to their effective stiffness, in whatever order of axes suits the solver."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from kappafold._core.progress import Progress
from kappafold.micro.elasticity.bracket import solve_bracket
from kappafold.micro.elasticity.medium import Medium
from kappafold.micro.elasticity.observers import FieldRecorder, SamplingErrors
from kappafold.micro.elasticity.problems import CellProblems
from kappafold.micro.elasticity.settings import Settings
from kappafold.micro.elasticity.voigt import turned_rows
from kappafold.micro.solver.grid import axis_order


@dataclass(frozen=True)
class Effective:
    """In the user's axes and units. Terms that plates leave open are 0, and a missing bound is NaN.

    Attributes:
        tensors: (3, batch, n, n), the estimate, lower and upper.
        expansions: (3, batch, n), likewise, as strains.
        projector: (batch, n, n), on to the stresses that are carried.
        softened: (batch,), whether the estimate is the softened elements'.
        sampling, expansion_sampling: (batch, 2, n) and (batch, n), see `SamplingErrors`.
        error, steps: (batch,), of the iteration.
        fields: the strain and stress of `Fields`, if the settings ask for them.
    """

    tensors: np.ndarray
    expansions: np.ndarray
    projector: np.ndarray
    softened: np.ndarray
    sampling: np.ndarray
    expansion_sampling: np.ndarray
    error: np.ndarray
    steps: np.ndarray
    fields: tuple[np.ndarray, np.ndarray] | None


def homogenize(
    medium: Medium, periodic: bool, settings: Settings, progress: Progress, scan: bool, mask: Any = None
) -> Effective:
    """Only a `scan` has a sampling error, which is of what lies inside `mask`. Fields are for one image at a time."""
    order = axis_order(medium.codes.shape[1:])
    problems = CellProblems(medium.transposed(order), periodic, settings, progress)
    kinds = problems.medium.kinds
    sampling = SamplingErrors(problems.projector, None if mask is None else mask.transpose(order))
    dtype = kinds.precision(settings.tol)
    fields = FieldRecorder(problems.medium, problems.projector, order, dtype) if settings.fields else None
    observers = [sampling if scan and settings.uncertainty else None, fields]
    tensors, strains, softened = solve_bracket(problems, [each for each in observers if each])
    if not kinds.misfit_unit and settings.bracket:  # solids that expand alike do so exactly, with voids too
        strains = np.zeros(strains.shape)
    back = np.argsort(turned_rows(order))
    return Effective(
        kinds.unit * tensors[..., back, :][..., back] + 0.0,  # adding 0 turns -0 into 0
        (kinds.base + kinds.misfit_unit * strains)[..., back],
        problems.projector[:, back][..., back],
        softened,
        sampling.relative[..., back],
        kinds.misfit_unit * sampling.expansion[..., back],
        problems.error,
        problems.steps,
        (fields.strain, fields.stress) if fields else None,
    )
