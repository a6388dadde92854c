"""`origami fit` and `predict`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from kappafold._core.tables import to_json
from kappafold.cli import lists, options
from kappafold.cli.groups import grouped
from kappafold.cli.origami import campaigns, inputs
from kappafold.cli.output import Shown, deliver, line
from kappafold.cli.terminal import progress_bar, show_table

if TYPE_CHECKING:
    from kappafold.origami.readout.model import Readout

app = typer.Typer()
Names = Sequence[str]
_LABELS_HELP = "To estimate. Default: mass, position, frequency and amplitude, where they vary."


@app.command()
@grouped
def fit(
    runs: Annotated[Path, Argument(help=campaigns.RUNS_HELP)],
    output: options.Output,
    *,
    labels: Annotated[Names, lists.option(lists.names, "--labels", help=_LABELS_HELP)] = (),
    classes: Annotated[
        Names, lists.option(lists.names, "--classes", help="Labels whose numbers are names.")
    ] = (),
    method: Annotated[str, Option(help="default, linear (the paper's) or pose.")] = "default",
    where: campaigns.Where = None,
    trim_s: campaigns.Trim = None,
    window_s: Annotated[
        float | None, Option("--window", metavar="SECONDS", help="Default: two periods of the slower runs.")
    ] = None,
    use: Annotated[Names, lists.option(lists.names, "--use", help="Use only these markers.")] = (),
    tracking: inputs.Tracking,
    cache: inputs.Cache = None,
    workers: options.Workers = None,
    as_json: options.Json = False,
    force: options.Force = False,
) -> None:
    """Train a readout on labelled runs, and store it."""
    from kappafold.origami.batch import open_campaign, picked
    from kappafold.origami.labels import labels_to_learn
    from kappafold.origami.training import fit

    with progress_bar() as progress:
        campaign = open_campaign(runs, **tracking.given, cache=cache, workers=workers, progress=progress)
    campaign = picked(campaign, campaigns.wanted(where))
    taught = labels_to_learn(campaign.labels, labels)
    readout = fit(
        campaign,
        taught,
        method=method,
        trim_s=trim_s or 0,
        window_s=window_s,
        markers=use or None,
        classes=classes,
    )
    readout.save(output, force=force)
    if as_json:
        shown = ("method", "targets", "held_out_error", "flaws", "ignored", "window_s")
        typer.echo(
            to_json({"file": output, "runs": len(campaign)} | {key: getattr(readout, key) for key in shown})
        )
    else:
        _show_fit(readout)
        typer.echo(f"Wrote {output}, trained on {len(campaign)} runs.")


@app.command()
@grouped
def predict(
    readout_file: Annotated[Path, Argument(metavar="READOUT", help="What `origami fit` wrote.")],
    files: Annotated[list[Path], Argument(help="Videos, recordings or stored campaigns.")],
    tracking: inputs.Tracking,
    windows: Annotated[
        bool, Option("--windows", help="An estimate for each window, for a drive that changes.")
    ] = False,
    as_json: options.Json = False,
    csv: options.Csv = None,
    force: options.Force = False,
) -> None:
    """Estimate the labels of new runs. Videos are tracked as the training videos were."""
    from kappafold.origami.batch import count_runs, estimate_files
    from kappafold.origami.readout.model import load_readout

    readout, total = load_readout(readout_file), count_runs(files)
    names = [target.name for target in readout.targets]
    stds = [f"{target.name}_std" for target in readout.targets if not target.is_class]
    header = ["time_s", *names, "unfamiliar"] if windows else [*names, *stds, "unfamiliar", "unseen"]
    width = max(len(str(file)) for file in files) + len(f", run {total}") * (total > len(files))
    heading = line("file", width, header)
    with progress_bar() as progress:
        results = estimate_files(readout, files, windows=windows, progress=progress, **tracking.given)
        outcomes = ((name, _shown(readout, name, result, width, header)) for name, result in results)
        deliver(outcomes, total, as_json=as_json, csv=csv, force=force, header=header, heading=heading)


def _shown(
    readout: "Readout", name: str, result: Any, width: int, header: Sequence[str]
) -> Shown | Exception:
    """A `Prediction` as one row, and a `Timeline` as a row for each window."""
    if isinstance(result, Exception):
        return result
    if doubted := bool(result.unfamiliar):
        typer.echo(f"Warning: {readout.explain(name, result.unfamiliar)}", err=True)
    if hasattr(result, "time_s"):
        rows = [[*row, doubted] for row in zip(result.time_s, *result.values.values(), strict=True)]
    else:
        rows = [[*result.values.values(), *result.std.values(), doubted, " ".join(result.unseen)]]
    lines = (line(name, width, map(str.rjust, map(_cell, row), map(len, header))) for row in rows)
    return Shown(vars(result), rows, "\n".join(map(str.rstrip, lines)))


def _cell(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:.4g}" if isinstance(value, float) else "" if value is None else str(value)


def _show_fit(readout: "Readout") -> None:
    rows = []
    for target, error in zip(readout.targets, readout.held_out_error.values(), strict=True):
        kind, score = ("classes", "{:.1%} wrong") if target.is_class else ("values", "RMSE {:.3g}")
        span = f"{len(target.levels)} {kind}, {_cell(target.levels[0])} to {_cell(target.levels[-1])}"
        rows.append([target.name, span, "not known" if error is None else score.format(error)])
    show_table(["label", "trained on", "error on held-out runs"], rows)
    if readout.ignored:
        typer.echo(f"Left out, as too often hidden: {', '.join(readout.ignored)}.")
