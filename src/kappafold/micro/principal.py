"""The principal values and axes of symmetric tensors."""

import numpy as np


def principal(tensors: np.ndarray, lost: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Principal values, of which the first `lost` are exactly 0, and axes whose largest component is positive."""
    values, axes = np.linalg.eigh(tensors)
    values[np.arange(values.shape[1]) < lost[:, None]] = 0
    return values, axes * np.sign(np.take_along_axis(axes, np.abs(axes).argmax(axis=1)[:, None], axis=1))
