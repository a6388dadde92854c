"""`origami live`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from kappafold._core.tables import to_json
from kappafold.cli.groups import grouped
from kappafold.cli.origami import campaigns, inputs
from kappafold.cli.origami.readout import as_line, timeline_header, timeline_rows
from kappafold.cli.output import line

app = typer.Typer()
_SOURCE_HELP = (
    "A camera's number, a video or a recording to play, or - for rows of a table on standard input."
)


@app.command()
@grouped
def live(
    readout_file: Annotated[Path, Argument(metavar="READOUT", help="What `origami fit` wrote.")],
    source: Annotated[str, Argument(help=_SOURCE_HELP)],
    tracking: inputs.Tracking,
    exclude: campaigns.Exclude = (),
    camera_size: Annotated[
        str | None, Option(metavar="WxH", help="The size to ask a camera for: 1280x720.")
    ] = None,
    wait: Annotated[bool, Option(help="Play a file at its own rate, or else as fast as possible.")] = True,
    as_json: Annotated[
        bool, Option("--json", help="Print one JSON object for each estimate, a line each.")
    ] = False,
) -> None:
    """Print estimates as the samples arrive, until the source ends or Ctrl-C is pressed."""
    from kappafold.origami.live import live_estimates
    from kappafold.origami.readout.model import load_readout

    readout, doubted = load_readout(readout_file), False
    header, heading = timeline_header(readout), not as_json
    options = {"wait": wait, "exclude": exclude, "camera_size": camera_size, **tracking.given}
    for timeline in live_estimates(readout, source, **options):
        if timeline.unfamiliar and not doubted:
            name = f"From {timeline.time_s[0]:.2f} s, the signal"
            typer.echo(f"Warning: {readout.explain(name, timeline.unfamiliar)}", err=True)
        doubted, rows = bool(timeline.unfamiliar), timeline_rows(timeline)
        if as_json:
            lines = [
                to_json(
                    {
                        "time_s": row[0],
                        "values": dict(zip(timeline.values, row[1:-1], strict=True)),
                        "read_from": {name: sources[number] for name, sources in timeline.read_from.items()},
                        "unfamiliar": timeline.unfamiliar,
                    }
                )
                for number, row in enumerate(rows)
            ]
        else:
            lines = [line("", 0, header)] * heading + [as_line("", 0, row, header) for row in rows]
        typer.echo("\n".join(lines))
        heading = False
