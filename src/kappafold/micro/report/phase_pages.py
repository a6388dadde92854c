"""The pages of a segmentation, of a measurement, and of a scan that was refused."""

from pathlib import Path

from matplotlib.figure import Figure

from kappafold._core import report
from kappafold._core.files import PathLike
from kappafold.micro.images.grey.refusal import SegmentationError
from kappafold.micro.morphology.measure import Measurement
from kappafold.micro.report import sentences
from kappafold.micro.report.measurements import measurement_tables
from kappafold.micro.report.pictures import evidence_figure, sample_figure, segmentation_figure
from kappafold.micro.sample import Sample, axis_names


def write_phases(
    path: PathLike,
    sample: Sample,
    statement: str,
    name: str,
    force: bool,
    measured: Measurement | None = None,
) -> None:
    report.write_report(
        path,
        "kappafold.micro.report",
        "phases.html",
        force=force,
        name=name,
        statement=statement,
        inputs={"Image": sentences.voxels(sample), **sentences.preparation(sample.history)},
        phases=sample_figure(sample),
        segmentation=sample.segmentation and segmentation_figure(sample),
        profiles=measured and _profile_figure(measured),
        tables=measured and list(measurement_tables(measured)),
    )


def write_refusal(path: Path, error: SegmentationError, name: str, force: bool) -> None:
    assert error.evidence
    values = {"name": name, "message": error.reason, "evidence": evidence_figure(error.evidence)}
    report.write_report(path, "kappafold.micro.report", "refused.html", force=force, **values)


def _profile_figure(measured: Measurement) -> Figure:
    axes, chart = axis_names(len(measured.shape)), report.new_figure(10, 3.2)
    plots, shown = chart.subplots(1, len(axes), sharey=True), list(measured.profiles)[:8]
    for axis, plot in enumerate(plots):
        lines = [plot.plot(100 * measured.profiles[label][axis])[0] for label in shown]
        plot.set(xlabel=f"{axes[axis]} (pixels)", ylim=(0, 100))
        plot.grid(alpha=0.3)
    plots[0].set_ylabel("fraction of the layer (%)")
    chart.legend(lines, map(sentences.phase_name, shown), loc="outside right upper", frameon=False)
    return chart
