"""Results as rows of a tidy table: one for each term of a tensor, or for each phase."""

from collections.abc import Mapping
from itertools import permutations
from typing import TYPE_CHECKING, Any

import numpy as np

from kappafold._core.display import Rows
from kappafold.micro.colours import label_name
from kappafold.micro.labels import count_labels
from kappafold.micro.report.tables import term_names
from kappafold.micro.sample import Sample, axis_names
from kappafold.micro.surrogate.uncertainty import INTERVAL
from kappafold.micro.uncertainty.total import PARTS, Uncertainty

if TYPE_CHECKING:
    from kappafold.micro.conduction.fit import Fit
    from kappafold.micro.conduction.response import Response
    from kappafold.micro.conduction.result import Result
    from kappafold.micro.elasticity.result import Stiffness
    from kappafold.micro.flow.result import Permeability
    from kappafold.micro.morphology.measure import Measurement
    from kappafold.micro.surrogate.prediction import Prediction

_CONTRASTS = 41
_MOST_PHASES = 16


def sample(found: Sample) -> Rows:
    counts = count_labels(found.labels, found.mask)
    total = sum(counts.values())
    return [
        {"label": label_name(label), "pixels": count, "fraction": count / total} | _file(found)
        for label, count in counts.items()
    ]


def conductivity(result: "Result") -> Rows:
    columns = _bracketed(result.tensor, result.lower, result.upper)
    columns |= _errors(result.uncertainty)
    for name in ("tortuosity", "formation_factor"):
        if quantity := getattr(result, name):
            columns[name] = quantity.value
            columns |= {f"{name}_error": quantity.uncertainty.total} if quantity.uncertainty else {}
    scalars = {label: value for label, value in result.conductivity.items() if not np.ndim(value)}
    return _by_term(result.boundary, columns, _by_label("k", scalars) | _inputs(result))


def stiffness(result: "Stiffness") -> Rows:
    from kappafold.micro.elasticity.voigt import row_names

    moduli, axes = result.moduli, axis_names(d := len(result.shape))
    columns = {"value": moduli.value, "lower": moduli.lower, "upper": moduli.upper} | _errors(
        moduli.uncertainty
    )
    rows = [
        {"quantity": "young" if at < d else "shear", "axis": axes[at] if at < d else name}
        | {title: values[at] for title, values in columns.items()}
        for at, name in enumerate(row_names(d))
    ]
    rows += [
        {"quantity": "poisson", "axis": axes[i] + axes[j], "value": result.poisson[i, j]}
        for i, j in permutations(range(d), 2)
    ]
    ends = {"value": result.expansion, "lower": result.expansion_lower, "upper": result.expansion_upper}
    rows += [
        {"quantity": "expansion"} | row
        for row in _by_term(result.boundary, ends | _errors(result.expansion_uncertainty), {})
        if not np.isnan(row["value"])
    ]
    return [row | _inputs(result) for row in rows]


def permeability(result: "Permeability") -> Rows:
    columns = {"permeability": result.tensor, **_errors(result.uncertainty)}
    columns |= {} if result.darcy is None else {"darcy": result.darcy}
    columns |= {"smoothed": result.smoothed, "connected": result.connected, "tortuosity": result.tortuosity}
    return _by_term(
        result.boundary, columns, {"unit": result.tensor_unit, "porosity": result.porosity} | _inputs(result)
    )


def fit(found: "Fit") -> Rows:
    own = {name: getattr(found, name) for name in ("value", "lower", "upper", "measured", "axis")}
    return [{"unknown": found.name} | own | _inputs(found.result)]


def prediction(found: "Prediction") -> Rows:
    columns = {"conductivity": found.tensor, "std": found.std, "error": INTERVAL * found.std}
    return _by_term(found.boundary, columns, {"source": found.source, "boundary": found.boundary})


def response(found: "Response") -> Rows:
    rows = []
    for contrast in contrasts(found):
        columns = _bracketed(*found.bracket([contrast, 1]))
        rows += [{"contrast": contrast} | row for row in _by_term(found.boundary, columns, {})]
    return rows


def measurement(found: "Measurement") -> Rows:
    axes = axis_names(len(found.shape))
    return [
        {
            "label": label_name(label),
            "fraction": share,
            "fraction_error": float(found.fraction_errors[label].total),
            "specific_surface": found.specific_surface[label],
            "feature_size": found.feature_size[label],
            **{f"connected_{axis}": value for axis, value in zip(axes, found.connected[label], strict=True)},
            **{f"chord_{axis}": value for axis, value in zip(axes, found.chords[label], strict=True)},
            "unit": found.unit or ("spacing" if found.spacing else "px"),
            **_file(found),
        }
        for label, share in found.fractions.items()
    ]


def contrasts(found: "Response") -> list[float]:
    """Even steps, on a logarithmic scale, through all that the response covers."""
    return np.unique(np.geomspace(1 / found.max_contrast, found.max_contrast, _CONTRASTS)).tolist()


def phase_names(found: "Response") -> list[str]:
    """The darker and the brighter phase, of which the image may hold only one."""
    named = [f"label {label_name(label)}" for label in found.labels]
    return named if len(named) == 2 else ["the darker phase", "the brighter"]


def _by_term(boundary: str, columns: Mapping[str, np.ndarray], common: dict[str, Any]) -> Rows:
    """A row for each axis, and for each pair of axes of a periodic cell. `columns` are (d, d), or (d,) by axis."""
    axes = axis_names(d := len(next(iter(columns.values()))))
    rows = []
    for first, second in map(list, term_names(d)[: None if boundary == "periodic" else d]):
        i, j = axes.index(first), axes.index(second)
        own = {
            name: own[i, j] if own.ndim == 2 else own[i] if i == j else np.nan
            for name, own in columns.items()
        }
        rows.append({"axis": first if i == j else first + second} | own | common)
    return rows


def _bracketed(tensor: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> dict[str, np.ndarray]:
    """The bracket does not hold for the off-diagonal terms one by one, so they get none."""
    return {"conductivity": tensor, "lower": lower.diagonal(), "upper": upper.diagonal()}


def _errors(uncertainty: Uncertainty | None) -> dict[str, np.ndarray]:
    if uncertainty is None:
        return {}
    return {"error": uncertainty.total} | {f"error_{part}": getattr(uncertainty, part) for part in PARTS}


def _by_label(prefix: str, values: Mapping[int, Any]) -> dict[str, Any]:
    """A column for each phase, unless they are as many as grains."""
    few = values if len(values) <= _MOST_PHASES else {}
    return {f"{prefix}_{label_name(label)}": value for label, value in few.items()}


def _inputs(result: Any) -> dict[str, Any]:
    fractions = _by_label("fraction", getattr(result, "fractions", {}))
    return fractions | {"boundary": result.boundary} | _file(result)


def _file(found: Any) -> dict[str, str]:
    return {"file": str(found.history["file"])} if "file" in found.history else {}
