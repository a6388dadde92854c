"""How a run is tracked, named, scaled and filled, so that later runs can be treated alike."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from kappafold._core.errors import InputError
from kappafold.origami import processing
from kappafold.origami.recording import Recording
from kappafold.origami.signals import Run
from kappafold.origami.video.search import Search

Scale = str | tuple[str, str, float] | None
"""Two markers and the millimetres between them, as a tuple or as "m1,m7,240"."""


@dataclass(frozen=True)
class Preparation(Search):
    """A search, and the steps that follow tracking or loading. `read_sheet` describes the options."""

    scale: Any = None
    reference: Any = None
    max_gap_s: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 <= self.max_gap_s < float("inf"):
            raise InputError(f"The longest gap to fill is {self.max_gap_s} s, and must be 0 or more.")
        scale = None if self.scale is None else _checked_scale(self.scale)
        vars(self).update(scale=scale, reference=_parts(self.reference or ()))

    @property
    def search(self) -> dict[str, Any]:
        """The keywords for `track`."""
        return {name: getattr(self, name) for name in Search.__dataclass_fields__}

    def apply(self, recording: Recording, layout: processing.Layout | None = None) -> Recording:
        """`recording` in the marker order, camera position and scale of the first run's `layout`."""
        layout = recording if layout is None else layout
        places = processing.pose(layout if processing.shares_pixels(layout, recording) else recording)
        if set(places) != set(recording.markers):
            raise InputError(
                f"It has the markers {', '.join(recording.markers)}, and the first run has {', '.join(places)}."
            )
        if tuple(places) != recording.markers:
            recording = recording.select(list(places))
        moved = recording.unit == "mm" and settings_of(recording).get("reference")
        if self.reference and not moved:
            recording = processing.remove_camera_shift(recording, layout, self.reference)
        if self.scale and (recording.unit == "px" or layout is recording):
            *ends, distance_mm = self.scale
            recording = processing.to_millimetres(
                recording, between=ends, distance_mm=distance_mm, layout=layout
            )
        if self.max_gap_s:
            recording = processing.fill_gaps(recording, self.max_gap_s)
        usual = asdict(Preparation())
        chosen = {name: value for name, value in asdict(self).items() if value != usual[name]}
        return recording.processed({"step": "prepare", "settings": chosen | {"layout": places}})


def settings_of(recording: Run) -> dict[str, Any]:
    """The keywords of `read_run` that treat another file as `recording` was treated, fit for JSON.

    Each step in the history keeps its own under "settings". A run without any, such as a simulated one, gives {}.
    """
    settings = processing.used_settings(recording)
    return settings and asdict(Preparation()) | settings


def _parts(value: str | Sequence[Any]) -> tuple[Any, ...]:
    return tuple(map(str.strip, value.split(",")) if isinstance(value, str) else value)


def _checked_scale(scale: str | Sequence[Any]) -> tuple[str, str, float]:
    try:
        first, second, distance_mm = _parts(scale)
        if 0 < float(distance_mm) < float("inf") and first != second:
            return first, second, float(distance_mm)
    except (TypeError, ValueError):
        pass
    raise InputError(f"The scale is {scale!r}, and must be two markers and their distance in mm: m1,m7,240.")
