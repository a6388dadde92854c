"""One image's permeability as an HTML page."""

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from kappafold._core import report
from kappafold._core.files import PathLike, claim
from kappafold.micro.flow.paths import flow_paths
from kappafold.micro.flow.result import FlowFields, Permeability
from kappafold.micro.report import flow, sentences
from kappafold.micro.report.fields import fields_of
from kappafold.micro.report.page import flux_figure, solved_sample
from kappafold.micro.report.pictures import sample_figure, segmentation_figure, show_plane, thinned
from kappafold.micro.sample import Sample, axis_names

_PATHS, _MOST_POINTS = {2: 40, 3: 150}, 1000


def write_permeability_report(
    path: PathLike,
    image: np.ndarray | Sample,
    result: Permeability,
    *,
    name: str = "image",
    force: bool = False,
) -> None:
    """Write a page with the result and its error, the image and the flow, from `permeability(..., fields=True)`."""
    fields, sample = fields_of(image, result)[0], solved_sample(image, result)
    flowing = len(result.blocked) < len(result.shape)
    with claim(path, inputs=[result.history.get("file")], force=force):
        report.write_report(
            path,
            "kappafold.micro.report",
            "permeability.html",
            force=force,
            name=name,
            result=result,
            statement=flow.for_a_paper(result),
            remedy=sentences.remedy(result),
            inputs={
                "Image": sentences.voxels(result),
                "Fluid": flow.pores(result),
                **sentences.preparation(result.history, result.regions),
                "Boundary": f"{result.boundary}: {flow.BOUNDARIES[result.boundary]}",
            },
            phases=sample_figure(sample),
            segmentation=sample.segmentation and segmentation_figure(sample),
            tables=list(flow.flow_tables(result)),
            paths=flowing and _paths_figure(fields, result),
            speed=flowing
            and flux_figure(
                fields.velocity, fields.pressure, fields.spacing, result, "speed / mean velocity"
            ),
        )


def _paths_figure(fields: FlowFields, result: Permeability) -> Figure:
    """Each load's streamlines. A volume is seen along its shortest other axis, and colour gives the depth."""
    shape, d = result.shape, len(result.shape)
    axes, chart = (
        axis_names(d),
        report.new_figure(10, 3.5 if d == 3 else 1.2 + 4 * np.clip(shape[0] / shape[1], 0.4, 1.1)),
    )
    for load, plot in enumerate(chart.subplots(1, d)):
        cut = min((axis for axis in range(d) if axis != load), key=lambda axis: shape[axis])
        kept = [axis for axis in range(d) if axis != cut or d == 2]
        idle = np.isnan(thinned(fields.pressure[load])) if d == 2 else np.zeros((1, 1))
        sizes, sides = [shape[axis] for axis in kept], [fields.spacing[axis] for axis in kept]
        show_plane(plot, idle, sizes, sides, axes[kept[0]] + axes[kept[1]], cmap="Greys", vmin=0, vmax=3.5)
        plot.set(title=f"Along {axes[load]}" + ": blocked" * (load in result.blocked), autoscale_on=False)
        if load in result.blocked:
            continue
        points = flow_paths(fields, load, _PATHS[d], result.boundary == "periodic")
        points = points[:: -(-len(points) // _MOST_POINTS)] / result.refine
        steps = np.stack([points[:-1], points[1:]], axis=2).reshape(-1, 2, d)
        steps = steps[
            (np.abs(steps[:, 1] - steps[:, 0]) <= np.divide(shape, 2)).all(axis=1)
        ]  # neither ended nor across a seam
        steps = steps[np.argsort(-steps[:, 0, cut])]
        lines = LineCollection(
            list(steps[:, :, kept[::-1]]), linewidths=0.8, capstyle="round", color="#1f5fa8"
        )
        if d == 3:
            lines.set(array=steps[:, 0, cut] / shape[cut], cmap="viridis", clim=(0, 1), color=None)
        plot.add_collection(lines)
    if d == 3:
        chart.colorbar(lines, ax=chart.axes, label="depth / thickness")
    return chart
