"""A summary of how well each marker was followed."""

from dataclasses import dataclass

import numpy as np

from kappafold._core.files import PathLike
from kappafold._core.notices import notices
from kappafold.origami.recording import Recording


@dataclass(frozen=True)
class Quality:
    """Lengths are in `unit`. The arrays have a value for each marker.

    Attributes:
        uneven_frames: Steps in time that are over 40% from the usual one, as where frames were dropped.
        seen: The share of the frames that show the marker.
        longest_gap_s: The longest time without it.
        motion: Its RMS distance from its mean position.
        largest_step: Its largest move between two frames. One far above its neighbours' suggests a mix-up.
        notes: What tracking or reading left out.
    """

    frames: int
    duration_s: float
    fps: float
    uneven_frames: int
    unit: str
    markers: tuple[str, ...]
    seen: np.ndarray
    longest_gap_s: np.ndarray
    motion: np.ndarray
    largest_step: np.ndarray
    notes: tuple[str, ...]


def quality(recording: Recording) -> Quality:
    """Summarise a recording, so that a marker that was lost or confused stands out."""
    time_s, points = recording.time_s, recording.positions
    seen = ~np.isnan(points).any(axis=2)
    edges_s = np.append(time_s, time_s[0] + recording.duration_s)
    gaps = (np.flatnonzero(np.diff(~frames, prepend=False, append=False)) for frames in seen.T)
    steps = np.linalg.norm(np.diff(points, axis=0), axis=2)
    return Quality(
        frames=len(time_s),
        duration_s=recording.duration_s,
        fps=recording.fps,
        uneven_frames=int((abs(np.diff(time_s) * recording.fps - 1) > 0.4).sum()),
        unit=recording.unit,
        markers=recording.markers,
        seen=seen.mean(axis=0),
        longest_gap_s=np.array([np.diff(edges_s[ends])[::2].max(initial=0.0) for ends in gaps]),
        motion=np.sqrt(np.ma.masked_invalid(points).var(axis=0).sum(axis=1).filled(np.nan)),
        largest_step=np.fmax.reduce(steps, axis=0, initial=np.nan),
        notes=_notes(recording),
    )


def log_notes(recording: Recording, file: PathLike) -> None:
    """Warn of what was left out when `file` was tracked or read."""
    for note in _notes(recording):
        notices.warning("%s: %s", file, note)


def _notes(recording: Recording) -> tuple[str, ...]:
    return tuple(note for step in recording.history for note in step.get("notes", ()))
