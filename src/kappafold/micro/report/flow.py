"""A permeability in words and tables, which the terminal and the report both show."""

from collections.abc import Iterator
from dataclasses import replace

from kappafold import __version__
from kappafold._core.digits import plus_minus, rounded
from kappafold._core.display import Table
from kappafold.micro.colours import label_name
from kappafold.micro.flow.result import DARCY_M2, Permeability
from kappafold.micro.report import sentences
from kappafold.micro.report.tables import error_table, tensor_tables
from kappafold.micro.sample import axis_names
from kappafold.micro.uncertainty.total import Uncertainty

BOUNDARIES = {
    "periodic": sentences.BOUNDARIES["periodic"],
    "plates": "a pressure drop between two faces, with sides that add no drag, along each axis in turn",
}


def lead(result: Permeability) -> str:
    """Such as "0.38 ± 0.09 along y, 0.34 ± 0.07 along x, in voxel² (95% intervals from pixels)".

    An interval from sampling that reaches below 0 says nothing, so then the sample's own values are given.
    """
    errors, scope = result.uncertainty, ""
    if errors and not (errors.sampling <= result.tensor.diagonal()).all():
        errors, scope = (
            _alone(errors),
            ", for this sample alone, which is too small to stand for the material",
        )
    coverage = f" ({sentences.intervals(errors)})" if errors and errors.total.any() else ""
    return f"{sentences.lead(replace(result, uncertainty=errors))}, in {result.tensor_unit}{coverage}{scope}"


def smoothing(result: Permeability) -> str:
    """What smooth walls would add, as a sentence. Empty if that is next to nothing."""
    values = result.tensor.diagonal()
    gain = (result.smoothed[values > 0] / values[values > 0]).max(initial=1) - 1
    return f"Smooth walls in place of the voxels' steps would give up to about {gain:.0%} more." * bool(
        gain > 0.01
    )


def pores(result: Permeability) -> str:
    """Such as "label 0, a porosity of 45%"."""
    labels = ", ".join(map(label_name, result.fluid))
    return f"label{'s' * (len(result.fluid) > 1)} {labels}, a porosity of {100 * result.porosity:.3g}%"


def for_a_paper(result: Permeability) -> str:
    """Sentences that state the result and how it was made."""
    how = "as a periodic cell" if result.boundary == "periodic" else "with sealed sides that add no drag"
    return (
        f"The permeability is {lead(result)}. It was computed with kappafold {__version__} from Stokes flow in a "
        f"{len(result.shape)}D image of {sentences.voxels(result)} and {100 * result.porosity:.3g}% porosity, {how}. "
        f"{smoothing(result)}"
    ).strip()


def flow_tables(result: Permeability) -> Iterator[Table]:
    """Everything that the result defines, the permeability first."""
    axes, values = axis_names(len(result.shape)), result.tensor.diagonal()
    known = result.uncertainty or Uncertainty(0 * values, 0 * values)
    units = {result.tensor_unit: 1.0}
    if result.darcy is not None:
        units |= {"darcy": DARCY_M2} if values.max() >= DARCY_M2 else {"millidarcy": DARCY_M2 / 1000}
    gains = result.smoothed - values
    for name, unit in units.items():
        columns = {"estimate (95%)": map(plus_minus, values / unit, known.total / unit)}
        if known.sampling.any():
            columns["this sample alone"] = map(plus_minus, values / unit, _alone(known).total / unit)
        if gains.any():
            columns["if walls are smooth"] = map(rounded, result.smoothed / unit, gains / unit / 3)
        rows = zip(axes, *columns.values(), strict=True)
        yield Table([f"K ({name}) along", *columns], [list(row) for row in rows])
    yield Table(
        ["Pores along", "connected", "hydraulic tortuosity"],
        [
            [axis, f"{100 * connected:.4g}%", f"{tortuosity:.3f}" if connected else "-"]
            for axis, connected, tortuosity in zip(axes, result.connected, result.tortuosity, strict=True)
        ],
    )
    if result.uncertainty and len(result.blocked) < len(axes):
        yield error_table(axes, values, result.uncertainty)
    if result.boundary == "periodic":
        yield from tensor_tables(result, max(known.total.max(), values.max() * result.error))


def _alone(errors: Uncertainty) -> Uncertainty:
    """Of the sample itself, and not of the material."""
    return replace(errors, sampling=0 * errors.pixels)
