"""A frame as the arrays that the decoder filled. Converting it to RGB would cost as much as decoding it."""

from typing import NamedTuple

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from kappafold.origami.video.decode import View
from kappafold.origami.video.search import Search


class Planes(NamedTuple):
    """Luma, the two chromas at half the resolution, and the edges of the crop in stored pixels, all even."""

    luma: np.ndarray
    u: np.ndarray
    v: np.ndarray
    left: int
    top: int
    right: int
    bottom: int


class PlaneReader:
    """Gives the `Planes` of each frame of one video."""

    def __init__(self, view: View, search: Search) -> None:
        self._size, self._converter = view.stored_size, VideoReformatter()
        self._box = stored_box(view, search)

    def __call__(self, frame: av.VideoFrame) -> Planes:
        if frame.format.name not in ("yuv420p", "yuvj420p") or (frame.width, frame.height) != self._size:
            frame = self._converter.reformat(frame, *self._size, format="yuv420p")
        luma, u, v = (np.asarray(plane).reshape(plane.height, -1) for plane in frame.planes)
        return Planes(luma, u, v, *self._box)


def stored_box(view: View, search: Search) -> list[int]:
    """The left, top, right and bottom edges of the search in stored pixels, all even."""
    corners = view.to_stored(np.reshape(search.box(view.size), (2, 2)) - 0.5) + 0.5
    halves = np.clip(np.rint(np.sort(corners, axis=0) / 2), 0, np.array(view.stored_size) // 2)
    return (2 * halves).astype(int).ravel().tolist()
