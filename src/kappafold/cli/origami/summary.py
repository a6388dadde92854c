"""The quality summary that `track` and `convert` print."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from kappafold._core.tables import to_json
from kappafold.cli.terminal import show_table

if TYPE_CHECKING:
    from kappafold.origami.recording import Recording


def show_summary(file: Path, recording: "Recording", *, as_json: bool) -> None:
    """Print a line on the whole recording, and a row for each marker."""
    from kappafold.origami.summary import quality

    summary = quality(recording)
    if as_json:
        typer.echo(to_json({"file": file, **asdict(summary)}))
        return
    count, unit = len(summary.markers), summary.unit
    uneven = f" ({summary.uneven_frames} uneven steps)" * bool(summary.uneven_frames)
    typer.echo(
        f"{file}: {count} marker{'s' * (count > 1)}, {summary.frames} frames, {summary.duration_s:.2f} s at "
        f"{summary.fps:.2f} frames a second{uneven}, seen {summary.seen.mean():.1%} of the time"
    )
    header = ["marker", "seen", "longest gap (s)", f"RMS motion ({unit})", f"largest step ({unit})"]
    cells = ("{}", "{:.1%}", "{:.2f}", "{:#.4g}", "{:#.4g}")
    columns = summary.markers, summary.seen, summary.longest_gap_s, summary.motion, summary.largest_step
    show_table(header, (list(map(str.format, cells, row)) for row in zip(*columns, strict=True)))
