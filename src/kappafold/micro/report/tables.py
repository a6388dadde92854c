"""A result as small tables of text, which the terminal and the report both show."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from kappafold.micro.colours import label_name
from kappafold.micro.conduction.result import Result, axis_names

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


@dataclass(frozen=True)
class Table:
    """Cells of text. The first cell of `header` is the table's title."""

    header: list[str]
    rows: list[list[str]]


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


def voxels(result: Result) -> str:
    """The image's size, and that of its pixels where it is known."""
    size = f"{' x '.join(map(str, result.shape))} pixels"
    if result.spacing is None:
        return size
    scale, unit = (1e6, " µm") if result.unit == "m" else (1, "")
    return f"{size} of {' x '.join(f'{side * scale:.4g}' for side in result.spacing)}{unit}"


def result_tables(result: Result, conductivity: Mapping[int, Any]) -> Iterator[Table]:
    """Everything that the result defines, the conductivity first."""
    axes = axis_names(len(result.shape))

    def by_axis(title: str, value: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> Table:
        if result.scheme != "bracket":
            return Table(
                [title, "value"], [[f"along {a}", figure(v)] for a, v in zip(axes, value, strict=True)]
            )
        rows = zip(axes, value, lower, upper, strict=True)
        return Table(
            [title, "estimate", "lower", "upper", "gap"],
            [[f"along {axis}", *map(figure, ends), _gap(*ends)] for axis, *ends in rows],
        )

    yield by_axis("Conductivity", *(end.diagonal() for end in (result.tensor, result.lower, result.upper)))
    if result.boundary == "periodic":
        yield Table(
            ["Tensor", *axes], [[a, *map(figure, row)] for a, row in zip(axes, result.tensor, strict=True)]
        )
        principal = zip(result.principal_values, result.principal_axes.T, strict=True)
        yield Table(
            ["Principal value", *(f"axis {axis}" for axis in axes)],
            [[figure(value), *(f"{part:z.3f}" for part in direction)] for value, direction in principal],
        )
    for title, quantity in (("Tortuosity", result.tortuosity), ("Formation factor", result.formation_factor)):
        if quantity:
            yield by_axis(title, quantity.value, quantity.lower, quantity.upper)
    yield _phases(result, conductivity)
    yield _bounds(result, axes)


def _gap(value: float, lower: float, upper: float) -> str:
    if lower == upper:
        return "0%"
    return f"{100 * (upper - lower) / value:.3g}%" if 0 < value < np.inf and upper < np.inf else "-"


def _phases(result: Result, conductivity: Mapping[int, Any]) -> Table:
    rows = [
        [label_name(label), f"{100 * share:.4g}%", _value(conductivity[label])]
        for label, share in list(result.fractions.items())[:_MOST_PHASES]
    ]
    if (more := len(result.fractions) - len(rows)) > 0:
        rows.append([f"and {more} more", "", ""])
    return Table(["Phase", "fraction", "conductivity"], rows)


def _value(conductivity: Any) -> str:
    return f"[{', '.join(map(_value, conductivity))}]" if np.ndim(conductivity) else f"{conductivity:g}"


def _bounds(result: Result, axes: str) -> Table:
    pairs = result.wiener.diagonal(axis1=1, axis2=2).T
    if result.hashin_shtrikman is None:
        rows = [[f"Wiener along {axis}", *map(figure, pair)] for axis, pair in zip(axes, pairs, strict=True)]
    else:
        rows = [
            ["Wiener", *map(figure, pairs[0])],
            ["Hashin-Shtrikman (if isotropic)", *map(figure, result.hashin_shtrikman)],
        ]
    return Table(["Bounds from the fractions alone", "lower", "upper"], rows)
