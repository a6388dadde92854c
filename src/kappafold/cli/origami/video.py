"""`origami render` and `track`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from kappafold._core.errors import InputError
from kappafold.cli import options
from kappafold.cli.origami import inputs
from kappafold.cli.origami.summary import show_summary
from kappafold.cli.terminal import progress_bar

app = typer.Typer()


@app.command()
def render(
    recording: Annotated[Path, Argument(help="A simulated run, or any other recording.")],
    output: options.Output,
    truth: Annotated[
        Path | None, options.written(help="Also write the true positions, in pixels, to this file.")
    ] = None,
    size: Annotated[str, Option(metavar="WIDTHxHEIGHT", help="In pixels.")] = "1280x720",
    radius_px: Annotated[float, Option(help="Of the markers.")] = 7.0,
    colour: inputs.Colour = "green",
    noise: Annotated[float, Option(help="The sensor's noise, in 8-bit levels.")] = 0.0,
    blur: Annotated[float, Option(help="The share of each frame's time that the shutter is open.")] = 0.0,
    lighting: Annotated[float, Option(help="The share of the light lost to shadow and dimming.")] = 0.0,
    occlusion: Annotated[float, Option(help="The share of the width that a passing bar hides.")] = 0.0,
    strays: Annotated[int, Option(help="Objects of the markers' colour that drift past.")] = 0,
    view_mm: Annotated[
        str | None,
        Option(
            metavar="LEFT,BOTTOM,RIGHT,TOP",
            help="What the camera sees. Default: the sheet, with room to sag.",
        ),
    ] = None,
    fps: inputs.Fps = None,
    seed: options.Seed = 0,
    force: options.Force = False,
) -> None:
    """Turn a recording into a video whose truth is known."""
    from kappafold import origami
    from kappafold.origami.recording_files import checked_format

    if truth:
        checked_format(truth, None, force=force)
    with progress_bar() as progress:
        drawn = origami.render(
            origami.load(recording, fps=fps),
            output,
            size=_numbers(size.lower().replace("x", ","), "--size", "1280x720"),
            radius_px=radius_px,
            colour=colour,
            noise=noise,
            blur=blur,
            lighting=lighting,
            occlusion=occlusion,
            strays=strays,
            view_mm=None if view_mm is None else _numbers(view_mm, "--view-mm", "-50,-30,400,250"),
            seed=seed,
            force=force,
            progress=progress,
        )
    if truth:
        drawn.save(truth, force=force)
    typer.echo(f"{output}: {len(drawn.markers)} markers, {len(drawn.time_s)} frames")


@app.command()
def track(
    video: Annotated[Path, Argument(help="The video.")],
    output: options.OptionalOutput = None,
    markers: inputs.Markers = None,
    colour: inputs.Colour = "green",
    fps: inputs.Fps = None,
    crop: inputs.Crop = None,
    layout: Annotated[
        Path | None, Option(help="An earlier run's recording, whose marker names and frame this one gets.")
    ] = None,
    scale: inputs.Scale = None,
    reference: inputs.Reference = None,
    max_gap_s: inputs.FillGaps = 0.0,
    overlay: Annotated[
        Path | None, options.written(help="Draw the tracks on the video (.mp4) or one frame (.png).")
    ] = None,
    format: inputs.Format = None,
    json: options.Json = False,
    force: options.Force = False,
) -> None:
    """Follow the coloured markers of a video, and say how well each was seen."""
    from kappafold import origami
    from kappafold.origami.io.read_run import Preparation
    from kappafold.origami.recording_files import checked_format
    from kappafold.origami.video.overlay import check_overlay_path

    preparation = Preparation.checked(scale, reference, max_gap_s)
    if reference and not layout:
        raise InputError("--reference needs --layout, the earlier run whose camera position is to be kept.")
    if output:
        checked_format(output, format, force=force)
    if overlay:
        check_overlay_path(video, overlay, force=force)
    earlier = origami.load(layout) if layout else None
    with progress_bar() as progress:
        tracked = origami.track(
            video,
            markers=markers,
            colour=colour,
            fps=fps,
            crop=crop,
            layout=earlier,
            picture_folder=output.parent if output else None,
            progress=progress,
        )
        recording = preparation.apply(tracked, earlier, markers=markers, colour=colour, fps=fps, crop=crop)
        if output:
            recording.save(output, format=format, force=force)
        if overlay:
            origami.overlay(video, tracked, overlay, force=force, progress=progress)
    show_summary(video, recording, as_json=json)


def _numbers(text: str, option: str, example: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise InputError(f"{option} must be numbers such as {example}.") from None
