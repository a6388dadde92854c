"""One image's result as an HTML page."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from kappafold._core import report
from kappafold._core.files import PathLike, claim
from kappafold.micro.conduction.material import Conductivities
from kappafold.micro.conduction.result import Fields, Result
from kappafold.micro.elasticity.material import Phases
from kappafold.micro.elasticity.result import Stiffness
from kappafold.micro.images.masks import masked
from kappafold.micro.labels import count_labels, match_phases
from kappafold.micro.regions import bounding_box
from kappafold.micro.report import sentences
from kappafold.micro.report.fields import fields_of
from kappafold.micro.report.pictures import sample_figure, segmentation_figure, show_plane, thinned
from kappafold.micro.report.stiffness_page import write_stiffness_page
from kappafold.micro.report.tables import result_tables
from kappafold.micro.sample import Sample, as_sample, axis_names


def write_report(
    path: PathLike,
    image: np.ndarray | Sample,
    conductivity: Conductivities | Phases,
    result: Result | Stiffness,
    *,
    name: str = "image",
    force: bool = False,
) -> None:
    """Write a page with the result and its error, the image and its flux, from `solve(..., fields=True)`.

    A result of `stiffness` takes its phases for `conductivity`, and its page shows the stress.
    """
    fields, sample = fields_of(image, result)[0], solved_sample(image, result)
    counts = {label: round(1e9 * share) for label, share in result.fractions.items()}
    write: Any = write_stiffness_page if isinstance(result, Stiffness) else write_page
    values = match_phases(conductivity, counts, count_labels(sample.labels))
    with claim(path, inputs=[result.history.get("file")], force=force):
        write(path, sample, values, result, name, force, fields)


def solved_sample(image: np.ndarray | Sample, result: Any) -> Sample:
    """`image` with the spacing of its result, and with the outside that the solve found in bare labels."""
    sample = as_sample(image, result.spacing)
    return masked(sample, "auto") if result.regions and sample.mask is None else sample


def write_page(
    path: PathLike,
    sample: Sample,
    conductivity: Mapping[int, Any],
    result: Result,
    name: str,
    force: bool,
    fields: Fields | None = None,
) -> None:
    """The page of `write_report`. Without fields, as after tiles, `sample` may be just the middle slice."""
    values = [sentences.phase_name(label, conductivity) for label in list(result.fractions)[:6]]
    inputs = {
        "Image": sentences.voxels(result),
        "Conductivities": "; ".join(values) + "; ..." * (len(result.fractions) > len(values)),
        **sentences.preparation(result.history, result.regions),
        "Boundary": f"{result.boundary}: {sentences.BOUNDARIES[result.boundary]}",
    }
    report.write_report(
        path,
        "kappafold.micro.report",
        "solve.html",
        force=force,
        name=name,
        result=result,
        statement=sentences.for_a_paper(result, conductivity),
        remedy=sentences.remedy(result),
        inputs=inputs,
        phases=sample_figure(
            sample, conductivity, [label for label, k in conductivity.items() if np.ndim(k)]
        ),
        segmentation=sample.segmentation and segmentation_figure(sample),
        tables=list(result_tables(result, conductivity)),
        flux=fields
        and flux_figure(fields.flux, fields.temperature, fields.spacing, result, "flux / mean flux"),
    )


def flux_figure(fluxes: np.ndarray, potentials: np.ndarray, sides: Any, result: Any, label: str) -> Figure:
    """Each load's flux over its own mean, in a plane that holds the load's axis. They share one logarithmic scale.

    Where a load's potential, such as the temperature, is NaN, nothing is drawn. `sides` are a voxel's.
    """
    shape, planes = result.shape, []
    axes = axis_names(len(shape))
    for load, (flux, potential) in enumerate(zip(fluxes, potentials, strict=True)):
        kept, where = [0, 1], ""
        if len(shape) == 3:
            cut = min((axis for axis in range(3) if axis != load), key=lambda axis: shape[axis])
            kept, where = [axis for axis in range(3) if axis != cut], f", at {axes[cut]} = {shape[cut] // 2}"
            at = shape[cut] // 2 * (potential.shape[cut] // shape[cut])
            flux, potential = flux.take(at, cut + 1), potential.take(at, cut)
        size = np.linalg.norm(thinned(flux).astype(float), axis=0) / (result.tensor[load, load] or np.inf)
        planes.append((np.where(np.isnan(thinned(potential)), np.nan, size), kept, where))
    flowing = np.concatenate([size[size > 0] for size, _, _ in planes])
    # Corners concentrate flux without limit, and dead ends have next to none.
    low, high = np.percentile(flowing, [2, 99.5]).tolist() if flowing.size else (1.0, 1.0)
    scale: Any = LogNorm(min(max(low, high / 3000), 0.8 * high), max(high, 1.0), clip=True)
    chart = report.new_figure(
        10, 3.3 if len(shape) == 3 else 1.2 + 3.6 * min(max(shape[0] / shape[1], 0.4), 1.1)
    )
    for load, (plot, (size, kept, where)) in enumerate(
        zip(chart.subplots(1, len(shape)), planes, strict=True)
    ):
        sizes, spacing = [shape[axis] for axis in kept], [sides[axis] for axis in kept]
        picture = show_plane(
            plot,
            size.clip(scale.vmin),
            sizes,
            spacing,
            axes[kept[0]] + axes[kept[1]],
            cmap="plasma",
            norm=scale,
        )
        plot.set(title=f"Along {axes[load]}{where}", facecolor="#dfe3e8")
        if result.regions and np.isfinite(size).any():
            rows, columns = (
                np.array([side.start, side.stop]) * whole / shown
                for side, whole, shown in zip(bounding_box(np.isfinite(size)), sizes, size.shape, strict=True)
            )
            plot.set(xlim=columns, ylim=rows[::-1])
    span = scale.vmax / scale.vmin
    ticks = LogLocator(subs=[1] if span > 100 else [1, 2, 5] if span > 3 else np.arange(1, 10, 0.5).tolist())
    bar = chart.colorbar(picture, ax=chart.axes, label=label, ticks=ticks, format="{x:g}")
    bar.ax.yaxis.set_minor_formatter(NullFormatter())
    return chart
