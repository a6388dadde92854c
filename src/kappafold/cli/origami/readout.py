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
_LABELS_HELP = (
    "To estimate: columns of the sheet, or channels as series in time. "
    "Default: mass, position, frequency and amplitude, where they vary."
)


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
    use: Annotated[
        Names, lists.option(lists.names, "--use", help="Use only these markers or channels.")
    ] = (),
    exclude: campaigns.Exclude = (),
    taps: Annotated[
        int | None, Option(help="Frames that a series is read from. Default: cross-validated.")
    ] = None,
    ridge: Annotated[float | None, Option(help="The penalty for a series. Default: cross-validated.")] = None,
    drive: inputs.Drive = None,
    channels: campaigns.Channels = False,
    tracking: inputs.Tracking,
    cache: inputs.Cache = None,
    workers: options.Workers = None,
    as_json: options.Json = False,
    force: options.Force = False,
) -> None:
    """Train a readout on labelled runs, and store it."""
    from kappafold.origami.batch import labels_in, open_campaign, picked
    from kappafold.origami.training import fit

    with progress_bar() as progress:
        campaign = open_campaign(
            runs,
            **tracking.given,
            drive=drive,
            channels=channels,
            cache=cache,
            workers=workers,
            progress=progress,
        )
    campaign = picked(campaign, campaigns.wanted(where))
    taught, answers = labels_in(campaign, labels)
    readout = fit(
        campaign,
        taught,
        method=method,
        trim_s=trim_s or 0,
        window_s=window_s,
        markers=use or None,
        exclude=[*exclude, *answers],
        classes=classes,
        taps=taps,
        ridge=ridge,
    )
    readout.save(output, force=force)
    if as_json:
        shown = ("method", "targets", "read_from", "held_out_error", "flaws", "ignored", "window_s")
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
    exclude: campaigns.Exclude = (),
    as_json: options.Json = False,
    csv: options.Csv = None,
    force: options.Force = False,
) -> None:
    """Estimate the labels of new runs. Videos are tracked as the training videos were."""
    from kappafold.origami.batch import count_runs, estimate_files
    from kappafold.origami.readout.model import load_readout

    readout, total = load_readout(readout_file), count_runs(files)
    windows, names = windows or bool(readout.series), [target.name for target in readout.targets]
    stds = [f"{target.name}_std" for target in readout.targets if not target.is_class]
    header = timeline_header(readout) if windows else [*names, *stds, "unfamiliar", "unseen", "read_from"]
    width = max(len(str(file)) for file in files) + len(f", run {total}") * (total > len(files))
    heading = line("file", width, header)
    with progress_bar() as progress:
        results = estimate_files(
            readout, files, windows=windows, exclude=exclude, progress=progress, **tracking.given
        )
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
        rows = timeline_rows(result)
    else:
        sources = ", ".join(dict.fromkeys(result.read_from.values()))
        rows = [[*result.values.values(), *result.std.values(), doubted, " ".join(result.unseen), sources]]
    return Shown(vars(result), rows, "\n".join(as_line(name, width, row, header) for row in rows))


def timeline_header(readout: "Readout") -> list[str]:
    """The columns of `timeline_rows`."""
    return ["time_s", *(target.name for target in readout.targets), "unfamiliar"]


def timeline_rows(timeline: Any) -> list[list[Any]]:
    """A row for each estimate in a `Timeline`."""
    columns = (each.tolist() for each in (timeline.time_s, *timeline.values.values()))
    return [[*row, bool(timeline.unfamiliar)] for row in zip(*columns, strict=True)]


def as_line(name: str, width: int, row: Sequence[Any], header: Sequence[str]) -> str:
    """A row as the terminal shows it. Times keep their digits, however long a run lasts."""
    cells = (
        f"{value:.4f}" if title == "time_s" else _cell(value)
        for value, title in zip(row, header, strict=True)
    )
    return line(name, width, map(str.rjust, cells, map(len, header))).rstrip()


def _cell(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:.4g}" if isinstance(value, float) else "" if value is None else str(value)


def _show_fit(readout: "Readout") -> None:
    from kappafold.origami.notebook.summaries import readout_table

    show_table(**vars(readout_table(readout)))
    if readout.ignored:
        typer.echo(f"Left out, as too often hidden: {', '.join(readout.ignored)}.")
