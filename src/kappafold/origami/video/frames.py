"""Decoded frames as pictures of one instant, and the way up that their tags ask for."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from fractions import Fraction
from itertools import chain

import av.filter
import numpy as np

from kappafold._core.errors import InputError

# Colour matrices by their numbers in ITU-T H.273. FFmpeg's scaler converts only the first kind. The second,
# such as BT.2020 with constant luminance, have hues within a few degrees of plain BT.2020's.
_CONVERTED, _LIKE_BT2020, _BT2020 = (0, 1, 2, 4, 5, 6, 7, 9), (3, 10, 11, 12, 13, 14), 9


def convertible(frame: av.VideoFrame) -> av.VideoFrame:
    """`frame`, tagged with a colour matrix that FFmpeg can convert."""
    if frame.colorspace in _LIKE_BT2020:
        frame.colorspace = _BT2020
    elif frame.colorspace not in _CONVERTED:
        raise InputError("Its colours are stored as YCgCo or IPT, which is not read. Export it as BT.709.")
    return frame


def first_fields(frames: Iterable[av.VideoFrame]) -> Iterator[av.VideoFrame]:
    """Frames, in which an interlaced one is rebuilt from its earlier field: woven, a fast marker shows twice."""
    frames = iter(frames)
    for first in frames:
        if not first.interlaced_frame:
            yield first
            continue
        graph = _filtered(first, "bwdif", "mode=send_frame:deint=interlaced")
        for frame in chain([first], frames, [None]):
            graph.push(frame and frame.reformat(first.width, first.height, first.format.name))
            with suppress(av.BlockingIOError, av.EOFError):
                while True:
                    yield graph.vpull()


def display_turn(frame: av.VideoFrame) -> np.ndarray:
    """The quarter turn or mirroring in the frame's display matrix, as a matrix for (x, y)."""
    # Listing a frame's side data makes PyAV free the name of a PNG's colour profile twice, which ends the process.
    graph = _filtered(frame, "sidedata", "mode=delete:type=ICC_PROFILE")
    graph.push(frame)
    if (tag := graph.vpull().side_data.get("DISPLAYMATRIX")) is None:
        return np.eye(2)
    matrix = np.frombuffer(bytes(tag), np.int32).reshape(3, 3)[:2, :2].T.astype(float)
    kept = np.eye(2) if abs(matrix[0, 0]) >= abs(matrix[0, 1]) else 1 - np.eye(2)
    return kept * np.where(matrix < 0, -1.0, 1.0)


def _filtered(frame: av.VideoFrame, name: str, options: str) -> av.filter.Graph:
    """One of FFmpeg's filters, set up for frames like this one."""
    graph = av.filter.Graph()
    source = graph.add_buffer(None, frame.width, frame.height, frame.format, time_base=Fraction(1))
    graph.link_nodes(source, graph.add(name, options), graph.add("buffersink")).configure()
    return graph
