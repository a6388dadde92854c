"""A plot for each kind of task, drawn from its details alone."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import BoundaryNorm, ListedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from kappafold._core.report import literal, new_figure
from kappafold.origami.studies.shift import ENOUGH
from kappafold.origami.studies.weight import SUCCESS

Details = Mapping[str, Any]
Levels = tuple[str, np.ndarray]
"""An axis's title and its values."""

NAMES = {
    "linear": "Paper's readout",
    "default": "Default readout",
    "pose": "Static pose only",
    "clamped": "Default, shaker's markers",
    "linear_clamped": "Paper's, shaker's markers",
    "shaker_off": "Default, shaker off",
}
COLOURS = {
    "linear": "#d55e00",
    "default": "#0072b2",
    "pose": "#009e73",
    "clamped": "#8b8f98",
    "linear_clamped": "#cc79a7",
    "shaker_off": "#e69f00",
}
# The baselines often lie exactly on the default readout, which has to show through them.
LINES: dict[str, dict[str, Any]] = {
    readout: {"color": colour, "label": NAMES[readout]}
    | ({"linewidth": 2.5} if readout == "default" else {} if readout == "linear" else {"linestyle": "--"})
    for readout, colour in COLOURS.items()
}
MAIN = ("linear", "default", "pose")
WIDTH_IN = 9.8


def against_truth(details: Details) -> Figure:
    """A row for each label and a column for each readout: estimates against the truth."""
    figure = new_figure(WIDTH_IN, 2.7 * len(details))
    grid = figure.subplots(len(details), len(MAIN), squeeze=False, sharey="row")
    for row, (name, result) in zip(grid, details.items(), strict=True):
        for axes, readout in zip(row, MAIN, strict=True):
            truth, estimates = result["truth"], result["estimates"][readout]
            if result["classes"]:
                _confusion(axes, truth, estimates, result["classes"])
            else:
                axes.axline((truth.mean(), truth.mean()), slope=1, color="0.75", linewidth=1, zorder=0)
                axes.plot(truth, estimates, ".", color=COLOURS[readout], alpha=max(0.2, len(truth) ** -0.2))
            axes.set_xlabel(titled(f"true {name}", result["unit"]))
        row[0].set_ylabel(titled("estimate", result["unit"]))
    for axes, readout in zip(grid[0], MAIN, strict=True):
        axes.set_title(NAMES[readout])
    return figure


def pair_matrix(details: Details) -> Figure:
    """The relative error for each second training mass and each weighed mass."""
    colours = ListedColormap(["#fff3b0", "#fdd835", "#e0a800", "#5b8fc7", "#1f3f77"])
    limits = BoundaryNorm([0, 3, 10, 100 * SUCCESS, 100], 5, extend="max")
    errors = {readout: 100 * error for readout, error in details["relative_error"].items()}
    columns = titled("weighed mass", details["unit"]), details["masses"]
    rows = titled("second training mass", details["unit"]), details["masses"][1:]
    return _heat_maps(errors, columns, rows, "error (%); yellow is a success", cmap=colours, norm=limits)


def side_matrix(details: Details) -> Figure:
    """The share of correct sides for each mass and frequency."""
    columns = titled("mass", details["unit"]), details["masses"]
    rows, style = ("frequency (Hz)", details["frequencies"]), {"cmap": "cividis", "vmin": 0, "vmax": 100}
    return _heat_maps(details["correct_percent"], columns, rows, "correct side (%)", **style)


def error_curves(panels: Mapping[str, Details]) -> Figure:
    """A panel for each estimated label: every readout's RMSE against a condition."""
    figure = new_figure(WIDTH_IN, 3.2)
    [row] = figure.subplots(1, len(panels), squeeze=False)
    for axes, (name, details) in zip(row, panels.items(), strict=True):
        levels = list(map(literal, details["levels"]))
        for readout, errors in details["rmse"].items():
            axes.plot(levels, errors, marker="o", ms=8 if readout == "default" else 4, **LINES[readout])
        axes.set_xlabel(literal(details["by"]))
        error_axis(axes, name, details["unit"])
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False)
    return figure


def traces(details: Details) -> Figure:
    """Estimates against time, over the true level."""
    figure = new_figure(WIDTH_IN, 5.2)
    rows = (("linear", "linear_clamped"), ("default", "clamped"), ("pose",))
    panels = figure.subplots(len(rows), 1, sharex=True, sharey=True)
    truth = details["truth"]
    for axes, readouts in zip(panels, rows, strict=True):
        axes.stairs(
            truth, details["edges_s"], baseline=None, color="black", linewidth=0.8, label="truth", zorder=3
        )
        for readout in readouts:
            trace = details["traces"][readout]
            axes.plot(trace["time_s"], trace["estimate"], **LINES[readout])
        axes.set_ylabel(titled(details["role"], details["unit"]))
        axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    margin = 0.5 * (np.ptp(truth) or abs(truth[0]) or 1)
    axes.set(xlabel="time (s)", ylim=(truth.min() - margin, truth.max() + margin))
    return figure


