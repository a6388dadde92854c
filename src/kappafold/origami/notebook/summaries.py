"""Short summaries. The commands print some of the same tables."""

from collections.abc import Sequence
from math import isfinite
from typing import TYPE_CHECKING, Any

import numpy as np

from kappafold._core.digits import plus_minus, rounded
from kappafold._core.display import Summary, Table
from kappafold.origami.labels import BOOKKEEPING
from kappafold.origami.recording import Recording
from kappafold.origami.signals import Run, Signals
from kappafold.origami.summary import quality

if TYPE_CHECKING:
    from kappafold.origami.campaign import Campaign
    from kappafold.origami.readout.model import Prediction, Readout
    from kappafold.origami.readout.stream import Timeline
    from kappafold.origami.simulation.calibration.result import Calibration
    from kappafold.origami.simulation.sheet import Sheet
    from kappafold.origami.studies.reservoir.benchmark import Benchmark
    from kappafold.origami.studies.study import Study

_MOST_LISTED = 8


def sheet(found: "Sheet") -> Summary:
    (width, depth, height), paper = np.ptp(found.positions_mm, axis=0), found.paper
    facts = {
        "Size": f"{width:.0f} mm wide, {height:.0f} mm high and {depth:.0f} mm deep",
        "Paper": f"{paper.thickness_mm:g} mm thick, {paper.modulus_gpa:.3g} GPa, {paper.density_kg_m3:g} kg/m³",
        "Creases": f"{paper.crease_ratio:.3g} times as stiff as a facet",
        "Damping": f"{paper.damping_per_s:.3g} per second",
        "Clamped": _listed(found.clamped),
        "Places for payloads": _listed(list(found.places)),
    }
    headline = f"{len(found.markers)} vertices, {len(found.faces)} facets, {found.mass_g:.3g} g"
    return Summary(headline, facts, pictured=True)


def recording(run: Recording) -> Summary:
    found = quality(run)
    worst = found.seen.argmin()
    least = f", and {run.markers[worst]} only {found.seen[worst]:.1%}" * bool(np.ptp(found.seen))
    facts = {
        "Positions": f"{run.positions.shape[2]}D in {run.unit}, with {run.up} up",
        "Seen": f"{found.seen.mean():.1%} of the time{least}",
    }
    headline = f"{_counted(len(run.markers), 'marker')}, {_frames(run)}"
    return Summary(
        headline, facts | _origin(run), notes=found.notes, details=[marker_table(run)], pictured=True
    )


def marker_table(run: Recording) -> Table:
    found = quality(run)
    header = ["marker", "seen", "longest gap (s)", f"RMS motion ({run.unit})", f"largest step ({run.unit})"]
    cells = ("{}", "{:.1%}", "{:.2f}", "{:#.4g}", "{:#.4g}")
    columns = found.markers, found.seen, found.longest_gap_s, found.motion, found.largest_step
    return Table(header, [list(map(str.format, cells, row)) for row in zip(*columns, strict=True)])


def signals(run: Signals) -> Summary:
    values = np.ma.masked_invalid(run.values)
    columns = values.count(axis=0) / len(values), values.mean(axis=0), values.std(axis=0)
    rows = [
        [name, unit, f"{seen:.1%}", *([f"{mean:.4g}", f"{std:.3g}"] if seen else "--")]
        for name, unit, seen, mean, std in zip(run.names, run.units, *columns, strict=True)
    ]
    table = Table(["channel", "unit", "seen", "mean", "std"], rows)
    return Summary(f"{_counted(len(rows), 'channel')}, {_frames(run)}", _origin(run), [table], pictured=True)


def campaign(found: "Campaign") -> Summary:
    if not found:
        return Summary("no runs")
    first, (shortest, longest) = (
        found[0].signals(),
        np.percentile([run.duration_s for run in found], [0, 100]),
    )
    durations = " to ".join(dict.fromkeys([f"{shortest:.3g}", f"{longest:.3g}"]))
    rows = []
    for name, column in found.labels.items():
        levels = np.unique(column[column != ""] if column.dtype.kind == "U" else column[~np.isnan(column)])
        rows += [[name, str(len(levels)), _span(levels.tolist())]] * (name not in BOOKKEEPING)
    return Summary(
        f"{_counted(len(found), 'run')} of {durations} s",
        {"First run": f"{_counted(len(first.sensors), first.kind)}, {_frames(first)}"},
        [Table(["label", "distinct", "values"], rows)] * bool(rows),
    )


def readout(found: "Readout") -> Summary:
    setup = found.setup
    kind = "channel" if setup.axes == 1 else "marker"
    facts = {
        "Method": found.method,
        "Takes": f"{_counted(len(setup.chosen), kind)} at {setup.fps:.4g} frames a second",
        "Left out, as too often hidden": _listed(found.ignored),
    }
    return Summary(f"estimates {_listed(list(found.read_from))}", facts, [readout_table(found)], found.flaws)


def readout_table(found: "Readout") -> Table:
    rows = []
    for target, error in zip(found.targets, found.held_out_error.values(), strict=True):
        kind, score = ("classes", "{:.1%} wrong") if target.is_class else ("values", "RMSE {:.3g}")
        kind = "a series" if target.is_series else f"{len(target.levels)} {kind}"
        span, source = (
            f"{kind}, {_word(target.levels[0])} to {_word(target.levels[-1])}",
            found.read_from[target.name],
        )
        source = f"{len(found.series[target.name].weights)} {source}" if target.is_series else source
        rows.append([target.name, span, source, "not known" if error is None else score.format(error)])
    return Table(["label", "trained on", "read from", "error on held-out runs"], rows)


