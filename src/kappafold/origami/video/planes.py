"""A frame as the arrays that the decoder filled. Converting it to RGB would cost as much as decoding it."""

import re
from typing import NamedTuple

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from kappafold._core.compiled import inlined, kernel
from kappafold.origami.video.colour import TO_YUV
from kappafold.origami.video.decode import View
from kappafold.origami.video.search import Search

# Planar formats, with the bits of a sample if those are over 8. FFmpeg's scaler takes longer over them than
# their decoders do.
_PLANAR = re.compile(r"(yuv[ja]?4[24][024]|gbr)p(?:(\d+)le)?")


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
        planar = _PLANAR.fullmatch(frame.format.name)
        if not planar or (frame.width, frame.height) != self._size:
            frame, planar = self._converter.reformat(frame, *self._size, format="yuv420p"), None
        excess = int(planar[2] or 8) - 8 if planar else 0
        stored = frame.planes[:3]
        luma, u, v = (
            np.asarray(plane).view(np.uint16 if excess else np.uint8).reshape(plane.height, -1)
            for plane in stored
        )
        if planar and planar[1] == "gbr":
            return Planes(
                *_from_rgb(*(_narrowed(plane, excess, False, False) for plane in (v, luma, u))), *self._box
            )
        wide, tall = stored[1].width == frame.width, len(u) == len(luma)
        u, v = (_narrowed(plane, excess, wide, tall) for plane in (u, v))
        return Planes(_narrowed(luma, excess, False, False), u, v, *self._box)


def brightness(planes: Planes) -> float:
    """The mean luma of the crop, from a sparse sample."""
    return float(planes.luma[planes.top : planes.bottom : 16, planes.left : planes.right : 16].mean()) + 1


def stored_box(view: View, search: Search) -> list[int]:
    """The left, top, right and bottom edges of the search in stored pixels, all even."""
    corners = view.to_stored(np.reshape(search.box(view.size), (2, 2)) - 0.5) + 0.5
    halves = np.clip(np.rint(np.sort(corners, axis=0) / 2), 0, np.array(view.stored_size) // 2)
    return (2 * halves).astype(int).ravel().tolist()


def _narrowed(plane: np.ndarray, excess: int, wide: bool, tall: bool) -> np.ndarray:
    """`plane` less its `excess` bits, at half the width if it is `wide` and half the height if it is `tall`."""
    return _shrunk(plane, excess, wide, tall) if excess or wide or tall else plane


@inlined
def _mean(upper: np.ndarray, lower: np.ndarray, x: int, gain: np.int16) -> np.uint16:
    """Of two samples, scaled to 16 bits. Each step is cut to those, or the loops are vectorised in 64."""
    return np.uint16((np.uint16(upper[x] * gain) >> 1) + (np.uint16(lower[x] * gain) >> 1))


@kernel
def _shrunk(plane: np.ndarray, excess: int, wide: bool, tall: bool) -> np.ndarray:
    small = np.empty((len(plane) >> tall, plane.shape[1] >> wide), np.uint8)
    gain = np.int16(256 >> excess)
    for y in range(len(small)):
        upper, lower, row = plane[y << tall], plane[(y << tall) + tall], small[y]
        if plane.itemsize == 1:
            for x in range(len(row) * wide):
                row[x] = np.uint16(upper[2 * x] + upper[2 * x + 1] + lower[2 * x] + lower[2 * x + 1]) >> 2
            for x in range(len(row) * (not wide)):
                row[x] = np.uint16(upper[x] + lower[x]) >> 1
        else:
            for x in range(len(row) * wide):
                left, right = _mean(upper, lower, 2 * x, gain), _mean(upper, lower, 2 * x + 1, gain)
                row[x] = np.uint16((left >> 1) + (right >> 1)) >> 8
            for x in range(len(row) * (not wide)):
                row[x] = _mean(upper, lower, x, gain) >> 8
    return small


def _from_rgb(
    red: np.ndarray, green: np.ndarray, blue: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    halves = [_shrunk(plane, 0, True, True) for plane in (red, green, blue)]
    to_luma, to_u, to_v = np.rint(256 * TO_YUV).astype(np.int16)
    return _mixed(red, green, blue, to_luma, 16), _mixed(*halves, to_u, 128), _mixed(*halves, to_v, 128)


@kernel
def _mixed(
    red: np.ndarray, green: np.ndarray, blue: np.ndarray, weights: np.ndarray, zero: int
) -> np.ndarray:
    """zero + (red, green, blue) . weights / 256, in sums that wrap at 16 bits."""
    mixed, of_red, of_green, of_blue = np.empty_like(red), weights[0], weights[1], weights[2]
    start = np.int16(256 * zero + 128)
    for y in range(len(mixed)):
        reds, greens, blues, row = red[y], green[y], blue[y], mixed[y]
        for x in range(len(row)):
            total = np.int16(np.int16(of_red * reds[x]) + np.int16(of_green * greens[x]))
            row[x] = np.uint16(np.int16(total + np.int16(of_blue * blues[x])) + start) >> 8
    return mixed
