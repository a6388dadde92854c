"""One image's result as an HTML page."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from kappafold._core import report
from kappafold._core.files import PathLike
from kappafold.micro.colours import colour_of, label_name
from kappafold.micro.conduction.material import Conductivities
from kappafold.micro.conduction.result import Fields, Result, axis_names
from kappafold.micro.labels import count_labels, encode, match_phases
from kappafold.micro.report.fields import fields_of
from kappafold.micro.report.tables import figure, result_tables, setting
from kappafold.micro.sample import Sample

_MOST_SHOWN = 1200
_MOST_IN_LEGEND = 8


def write_report(
    path: PathLike,
    image: np.ndarray | Sample,
    conductivity: Conductivities,
    result: Result,
    *,
    name: str = "image",
    force: bool = False,
) -> None:
    """Write a page with the image, its flux, the tensor and the bracket, from `solve(..., fields=True)`."""
    fields, labels = fields_of(image, result)
    matched = match_phases(conductivity, count_labels(labels))
    axes = axis_names(labels.ndim)
    ends = (map(figure, end.diagonal()) for end in (result.tensor, result.lower, result.upper))
    report.write_report(
        path,
        "kappafold.micro.report",
        "solve.html",
        force=force,
        name=name,
        result=result,
        setting=setting(result.boundary, False, result.scheme),
        findings=list(zip(axes, *ends, strict=True)),
        tables=list(result_tables(result, matched)),
        bracket=_bracket_figure(result),
        loads={axis: _load_figure(labels, matched, fields, load) for load, axis in enumerate(axes)},
    )


def _bracket_figure(result: Result) -> Figure:
    values, lower, upper = (end.diagonal() for end in (result.tensor, result.lower, result.upper))
    chart = report.new_figure(5.6, 1.3 + 0.35 * len(values))
    plot = chart.subplots()
    names = [f"along {axis}" for axis in axis_names(len(values))]
    if result.scheme == "bracket":
        plot.hlines(names, lower, upper, linewidth=9, color="#9dc3ea", label="bracket")
    plot.plot(values, names, "o", color="#1c2430", label="estimate")
    plot.set(xlabel="effective conductivity (the phases' unit)", ylim=(len(values) - 0.5, -0.5))
    plot.locator_params(axis="x", nbins=6)
    plot.grid(axis="x", alpha=0.3)
    chart.legend(loc="outside upper right", ncols=2, frameon=False)
    return chart


def _load_figure(labels: np.ndarray, matched: Mapping[int, Any], fields: Fields, load: int) -> Figure:
    """The phases and the size of the flux, in a plane that holds the load's axis."""
    axes, flux = axis_names(labels.ndim), fields.flux[load]
    plane, where = [0, 1], ""
    if labels.ndim == 3:
        cut = min((axis for axis in range(3) if axis != load), key=lambda axis: labels.shape[axis])
        plane = [axis for axis in range(3) if axis != cut]
        middle = labels.shape[cut] // 2
        where = f", at {axes[cut]} = {middle}"
        flux = np.moveaxis(flux, cut + 1, 0)[middle * (flux.shape[cut + 1] // labels.shape[cut])]
        labels = np.moveaxis(labels, cut, 0)[middle]
    (height, width), (down, across) = labels.shape, plane
    aspect = fields.spacing[down] / fields.spacing[across]
    tallness = aspect * height / width
    frame = {"extent": (0, width, height, 0), "aspect": aspect if 0.1 < tallness < 10 else "auto"}

    chart = report.new_figure(10, 1.3 + 4 * float(np.clip(tallness, 0.4, 1.2)))
    left, right = chart.subplots(1, 2, sharex=True, sharey=True)
    colours = _phase_colours(list(matched))
    left.imshow(colours[encode(_thinned(labels), list(matched))], **frame)
    if len(matched) <= _MOST_IN_LEGEND:
        names = map(label_name, matched)
        patches = [
            Patch(fc=colour, ec="grey", label=name) for name, colour in zip(names, colours, strict=True)
        ]
        chart.legend(handles=patches, loc="outside lower left", ncols=len(patches), frameon=False)
    size = np.linalg.norm(_thinned(flux).astype(float), axis=0)
    # Corners concentrate flux without limit, and would leave the rest of the picture black.
    top = np.percentile(size[size > 0], 99.5) if size.any() else 1.0
    picture = right.imshow(size, cmap="inferno", vmin=0, vmax=top, **frame)
    chart.colorbar(picture, extend="max", label="heat flux / mean gradient (the phases' unit)")
    left.set(title=f"Phases{where}", xlabel=f"{axes[across]} (pixels)", ylabel=f"{axes[down]} (pixels)")
    right.set(title=f"Flux under a gradient along {axes[load]}", xlabel=f"{axes[across]} (pixels)")
    return chart


def _thinned(values: np.ndarray) -> np.ndarray:
    down, across = (-(-size // _MOST_SHOWN) for size in values.shape[-2:])
    return values[..., ::down, ::across]


def _phase_colours(labels: list[int]) -> np.ndarray:
    """A picture's own colours, and evenly spread shades for greys, which may be as close as 0 and 1."""
    shades = colormaps["gray" if len(labels) <= 4 else "turbo"](np.linspace(0.12, 0.92, len(labels)))[:, :3]
    for place, label in enumerate(labels):
        if colour := colour_of(label):
            shades[place] = np.divide(colour, 255)
    return shades
