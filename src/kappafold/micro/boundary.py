"""Choosing the boundary: periodic only where opposite sides of the image continue each other."""

import math
from collections.abc import Sequence

import numpy as np

from kappafold._core.errors import InputError
from kappafold.micro.labels import as_labels

Evidence = tuple[float, ...]

SEAMLESS = 0.3
_SAMPLED_LAYERS = 24


def seam_evidence(image: np.ndarray) -> Evidence:
    """For each axis along which the image varies, how its seam compares with the rest.

    That is (seam - near) / (far - near), from the shares of labels that differ across the seam, between
    neighbouring layers and between distant ones: about 0 for a periodic image and 1 for a cut-out. It is
    infinite where neighbours differ nearly as much as strangers, so that nothing can be told.
    """
    labels, scores = as_labels(image), []
    for axis, size in enumerate(labels.shape):
        layers = np.moveaxis(labels, axis, 0)
        count = min(size - 1, _SAMPLED_LAYERS)
        if not count:
            continue
        # Irregular steps, so that the sample does not lock on to a regular pattern.
        picked = (
            np.arange(count)
            if count == size - 1
            else (np.arange(count) * 0.6180339887 % 1 * (size - 1)).astype(int)
        )
        sample = layers[picked]
        near, *distant = (
            np.count_nonzero(sample != layers[(picked + shift) % size]) / sample.size
            for shift in (1, size // 2, max(1, size * 5 // 16 + 1))
        )
        seam, far = np.count_nonzero(layers[0] != layers[-1]) / layers[0].size, max(distant)
        if seam == 0:
            scores.append(0.0)
        else:
            scores.append(float((seam - near) / (far - near)) if far > 1.3 * near else math.inf)
    return tuple(scores)


def choose_boundary(evidence: Sequence[Evidence]) -> str:
    """One boundary for a whole batch.

    Now and then a periodic image has a straight edge along one seam. So a tenth of a batch may fail, provided that
    each of those images passes along some other axis.
    """
    doubtful = [scores for scores in evidence if max(scores, default=0.0) > SEAMLESS]
    excused = len(doubtful) <= len(evidence) // 10 and all(min(scores) <= SEAMLESS for scores in doubtful)
    return "periodic" if excused else "plates"


def checked_boundary(boundary: str) -> str:
    if boundary not in ("auto", "periodic", "plates"):
        raise InputError(f"boundary is {boundary!r}, and must be auto, periodic or plates.")
    return boundary


def is_periodic(image: np.ndarray, boundary: str = "auto") -> bool:
    """Whether to wrap the image round: as `boundary` says, or else as its seams suggest."""
    return (choose_boundary([seam_evidence(image)]) if boundary == "auto" else boundary) == "periodic"