def shift_and_noise(details: Details) -> Figure:
    """The mean shifts beside the noise, and how recognition fails as the noise grows."""
    figure = new_figure(WIDTH_IN, 3.2)
    shifts, shares = figure.subplots(1, 2)
    for (role, result), colour in zip(details.items(), (COLOURS["linear"], "#7b3294"), strict=False):
        shifts.barh(list(map(literal, result["shifts"])), list(result["shifts"].values()), color=colour)
        shares.semilogx(result["noises"], result["right_percent"], color=colour, label=role)
    shifts.axvline(result["noise"], color="black", linestyle="--", linewidth=1, label="noise")
    shifts.set(xlabel=titled("mean shift", result["unit"]))
    shifts.invert_yaxis()
    shifts.legend(frameon=False)
    shares.axhline(ENOUGH, color="0.75", linewidth=1, zorder=0)
    shares.set(xlabel=titled("noise", result["unit"]), ylabel="right level (%)", ylim=(0, 102))
    shares.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
    shares.xaxis.set_major_formatter("{x:g}")
    shares.xaxis.set_minor_formatter("")
    shares.legend(frameon=False)
    return figure


def titled(name: str, unit: str) -> str:
    """An axis label."""
    return literal(f"{name} ({unit})" if unit else name)


def error_axis(axes: Axes, name: str, unit: str) -> None:
    """Readouts differ by orders of magnitude, so errors go on a logarithmic axis where they can."""
    if any((np.asarray(line.get_ydata(), dtype=float) > 0).any() for line in axes.lines):
        axes.set_yscale("log")
        low, high = axes.get_ylim()
        digits = (1,) if high > 200 * low else (1, 2, 5) if high > 5 * low else range(1, 10)
        axes.yaxis.set_major_locator(LogLocator(subs=digits))
        axes.yaxis.set_major_formatter("{x:g}")
        axes.minorticks_off()
    axes.set_ylabel(titled(f"{name} RMSE", unit))
    axes.grid(alpha=0.25)


def _confusion(axes: Axes, truth: np.ndarray, estimates: np.ndarray, classes: tuple[str, ...]) -> None:
    edges = np.arange(len(classes) + 1) - 0.5
    counts = np.histogram2d(estimates, truth, [edges, edges])[0]
    axes.imshow(counts, origin="lower", aspect="auto", cmap="Blues", vmin=0, vmax=1.6 * max(1, counts.max()))
    for (row, column), count in np.ndenumerate(counts):
        if count and len(classes) <= 12:
            axes.text(column, row, f"{count:.0f}", ha="center", va="center", fontsize=8)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_ticks(range(len(classes)), [literal(name[:12]) for name in classes])


def _heat_maps(values: Details, columns: Levels, rows: Levels, title: str, **style: Any) -> Figure:
    """A panel of `values` for each readout. Cells have one size, although the levels need not be evenly spaced."""
    figure = new_figure(WIDTH_IN, 3.3)
    panels = figure.subplots(1, len(MAIN), sharey=True)
    for axes, readout in zip(panels, MAIN, strict=True):
        image = axes.imshow(values[readout], origin="lower", aspect="auto", **style)
        axes.set(title=NAMES[readout], xlabel=columns[0])
        for axis, (_, levels) in ((axes.xaxis, columns), (axes.yaxis, rows)):
            ticks = np.arange(0, len(levels), 1 + len(levels) // 10)
            axis.set_ticks(ticks, [f"{levels[tick]:g}" for tick in ticks])
    panels[0].set_ylabel(rows[0])
    figure.colorbar(image, ax=panels, label=title)
    return figure


BY_TASK: dict[str, Callable[..., Figure]] = {
    **dict.fromkeys(
        ("unseen_masses", "weight_and_side", "weight_and_frequency", "other_labels"), against_truth
    ),
    **dict.fromkeys(
        ("weight_by_frequency", "weight_by_position", "disturbances"),
        lambda each: error_curves({"mass": each}),
    ),
    **dict.fromkeys(("frequency_recognition", "amplitude_recognition"), traces),
    "training_pairs": pair_matrix,
    "left_or_right": side_matrix,
    "payload_effect": error_curves,
    "mean_shift": shift_and_noise,
}
