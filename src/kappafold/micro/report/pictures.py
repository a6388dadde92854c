"""Pictures of a sample: its phases, and its labels over the scan that they came from."""

from collections.abc import Collection, Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle

from kappafold._core import report
from kappafold.micro.colours import colour_of
from kappafold.micro.images.grey.refusal import Evidence
from kappafold.micro.labels import count_labels, encode
from kappafold.micro.orientation.given import Grains
from kappafold.micro.orientation.kinds import has_direction
from kappafold.micro.regions import largest_box
from kappafold.micro.report.sentences import phase_name
from kappafold.micro.sample import Sample

_MOST_SHOWN = 1200
_MOST_IN_LEGEND = 8
_OUTSIDE, _BOX = (0.86, 0.82, 0.9), "#e8412c"
_TINTS = np.array([(0.0, 0.45, 1.0), (1.0, 0.8, 0.2), (0.9, 0.1, 0.5), (0.1, 0.8, 0.4)] * 2)
_DETAIL_PX = 160


def sample_figure(
    sample: Sample, conductivity: Mapping[int, Any] | None = None, anisotropic: Collection[int] | None = None
) -> Figure:
    """What `draw_sample` draws, over its legend."""
    tallness = _tallness(sample.shape[-2:], sample.spacing)
    chart = report.new_figure(5.2, 1.1 + 4.3 * float(np.clip(tallness, 0.3, 0.8)))
    if legend := draw_sample(chart.subplots(), sample, conductivity, anisotropic):
        chart.legend(handles=legend, loc="outside lower center", ncols=2, frameon=False)
    return chart


def draw_sample(
    plot: Axes,
    sample: Sample,
    conductivity: Mapping[int, Any] | None = None,
    anisotropic: Collection[int] | None = None,
    z: int | None = None,
) -> list[Patch]:
    """A slice's phases with the outside and the largest box, and the entries of their legend.

    By default it is the middle slice, tinted over the scan if there is one. The `anisotropic` labels, which by
    default are all, are coloured by the sample's orientation.
    """
    at: Any = ... if sample.labels.ndim == 2 else len(sample.labels) // 2 if z is None else z
    labels, mask, present = sample.labels[at], sample.mask, list(count_labels(sample.labels, sample.mask))
    codes = encode(thinned(labels), present)
    if sample.segmentation and len(present) <= len(_TINTS):
        colours = _TINTS[: len(present)]
        scan = sample.segmentation.picture if z is None else sample.segmentation.grey[at]
        shown = _tinted(thinned(scan), colours[codes])
    else:
        colours = _phase_colours(present)
        shown = colours[codes]
    named = zip(present, colours, strict=True)
    legend = [Patch(fc=colour, ec="grey", label=phase_name(label, conductivity)) for label, colour in named]
    legend = legend if len(legend) <= _MOST_IN_LEGEND else []
    turned = [anisotropic is None or label in anisotropic for label in present]
    title = "" if at is ... else f"Slice z = {at}"
    if sample.orientation is not None and any(turned) and (axes := _own_axes(sample, at)) is not None:
        known = np.array(turned)[codes] & has_direction(axes)
        shown[known] = np.abs(axes[known]) / np.linalg.norm(axes[known], axis=1, keepdims=True)
        for patch in compress(legend, turned):
            patch.set(facecolor="white", hatch="///")
        what = "Fibres" if isinstance(sample.orientation, np.ndarray) else "Own axis 3"
        title = f"{title}\n{what} along x red, y green, z blue".strip()
    if mask is not None:
        shown[~thinned(mask[at])] = _OUTSIDE
        rows, columns = largest_box(mask)[-2:]
        sides = (columns.stop - columns.start, rows.stop - rows.start)
        plot.add_patch(Rectangle((columns.start, rows.start), *sides, fill=False, ec=_BOX, lw=1.5))
        legend += [
            Patch(fc=_OUTSIDE, ec="grey", label="outside"),
            Patch(fc="none", ec=_BOX, label="largest box"),
        ]
    show_plane(plot, shown, labels.shape, sample.spacing, "yx")
    plot.set_title(title, fontsize="medium")
    return legend