def prediction(found: "Prediction") -> Summary:
    def stated(name: str, value: Any) -> str:
        if np.ndim(value):
            return f"{name} for each of {len(value)} frames"
        std = found.std.get(name)
        return f"{name} = {plus_minus(value, std) if std else _word(value)}"

    facts = {
        "Error": any(found.std.values()) and "one standard uncertainty",
        "Read from": "; ".join(f"{name}: {source}" for name, source in found.read_from.items()),
        "Not seen": _listed(found.unseen),
    }
    headline = ", ".join(map(stated, found.values, found.values.values()))
    return Summary(headline + " (doubtful)" * bool(found.unfamiliar), facts, notes=_doubts(found))


def timeline(found: "Timeline") -> Summary:
    if not len(found):
        return Summary("no estimates")
    span = f"from {found.time_s[0]:.4g} to {found.time_s[-1]:.4g} s" + " (doubtful)" * bool(found.unfamiliar)
    headline = f"{_counted(len(found), 'estimate')} of {_listed(list(found.values))}, {span}"
    return Summary(headline, notes=_doubts(found), pictured=True)


def calibration(found: "Calibration") -> Summary:
    facts = {
        "Noise of the runs": f"{found.camera.noise_mm:.2g} mm",
        "Markers' offsets from the vertices": f"{found.offset_mm:.2g} mm",
    }
    headline = f"the simulation misses {_counted(len(found.drives), 'run')} by {found.residual_mm:.2g} mm RMS"
    return Summary(headline, facts, [parameter_table(found)])


def parameter_table(found: "Calibration") -> Table:
    rows = [
        [name, rounded(value, found.std[name]), rounded(found.std[name], found.std[name])]
        if isfinite(value)
        else [name, "far away", ""]
        for name, value in found.parameters.items()
    ]
    return Table(["", "fitted", "standard error"], rows)


def study(found: "Study") -> Summary:
    tested = [claim for claim in found.claims.values() if claim.reproduced is not None]
    rows = [[claim.statement, "yes" if claim.reproduced else "no", "yes" * claim.fitted] for claim in tested]
    return Summary(
        f"{found.about['runs']} {'simulated' if found.about['simulated'] else 'recorded'} runs",
        {"Tasks": ", ".join(found.tasks)},
        [Table(["The paper's claim", "reproduced", "rig fitted to it"], rows)] * bool(rows),
        [f"Skipped {name.replace('_', ' ')}: {reason}" for name, reason in found.skipped.items()],
        [task_table(found)],
    )


def task_table(found: "Study") -> Table:
    from kappafold._core.report import number

    rows = []
    for task in found.tasks.values():
        rows.append([task.title, "", "", ""])
        for score in task.scores:
            cells = (number(score.values.get(readout), ".3g") for readout in ("linear", "default", "pose"))
            rows.append([f"  {score.name}{f' ({score.unit})' if score.unit else ''}", *cells])
    return Table(["", "paper's readout", "default", "static pose"], rows)


def benchmark(scores: "Benchmark") -> Summary:
    headline = f"{_counted(len(scores.markers), 'sensor')}, {scores.samples} frames after the washout"
    return Summary(headline, {}, [score_table(scores, "lags of the drive")], benchmark_notes(scores))


def score_table(scores: "Benchmark", baseline: str) -> Table:
    rows = [
        [f"NARMA{task.order} error (NMSE)", f"{task.nmse:.3f}", f"{task.baseline_nmse:.3f}"]
        for task in scores.narma
        if task.nmse == task.nmse
    ]
    if scores.capacity and scores.baseline_capacity:
        both = (scores.capacity, scores.baseline_capacity)
        rows.append(["memory capacity", *(f"{each.memory:.2f}" for each in both)])
        for degree in range(1, len(scores.capacity.by_degree)):
            rows.append([f"capacity of degree {degree + 1}", *(f"{c.by_degree[degree]:.2f}" for c in both)])
        rows.append(["total capacity", *(f"{each.total:.2f} of {each.bound}" for each in both)])
    return Table(["", "reservoir", baseline], rows)


def benchmark_notes(scores: "Benchmark") -> list[str]:
    failed = [task.order for task in scores.narma if task.nmse != task.nmse]
    notes = [f"No NARMA{order}: with this drive its target blows up or stands still." for order in failed]
    notes += [f"No capacity: {scores.capacity_refused}"] * bool(scores.capacity_refused)
    for reason in dict.fromkeys(scores.left_out.values()):
        names = [name for name, why in scores.left_out.items() if why == reason]
        notes.append(f"Left out ({reason}): {', '.join(names)}")
    return notes


def _frames(run: Run) -> str:
    rate = f" in {run.duration_s:.4g} s, at {run.fps:.4g} a second" * (len(run.time_s) > 1)
    return _counted(len(run.time_s), "frame") + rate


def _origin(run: Run) -> dict[str, str]:
    steps = [str(step.get("step", "")) for step in run.history]
    return {"Drive": "recorded" * (run.drive is not None), "Made by": _listed(list(filter(None, steps)))}


def _doubts(found: Any) -> list[str]:
    return [f"Reason for doubt: {reason.rstrip('.')}." for reason in found.unfamiliar]


def _counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"


def _listed(names: Sequence[str]) -> str:
    more = len(names) - _MOST_LISTED
    return ", ".join(names[:_MOST_LISTED]) + f" and {more} more" * (more > 0)


def _span(levels: Sequence[Any]) -> str:
    words = list(map(_word, levels))
    return ", ".join(words) if len(words) <= _MOST_LISTED else f"{words[0]} to {words[-1]}"


def _word(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)
