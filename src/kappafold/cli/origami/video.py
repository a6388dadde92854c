"""`origami render` and `track`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from kappafold._core.errors import InputError
from kappafold.cli import lists, options
from kappafold.cli.groups import grouped
from kappafold.cli.origami import inputs
from kappafold.cli.origami.summary import show_summary
from kappafold.cli.terminal import progress_bar

app = typer.Typer()


@dataclass(frozen=True)
class Scene:
    """The keywords of `origami.render` that say what is filmed."""

    size: Annotated[Sequence[float], lists.option(lists.sides, metavar="WxH", help="In pixels.")] = (
        1280,
        720,
    )
    radius_px: Annotated[float, Option(help="Of the markers.")] = 7.0
    colour: Annotated[str, Option("--colour", "--color", help="Of the markers, as for track.")] = "green"
    noise: Annotated[float, Option("--grain", help="The sensor's noise, in 8-bit levels.")] = 0.0
    blur: Annotated[float, Option(help="The share of each frame's time that the shutter is open.")] = 0.0
    lighting: Annotated[float, Option(help="The share of the light lost to shadow and dimming.")] = 0.0
    occlusion: Annotated[float, Option(help="The share of the width that a passing bar hides.")] = 0.0
    strays: Annotated[int, Option(help="Objects of the markers' colour that drift past.")] = 0
    view_mm: Annotated[
        Sequence[float] | None,
        lists.option(
            lists.numbers, metavar="LEFT,BOTTOM,RIGHT,TOP", help="Default: the sheet, with room to sag."
        ),
    ] = None
    seed: options.Seed = 0


@app.command()
@grouped
def render(
    recording: Annotated[Path, Argument(help="A simulated run, or any other recording.")],
    output: options.Output,
    scene: Scene,
    truth: Annotated[Path | None, options.written(help="Also write the true positions, in pixels.")] = None,
    fps: inputs.Fps = None,
    force: options.Force = False,
) -> None:
    """Turn a recording into a video whose truth is known."""
    from kappafold import origami
    from kappafold.origami.recording_files import checked_format

    if truth:
        checked_format(truth, None, force=force)
    run = origami.load(recording, fps=fps)
    with progress_bar() as progress:
        drawn = origami.render(run, output, **vars(scene), force=force, progress=progress)
    if truth:
        drawn.save(truth, force=force)
    typer.echo(f"{output}: {len(drawn.markers)} markers, {len(drawn.time_s)} frames")


@app.command()
@grouped
def track(
    video: Annotated[Path, Argument(help="The video.")],
    tracking: inputs.Tracking,
    output: options.OptionalOutput = None,
    layout: Annotated[
        Path | None, Option(help="An earlier run's recording, whose marker names and frame this one gets.")
    ] = None,
    overlay: Annotated[
        Path | None, options.written(help="Draw the tracks on the video (.mp4) or one frame (.png).")
    ] = None,
    format: inputs.Format = None,
    json: options.Json = False,
    force: options.Force = False,
) -> None:
    """Follow a video's coloured markers, or whatever lies at --points, and say how well each was seen."""
    from kappafold import origami
    from kappafold.origami.preparation import Preparation
    from kappafold.origami.recording_files import checked_format
    from kappafold.origami.video.overlay import check_overlay_path

    preparation = Preparation(**tracking.given)
    if tracking.reference and not layout:
        raise InputError("--reference needs --layout, the earlier run whose camera position is to be kept.")
    if output:
        checked_format(output, format, force=force)
    if overlay:
        check_overlay_path(overlay, force=force)
    earlier, folder = origami.load(layout) if layout else None, output.parent if output else None
    with progress_bar() as progress:
        run = origami.track(
            video, **preparation.search, layout=earlier, picture_folder=folder, progress=progress
        )
        prepared = preparation.apply(run, earlier)
        if output:
            prepared.save(output, format=format, force=force)
        if overlay:
            origami.overlay(video, run, overlay, force=force, progress=progress)
    show_summary(video, prepared, as_json=json)
