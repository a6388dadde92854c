"""The standard reservoir benchmarks of one recording, each beside what the drive alone achieves."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kappafold._core.display import Displayed
from kappafold._core.errors import InputError
from kappafold.origami.signals import Run, Signals
from kappafold.origami.studies.reservoir.capacity import Capacity, capacity, dependence, target_count
from kappafold.origami.studies.reservoir.narma import held_out_nmse, narma_series
from kappafold.origami.studies.reservoir.regression import lags_of
from kappafold.origami.studies.reservoir.states import reason_to_leave_out, strays

MAX_TARGETS = 200_000

_MIN_SAMPLES = 50
_SAMPLES_PER_SIGNAL = 2
_FAR_WORSE = 3.0


@dataclass(frozen=True)
class Narma:
    """Held-out squared error over variance: 0 is perfect, 1 is the mean. NaN if the target blew up."""

    order: int
    nmse: float
    baseline_nmse: float


@dataclass(frozen=True, eq=False, repr=False)
class Benchmark(Displayed):
    """A recording's scores as a reservoir. Each baseline is the same readout on the drive's own lags.

    Attributes:
        capacity, baseline_capacity: None where `capacity_refused` gives a reason.
        markers: The markers or channels that made up the state.
        left_out: The other markers, each with its reason.
        samples: The frames that were used, after the washout and without those that miss a marker.
    """

    _VIEW = "origami.benchmark"

    narma: tuple[Narma, ...]
    capacity: Capacity | None
    baseline_capacity: Capacity | None
    capacity_refused: str | None
    markers: tuple[str, ...]
    left_out: dict[str, str]
    samples: int


def benchmark(
    recording: Run,
    *,
    orders: Sequence[int] = (2, 5, 10),
    washout: float = 0.2,
    test_share: float = 0.2,
    baseline_lags: int = 10,
    max_lag: int = 50,
    max_degree: int = 3,
    stride: int = 1,
    exclude: Sequence[str] = (),
) -> Benchmark:
    """Score a `Recording` or `Signals` with a `drive` on NARMA, memory capacity and information processing capacity.

    Args:
        orders: Of the NARMA filters.
        washout: The share of the recording's start that is dropped.
        test_share: The share of the rest, at its end, on which NARMA is scored.
        baseline_lags: The baseline sees the present drive and this many samples in all.
        max_lag, max_degree: Capacity tries targets of each degree d that look back by up to `max_lag // d`.
        stride: Use every so many frames, for a drive whose values each last that long.
        exclude: The markers or channels to leave out.
    """
    _check_options(orders, baseline_lags=baseline_lags, max_lag=max_lag, max_degree=max_degree, stride=stride)
    if not (0 <= washout < 1 and 0 < test_share < 1):
        raise InputError(f"washout is {washout} and test_share {test_share}. Both must be shares below 1.")
    if not isinstance(recording, Run):
        raise InputError(
            f"The recording is a {type(recording).__name__}, and must be a Recording or Signals."
        )
    run = recording.signals().without(exclude)
    if run.kind == "channel":
        # Each may have a unit of its own, and the small ones must not pass for rounding errors.
        spread = np.ma.masked_invalid(run.values).std(axis=0).filled(0)
        run = run.processed({"step": "standardise"}, values=run.values / np.where(spread > 0, spread, 1))
    samples, drive = _driven_part(run, stride)
    reasons = [reason_to_leave_out(track, drive) for track in samples.transpose(1, 0, 2)]
    left_out = {name: reason for name, reason in zip(run.sensors, reasons, strict=True) if reason}
    if all(reasons):
        raise InputError(f"No {run.kind} is left to score: {', '.join(map(': '.join, left_out.items()))}.")
    used = [name for name in run.sensors if name not in left_out]
    tracks = samples[:, [not reason for reason in reasons]]
    rows = np.flatnonzero(np.isfinite(tracks).all(axis=(1, 2)))
    rows = rows[rows >= int(washout * len(drive))]
    training, signals = int((1 - test_share) * len(rows)), max(tracks[0].size, baseline_lags)
    if training < _SAMPLES_PER_SIGNAL * signals or len(rows) - training < 5:
        raise InputError(
            f"{len(rows)} complete frames follow the washout, too few to fit and test {signals} signals. "
            f"Record for longer, select fewer {run.kind}s, or fill gaps."
        )
    astray = strays(tracks[rows], training)
    left_out |= {used[n]: "stops moving with the others in the test frames, as if mistracked" for n in astray}
    states = np.delete(tracks, astray, axis=1).reshape(len(drive), -1)

    history, scores = lags_of(drive, baseline_lags), []
    for order in map(int, orders):
        target = narma_series(drive, order)
        errors = [
            np.nan if target is None else held_out_nmse(x[rows], target[rows], training)
            for x in (states, history)
        ]
        scores.append(Narma(order, *errors))
    if worst := max((task.nmse for task in scores if task.nmse > _FAR_WORSE), default=0):
        logging.getLogger("kappafold").warning(
            f"An NMSE of {worst:.3g} is far worse than answering with the mean, so the end of the recording is "
            "unlike the rest. Check whether the camera, the drive or the tracking changed, and cut that part off."
        )

    late = rows[rows >= max_lag]
    refused: str | None
    if len(late) < max(_SAMPLES_PER_SIGNAL * signals, _MIN_SAMPLES):
        refused = f"Only {len(late)} frames have a past of {max_lag}. Record for longer, or lower --max-lag."
    else:
        refused = dependence(drive, max_lag)
    own, baseline = (
        None if refused else capacity(x, drive, late, max_lag, max_degree) for x in (states, history)
    )
    if own and own.by_lag[-1] > 0:
        logging.getLogger("kappafold").warning(
            f"The reservoir still remembers the drive after {max_lag} frames, so its capacity is higher than "
            "shown. Raise max_lag (--max-lag)."
        )
    markers = tuple(name for name in used if name not in left_out)
    return Benchmark(tuple(scores), own, baseline, refused, markers, left_out, len(rows))


def _driven_part(run: Signals, stride: int) -> tuple[np.ndarray, np.ndarray]:
    """Samples (T, sensors, axes) and drive while that is known, on an even grid where a dropped frame is NaN."""
    if run.drive is None:
        raise InputError(
            "The recording has no drive signal. Name its column with --drive, or attach a shaker log."
        )
    known = np.flatnonzero(np.isfinite(run.drive))
    if len(known) < _MIN_SAMPLES * stride:
        raise InputError(
            f"The drive is known in {len(known)} frames, and {_MIN_SAMPLES * stride} are needed."
        )
    steps = np.maximum(1, np.rint(np.diff(run.time_s[known]) * run.fps))
    if steps.sum() > 1.25 * len(known):
        raise InputError("Over a fifth of the frames are dropped or have no drive. Cut out an unbroken part.")
    slots = np.append(0, np.cumsum(steps)).astype(int)
    samples = np.full((slots[-1] + 1, *run.by_sensor.shape[1:]), np.nan)
    samples[slots] = run.by_sensor[known]
    drive = np.interp(np.arange(len(samples)), slots, run.drive[known])[::stride]
    if not np.ptp(drive):
        raise InputError("The drive never changes, so there is nothing to compute with.")
    return samples[::stride], drive


def _check_options(orders: Sequence[int], **counts: int) -> None:
    max_lag, max_degree = counts["max_lag"], counts["max_degree"]
    limits = [(name, value, 1) for name, value in counts.items()] + [("A NARMA order", n, 2) for n in orders]
    for name, value, least in limits:
        if value not in range(least, 10_001) or (name in counts and isinstance(value, float)):
            raise InputError(f"{name} is {value}, and must be a whole number from {least} to 10,000.")
    if max_degree > 20 or target_count(max_lag, max_degree) > MAX_TARGETS:
        raise InputError(
            f"max_lag {max_lag} with max_degree {max_degree} passes the limits of degree 20 and "
            f"{MAX_TARGETS:,} targets. Lower one of them."
        )
