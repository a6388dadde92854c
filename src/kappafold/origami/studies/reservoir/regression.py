"""The linear algebra that the benchmarks share."""

import numpy as np


def lags_of(signal: np.ndarray, count: int) -> np.ndarray:
    """(T, count) the signal now, one sample ago, and so on. Before its start it keeps its first value."""
    return signal[np.maximum(np.arange(len(signal))[:, None] - np.arange(count), 0)]


def span_of(states: np.ndarray) -> np.ndarray:
    """(T, rank) orthonormal columns that span the states about their means."""
    basis, strengths, _ = np.linalg.svd(states - states.mean(axis=0), full_matrices=False)
    rounding = np.finfo(float).eps * np.linalg.norm(states) * 100
    return basis[:, strengths > rounding]


def explained(span: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """(targets,) the share of each column's variance that lies in `span`: R^2 of a least-squares fit."""
    centred = targets - targets.mean(axis=0)
    total = np.einsum("tk,tk->k", centred, centred)
    return ((span.T @ centred) ** 2).sum(axis=0) / np.where(total > 0, total, np.inf)


def beyond_chance(share: np.ndarray, rank: int, samples: int) -> np.ndarray:
    """R^2 less what `rank` unrelated signals would explain, scaled so that 1 stays 1."""
    chance = rank / (samples - 1)
    return (share - chance) / (1 - chance)
