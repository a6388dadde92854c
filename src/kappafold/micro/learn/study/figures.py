"""The study's plots."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from kappafold._core.report import new_figure
from kappafold.micro.learn.study.result import ITERATIONS, TITLES, Study
from kappafold.micro.learn.study.tradeoff import CONTRASTS
from kappafold.micro.learn.tables import percent

_PLAIN = FuncFormatter(lambda value, _: f"{value:g}")


def study_figures(study: Study) -> dict[str, Figure]:
    """The report's plots by section."""
    return {
        "mining": _mining(study),
        "models": _models(study),
        "sweep": _sweep(study),
        "tradeoffs": _tradeoffs(study),
    }


def _mining(study: Study) -> Figure:
    figure = new_figure(9.6, 3.4)
    panels = figure.subplots(1, len(study.mining), sharex=True, sharey=True)
    for axes, (name, trial) in zip(panels, study.mining.items(), strict=True):
        axes.loglog(100 * trial.uncertainties, 100 * trial.errors, ".", alpha=0.3, markersize=4)
        axes.set(title=f"{ITERATIONS[name]}: {percent(trial.pooled.mean())}", xlabel="uncertainty (%)")
        _plain_axes(axes)
    panels[0].set_ylabel("relative error (%)")
    return figure


def _models(study: Study) -> Figure:
    figure = new_figure(7.5, 2.1 + len(study.networks))
    axes, height = figure.subplots(), 0.8 / len(study.networks)
    for place, (network, scores) in enumerate(study.networks.items()):
        pooled = np.array([each.views.pooled for each in scores.models.values()])
        rows = np.arange(len(pooled)) - 0.4 + (place + 0.5) * height
        bars = axes.barh(rows, 100 * pooled, height, label=TITLES[network], log=True)
        axes.bar_label(bars, list(map(percent, pooled)), padding=3)
    axes.set_yticks(range(len(scores.models)), scores.models)
    low, high = axes.get_xlim()
    axes.set(xlabel="pooled error at R = 5 (%)", xlim=(low / 2, 1.5 * high))
    _plain_ticks(axes.xaxis)
    axes.invert_yaxis()
    figure.legend(loc="outside upper right", ncols=2)
    return figure


def _sweep(study: Study) -> Figure:
    figure = new_figure(7.0, 3.6)
    axes = figure.subplots()
    for place, (network, scores) in enumerate(study.networks.items()):
        trained = [list(scores.sweep).index(int(contrast)) for contrast in scores.by_contrast]
        for measure, label, line in (("pooled", "pooled", "o-"), ("rms", "per-sample RMS", "o--")):
            errors = [100 * getattr(each.views, measure) for each in scores.sweep.values()]
            title = f"{TITLES[network]}, {label}"
            axes.plot(list(scores.sweep), errors, line, color=f"C{place}", markevery=trained, label=title)
    axes.set(xlabel="contrast R", ylabel="relative error (%)", ylim=(0, None))
    axes.grid(alpha=0.3)
    axes.legend(handlelength=4)
    return figure


def _tradeoffs(study: Study) -> Figure:
    figure = new_figure(9.6, 4.0)
    methods = list(dict.fromkeys(each.method for each in study.tradeoffs))
    panels = dict(zip(CONTRASTS, figure.subplots(1, len(CONTRASTS), sharex=True, sharey=True), strict=True))
    marks = {}
    for each in study.tradeoffs:
        place = methods.index(each.method)
        style = {"marker": "osD^v<>P*Xph"[place], "color": f"C{place}", "markersize": 8, "linestyle": ""}
        (marks[each.method],) = panels[each.contrast].loglog(each.time_ms, 100 * each.errors.pooled, **style)
    for contrast, axes in panels.items():
        axes.set(title=f"R = {contrast:g}", xlabel="time on one core (ms an image)")
        _plain_axes(axes)
    panels[CONTRASTS[0]].set_ylabel("pooled error (%)")
    figure.legend(marks.values(), marks, loc="outside right center")
    return figure


def _plain_axes(axes: Axes) -> None:
    _plain_ticks(axes.xaxis)
    _plain_ticks(axes.yaxis)
    axes.grid(alpha=0.3)


def _plain_ticks(axis: Axis) -> None:
    low, high = axis.get_view_interval()
    axis.set_major_locator(LogLocator(subs=(1,) if high > 200 * low else (1, 2, 5)))
    axis.set_major_formatter(_PLAIN)
    axis.set_minor_formatter(NullFormatter())
