"""One image's stiffness as an HTML page."""

from collections.abc import Mapping
from itertools import combinations
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from kappafold import __version__
from kappafold._core import report
from kappafold._core.display import Table
from kappafold._core.files import PathLike
from kappafold.micro.colours import label_name
from kappafold.micro.elasticity.material import Elastic
from kappafold.micro.elasticity.moduli import compliance, directional_young, is_carried
from kappafold.micro.elasticity.result import Fields, Stiffness
from kappafold.micro.report import sentences
from kappafold.micro.report.pictures import sample_figure, segmentation_figure, show_plane, thinned
from kappafold.micro.report.stiffness_tables import BOUNDARIES, lead, phase_text, remedy, stiffness_tables
from kappafold.micro.sample import Sample, axis_names

_MOST_LISTED = 6
_SAMPLED_VOXELS = 2**21


def write_stiffness_page(
    path: PathLike,
    sample: Sample,
    phases: Mapping[int, Elastic],
    result: Stiffness,
    name: str,
    force: bool,
    fields: Fields,
) -> None:
    """The page that `write_report` gives for a stiffness."""
    listed = [f"label {label_name(label)}: {phase_text(phases[label])}" for label in result.fractions]
    plane = f", under plane {result.plane}" if result.plane else ""
    how = "wrapped round" if result.boundary == "periodic" else "between frictionless plates"
    inputs = {
        "Image": sentences.voxels(result) + plane,
        "Materials": "; ".join(listed[:_MOST_LISTED]) + "; ..." * (len(listed) > _MOST_LISTED),
        **sentences.preparation(result.history, result.regions),
        "Boundary": f"{result.boundary}: {BOUNDARIES[result.boundary]}",
    }
    pulls = _pulls(result)
    report.write_report(
        path,
        "kappafold.micro.report",
        "stiffness.html",
        force=force,
        name=name,
        result=result,
        statement=f"{lead(result)}. It was computed with kappafold {__version__} from a {len(result.shape)}D image of "
        f"{sentences.voxels(result)}, {how}{plane}.",
        remedy=remedy(result),
        inputs=inputs,
        phases=sample_figure(
            sample, anisotropic=[label for label, phase in phases.items() if phase.anisotropic]
        ),
        segmentation=sample.segmentation and segmentation_figure(sample),
        tables=list(stiffness_tables(result, phases)),
        directions=result.carried.any() and _direction_figure(result),
        stress=pulls and _stress_figure(fields, result.shape, pulls),
        concentration=pulls and _concentration(fields, sample, result, pulls),
        heating=len(fields.stress) > len(result.tensor) and _heating_figure(fields, result.shape),
    )


def _direction_figure(result: Stiffness) -> Figure:
    """Young's modulus round each plane of two axes, drawn as the image is."""
    d, angles = len(result.shape), np.radians(np.arange(0, 360.1, 0.5))
    planes, axes = list(combinations(range(d), 2))[::-1], axis_names(d)
    chart = report.new_figure(10 if d == 3 else 5, 4)
    plots = chart.subplots(1, len(planes), squeeze=False, sharey=True, subplot_kw={"projection": "polar"})[0]
    ends = {"estimate": result.tensor, "lower": result.lower, "upper": result.upper}
    top = 0.0
    for plot, (down, across) in zip(plots, planes, strict=True):
        directions = np.outer(np.cos(angles), np.eye(d)[across]) + np.outer(np.sin(angles), np.eye(d)[down])
        curves = {
            name: directional_young(np.nan_to_num(tensor), result.carried, directions)
            for name, tensor in ends.items()
            if np.isfinite(tensor[0, 0])
        }
        if "lower" in curves:
            plot.fill_between(
                angles, curves["lower"], curves["upper"], color="#9dc3ea", lw=0, label="bracket"
            )
        elif "upper" in curves:
            plot.plot(angles, curves["upper"], color="#5b9bd5", lw=1, label="upper bound")
        plot.plot(angles, curves["estimate"], color="#1c2430", lw=1.2, label="estimate")
        top = max(top, float(np.max([*curves.values()])))
        plot.set_theta_direction(-1)
        plot.set_thetagrids([0, 90, 180, 270], [axes[across], axes[down], "", ""])
        plot.grid(alpha=0.4)
        plot.spines["polar"].set_color("#dfe3e8")
        plot.set_title(f"Plane of {axes[down]} and {axes[across]}", fontsize="medium")
    plots[0].set(yticks=MaxNLocator(4).tick_values(0, top or 1)[1:], ylim=(0, 1.1 * top or 1))
    chart.legend(*plots[0].get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False)
    return chart


def _pulls(result: Stiffness) -> dict[int, np.ndarray]:
    """For each axis that carries load, the mean strain under a unit stress along it, by the fields' own scheme."""
    tensor = np.nan_to_num(result.upper if result.scheme == "bracket" else result.tensor)
    strains, carried = compliance(tensor, result.carried), is_carried(result.carried)
    return {axis: strains[axis] for axis in range(len(result.shape)) if carried[axis]}


