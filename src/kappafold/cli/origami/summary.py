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
    from kappafold.origami.notebook.summaries import marker_table
    from kappafold.origami.summary import quality

    summary = quality(recording)
    if as_json:
        typer.echo(to_json({"file": file, **asdict(summary)}))
        return
    count = len(summary.markers)
    uneven = f" ({summary.uneven_frames} uneven steps)" * bool(summary.uneven_frames)
    typer.echo(
        f"{file}: {count} marker{'s' * (count > 1)}, {summary.frames} frames, {summary.duration_s:.2f} s at "
        f"{summary.fps:.2f} frames a second{uneven}, seen {summary.seen.mean():.1%} of the time"
    )
    show_table(**vars(marker_table(recording)))
