"""`origami benchmark`."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from kappafold._core.tables import to_json
from kappafold.cli import lists, options
from kappafold.cli.groups import grouped
from kappafold.cli.origami import campaigns, inputs
from kappafold.cli.terminal import show_table

if TYPE_CHECKING:
    from kappafold.origami.studies.reservoir.benchmark import Benchmark

app = typer.Typer()


@dataclass(frozen=True)
class Protocol:
    """The options of `origami.benchmark`."""

    orders: Annotated[Sequence[float], lists.option(lists.numbers, "--narma", help="NARMA's orders.")] = (
        2,
        5,
        10,
    )
    washout: Annotated[float, Option(help="The share of the start to drop.")] = 0.2
    test_share: Annotated[float, Option(help="The share of the rest that NARMA is scored on.")] = 0.2
    baseline_lags: Annotated[int, Option(help="How many samples of the drive the baseline sees.")] = 10
    max_lag: Annotated[int, Option(help="How many samples capacity looks back.")] = 50
    max_degree: Annotated[int, Option(help="The highest degree of capacity's targets.")] = 3
    stride: Annotated[int, Option(help="Use every Nth frame, if each value of the drive lasts N.")] = 1


@app.command()
@grouped
def benchmark(
    files: Annotated[list[Path], typer.Argument(help="Recordings that hold a drive signal.")],
    protocol: Protocol,
    shaker_log: Annotated[Path | None, Option(help="A table of time_s and the drive signal.")] = None,
    log_offset_s: Annotated[float, Option("--log-offset", help="The run's time at the log's 0, in s.")] = 0.0,
    drive: inputs.Drive = None,
    fps: inputs.Fps = None,
    variable: inputs.Variable = None,
    channels: campaigns.Channels = False,
    exclude: campaigns.Exclude = (),
    json: options.Json = False,
) -> None:
    """Score recordings as reservoirs: NARMA, memory capacity and information processing capacity."""
    from kappafold import origami
    from kappafold.origami.io.load import load_run
    from kappafold.origami.io.raw import Options

    for file in files:
        recording = load_run(file, Options(fps, variable=variable, drive=drive, channels=channels))
        if shaker_log:
            from kappafold.origami.io.shaker_log import read_log, with_drive

            recording = with_drive(recording, read_log(shaker_log), log_offset_s, shaker_log.name)
        scores = origami.benchmark(recording, **vars(protocol), exclude=exclude)
        if json:
            typer.echo(to_json({"file": file, **asdict(scores)}))
        else:
            _show(file, scores, protocol.baseline_lags, recording.signals().kind)


def _show(file: Path, scores: "Benchmark", baseline_lags: int, kind: str) -> None:
    from kappafold.origami.notebook.summaries import benchmark_notes, score_table

    typer.echo(f"{file}: {len(scores.markers)} {kind}s, {scores.samples} frames after the washout")
    show_table(**vars(score_table(scores, f"{baseline_lags} lags of the drive")))
    for note in benchmark_notes(scores):
        typer.echo(note)
