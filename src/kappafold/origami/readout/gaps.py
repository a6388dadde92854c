"""Arithmetic on arrays in which NaN stands for something that was not seen."""

import math

import numpy as np

from kappafold._core.memory import require_memory


def padded(*runs: np.ndarray) -> np.ndarray:
    """Stack arrays of different lengths, with NaN after the end of the shorter ones."""
    shape = (len(runs), max(map(len, runs)), *runs[0].shape[1:])
    require_memory(32 * math.prod(shape), "Laying these runs side by side", "Cut the longest into pieces.")
    stack = np.full(shape, np.nan, runs[0].dtype)
    for row, run in zip(stack, runs, strict=True):
        row[: len(run)] = run
    return stack


def seen_mean(values: np.ndarray, axis: int) -> np.ndarray:
    """The mean of what was seen, and NaN where nothing was."""
    if (seen := ~np.isnan(values)).all() and seen.size:
        return values.sum(axis=axis) / values.shape[axis]
    with np.errstate(invalid="ignore"):
        return np.where(seen, values, 0).sum(axis=axis) / seen.sum(axis=axis)


def filled(rows: np.ndarray, examples: np.ndarray) -> np.ndarray:
    """`rows` (n, ...) with each NaN predicted from the row's other entries.

    The prediction is a ridge regression over `examples` (runs, ...), which are whole. A row of nothing
    but NaN stays so.
    """
    shape, rows, examples = (
        rows.shape,
        rows.reshape(len(rows), -1).copy(),
        examples.reshape(len(examples), -1),
    )
    hidden, centre = np.isnan(rows), examples.mean(axis=0)
    scatter = (examples - centre).T @ (examples - centre)
    scatter += (1e-6 * np.trace(scatter) + 1e-30) * np.eye(len(centre))
    for gap in np.unique(hidden[hidden.any(axis=1) & ~hidden.all(axis=1)], axis=0):
        alike = (hidden == gap).all(axis=1)
        slopes = np.linalg.solve(scatter[np.ix_(~gap, ~gap)], scatter[np.ix_(~gap, gap)])
        rows[np.ix_(alike, gap)] = centre[gap] + (rows[np.ix_(alike, ~gap)] - centre[~gap]) @ slopes
    return rows.reshape(shape)


def completed(examples: np.ndarray) -> np.ndarray:
    """`examples` (runs, ...) with each NaN predicted from the other runs and entries."""
    rough = np.where(np.isnan(examples), seen_mean(examples, axis=0), examples)
    better = filled(examples, rough)
    return np.where(np.isnan(better), rough, better)