def segmentation_figure(sample: Sample) -> Figure:
    """The scan, a detail with the labels' outlines, and the histogram with the thresholds."""
    scan, labels = sample.segmentation, _middle(sample.labels)
    assert scan
    chart = report.new_figure(10, 3.4)
    whole, detail, histogram = chart.subplots(1, 3)
    show_plane(whole, thinned(scan.picture), labels.shape, sample.spacing, "yx", **_greys(scan.picture))
    centre = (
        [(side.start + side.stop) // 2 for side in largest_box(sample.mask)[-2:]]
        if sample.mask is not None
        else [size // 2 for size in labels.shape]
    )
    rows, columns = (
        slice(max(at - _DETAIL_PX // 2, 0), min(at + _DETAIL_PX // 2, size))
        for at, size in zip(centre, labels.shape, strict=True)
    )
    extent = (columns.start, columns.stop, rows.stop, rows.start)
    detail.imshow(scan.picture[rows, columns], extent=extent, **_greys(scan.picture[rows, columns]))
    if min(labels[rows, columns].shape) > 1 and np.ptp(labels[rows, columns]):
        edges = np.arange(len(scan.thresholds)) + 0.5
        detail.contour(
            labels[rows, columns], edges, colors=_BOX, linewidths=0.7, extent=extent, origin="upper"
        )
    every = (
        slice(None, None, max(1, round((sample.labels.size / 2**20) ** (1 / sample.labels.ndim)))),
    ) * sample.labels.ndim
    _histogram(
        histogram,
        scan.grey[every] if sample.mask is None else scan.grey[every][sample.mask[every]],
        scan.thresholds,
    )
    for threshold, margin in zip(scan.thresholds, scan.margins, strict=True):
        histogram.axvspan(threshold - margin, threshold + margin, color=_BOX, alpha=0.15, lw=0)
    whole.set_title("As scanned")
    detail.set_title("Detail, with the labels' outlines")
    histogram.set_title("Thresholds and their margins")
    return chart


def evidence_figure(evidence: Evidence) -> Figure:
    """Why a scan was refused."""
    chart = report.new_figure(9, 3.8)
    picture, histogram = chart.subplots(1, 2)
    show_plane(
        picture, thinned(evidence.picture), evidence.picture.shape, None, "yx", **_greys(evidence.picture)
    )
    _histogram(histogram, evidence.values, evidence.levels)
    picture.set_title("As scanned")
    histogram.set_title("Denoised and flattened, with the levels found")
    return chart


def show_plane(
    plot: Axes, values: np.ndarray, shape: Sequence[int], spacing: Any, axes: str, **style: Any
) -> Any:
    """A plane of this `shape`, whose `values` may be thinned. The last two of `spacing` are its voxels' sides."""
    tallness = _tallness(shape, spacing)
    aspect: Any = tallness * shape[1] / shape[0] if 0.1 < tallness < 10 else "auto"
    plot.set(xlabel=f"{axes[1]} (pixels)", ylabel=f"{axes[0]} (pixels)")
    return plot.imshow(values, extent=(0, shape[1], shape[0], 0), aspect=aspect, **style)


def thinned(values: np.ndarray) -> np.ndarray:
    down, across = (-(-size // _MOST_SHOWN) for size in values.shape[-2:])
    return values[..., ::down, ::across]


def _tallness(shape: Sequence[int], spacing: Any) -> float:
    return shape[0] / shape[1] * (spacing[-2] / spacing[-1] if spacing else 1)


def _middle(values: np.ndarray) -> np.ndarray:
    return values if values.ndim == 2 else values[len(values) // 2]


def _own_axes(sample: Sample, at: Any) -> np.ndarray | None:
    """(rows, columns, 3): in x, y, z, the fibres' direction or the grains' third axis in the thinned slice `at`."""
    given = sample.orientation
    if isinstance(given, np.ndarray):
        parts = [thinned(part[at]) for part in np.moveaxis(given, -1, 0)[::-1]]
        return np.stack([*parts, 0 * parts[0]][:3], axis=-1).astype(float)
    if given.rotations is None:
        return None
    index: Any = given.index if isinstance(given, Grains) else None
    places = encode(sample.labels[at], given.labels) if index is None else index[at]
    return given.rotations.apply([0, 0, 1])[thinned(places)]


def _greys(picture: np.ndarray) -> dict[str, Any]:
    low, high = np.percentile(thinned(picture), [0.5, 99.5]).tolist()
    return {"cmap": "gray", "vmin": low, "vmax": high if high > low else low + 1}


def _tinted(picture: np.ndarray, tints: np.ndarray) -> np.ndarray:
    scale = _greys(picture)
    grey = ((picture.astype(np.float32) - scale["vmin"]) / (scale["vmax"] - scale["vmin"])).clip(0, 1)
    return (0.62 * grey[..., None] + 0.38 * tints).clip(0, 1)


def _histogram(plot: Axes, values: np.ndarray, marks: Sequence[float]) -> None:
    low, high = float(values.min()), float(values.max())
    # Bins of whole numbers must hold equally many of them.
    whole = high - low < 1024 and not (values.ravel()[:1000] % 1).any()
    bins: Any = np.arange(low - 0.5, high + 1) if whole else 128
    plot.hist(values.ravel(), bins, color="#566173", log=True, histtype="stepfilled")
    for mark in marks:
        plot.axvline(mark, color=_BOX)
    plot.set(xlabel="grey value", ylabel="pixels")


def _phase_colours(labels: list[int]) -> np.ndarray:
    """A picture's own colours, and evenly spread shades for greys, which may be as close as 0 and 1."""
    shades = colormaps["gray" if len(labels) <= 4 else "turbo"](np.linspace(0.12, 0.92, len(labels)))[:, :3]
    for place, label in enumerate(labels):
        if colour := colour_of(label):
            shades[place] = np.divide(colour, 255)
    return shades
