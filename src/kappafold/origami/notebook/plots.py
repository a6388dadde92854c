"""Sheets, runs and estimates drawn on one pair of axes."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection

from kappafold._core.report import literal
from kappafold.origami.labels import BOOKKEEPING, require_labels
from kappafold.origami.readout.gaps import seen_mean
from kappafold.origami.recording import Recording
from kappafold.origami.signals import Signals

if TYPE_CHECKING:
    from kappafold.origami.campaign import Campaign
    from kappafold.origami.readout.model import Readout
    from kappafold.origami.readout.stream import Timeline
    from kappafold.origami.simulation.calibration.result import Calibration
    from kappafold.origami.simulation.sheet import Sheet

_STACKED, _STRETCHES = 5, 2000
_MOST_IN_LEGEND = 16
_MOST_NAMED = 60
_AT_POINT: dict[str, Any] = {"textcoords": "offset points", "ha": "center"}


def sheet(found: "Sheet", ax: Axes) -> None:
    from kappafold.origami.simulation.mechanics.mechanism import area_vectors

    corners, front = np.array([face[:3] for face in found.faces]), found.positions_mm[:, ::2]
    normals = area_vectors(found.positions_mm, corners)
    light = np.abs(normals @ [0.6, 0.7, 0.4]) / np.linalg.norm(normals, axis=1).clip(1e-30)
    order = np.argsort(-found.positions_mm[corners, 1].mean(axis=1))
    shades = colormaps["YlOrBr"](0.35 - 0.3 * light[order])
    facets = [front[list(found.faces[face])] for face in order]
    ax.add_collection(PolyCollection(facets, facecolors=shades, edgecolors="#8a7a5c", linewidths=0.5))
    ax.plot(*front[~found.free].T, "s", color="#1c2430", markersize=5, label="clamped")
    points = dict(zip(found.markers, front, strict=True))
    for name, point in points.items() if len(points) <= _MOST_NAMED else ():
        ax.annotate(name, point, (0, -10), fontsize=7, color="0.3", **_AT_POINT)
    for number, (name, (first, second, share)) in enumerate(found.places.items()):
        place = (1 - share) * points[first] + share * points[second]
        ax.plot(*place, "o", color="C3", markersize=4, label=None if number else "places for payloads")
        ax.annotate(literal(name), place, (0, 5), color="C3", **_AT_POINT)
    ax.set(xlabel="x (mm)", ylabel="z (mm)", aspect="equal")
    ax.margins(0.08, 0.12)
    _legend_above(ax)


def recording(run: Recording, ax: Axes, *, markers: Sequence[str] | None = None) -> None:
    run = run if markers is None else run.select([markers] if isinstance(markers, str) else markers)
    draw = _overlaid if markers else _stacked
    draw(ax, run.time_s, run.vertical, run.markers, [run.unit] * len(run.markers))
    ax.set(xlabel="time (s)", ylabel="height less its mean")


def signals(run: Signals, ax: Axes, *, channels: Sequence[str] | None = None) -> None:
    run = run if channels is None else run.select(channels)
    (_overlaid if channels else _stacked)(ax, run.time_s, run.values, run.names, run.units)
    ax.set(xlabel="time (s)", ylabel="value less its mean")


def campaign(found: "Campaign", ax: Axes, *, x: str | None = None, by: str | None = None) -> None:
    require_labels([name for name in (x, by) if name], found.labels)
    varied = [
        name
        for name, column in found.labels.items()
        if name not in BOOKKEEPING and pd.Series(column).nunique() > 1
    ]
    x = x or next((name for name in varied if name != by), None)
    by = by or next((name for name in varied if name != x), None)
    motion = np.array(
        [np.sqrt(np.ma.masked_invalid(run.signals().values).var(axis=0).mean()) for run in found]
    )
    across = _plain(found.labels[x]) if x else np.arange(len(found))
    groups, names = (
        pd.factorize(found.labels[by], sort=True, use_na_sentinel=False) if by else (0 * motion, [""])
    )
    colours = colormaps["viridis"](np.linspace(0, 0.9, len(names)))
    for group, name in enumerate(names):
        word = f"{name:g}" if isinstance(name, float) else name
        ax.plot(
            across[groups == group],
            motion[groups == group],
            "o",
            ms=4,
            color=colours[group],
            label=literal(word),
        )
    unit = found[0].unit if found and isinstance(found[0].unit, str) else ""
    ax.set(xlabel=literal(x or "run"), ylabel=literal(_with_unit("RMS motion", unit)))
    if by and len(names) <= _MOST_IN_LEGEND:
        ax.legend(title=literal(by), loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize="small")


def readout(found: "Readout", ax: Axes, *, runs: "Campaign | None" = None, label: str | None = None) -> None:
    targets = {target.name: target for target in found.targets}
    target = targets[_one_of(label, targets)]
    levels, error, name = _plain(target.levels), found.held_out_error[target.name], literal(target.name)
    ax.plot(levels, levels, "s-", color="0.6", mfc="none", markersize=8, linewidth=1, label="trained values")
    if error is not None and not target.is_class:
        ax.fill_between(
            levels, levels - error, levels + error, color="0.85", label=f"held-out RMSE, {error:.2g}"
        )
    if runs is not None:
        require_labels([target.name], getattr(runs, "labels", {}))
        predictions = [found.predict(run) for run in runs]
        truth, values = (
            _plain(runs.labels[target.name]),
            _plain([each.values[target.name] for each in predictions]),
        )
        doubted = np.array([bool(each.unfamiliar) for each in predictions], bool)
        for kept, style, title in ((~doubted, "C0o", "estimates"), (doubted, "C3x", "doubtful estimates")):
            if kept.any():
                ax.plot(truth[kept], values[kept], style, markersize=5, alpha=0.7, label=title)
    ax.set(xlabel=f"true {name}", ylabel=f"estimated {name}")
    ax.legend(frameon=False)


def timeline(found: "Timeline", ax: Axes, *, label: str | None = None) -> None:
    values = found.values[label := _one_of(label, found.values)]
    known = ~pd.isna(values) if values.dtype == object else slice(None)
    ax.plot(found.time_s[known], _plain(values[known]), ".-" if len(found) < 200 else "-", linewidth=1)
    ax.set(xlabel="time (s)", ylabel=literal(label))


def calibration(found: "Calibration", ax: Axes) -> None:
    places = np.arange(len(found.run_residuals_mm))
    ax.barh(places, list(found.run_residuals_mm.values()), label="simulation less measurement")
    ax.axvline(found.camera.noise_mm, color="C3", label="noise")
    ax.set_yticks(places, list(map(literal, found.run_residuals_mm)))
    ax.set(xlabel="RMS (mm)", ylim=(len(places) - 0.4, -0.6))
    _legend_above(ax)


def _stacked(
    ax: Axes, time_s: np.ndarray, values: np.ndarray, names: Sequence[str], units: Sequence[str]
) -> None:
    """A few columns, evenly picked, one under the other and each on a scale of its own."""
    shown = np.unique(np.linspace(0, len(names) - 1, _STACKED).round().astype(int)).tolist()
    moves = values[:, shown] - seen_mean(values[:, shown], axis=0)
    reach = np.abs(np.nan_to_num(moves)).max(axis=0)
    places = -2.3 * np.arange(len(shown))
    ax.plot(*_envelope(time_s, places + moves / np.where(reach > 0, reach, 1)), linewidth=0.8)
    ticks = (f"{names[at]}\n±{size:.2g} {units[at]}" for at, size in zip(shown, reach, strict=True))
    ax.set_yticks(places, list(map(literal, ticks)), fontsize="small")
    ax.margins(x=0)


def _envelope(time_s: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of a long run, the extremes of each short stretch. They look the same, and are far quicker to draw."""
    if len(time_s) <= 4 * _STRETCHES:
        return time_s, values
    starts = np.linspace(0, len(time_s), _STRETCHES, endpoint=False).astype(int)
    extremes = np.stack([np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)], axis=1)
    return time_s[starts].repeat(2), extremes.reshape(-1, values.shape[1])


def _overlaid(
    ax: Axes, time_s: np.ndarray, values: np.ndarray, names: Sequence[str], units: Sequence[str]
) -> None:
    lines = ax.plot(time_s, values - seen_mean(values, axis=0), linewidth=1)
    ax.margins(x=0)
    _legend_above(ax, lines, list(map(literal, map(_with_unit, names, units))))


def _legend_above(ax: Axes, *entries: Any) -> None:
    ax.legend(*entries, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=4, frameon=False, fontsize="small")


def _one_of(label: str | None, labels: Any) -> str:
    """`label`, or else the first."""
    require_labels([label] if label else [], labels)
    return label or next(iter(labels))


def _plain(values: Any) -> np.ndarray:
    """Numbers, or classes as text that a plot shows as it is."""
    return np.array([literal(value) if isinstance(value, str) else value for value in values])


def _with_unit(name: str, unit: str) -> str:
    return f"{name} ({unit})" if unit else name
