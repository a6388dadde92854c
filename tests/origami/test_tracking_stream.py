"""Tracking frame by frame."""

import gc
import sys
import tracemalloc
from fractions import Fraction

import numpy as np
import pytest

from kappafold import origami
from kappafold.origami.video.decode import VideoFile, open_video
from kappafold.origami.video.search import Search
from kappafold.origami.video.stream import OPENING_FRAMES, track_frames
from tests.origami.footage import film, grid, shaken, small_video


def streamed(path, layout=None, **options):
    with open_video(VideoFile(path)) as video:
        parts = list(track_frames(video, Search(**options), layout))
    assert [len(part.time_s) for part in parts] == [OPENING_FRAMES] + [1] * (len(parts) - 1)
    time_s, positions = (
        np.concatenate([getattr(part, of) for part in parts]) for of in ("time_s", "positions")
    )
    drive = None if parts[0].drive is None else np.concatenate([part.drive for part in parts])
    return origami.Recording(time_s, positions, parts[-1].markers, "px", drive=drive)


def test_a_stream_gives_the_positions_of_track(tmp_path):
    motion = shaken(frames=80, frequency_hz=6, amplitude=25)
    points = np.concatenate([motion.positions, np.full((80, 1, 2), 30.0)], axis=1)
    points[40:50, :4] = points[60:63] = np.nan
    small_video(origami.Recording(motion.time_s, points, unit="px"), path := tmp_path / "run.mp4", blur=0.2)
    layout = origami.Recording([0], [[(30, 30), *grid()[::-1]]], list("abcdefghijklm"), "px")
    whole, live = origami.track(path, layout=layout), streamed(path, layout, markers=13)
    assert live.markers == whole.markers == layout.markers
    np.testing.assert_array_equal(live.positions, whole.positions)
    np.testing.assert_array_equal(np.isnan(live.positions).sum(), np.isnan(points).sum())


def test_markers_that_pass_each_other_keep_their_names(tmp_path):
    motion, done = shaken(frames=70), np.clip(np.arange(70) / 20 - 2, 0, 1)
    detour = np.stack([44 * done, 15 * np.sin(np.pi * done)], axis=1)
    points = motion.positions + detour[:, None] * (np.eye(12)[5] - np.eye(12)[6])[:, None]
    small_video(origami.Recording(motion.time_s, points, unit="px"), tmp_path / "run.mp4")
    np.testing.assert_allclose(streamed(tmp_path / "run.mp4").positions, points, atol=0.5)


@pytest.mark.parametrize(
    ("name", "fps"), [("run.mp4", None), ("run.mp4", 240), ("run.avi", None), ("run.h264", 50)]
)
def test_a_stream_gives_the_times_of_track(tmp_path, name, fps):
    frames = np.arange(36) + 2 * (np.arange(36) > 32) * name.endswith("mp4")
    run = origami.Recording(frames / 25, shaken(grid(1, 2), frames=36).positions)
    path = film(run, tmp_path / name, tick=Fraction(1, 25), options={"preset": "veryfast"})
    np.testing.assert_allclose(streamed(path, fps=fps).time_s, frames / (fps or 25), atol=1e-9)


def test_memory_stays_constant(tmp_path):
    small_video(shaken(grid(1, 2, 20, (20, 20)), frames=500), tmp_path / "run.mp4", size=(64, 48))
    held = []
    with open_video(VideoFile(tmp_path / "run.mp4")) as video:
        for count, _ in enumerate(track_frames(video, Search())):
            if count == 1:
                tracemalloc.start()
            elif count in (200, 460):
                gc.collect()
                sys._clear_type_cache()
                held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert held[1] - held[0] < 260 * 8
