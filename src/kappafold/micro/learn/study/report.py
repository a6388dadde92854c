"""The study as tables and as one page."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from kappafold._core.files import PathLike
from kappafold._core.report import new_figure, write_report
from kappafold.micro.learn.mining.report import trial_table
from kappafold.micro.learn.study.result import Study
from kappafold.micro.learn.study.tradeoff import CONTRASTS
from kappafold.micro.learn.tables import contrast_table, error_table, percent
from kappafold.micro.report.tables import Table

_ITERATIONS = {"two-point": "two-point only", "bands": "plus bands", "all": "plus all 37"}
_PLAIN = FuncFormatter(lambda value, _: f"{value:g}")


def finding(study: Study) -> str:
    """The main figures, beside the paper's."""
    return (
        f"On {study.size.test_images:,} unseen generated images the hybrid's pooled error is "
        f"{percent(study.models['hybrid'].pooled)} at R = 5 (paper: under 1%), and the variable-contrast model's "
        f"is {percent(study.by_contrast[100].pooled)} at R = 100 (paper: 12%). The 37 new descriptors remove "
        f"{study.removed_by_features:.0%} of the Bayesian network's error (paper: about a third)."
    )


def study_tables(study: Study) -> dict[str, Table]:
    """Every table of the report, by section."""
    models = error_table("model at R = 5", study.models)
    single = [percent(errors.pooled) for errors in study.single_view.values()]
    consistency = [
        [name, *map(percent, (each.shifted, each.turned, *each.by_quarter_turn))]
        for name, each in study.consistency.items()
    ]
    turns = [f"error at {degrees} deg" for degrees in (0, 90, 180, 270)]
    tradeoffs = [
        [
            each.method,
            f"{each.contrast:g}",
            f"{each.time_ms:.3g}",
            percent(each.errors.pooled),
            percent(each.errors.rms),
        ]
        for each in study.tradeoffs
    ]
    return {
        "mining": trial_table({_ITERATIONS[name]: trial for name, trial in study.mining.items()}),
        "models": Table(
            [*models.header, "pooled, one view"],
            [[*row, cell] for row, cell in zip(models.rows, single, strict=True)],
        ),
        "consistency": Table(["one view", "scatter, shifted", "scatter, turned", *turns], consistency),
        "contrasts": contrast_table(study.by_contrast, study.by_contrast.values()),
        "tradeoffs": Table(
            ["method", "contrast", "ms an image", "pooled error", "per-sample RMS"], tradeoffs
        ),
    }


def write_study_report(path: PathLike, study: Study, *, force: bool = False) -> None:
    """Write the study as one HTML file."""
    figures = {
        "mining": _mining(study),
        "models": _models(study),
        "sweep": _sweep(study),
        "tradeoffs": _tradeoffs(study),
    }
    values = {"study": study, "finding": finding(study), "tables": study_tables(study), "figures": figures}
    write_report(path, "kappafold.micro.learn", "study.html", force=force, **values)


def _mining(study: Study) -> Figure:
    figure = new_figure(9.6, 3.4)
    panels = figure.subplots(1, len(study.mining), sharex=True, sharey=True)
    for axes, (name, trial) in zip(panels, study.mining.items(), strict=True):
        axes.loglog(100 * trial.uncertainties, 100 * trial.errors, ".", alpha=0.3, markersize=4)
        axes.set(title=f"{_ITERATIONS[name]}: {percent(trial.pooled.mean())}", xlabel="uncertainty (%)")
        _plain_axes(axes)
    panels[0].set_ylabel("relative error (%)")
    return figure


def _models(study: Study) -> Figure:
    figure = new_figure(7.5, 2.8)
    axes = figure.subplots()
    pooled = [errors.pooled for errors in study.models.values()]
    axes.bar_label(
        axes.barh(list(study.models), [100 * each for each in pooled]), list(map(percent, pooled)), padding=3
    )
    axes.set(xlabel="pooled error at R = 5 (%)", xlim=(0, 115 * max(pooled)))
    axes.invert_yaxis()
    return figure


def _sweep(study: Study) -> Figure:
    figure = new_figure(5.2, 3.6)
    axes = figure.subplots()
    for measure, label in (("pooled", "pooled"), ("rms", "per-sample RMS")):
        errors = [100 * getattr(each, measure) for each in study.sweep.values()]
        trained = [list(study.sweep).index(int(contrast)) for contrast in study.by_contrast]
        axes.plot(list(study.sweep), errors, marker="o", markevery=trained, label=label)
    axes.set(xlabel="contrast R", ylabel="relative error (%)", ylim=(0, None))
    axes.grid(alpha=0.3)
    axes.legend()
    return figure


def _tradeoffs(study: Study) -> Figure:
    figure = new_figure(9.6, 4.0)
    methods = list(dict.fromkeys(each.method for each in study.tradeoffs))
    panels = dict(zip(CONTRASTS, figure.subplots(1, len(CONTRASTS), sharex=True, sharey=True), strict=True))
    marks = {}
    for each in study.tradeoffs:
        place = methods.index(each.method)
        style = {"marker": "osD^v<>P*X"[place], "color": f"C{place}", "markersize": 8, "linestyle": ""}
        (marks[each.method],) = panels[each.contrast].loglog(each.time_ms, 100 * each.errors.pooled, **style)
    for contrast, axes in panels.items():
        axes.set(title=f"R = {contrast:g}", xlabel="time on one core (ms an image)")
        _plain_axes(axes)
    panels[CONTRASTS[0]].set_ylabel("pooled error (%)")
    figure.legend(marks.values(), marks, loc="outside right center")
    return figure


def _plain_axes(axes: Axes) -> None:
    for axis in (axes.xaxis, axes.yaxis):
        low, high = axis.get_view_interval()
        axis.set_major_locator(LogLocator(subs=(1,) if high > 200 * low else (1, 2, 5)))
        axis.set_major_formatter(_PLAIN)
        axis.set_minor_formatter(NullFormatter())
    axes.grid(alpha=0.3)
