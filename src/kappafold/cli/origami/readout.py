"""`origami fit` and `predict`."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from kappafold._core.errors import InputError
from kappafold._core.files import check_writable
from kappafold.cli import options
from kappafold.cli.groups import grouped
from kappafold.cli.origami import campaigns, inputs
from kappafold.cli.terminal import progress_bar, show_error, show_table

if TYPE_CHECKING:
    from kappafold.origami.readout.model import Readout
    from kappafold.origami.recording import Recording

app = typer.Typer()


@app.command()
@grouped
def fit(
    runs: Annotated[Path, Argument(help=campaigns.RUNS_HELP)],
    output: options.Output,
    tracking: inputs.Tracking,
    labels: Annotated[
        str | None,
        Option(
            "--labels",
            metavar="A,B",
            help="To estimate. Default: mass, position, frequency and amplitude, where they vary.",
        ),
    ] = None,
    classes: Annotated[
        str | None, Option("--classes", metavar="A,B", help="Labels whose numbers are names.")
    ] = None,
    method: Annotated[str, Option("--method", help="default, linear (the paper's) or pose.")] = "default",
    where: campaigns.Where = None,
    trim: campaigns.Trim = None,
    window_s: Annotated[
        float | None, Option("--window", metavar="SECONDS", help="Default: two periods of the slower runs.")
    ] = None,
    use: Annotated[str | None, Option("--use", metavar="A,B", help="Use only these markers.")] = None,
    cache: inputs.Cache = None,
    workers: options.Workers = None,
    force: options.Force = False,
) -> None:
    """Train a readout on labelled runs, and store it."""
    from kappafold.origami.preparation import settings_of
    from kappafold.origami.readout.fit import fit
    from kappafold.origami.studies.labels import labels_to_learn

    check_writable(output, force=force)
    trim_s: Any = campaigns.numbers(trim or "0", "--trim")
    with progress_bar() as progress:
        campaign = campaigns.open_campaign(
            runs, **tracking.given, cache=cache, workers=workers, progress=progress
        )
    campaign = campaigns.picked(campaign, where)
    readout = fit(
        campaign,
        labels_to_learn(campaign.labels, campaigns.names(labels)),
        method=method,
        trim_s=trim_s,
        window_s=window_s,
        markers=campaigns.names(use) or None,
        classes=campaigns.names(classes),
    )
    replace(readout, tracking=settings_of(campaign[0])).save(output, force=force)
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
    from kappafold._core.tables import to_json, write_csv
    from kappafold.origami.readout.stored import load_readout

    if csv:
        check_writable(csv, force=force)
    readout = load_readout(readout_file)
    settings = {"markers": len(readout.setup.markers), **readout.tracking, **tracking.given}
    rows, failed = [], False
    for file in files:
        try:
            for name, run in _runs_in(file, settings):
                result = _estimate(readout, name, run, windows=windows)
                rows += _rows(result)
                if as_json:
                    typer.echo(to_json(result))
        except InputError as error:
            show_error(error)
            failed = True
    if rows and csv:
        write_csv(csv, list(rows[0]), [list(row.values()) for row in rows], force=force)
    if rows and not as_json:
        shown = [name for name in rows[0] if any(row[name] not in (None, "") for row in rows)]
        show_table(shown, [[_cell(row[name]) for name in shown] for row in rows])
    if failed:
        raise typer.Exit(2)


def _runs_in(file: Path, tracking: dict[str, Any]) -> Iterator[tuple[str, "Recording"]]:
    from kappafold._core.stored import stored_kind
    from kappafold.origami.campaign import load_campaign
    from kappafold.origami.io.read_run import read_run

    if stored_kind(file) == "campaign":
        yield from ((f"{file}, run {number}", run) for number, run in enumerate(load_campaign(file), 1))
    else:
        with progress_bar() as progress:
            run = read_run(file, **tracking, progress=progress)
        yield str(file), run


def _estimate(readout: "Readout", name: str, run: "Recording", *, windows: bool) -> dict[str, Any]:
    try:
        result = readout.follow(run) if windows else readout.predict(run)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    if result.unfamiliar:
        typer.echo(f"Warning: {name} is unlike the training runs: {'; '.join(result.unfamiliar)}.", err=True)
    return {"file": name, **vars(result)}


def _rows(result: dict[str, Any]) -> list[dict[str, Any]]:
    """A table's rows: one for a run, or one for each window."""
    name, values, doubt = (
        {"file": result["file"]},
        result["values"],
        {"unfamiliar": bool(result["unfamiliar"])},
    )
    if "time_s" in result:
        table = {"time_s": result["time_s"], **values}
        return [
            name | dict(zip(table, row, strict=True)) | doubt for row in zip(*table.values(), strict=True)
        ]
    spread = {f"{label}_std": std for label, std in result["std"].items()}
    return [name | values | spread | doubt | {"unseen": " ".join(result["unseen"])}]


def _cell(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:.4g}" if isinstance(value, float) else "" if value is None else str(value)


def _show_fit(readout: "Readout") -> None:
    rows = []
    for target in readout.targets:
        error = readout.held_out_error[target.name]
        scored = (
            "not known" if error is None else f"{error:.1%} wrong" if target.is_class else f"RMSE {error:.3g}"
        )
        low, high = _cell(target.levels[0]), _cell(target.levels[-1])
        rows.append(
            [
                target.name,
                f"{len(target.levels)} {'classes' if target.is_class else 'values'}, {low} to {high}",
                scored,
            ]
        )
    show_table(["label", "trained on", "error on held-out runs"], rows)
    if readout.ignored:
        typer.echo(f"Left out, as too often hidden: {', '.join(readout.ignored)}.")
