"""A stiffness as sentences and small tables, which the terminal and the report both show."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from kappafold._core.digits import rounded
from kappafold._core.display import Table
from kappafold.micro.colours import label_name
from kappafold.micro.elasticity.material import Elastic
from kappafold.micro.elasticity.moduli import half_widths, isotropic_moduli
from kappafold.micro.elasticity.result import Stiffness
from kappafold.micro.elasticity.voigt import PAIRS, row_names
from kappafold.micro.report.tables import error_table, gap_text, phase_value
from kappafold.micro.sample import axis_names
from kappafold.micro.uncertainty.total import PARTS, Uncertainty
from kappafold.micro.uncertainty.wording import advice, headline

BOUNDARIES = {
    "periodic": "the image repeats without end",
    "plates": "between frictionless plates on all sides",
}
_MOST_PHASES = 16


def modulus_names(dimensions: int) -> list[str]:
    """Such as "young_y", "young_x" and "shear_yx"."""
    shears = row_names(dimensions)[dimensions:]
    return [f"young_{axis}" for axis in axis_names(dimensions)] + [f"shear_{pair}" for pair in shears]


def lead(result: Stiffness) -> str:
    """Such as "Young's modulus is 5.8 ± 0.4 along y, 5.6 ± 0.4 along x (95% intervals from pixels)"."""
    d, error = len(result.shape), result.moduli.uncertainty
    widths = error.total[:d] if error else np.full(d, np.nan)
    values = headline(result.young, widths, [f"along {axis}" for axis in axis_names(d)])
    if result.scheme != "bracket":
        return f"Young's modulus is {values} (by finite elements alone)"
    if error is None:
        return f"Young's modulus is {values}"
    *others, last = [part for part in PARTS if getattr(error, part).any()] or ["pixels"]
    return (
        f"Young's modulus is {values} (95% intervals from {', '.join(others)}{' and ' * bool(others)}{last})"
    )


def remedy(result: Stiffness) -> str:
    """The largest part of the moduli's error, and what would shrink it."""
    error = result.moduli.uncertainty
    return advice(result.moduli.value, error, result.shape) if error else ""


def phase_text(phase: Elastic) -> str:
    """Such as "young 3, poisson 0.35"."""
    if not phase.tensor.any():
        return "void"
    order = ("young", "poisson", "bulk", "shear", "stiffness", "expansion")
    given = {name: value for name in order if (value := getattr(phase, name)) is not None}
    return ", ".join(
        "anisotropic" if name == "stiffness" and np.ndim(value) == 2 else f"{name} {phase_value(value)}"
        for name, value in given.items()
    )


def stiffness_tables(result: Stiffness, phases: Mapping[int, Elastic]) -> Iterator[Table]:
    """Everything that the result defines, the moduli first."""
    d, moduli = len(result.shape), result.moduli
    axes, rows = axis_names(d), row_names(d)
    names = [f"Young's along {axis}" for axis in axes] + [f"shear in {pair}" for pair in rows[d:]]
    yield _bracketed("Modulus", names, moduli.value, moduli.lower, moduli.upper)
    yield from _errors("Error", names, moduli.value, moduli.uncertainty)
    yield Table(
        ["Poisson's ratio", *(f"across {axis}" for axis in axes)],
        [[f"pulled along {axis}", *map(_ratio, own)] for axis, own in zip(axes, result.poisson, strict=True)],
    )
    roots = np.sqrt(half_widths(*(end.diagonal() for end in (result.tensor, result.lower, result.upper))))
    lines = zip(rows, result.tensor.tolist(), np.outer(roots, roots).tolist(), strict=True)
    yield Table(["Stiffness", *rows], [[name, *map(_digits, *own)] for name, *own in lines])
    if known := [row for row, pair in enumerate(PAIRS[d]) if np.isfinite(result.expansion[pair])]:
        ends = (result.expansion, result.expansion_lower, result.expansion_upper)
        terms = tuple(np.transpose(PAIRS[d])[:, known])
        yield _bracketed(
            "Thermal expansion", [rows[row] for row in known], *(end[terms] for end in ends), gaps=False
        )
        yield from _errors(
            "Expansion's error",
            rows[:d],
            result.expansion.diagonal(),
            result.expansion_uncertainty,
        )
    yield _phases(result, phases)
    yield _bounds(result)


def _bracketed(title: str, names: Sequence[str], *ends: np.ndarray, gaps: bool = True) -> Table:
    """From the estimates, lower and upper, to the digits that tell them apart. Missing bounds get no column."""
    widths = half_widths(*ends).tolist()
    columns = {
        column: list(map(_digits, values.tolist(), widths))
        for column, values in zip(("estimate", "lower", "upper"), ends, strict=True)
        if not np.isnan(values).all()
    }
    if gaps and "lower" in columns:
        columns["gap"] = list(map(gap_text, *ends))
    return Table([title, *columns], list(map(list, zip(names, *columns.values(), strict=True))))


def _errors(
    title: str, names: Sequence[str], values: np.ndarray, error: Uncertainty | None
) -> Iterator[Table]:
    """The parts of the error, unless the bracket tells all."""
    if error and (error.sampling.any() or error.segmentation.any()):
        table = error_table(names, values, error)
        yield replace(table, header=[f"{title} (95%)", *table.header[1:]])


def _digits(value: float, width: float) -> str:
    """To the digits that its error supports."""
    return "0" if value == 0 or abs(value) < width / 30 else rounded(value, width)


def _ratio(value: float) -> str:
    return "-" if value != value else f"{value:z.3f}"


def _phases(result: Stiffness, phases: Mapping[int, Elastic]) -> Table:
    shown = list(result.fractions.items())[:_MOST_PHASES]
    rows = [[label_name(label), f"{100 * share:.3g}%", phase_text(phases[label])] for label, share in shown]
    if more := len(result.fractions) - len(rows):
        rows.append([f"and {more} more", "", ""])
    return Table(["Phase", "fraction", "material"], rows)


def _bounds(result: Stiffness) -> Table:
    """In rising order if the medium is isotropic."""
    reuss, own, voigt = isotropic_moduli(np.array([result.reuss, result.tensor, result.voigt]))
    rows: dict[str, Any] = {"this sample": own}
    if result.hashin_shtrikman is not None:
        low, high = result.hashin_shtrikman
        rows = {
            "Hashin-Shtrikman, lower (if isotropic)": low,
            **rows,
            "Hashin-Shtrikman, upper (if isotropic)": high,
        }
    rows = {"Reuss": reuss, **rows, "Voigt": voigt}
    return Table(
        ["Mean over all directions", "bulk", "shear"],
        [[name, *map("{:.4g}".format, values)] for name, values in rows.items()],
    )
