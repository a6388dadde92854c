"""Refusing a scan that does not hold the phases asked for, with a picture of why."""

from dataclasses import dataclass

import numpy as np

from kappafold._core.digits import significant
from kappafold._core.errors import InputError

_WIDTH = 64


@dataclass(frozen=True)
class Evidence:
    """A scan's middle slice, a sample of its values after denoising and flattening, and the levels among them."""

    picture: np.ndarray
    values: np.ndarray
    levels: tuple[float, ...]


class SegmentationError(InputError):
    """Its `evidence` is for a picture. Its message is the `reason` and a histogram, for those who see only text."""

    evidence: Evidence | None = None
    reason = ""


def refusal(message: str, evidence: Evidence) -> SegmentationError:
    low, high = np.percentile(evidence.values, [0.05, 99.95]).tolist()
    counts = np.histogram(evidence.values, _WIDTH, (low, high if high > low else low + 1))[0]
    heights = np.ceil(5 * np.sqrt(counts / counts.max()))
    rows = ["".join("#" if height > row else " " for height in heights).rstrip() for row in range(4, -1, -1)]
    axis = significant(low, 4).ljust(_WIDTH // 2) + significant(high, 4).rjust(_WIDTH // 2)
    error = SegmentationError("\n  ".join([f"{message} Its grey values:", *rows, axis]))
    error.evidence, error.reason = evidence, message
    return error
