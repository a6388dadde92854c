"""A result as small tables of text, which the terminal and the report both show."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from kappafold._core.digits import percent, plus_minus, rounded
from kappafold._core.display import Table
from kappafold.micro.colours import label_name
from kappafold.micro.conduction.result import Result
from kappafold.micro.sample import axis_names
from kappafold.micro.uncertainty.total import PARTS, Uncertainty

_REASONS = {
    "periodic": "opposite sides continue each other",
    "plates": "opposite sides are not seen to match",
}
_SCHEMES = {
    "bracket": "",
    "element": " Finite elements alone, an upper bound.",
    "volume": " Finite volumes alone, a lower bound.",
}
_MOST_PHASES = 16


def figure(value: float | None) -> str:
    """Five significant digits, or a dash for what is not defined."""
    return "-" if value is None or value != value else f"{value:.5g}"


def term_names(dimensions: int) -> list[str]:
    """The independent terms of a symmetric tensor, diagonal first: yy, xx, yx."""
    axes = axis_names(dimensions)
    return [axis * 2 for axis in axes] + ["".join(pair) for pair in combinations(axes, 2)]


def terms(tensor: np.ndarray, names: Sequence[str]) -> list[Any]:
    """The named terms, with None for those along z of a 2D tensor."""
    axes = axis_names(len(tensor))
    return [float(tensor[axes.index(a), axes.index(b)]) if a in axes else None for a, b in map(list, names)]


def setting(boundary: str, chosen: bool, scheme: str = "bracket") -> str:
    """The boundary and scheme as a sentence. `chosen` says that the boundary was left to "auto"."""
    return f"Boundary: {boundary}{f', as {_REASONS[boundary]}' if chosen else ''}.{_SCHEMES[scheme]}"


def result_tables(result: Result, conductivity: Mapping[int, Any]) -> Iterator[Table]:
    """Everything that the result defines, the conductivity first."""
    axes, ends = axis_names(len(result.shape)), (result.tensor, result.lower, result.upper)
    names = [f"along {axis}" for axis in axes]

    def by_axis(title: str, value: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> Table:
        if result.scheme != "bracket":
            return Table([title, "value"], [[name, figure(v)] for name, v in zip(names, value, strict=True)])
        rows = zip(names, value, lower, upper, strict=True)
        return Table(
            [title, "estimate", "lower", "upper", "gap"],
            [[name, *bracket(*own), gap_text(*own)] for name, *own in rows],
        )

    yield by_axis("Conductivity", *(end.diagonal() for end in ends))
    if result.uncertainty and (result.boundary == "plates" or result.uncertainty.segmentation.any()):
        yield error_table(axes, result.tensor.diagonal(), result.uncertainty)
    if result.boundary == "periodic":
        width = np.nan_to_num(result.upper - result.lower).diagonal().max()
        yield from tensor_tables(result, width)
    for title, quantity in (("Tortuosity", result.tortuosity), ("Formation factor", result.formation_factor)):
        if quantity and quantity.uncertainty and result.scheme == "bracket":
            rows = zip(
                axes, quantity.value, quantity.uncertainty.total, quantity.lower, quantity.upper, strict=True
            )
            yield Table(
                [f"{title} along", "estimate (95%)", "lower", "upper"],
                [
                    [name, plus_minus(value, error), *bracket(value, *own)[1:]]
                    for name, value, error, *own in rows
                ],
            )
        elif quantity:
            yield by_axis(title, quantity.value, quantity.lower, quantity.upper)
    yield _phases(result, conductivity, axes)
    yield _bounds(result, axes)


def tensor_tables(result: Any, width: float) -> Iterator[Table]:
    """A periodic cell's whole tensor and its principal axes, to the digits of an error of this `width`."""
    axes = axis_names(len(result.tensor))
    yield Table(
        ["Tensor", *axes],
        [[a, *(rounded(k, width) for k in row)] for a, row in zip(axes, result.tensor, strict=True)],
    )
    principal = zip(result.principal_values, result.principal_axes.T, strict=True)
    yield Table(
        ["Principal value", *(f"axis {axis}" for axis in axes)],
        [[rounded(value, width), *(f"{part:z.3f}" for part in direction)] for value, direction in principal],
    )


def error_table(names: Sequence[str], values: np.ndarray, uncertainty: Uncertainty) -> Table:
    """The parts of each value's error that are not 0 throughout, as shares of it."""
    parts = [part for part in (*PARTS, "total") if getattr(uncertainty, part).any() or part == "total"]
    with np.errstate(divide="ignore", invalid="ignore"):
        shares = np.transpose([getattr(uncertainty, part) / np.abs(values) for part in parts])
    return Table(
        ["Error (95%) along", *parts],
        [[name, *map(percent, own)] for name, own in zip(names, shares, strict=True)],
    )


def bracket(value: float, lower: float, upper: float) -> list[str]:
    """The three, to the digits that tell them apart."""
    return (
        [rounded(each, (upper - lower) / 2) for each in (value, lower, upper)]
        if upper < np.inf
        else list(map(figure, (value, lower, upper)))
    )


def gap_text(value: float, lower: float, upper: float) -> str:
    """A bracket's width as a share of its value."""
    if lower == upper:
        return "0%"
    return percent((upper - lower) / value) if 0 < value < np.inf and upper < np.inf else "-"


def _phases(result: Result, conductivity: Mapping[int, Any], axes: str) -> Table:
    slopes = result.sensitivity or {}
    header = ["Label", "fraction", "conductivity", *(f"dK/dk along {axis}" for axis in axes if slopes)]
    rows = [
        [label_name(label), f"{100 * share:.3g}%", phase_value(conductivity[label])]
        + [
            "-" if slope != slope else f"{slope:.3g}"
            for slope in (slopes[label].diagonal() if slopes else ())
        ]
        for label, share in list(result.fractions.items())[:_MOST_PHASES]
    ]
    if (more := len(result.fractions) - len(rows)) > 0:
        rows.append([f"and {more} more", *[""] * (len(header) - 1)])
    return Table(header, rows)


def phase_value(conductivity: Any) -> str:
    return f"[{', '.join(map(phase_value, conductivity))}]" if np.ndim(conductivity) else f"{conductivity:g}"


def _bounds(result: Result, axes: str) -> Table:
    pairs = result.wiener.diagonal(axis1=1, axis2=2).T
    if result.hashin_shtrikman is None:
        rows = [
            [f"Wiener along {axis}", *map("{:.4g}".format, pair)]
            for axis, pair in zip(axes, pairs, strict=True)
        ]
    else:
        rows = [
            ["Wiener", *map("{:.4g}".format, pairs[0])],
            ["Hashin-Shtrikman (if isotropic)", *map("{:.4g}".format, result.hashin_shtrikman)],
        ]
    return Table(["Bounds from the fractions alone", "lower", "upper"], rows)
