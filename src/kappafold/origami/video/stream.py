"""Tracking frame by frame, in constant memory, for a camera or a video that is still playing."""

from collections.abc import Iterator

import numpy as np

from kappafold.origami.processing import Layout
from kappafold.origami.recording import Recording
from kappafold.origami.video.decode import Video
from kappafold.origami.video.refusal import MarkerCountError
from kappafold.origami.video.search import Search
from kappafold.origami.video.track import Tracker, as_pictured, order_in_layout

OPENING_FRAMES = 30


def track_frames(video: Video, search: Search, layout: Layout | None = None) -> Iterator[Recording]:
    """Yield the first `OPENING_FRAMES` as one recording, in which the markers are found and named, then each frame.

    The names, times, positions and drive are those that `track` gives for the same frames.
    """
    try:
        tracker, frames = Tracker(video, search), iter(video)
        for _, frame in zip(range(OPENING_FRAMES), frames, strict=False):
            tracker.add(frame)
        opening = tracker.recording()
    except MarkerCountError as error:
        raise error.saved(video.path, None) from None
    order, names = np.arange(len(opening.markers)), opening.markers
    if layout is not None:
        places = as_pictured(layout)
        order, names = order_in_layout(opening, places, video.path), tuple(places)
    yield Recording(
        opening.time_s, opening.positions[:, order], names, "px", drive=opening.drive, history=opening.history
    )
    for frame, time_s in zip(frames, video.later_times(opening.time_s, search.fps), strict=False):
        positions, drive = tracker.follow(frame)
        yield Recording([time_s], positions[None, order], names, "px", drive=drive)
