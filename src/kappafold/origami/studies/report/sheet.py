"""The sheet itself: the best markers drawn on it, and a few runs to animate."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from kappafold._core.report import literal, new_figure
from kappafold.origami.campaign import Campaign
from kappafold.origami.labels import Label
from kappafold.origami.readout.gaps import seen_mean
from kappafold.origami.recording import Recording
from kappafold.origami.studies.report.plots import COLOURS, LINES, WIDTH_IN, Details, error_axis

_CLIP_S = 4.0
_CLIP_FPS = 60


def front_view(run: Recording) -> np.ndarray:
    """(T, markers, 2) across and up."""
    return np.stack([run.positions[:, :, 1 if run.up[-1] == "x" else 0], run.vertical], axis=-1)


def marker_curves(details: Details, campaign: Campaign, about: Details) -> Figure:
    """For each label, the error against the number of markers, over the sheet with the best few."""
    heights = [3, 2] if campaign.has_markers else [3]
    figure = new_figure(WIDTH_IN, 0.4 + sum(heights))
    grid = figure.subplots(len(heights), len(details), squeeze=False, height_ratios=heights)
    for (axes, *below), (role, result) in zip(grid.T, details.items(), strict=True):
        for readout, draws in result["random_rmse"].items():
            low, middle, high = np.transpose([np.quantile(errors, [0, 0.5, 1]) for errors in draws])
            axes.fill_between(result["sizes"], low, high, color=COLOURS[readout], alpha=0.15, linewidth=0)
            axes.plot(result["sizes"], middle, marker=".", **LINES[readout])
        axes.plot(result["sizes"], result["best_rmse"], "*", color="black", label="Default, best subset")
        axes.set(xlabel=f"{about['kind']}s", xticks=result["sizes"])
        error_axis(axes, role, result["unit"])
        if below:
            _draw_sheet(below[0], campaign, about["control_markers"], result["drawn"])
            below[0].set_title(f"best {len(result['drawn'])} for the {role}", fontsize=10)
        else:
            axes.set_title(literal(f"best for the {role}: {', '.join(result['drawn'])}"), fontsize=10)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False)
    return figure


def animation(campaign: Campaign, about: Details) -> dict[str, Any]:
    """What the page's canvas plays: runs from the corners of the campaign, in whole hundredths of a unit."""
    names, clips, places = campaign[0].markers, [], _places(campaign, about["columns"])
    for row in _varied_rows(campaign, list(about["columns"].values())):
        run = campaign[row].select(names)
        start_s = run.time_s[0] + max(0, run.duration_s - _CLIP_S) / 2
        run = run.between(start_s, start_s + _CLIP_S)
        every = max(1, round(run.fps / _CLIP_FPS))
        points = np.round(100 * front_view(run)[::every].reshape(-1, 2 * len(names)))
        frames = [[None if np.isnan(value) else int(value) for value in frame] for frame in points]
        times = np.round(run.time_s[::every] - run.time_s[0], 3).tolist()
        payload = _payload(campaign, row, about["columns"], places)
        clips.append({"name": _describe(campaign, row), "payload": payload, "times": times, "frames": frames})
    return {
        "clips": clips,
        "places": places,
        "edges": [campaign[0].indices(edge) for edge in campaign.edges],
        "control": campaign[0].indices(about["control_markers"]),
        "unit": about["unit"],
    }


def _places(campaign: Campaign, columns: Details) -> dict[str, tuple[int, int, float]]:
    """Where payloads go, as two markers' indices and the share of the way between them.

    A simulated campaign knows its sheet's places. In any campaign, a position may be a marker's name.
    """
    index = {name: number for number, name in enumerate(campaign[0].markers)}
    used = campaign.labels[columns["position"]].tolist() if "position" in columns else []
    # In a laboratory's campaign, "sheet" is the name of its table.
    sheet = campaign.made_with.get("sheet")
    places = sheet.get("places", {}) if isinstance(sheet, dict) else {}
    known = {name: (name, name, 0.0) for name in used} | places
    return {
        name: (index[a], index[b], share) for name, (a, b, share) in known.items() if {a, b} <= set(index)
    }


def _payload(campaign: Campaign, row: int, columns: Details, places: Details) -> dict[str, str] | None:
    """A run's payload in words, and its place, if that is known."""
    if (
        not {"mass", "position"} <= set(columns)
        or (at := campaign.labels[columns["position"]][row]) not in places
    ):
        return None
    mass = Label.of(columns["mass"], campaign.labels[columns["mass"]][row : row + 1], 1)
    return {"text": mass.text(mass.values[0]), "at": at} if mass.classes or mass.values[0] > 0 else None


def _varied_rows(campaign: Campaign, columns: list[str]) -> list[int]:
    """The runs with the highest and lowest values of the first and the last column that varies."""
    ranks = [np.unique(campaign.labels[name], return_inverse=True)[1] for name in columns]
    longest = np.array([run.duration_s > 0.9 * campaign[0].duration_s for run in campaign])
    ranks = [rank for rank in ranks if np.ptp(rank[longest])] or [np.arange(len(campaign))]
    orders = [
        np.lexsort([last * ranks[-1], first * ranks[0], ~longest]) for first in (-1, 1) for last in (1, -1)
    ]
    return list(dict.fromkeys(int(order[0]) for order in orders))


def _describe(campaign: Campaign, row: int) -> str:
    cells = {name: column[row] for name, column in campaign.labels.items()}
    texts = {
        name: cell if isinstance(cell, str) else f"{cell:g}" for name, cell in cells.items() if cell == cell
    }
    return ", ".join(f"{name} {text}" for name, text in texts.items() if text)


def _draw_sheet(axes: Axes, campaign: Campaign, control: list[str], best: list[str]) -> None:
    first = campaign[0]
    poses = [seen_mean(front_view(run.select(first.markers)), axis=0) for run in campaign.runs[:8]]
    pose = seen_mean(np.array(poses), axis=0)
    axes.add_collection(LineCollection([pose[first.indices(edge)] for edge in campaign.edges], color="0.8"))
    axes.plot(*pose.T, ".", color="0.55")
    axes.plot(*pose[first.indices(control)].T, "s", color="0.3", markersize=5)
    for name, point in zip(best, pose[first.indices(best)], strict=True):
        axes.plot(*point, "o", color=COLOURS["default"], markersize=9)
        axes.annotate(
            literal(name), point, xytext=(0, -14), textcoords="offset points", ha="center", fontsize=7
        )
    axes.set_aspect("equal", adjustable="datalim")
    axes.margins(0.12)
    axes.axis("off")
