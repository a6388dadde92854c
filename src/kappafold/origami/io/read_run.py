"""One laboratory run, from its file to a recording in the campaign's names, frame and unit."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from kappafold._core.errors import InputError
from kappafold._core.files import PathLike
from kappafold._core.progress import Progress, silent
from kappafold.origami.io.load import is_video, load
from kappafold.origami.processing import (
    Layout,
    fill_gaps,
    pose,
    remove_camera_shift,
    shares_pixels,
    to_millimetres,
)
from kappafold.origami.recording import Recording

Scale = str | tuple[str, str, float] | None
"""Two markers and the millimetres between them, as a tuple or as "m1,m7,240"."""


@dataclass(frozen=True)
class Preparation:
    """The steps that follow tracking or loading."""

    scale: tuple[str, str, float] | None
    reference: tuple[str, ...]
    max_gap_s: float

    @classmethod
    def checked(cls, scale: Scale, reference: str | Sequence[str] | None, max_gap_s: float) -> "Preparation":
        """The steps for options as a user gives them."""
        if not 0 <= max_gap_s < float("inf"):
            raise InputError(f"The longest gap to fill is {max_gap_s} s, and must be 0 or more.")
        return cls(
            None if scale is None else _checked_scale(scale), tuple(_parts(reference or ())), max_gap_s
        )

    def apply(self, recording: Recording, layout: Layout | None, **search: Any) -> Recording:
        """Run the steps against the first run's `layout`, and record them with the `search` that tracked it."""
        layout = recording if layout is None else layout
        places = pose(layout if shares_pixels(layout, recording) else recording)
        if list(places) != list(recording.markers):
            if set(places) != set(recording.markers):
                raise InputError(
                    f"It has the markers {', '.join(recording.markers)}, and the first run has {', '.join(places)}."
                )
            recording = recording.select(list(places))
        if self.reference:
            recording = remove_camera_shift(recording, layout, self.reference)
        if self.scale and (recording.unit == "px" or layout is recording):
            recording = to_millimetres(
                recording, between=self.scale[:2], distance_mm=self.scale[2], layout=layout
            )
        if self.max_gap_s:
            recording = fill_gaps(recording, self.max_gap_s)
        return recording.processed(
            {"step": "prepare", "settings": {**search, **asdict(self), "layout": places}}
        )


def read_run(
    path: PathLike,
    *,
    markers: int | None = None,
    colour: str | Sequence[int] = "green",
    fps: float | None = None,
    crop: str | Sequence[int] | None = None,
    scale: Scale = None,
    reference: str | Sequence[str] | None = None,
    max_gap_s: float = 0.0,
    layout: Layout | None = None,
    progress: Progress = silent,
) -> Recording:
    """Track a video or load any other file, and prepare it as `read_sheet` does each of its rows.

    `read_run(path, **settings_of(run))` treats a new file just as `run` was treated.
    """
    preparation = Preparation.checked(scale, reference, max_gap_s)
    if is_video(Path(path)):
        from kappafold.origami.video.track import track

        recording = track(
            path, markers=markers, colour=colour, fps=fps, crop=crop, layout=layout, progress=progress
        )
    else:
        recording = load(path, fps=fps)
    try:
        return preparation.apply(recording, layout, markers=markers, colour=colour, fps=fps, crop=crop)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def settings_of(recording: Recording) -> dict[str, Any]:
    """The keywords of `read_run` that made `recording`, fit for JSON. Empty for a run made in another way."""
    steps = [step for step in recording.history if step.get("step") == "prepare"]
    return dict(steps[-1]["settings"]) if steps else {}


def _parts(value: str | Sequence[Any]) -> list[Any]:
    return [part.strip() for part in value.split(",")] if isinstance(value, str) else list(value)


def _checked_scale(scale: str | Sequence[Any]) -> tuple[str, str, float]:
    try:
        first, second, distance_mm = _parts(scale)
        if 0 < float(distance_mm) < float("inf") and first != second:
            return first, second, float(distance_mm)
    except (TypeError, ValueError):
        pass
    raise InputError(f"The scale is {scale!r}, and must be two markers and their distance in mm: m1,m7,240.")
