"""A two-phase image's conductivity against the contrast of its phases."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kappafold._core.errors import InputError
from kappafold._core.files import PathLike, atomic_path
from kappafold.micro.conduction.response import response_many
from kappafold.micro.conduction.result import axis_names

# Past this, one run for all contrasts takes longer than solving the few that lie beyond.
_MOST_IN_ONE_RUN = 1e4


def contrast_tables(images: list[np.ndarray], ratios: Sequence[float], **options: Any) -> list[np.ndarray]:
    """For each image, (ratios, d, d) element tensors, with the dark phase at 1 and the bright at a ratio."""
    spans = [max(ratio, 1 / ratio) for ratio in ratios if ratio]
    reach = max((span for span in spans if span <= _MOST_IN_ONE_RUN), default=1.0)
    responses = response_many(images, max_contrast=reach, **options)
    return [np.array([response([1.0, ratio]) for ratio in ratios]) for response in responses]


def plot_contrasts(
    path: PathLike, ratios: Sequence[float], tensors: np.ndarray, name: str, *, force: bool
) -> None:
    """Plot each diagonal term. A contrast of 0 has no place on the logarithmic axis, and is left out."""
    from kappafold._core.report import literal, new_figure

    shown = [index for index in np.argsort(ratios) if ratios[index] > 0]
    if not shown:
        raise InputError("The plot needs a contrast above 0.")
    figure = new_figure()
    plot = figure.subplots()
    diagonals = tensors[shown].diagonal(axis1=1, axis2=2).T
    for axis, values, marker in zip(axis_names(len(diagonals)), diagonals, "os^", strict=False):
        plot.loglog(np.take(ratios, shown), values, marker=marker, ms=4, mfc="none", label=f"along {axis}")
    plot.set_title(f"{literal(name)}: finite elements, an upper bound")
    plot.set(
        xlabel="bright phase's conductivity / dark phase's", ylabel="effective conductivity / dark phase's"
    )
    plot.grid(alpha=0.3)
    plot.legend()
    with atomic_path(path, force=force) as temporary:
        figure.savefig(temporary, dpi=160)
