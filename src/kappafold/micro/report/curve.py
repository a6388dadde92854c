"""A plot of an image's conductivity against that of one phase."""

from pathlib import Path
from typing import Any

import numpy as np

from kappafold._core.errors import InputError
from kappafold._core.files import PathLike, atomic_path
from kappafold.micro.colours import label_name
from kappafold.micro.conduction.sweep import Curve
from kappafold.micro.sample import axis_names


def check_plot_name(path: PathLike) -> None:
    if Path(path).suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"--plot writes a .png, .svg or .pdf file, and {path} is none of them.")


def plot_curve(path: PathLike, curve: Curve, name: str, *, force: bool) -> None:
    """Plot each diagonal term in its bracket. A value of 0 has no place on the logarithmic axis, and is left out."""
    from kappafold._core.report import literal, new_figure

    shown = [index for index in np.argsort(curve.values) if curve.values[index] > 0]
    if not shown:
        raise InputError("The plot needs a conductivity above 0 in the range.")
    figure, values = new_figure(), np.take(curve.values, shown)
    plot = figure.subplots()
    draw_curves(plot, values, curve.tensors[shown], curve.lower[shown], curve.upper[shown], ms=4)
    what = "the estimate in its bracket" if curve.scheme == "bracket" else f"finite {curve.scheme}s"
    plot.set_title(f"{literal(name)}: {what}")
    plot.set(xlabel=f"conductivity of label {label_name(curve.label)}")
    with atomic_path(path, force=force) as temporary:
        figure.savefig(temporary, dpi=160)


def draw_curves(plot: Any, values: Any, *ends: np.ndarray, ms: float) -> None:
    """The diagonal terms of the estimate, lower and upper (values, d, d), with markers of the size `ms`."""
    diagonals = (end.diagonal(axis1=1, axis2=2).T for end in ends)
    for axis, marker, middle, lower, upper in zip(
        axis_names(ends[0].shape[1]), "os^", *diagonals, strict=False
    ):
        plot.loglog(values, middle, marker=marker, ms=ms, mfc="none", label=f"along {axis}")
        plot.fill_between(values, lower, upper, alpha=0.2)
    plot.set(ylabel="effective conductivity")
    plot.grid(alpha=0.3)
    plot.legend()
