"""What a reader of a stiffness should know."""

from collections.abc import Iterator

import numpy as np

from kappafold._core.digits import percent
from kappafold.micro.brackets import WIDE_GAP
from kappafold.micro.colours import label_name
from kappafold.micro.elasticity.cells import Cells
from kappafold.micro.elasticity.moduli import is_carried
from kappafold.micro.elasticity.result import Stiffness
from kappafold.micro.elasticity.voigt import row_names
from kappafold.micro.uncertainty.wording import FLAT_NOTE, TOO_SMALL_NOTE

_REFINE = "--refine 2 (refine=2)"
_THIN_STRUTS = 0.2
"""From this excess of the upper bound over the estimate, struts are only a few pixels thick."""

_OBLIQUE = (
    "The solid crosses the sample obliquely. It is stiff along its own directions, and exactly 0 across them."
)
_SOFTENED = (
    "The upper bound is over twice the lower, as paths a pixel or two thick carry the load. The estimate is then "
    f"that of softened elements, and can be tens of percent off. {_REFINE} narrows the bracket."
)
_PLANE_STRAIN = (
    "Under plane strain nothing stretches along z, so Young's modulus, Poisson's ratio and the expansion are not "
    "those of a free bar. --plane stress (plane=) gives those of a thin sheet."
)
_PLATES = (
    "Plates define the orthotropic terms alone. --boundary periodic (boundary=) gives all, but it joins opposite "
    "sides, and so cuts fibres and struts in an image that is not periodic."
)


def notes_on(result: Stiffness) -> Iterator[str]:
    """The sentences that follow from the result itself."""
    d, loaded = len(result.shape), result.carried.diagonal() > 0
    if not loaded.all():
        names = ", ".join(np.compress(~loaded, row_names(d)))
        yield f"No face-connected solid carries the stress {names}, so the stiffness there is exactly 0."
    if (loaded & ~is_carried(result.carried)).any():
        yield _OBLIQUE
    if result.estimate == "softened" and loaded.any():
        yield _with_voids(result, loaded) if np.isnan(result.lower).all() else _SOFTENED
    elif result.gap > WIDE_GAP:
        yield f"The bracket is {result.gap:.0%} wide, as the pixels are coarse. {_REFINE} narrows it."
    if result.moduli.uncertainty and result.moduli.uncertainty.too_small(result.moduli.value).any():
        yield TOO_SMALL_NOTE
    if d == 2 or 1 in result.shape:
        yield FLAT_NOTE
    if result.plane == "strain":
        yield _PLANE_STRAIN
    if result.boundary == "plates":
        yield _PLATES


def notes_on_phases(cells: Cells) -> Iterator[str]:
    """On what the phases, or the sample's orientation, leave unsaid."""
    labels, unknown = cells.stack.labels, np.isnan(cells.expansions).any(axis=1)
    if 0 < unknown.sum() < np.count_nonzero(cells.tensors[:, 0, 0]):
        label = label_name(labels[cells.owners[unknown][0]])
        yield f"There is no thermal expansion, as label {label} has none. Give it one, even if it is 0."
    turned = set(cells.owners[cells.oriented.turned].tolist()) if cells.oriented else set()
    for owner, (label, phase) in enumerate(cells.stack.own_values.items()):
        if owner not in turned and (np.ndim(phase.young) or np.ndim(phase.stiffness) == 1):
            yield f"Label {label_name(label)} has no orientation, so its own axes 1, 2, 3 lie along z, y, x."
            break


def _with_voids(result: Stiffness, loaded: np.ndarray) -> str:
    excess = (result.upper.diagonal()[loaded] / result.tensor.diagonal()[loaded]).max() - 1
    note = (
        "With voids there is no lower bound. The estimate is that of softened elements, and its error from pixels "
        f"is taken to be its distance to the upper bound, up to {percent(round(excess, 4))}."
    )
    return note + f" Thin struts make it uncertain: compare it with {_REFINE}." * bool(excess > _THIN_STRUTS)
