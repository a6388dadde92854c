"""Information processing capacity: how many orthogonal functions of past inputs a linear readout can rebuild.

Each target is a product of orthonormal polynomials of the input at different lags, and its capacity is the
R^2 of the best readout. For independent inputs the targets are orthogonal, so the sum is at most the number of
independent state signals. The part of degree 1 is the memory capacity.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations_with_replacement
from math import comb

import numpy as np
from scipy.special import betaincinv, ndtri

from kappafold.origami.studies.reservoir.regression import beyond_chance, explained, span_of

# The chance that unrelated states get any capacity at all, or that an independent input is refused.
_FALSE_ALARM = 0.001
_NEGLIGIBLE_CORRELATION = 0.03
_CHUNK_VALUES, _CHUNK_ROWS = 1_000_000, 4096

Lags = tuple[int, ...]
"""A target, as a lag for each of its factors: (0, 3, 3) is P1(u(t)) P2(u(t - 3))."""


@dataclass(frozen=True, eq=False)
class Capacity:
    """Capacities with chance taken out.

    Attributes:
        memory: The sum of `by_lag`.
        total: The sum of `by_degree`.
        bound: The number of independent state signals, which `total` cannot pass.
        by_lag: How well the input of 0, 1, 2, ... samples ago is rebuilt, from 0 to 1.
        by_degree: The summed capacity of the targets of degree 1, 2, ...
    """

    memory: float
    total: float
    bound: int
    by_lag: np.ndarray
    by_degree: np.ndarray


def capacity(
    states: np.ndarray, drive: np.ndarray, rows: np.ndarray, max_lag: int, max_degree: int
) -> Capacity:
    """The capacity of `states[rows]`. Targets of degree d look back by up to `max_lag // d` samples."""
    span, polynomials = span_of(states[rows]), _polynomials(drive, max_degree)
    rank, samples = span.shape[1], len(rows)
    # Between unrelated signals R^2 follows a beta distribution.
    alarm = _FALSE_ALARM / target_count(max_lag, max_degree)
    threshold = 1 - betaincinv((samples - 1 - rank) / 2, rank / 2, alarm)
    targets = list(_targets(max_lag, max_degree, len(polynomials)))
    size = max(1, _CHUNK_VALUES // samples)
    chunks = (targets[start : start + size] for start in range(0, len(targets), size))
    shares = np.concatenate([explained(span, _values(polynomials, chunk, rows)) for chunk in chunks])
    strongest = [targets[k] for k in np.argsort(-shares)[: samples // 2] if shares[k] > threshold]

    by_lag, by_degree = np.zeros(max_lag + 1), np.zeros(max_degree)
    for lags, share in zip(strongest, _own_shares(span, polynomials, strongest, rows), strict=True):
        score = beyond_chance(share, rank, samples) if share > threshold else 0.0
        by_degree[len(lags) - 1] += score
        if len(lags) == 1:
            by_lag[lags[0]] = score
    return Capacity(float(by_degree[0]), float(by_degree.sum()), rank, by_lag, by_degree)


def target_count(max_lag: int, max_degree: int) -> int:
    """How many targets `capacity` tries, at most."""
    return sum(comb(max_lag // degree + degree, degree) for degree in range(1, max_degree + 1))


def dependence(drive: np.ndarray, max_lag: int) -> str | None:
    """Why the drive's samples are not independent, or None. Squares are tried too, for chaotic maps and bursts."""
    polynomials = _polynomials(drive, 2)
    lags = range(1, max_lag + 1)
    pairs = abs(
        np.array([polynomials[:, lag:] @ polynomials[:, :-lag].T / (len(drive) - lag) for lag in lags])
    )
    limit = max(
        _NEGLIGIBLE_CORRELATION, -ndtri(_FALSE_ALARM / 2 / pairs.size) / np.sqrt(len(drive) - max_lag)
    )
    if pairs.max() <= limit:
        return None
    what, strengths = ("The drive", pairs[:, 0, 0])
    if strengths.max() <= limit:
        what, strengths = "The drive's square", pairs.max(axis=(1, 2))
    return (
        f"{what} is correlated with the drive's past ({min(1, strengths.max()):.2f} at a lag of "
        f"{strengths.argmax() + 1}, where chance gives up to {limit:.2f}), so the same information would be "
        "counted many times. Drive with independent random values; if each lasts N frames, use --stride N."
    )


def _polynomials(drive: np.ndarray, max_degree: int) -> np.ndarray:
    """(degrees, T) polynomials of degree 1 and up, orthonormal for this drive's own distribution.

    They are Legendre's for a uniform drive and Hermite's for a Gaussian one. A drive of n levels has n - 1.
    """
    degrees = min(max_degree, len(np.unique(drive)) - 1)
    powers = np.vander((drive - drive.mean()) / drive.std(), degrees + 1, increasing=True)
    return np.ascontiguousarray(np.linalg.qr(powers)[0][:, 1:].T) * np.sqrt(len(drive))


def _targets(max_lag: int, max_degree: int, max_power: int) -> Iterator[Lags]:
    for degree in range(1, max_degree + 1):
        for lags in combinations_with_replacement(range(max_lag // degree + 1), degree):
            if max(Counter(lags).values()) <= max_power:
                yield lags


def _values(polynomials: np.ndarray, targets: list[Lags], rows: np.ndarray) -> np.ndarray:
    """(rows, targets) the targets at these samples."""
    first, end = rows[0], rows[-1] + 1
    values = np.ones((len(targets), end - first))
    for series, lags in zip(values, targets, strict=True):
        for lag, power in Counter(lags).items():
            series *= polynomials[power - 1, first - lag : end - lag]
    return (values if len(rows) == end - first else values[:, rows - first]).T


def _own_shares(
    span: np.ndarray, polynomials: np.ndarray, targets: list[Lags], rows: np.ndarray
) -> np.ndarray:
    """R^2 of each target once those before it are projected out.

    Targets are orthogonal only in the long run. In a finite record a strong one would lend R^2 to others.
    """
    count = len(targets)
    gram, overlap, total = np.zeros((count, count)), np.zeros((count, span.shape[1])), np.zeros(count)
    for start in range(0, len(rows), _CHUNK_ROWS):
        part = slice(start, start + _CHUNK_ROWS)
        values = _values(polynomials, targets, rows[part])
        gram += values.T @ values
        overlap += values.T @ span[part]
        total += values.sum(axis=0)
    gram += 1e-9 * len(rows) * np.eye(count) - np.outer(total, total) / len(rows)
    return (np.linalg.solve(np.linalg.cholesky(gram), overlap) ** 2).sum(axis=1)
