"""Straight borders: a frame round a picture, and an instrument's caption bar along one side."""

from typing import Any

import numpy as np

from kappafold.micro.regions import Box

_DEEPEST_BAR = 0.35
_SMALLEST_PICTURE = 48
_JPEG_RIPPLE = 0.012
_STROKES = 5


def inside_frame(labels: np.ndarray) -> Box | None:
    """The box inside a blank frame that cuts through the features of a map of phases, or None.

    A periodic cell may have a blank margin too, but its features lie whole inside it. Going inwards from the margin
    they only grow, whereas features that were cut shrink as often as they grow.
    """
    framed = [axis for axis in range(labels.ndim) if labels.shape[axis] > 8 and _blank_ends(labels, axis)]
    if len(framed) < 2:
        return None
    box, blank = [slice(0, size) for size in labels.shape], labels.flat[0]
    for _ in range(3):  # a line may be drawn inside a margin
        before = list(box)
        for axis in framed:
            layers = np.moveaxis(labels[tuple(box)], axis, 0)
            start, stop = _blank_depth(layers), len(layers) - _blank_depth(layers[::-1])
            if stop - start < 4:
                return None
            box[axis] = slice(box[axis].start + start, box[axis].start + stop)
            blank = layers[start - 1].flat[0] if start else blank
        if box == before:
            break
    inside = labels[tuple(box)]
    sides = [np.moveaxis(inside, axis, 0)[::way] for axis in framed for way in (1, -1)]
    features = sum(_runs(side[0][..., 1:] != side[0][..., :-1]) for side in sides)
    filled = np.count_nonzero(inside != blank) / inside.size
    if features < 6 or filled == 1:
        return tuple(box) if features >= 6 else None
    shrunk: Any = 0
    grown, places = shrunk, 0.0
    for side in sides:
        edge = side[0] != blank
        behind = next((layer != blank for layer in side[1:9] if ((layer != blank) != edge).any()), edge)
        shrunk, grown = shrunk + np.count_nonzero(edge & ~behind), grown + np.count_nonzero(behind & ~edge)
        places += _runs(edge & ~behind)
    widths = {width for axis in framed for width in (box[axis].start, labels.shape[axis] - box[axis].stop)}
    covered = np.mean([np.mean(side[0] != blank) for side in sides]) > 0.5 * filled
    cut = places >= (2 if len(widths) == 1 else 4) and min(shrunk, grown) > 0.25 * max(shrunk, grown)
    return tuple(box) if covered and cut else None


def inside_bars(picture: np.ndarray, noisy: bool) -> tuple[slice, slice] | None:
    """The rows and columns of a picture without the bars that were drawn along its sides, or None.

    In a `noisy` scan a line of one value can only have been drawn. In a map of phases it may be a layer, so there a
    bar must hold writing, and lie along the top or the bottom.
    """
    if min(picture.shape) < _SMALLEST_PICTURE:
        return None
    box = [slice(0, size) for size in picture.shape]
    for axis in (0, 1, 0) if noisy else (0,):
        lines = np.moveaxis(picture[tuple(box)], axis, 0)
        start, stop = _bar_depth(lines, noisy), len(lines) - _bar_depth(lines[::-1], noisy)
        box[axis] = slice(box[axis].start + start, box[axis].start + stop)
    return None if picture[tuple(box)].size == picture.size else (box[0], box[1])


def _blank_ends(labels: np.ndarray, axis: int) -> bool:
    ends = (labels[(*[slice(None)] * axis, end)] for end in (0, -1))
    return not any(np.count_nonzero(end != labels.flat[0]) for end in ends)


def _blank_depth(layers: np.ndarray) -> int:
    return next((at for at, layer in enumerate(layers) if (layer != layer.flat[0]).any()), len(layers))


def _runs(marks: np.ndarray) -> float:
    """The runs of True in a line, or in a plane the root of their number, which is about as many as cross a line."""
    count = np.count_nonzero(marks[..., 1:] & ~marks[..., :-1]) + np.count_nonzero(marks[..., 0])
    return float(count if marks.ndim == 1 else count**0.5)


def _bar_depth(lines: np.ndarray, noisy: bool) -> int:
    """How many of the first lines belong to a bar. It ends in a plain line, right after which the picture starts."""
    count, width = lines.shape
    if not noisy and (
        width < 4 * _SMALLEST_PICTURE or np.count_nonzero(lines[0] != lines[0, 0]) > width / 50
    ):
        return 0
    some = lines[: int(_DEEPEST_BAR * count) : 3]
    if not noisy and np.count_nonzero(some[:, 1:] != some[:, :-1], axis=1).max() < 2 * _STROKES:
        return 0
    across = slice(None, None, -(-width // 128))
    outer = lines[: int(_DEEPEST_BAR * count) + 4, across].astype(np.float32)
    middle = lines[count // 3 : 2 * count // 3 : -(-count // 100), across].astype(np.float32)
    span = np.ptp(np.r_[outer[::4], middle])
    compressed = max(_JPEG_RIPPLE * span, 0.5 * np.median(np.abs(np.diff(middle))))
    for ripple in (float(compressed), 0.0)[not noisy :]:
        (busy, levels), typical = _busy(outer, ripple), float(np.median(_busy(middle, ripple)[0]))
        plain = busy <= 0.08 * typical
        if typical < (0.5 if ripple else 0.05) or not plain[:-4].any():
            continue
        depth = int(np.flatnonzero(plain[:-4])[-1]) + 1
        if busy[depth : depth + 3].min() < 0.25 * typical and not noisy:
            continue
        abrupt = busy[depth : depth + 4].max() >= 0.5 * typical
        # Beside a core's plain surround, or in a JPEG's ringing, a bar shows by its other level or its writing.
        beyond = levels[: depth + 9][-1]
        other = np.flatnonzero(plain[:depth] & (np.abs(levels[:depth] - beyond) > span / 4))
        if noisy and not abrupt and other.size:
            depth, abrupt = int(other[-1]) + 1, True
        if not (abrupt or noisy) or busy[:depth].mean() > 0.5 * max(typical, 0.5):
            continue
        level = np.median(levels[:depth])
        alike = np.abs(middle[:, middle.shape[1] // 3 : -middle.shape[1] // 3] - level) <= ripple
        is_phase = np.mean(alike[:, 1:] & alike[:, :-1])
        if _has_writing(lines[:depth], level, plain[:depth]) or (noisy and abrupt and is_phase < 0.2):
            # Compression makes the bar's last lines ripple.
            near = np.abs(outer[depth : depth + 8] - level).mean(axis=1) < 0.3 * np.abs(middle - level).mean()
            return depth + int(np.argmin([*near, False])) * noisy
    return 0


def _busy(lines: np.ndarray, ripple: float) -> tuple[np.ndarray, np.ndarray]:
    """For each line, the share of it that is off its median, and that median."""
    levels = np.sort(lines)[:, lines.shape[1] // 2]
    return (np.abs(lines - levels[:, None]) > ripple).mean(axis=1), levels


def _has_writing(bar: np.ndarray, level: float, plain: np.ndarray) -> bool:
    """Several lines cross several thin strokes, and plain lines lie on both sides of them."""
    distance = np.abs(bar.astype(np.float32) - level)
    ink = distance > distance.max() / 2
    strokes = np.count_nonzero(ink[:, 1:] & ~ink[:, :-1], axis=1)
    written = (strokes >= _STROKES) & (ink.sum(axis=1) <= strokes * max(3, bar.shape[1] / 120))
    return bool(written.sum() >= 4 and plain.mean() >= 0.1 and len(bar) >= 8)