def _pulled(fields: Fields, axis: int, strain: np.ndarray, part: tuple[Any, ...]) -> np.ndarray:
    """The stress along `axis` under that mean strain, in a part of the image. It is NaN where nothing was solved."""
    stress = np.tensordot(strain, fields.stress[: len(strain), axis][:, *part], 1)
    return np.where(np.isnan(fields.strain[(axis, axis, *part)]), np.nan, stress)


def _stress_figure(fields: Fields, shape: tuple[int, ...], pulls: dict[int, np.ndarray]) -> Figure:
    planes = {}
    for axis, strain in pulls.items():
        part, kept, where = _plane(fields, shape, axis)
        planes[f"Pulled along {axis_names(len(shape))[axis]}{where}"] = (
            _pulled(fields, axis, strain, part),
            kept,
        )
    return _planes_figure(planes, fields, shape, "stress along the pull / mean stress", signed=False)


def _heating_figure(fields: Fields, shape: tuple[int, ...]) -> Figure:
    part, kept, where = _plane(fields, shape, len(shape) - 1)
    normal = fields.stress[-1, : len(shape)][:, *part].mean(axis=0)
    planes = {
        f"Heated by 1 K{where}": (np.where(np.isnan(fields.strain[(-1, 0, *part)]), np.nan, normal), kept)
    }
    return _planes_figure(planes, fields, shape, "mean normal stress (the phases' unit)", signed=True)


def _plane(fields: Fields, shape: tuple[int, ...], axis: int) -> tuple[tuple[Any, ...], list[int], str]:
    """The index of the largest middle plane that holds `axis`, its two axes, and where it lies."""
    if len(shape) == 2:
        return (), [0, 1], ""
    cut = min((other for other in range(3) if other != axis), key=lambda other: shape[other])
    middle = shape[cut] // 2
    part = (*[slice(None)] * cut, middle * (fields.stress.shape[2 + cut] // shape[cut]))
    return part, [other for other in range(3) if other != cut], f", at {axis_names(3)[cut]} = {middle}"


def _planes_figure(
    planes: Mapping[str, tuple[np.ndarray, list[int]]],
    fields: Fields,
    shape: tuple[int, ...],
    label: str,
    signed: bool,
) -> Figure:
    """They share one scale, which leaves out the extremes, since corners concentrate stress without limit."""
    sizes = np.abs(np.concatenate([thinned(values).ravel() for values, _ in planes.values()]))
    top = float(np.percentile(sizes[sizes > 0], 99.5)) if (sizes > 0).any() else 1.0
    style = {"cmap": "RdBu_r" if signed else "inferno", "vmin": -top * signed, "vmax": top}
    chart, axes = (
        report.new_figure(min(1.5 + 4.2 * len(planes), 10), 3.3 if len(planes) == 3 else 4.2),
        axis_names(len(shape)),
    )
    for plot, (title, (values, kept)) in zip(
        chart.subplots(1, len(planes), squeeze=False)[0], planes.items(), strict=True
    ):
        sides, spacing = [shape[axis] for axis in kept], [fields.spacing[axis] for axis in kept]
        picture = show_plane(plot, thinned(values), sides, spacing, axes[kept[0]] + axes[kept[1]], **style)
        plot.set(title=title, facecolor="#dfe3e8")
    chart.colorbar(picture, ax=chart.axes, label=label, extend="both")
    return chart


def _concentration(fields: Fields, sample: Sample, result: Stiffness, pulls: dict[int, np.ndarray]) -> Table:
    """Each of the largest phases' mean stress along the pull, and what 1% of it exceeds."""
    fine = fields.stress.shape[2:]
    stride = int(np.ceil((np.prod(fine) / _SAMPLED_VOXELS) ** (1 / len(fine))))
    places = [np.arange(0, size, stride) * own // size for size, own in zip(fine, sample.shape, strict=True)]
    labels, part = sample.labels[np.ix_(*places)], (slice(None, None, stride),) * len(fine)
    stresses = [_pulled(fields, axis, strain, part) for axis, strain in pulls.items()]
    rows = []
    for label in sorted(result.fractions, key=lambda label: -result.fractions[label])[:_MOST_LISTED]:
        own = [stress[(labels == label) & np.isfinite(stress)] for stress in stresses]
        if own[0].size:
            cells = (f"{value:z.2f}" for each in own for value in (each.mean(), np.percentile(each, 99)))
            rows.append([f"label {label_name(label)}", *cells])
    axes = axis_names(len(fine))
    columns = (title for axis in pulls for title in (f"mean along {axes[axis]}", "top 1% from"))
    return Table(["Stress / mean stress", *columns], rows)
