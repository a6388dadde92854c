"""Short summaries, in the words and tables of the terminal and the reports."""

from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

from kappafold._core.digits import plus_minus, rounded
from kappafold._core.display import Summary, Table
from kappafold.micro.colours import label_name
from kappafold.micro.notebook import frames
from kappafold.micro.report import sentences
from kappafold.micro.report.tables import result_tables
from kappafold.micro.sample import Sample, axis_names
from kappafold.micro.surrogate.uncertainty import INTERVAL
from kappafold.micro.uncertainty.wording import headline

if TYPE_CHECKING:
    from kappafold.micro.conduction.fit import Fit
    from kappafold.micro.conduction.response import Response
    from kappafold.micro.conduction.result import Result
    from kappafold.micro.elasticity.result import Stiffness
    from kappafold.micro.flow.result import Permeability
    from kappafold.micro.morphology.measure import Measurement
    from kappafold.micro.surrogate.prediction import Prediction

_MOST_LISTED = 6


def sample(found: Sample) -> Summary:
    rows = [[str(row["label"]), f"{100 * row['fraction']:.3g}%"] for row in frames.sample(found)]
    facts = {"File": _file(found), **sentences.preparation(found.history)}
    return Summary(sentences.voxels(found), facts, [Table(["Label", "fraction"], rows)], pictured=True)


def conductivity(result: "Result") -> Summary:
    phases = [sentences.phase_name(label, result.conductivity) for label in result.fractions]
    tables = list(result_tables(result, result.conductivity))
    return Summary(
        f"conductivity {sentences.lead(result)}",
        {
            "Error" if result.scheme == "bracket" else "Computed": sentences.coverage(result),
            "Conductivities": _listed(phases),
            **_inputs(result, sentences.BOUNDARIES),
        },
        *_first_and_rest(tables, [sentences.remedy(result), *result.notes]),
    )


def stiffness(result: "Stiffness") -> Summary:
    from kappafold.micro.report import stiffness_tables as words

    phases = [f"label {label_name(label)}: {words.phase_text(own)}" for label, own in result.phases.items()]
    return Summary(
        words.lead(result),
        {"Materials": _listed(phases), "Plane": result.plane, **_inputs(result, words.BOUNDARIES)},
        *_first_and_rest(
            list(words.stiffness_tables(result, result.phases)), [words.remedy(result), *result.notes]
        ),
    )


def permeability(result: "Permeability") -> Summary:
    from kappafold.micro.report import flow

    return Summary(
        flow.lead(result),
        {"Pores": flow.pores(result), **_inputs(result, flow.BOUNDARIES)},
        *_first_and_rest(list(flow.flow_tables(result)), [sentences.remedy(result), *result.notes]),
    )


def fit(found: "Fit") -> Summary:
    return Summary(found.statement, _inputs(found.result, sentences.BOUNDARIES), notes=found.result.notes)


def prediction(found: "Prediction") -> Summary:
    rows, d = frames.prediction(found), len(found.tensor)
    errors = INTERVAL * found.std.diagonal()
    cells = [[row["axis"], plus_minus(row["conductivity"], row["error"])] for row in rows]
    return Summary(
        f"conductivity {headline(found.tensor.diagonal(), errors, _along(d))}, from the {found.source}",
        {
            "Error": "95% intervals of the distance from what solve gives, whose own error comes on top",
            "Boundary": _boundary(found),
            "The solver took over": found.reason,
        },
        details=[Table(["Term", "conductivity (95%)"], cells)],
    )


def response(found: "Response") -> Summary:
    # Further out a response may have to solve the image, which a summary must not set off.
    contrasts = [10.0**power for power in range(-2, 3) if 10 ** abs(power) <= found.max_contrast]
    rows = []
    for contrast in contrasts:
        values, lower, upper = found.bracket([contrast, 1]).diagonal(axis1=1, axis2=2)
        rows.append([f"{contrast:g}", *map(rounded, values, (upper - lower) / 2)])
    dark, bright = frames.phase_names(found)
    return Summary(
        f"conductivity of two phases, up to a contrast of {found.max_contrast:g} either way",
        {"Contrast": f"{dark} over {bright}, which conducts 1 below", "Boundary": _boundary(found)},
        [Table(["Contrast", *_along(len(values))], rows)],
        pictured=1 < found.max_contrast <= 100,
    )


def measurement(found: "Measurement") -> Summary:
    from kappafold.micro.report.measurements import fractions_line, measurement_tables

    first, *others = measurement_tables(found)
    return Summary(fractions_line(found), _inputs(found), [first], details=others)


def _inputs(result: Any, boundaries: Mapping[str, str] | None = None) -> dict[str, object]:
    return {
        "Image": ", ".join(filter(None, [_file(result), sentences.voxels(result)])),
        **sentences.preparation(result.history, getattr(result, "regions", ())),
        "Boundary": boundaries and _boundary(result, boundaries),
    }


def _first_and_rest(tables: list[Table], notes: list[str]) -> tuple[list[Table], list[str], list[Table]]:
    """The values and the parts of their error come first, then the notes, and then the other tables."""
    first = [table for at, table in enumerate(tables) if not at or table.header[0].startswith("Error")]
    return first, notes, [table for table in tables if table not in first]


def _file(found: Any) -> str:
    return PurePath(found.history.get("file", "")).name


def _boundary(result: Any, boundaries: Mapping[str, str] = sentences.BOUNDARIES) -> str:
    return f"{result.boundary} ({boundaries[result.boundary]})"


def _along(dimensions: int) -> list[str]:
    return [f"along {axis}" for axis in axis_names(dimensions)]


def _listed(entries: Sequence[str]) -> str:
    more = len(entries) - _MOST_LISTED
    return "; ".join([*entries[:_MOST_LISTED], *[f"and {more} more"] * (more > 0)])
