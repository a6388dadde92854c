"""Making sure that a run does not depend on its time step.

A motion that repeats with a sine drive is accurate at the usual step. Any other may have amplified the step's error,
so it is run again at half the step until two runs agree. A chaotic one never does, which a twin run shows early.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kappafold._core.process import one_blas_thread
from kappafold.origami.simulation.drives import Sine
from kappafold.origami.simulation.sheet import Sheet
from kappafold.origami.simulation.stepping import Clock, Lane, has_diverged

# Each is a share of the RMS motion. Two runs agree within the first. Where the drive's harmonics leave less than
# the second unexplained, the step's error is far smaller still.
_TOLERANCE, _APERIODIC = 0.003, 0.02
_HARMONICS = 6
_START_UP_S = 4.0
_MOST_HALVINGS = 5
# A twin's masses differ by this share, which is far less than the error of any step.
_TWIN = 1e-9


class Motion(NamedTuple):
    """A run's (frames, vertices, 3) positions in metres in the shaker's frame, and the clock that gave them.

    It is `chaotic` if they depend on changes too small to control, and None says that this was not checked.
    """

    positions: np.ndarray
    clock: Clock
    chaotic: bool | None = None


def converge(
    sheet: Sheet,
    lanes: Sequence[Lane],
    clock: Clock,
    integrate: Callable[[Sequence[Lane], Clock], Sequence[np.ndarray]],
) -> list[Motion]:
    """Each lane's motion at the longest step that halving doesn't change, starting from that of `clock`."""
    motions = [Motion(positions, clock, False) for positions in integrate(lanes, clock)]
    with one_blas_thread():
        doubtful = [n for n, lane in enumerate(lanes) if not _repeats(sheet, lane, motions[n])]
    for halvings in range(1, _MOST_HALVINGS + 1):
        clock = replace(clock, steps_per_frame=2 * clock.steps_per_frame)
        # Most runs pass the first comparison, so twins join only after it.
        twins = [lanes[n]._replace(masses=lanes[n].masses * (1 + _TWIN)) for n in doubtful if halvings > 1]
        found = integrate([*(lanes[n] for n in doubtful), *twins], clock)
        for place, n in enumerate(list(doubtful)):
            finer, twin = found[place], found[place + len(twins)]
            limit = _TOLERANCE * _size(sheet, lanes[n], Motion(finer, clock))
            if has_diverged(sheet, finer[-1]):
                motions[n], settled = Motion(finer, clock), halvings > 1
            elif not (settled := _rms(finer - motions[n].positions) <= limit):
                settled = halvings == _MOST_HALVINGS or not _rms(finer - twin) <= limit
                motions[n] = Motion(finer, clock, chaotic=settled)
            if settled:
                doubtful.remove(n)
    return motions


def _repeats(sheet: Sheet, lane: Lane, motion: Motion) -> bool:
    """Whether, after its start, the motion is a sum of a sine drive's harmonics."""
    frames, fps = motion.clock.frames, motion.clock.fps
    first = min(frames // 4, round(_START_UP_S * fps))
    if (
        not isinstance(lane.drive, Sine)
        or frames < 8 * _HARMONICS
        or has_diverged(sheet, motion.positions[-1])
    ):
        return False
    phases = 2 * np.pi * lane.drive.frequency_hz / fps * np.outer(range(first, frames), range(_HARMONICS + 1))
    basis, sizes, _ = np.linalg.svd(np.hstack([np.cos(phases), np.sin(phases)]), full_matrices=False)
    basis, later = basis[:, sizes > 1e-8 * sizes[0]], motion.positions[first:].reshape(frames - first, -1)
    return _rms(later - basis @ (basis.T @ later)) <= _APERIODIC * _size(sheet, lane, motion)


def _size(sheet: Sheet, lane: Lane, motion: Motion) -> float:
    """The RMS of a coordinate's motion and the shaker's, in metres. A sheet at rest counts as barely moving."""
    stroke = lane.drive.displacement_mm(np.arange(motion.clock.frames) / motion.clock.fps) / 1e3
    with np.errstate(over="ignore", invalid="ignore"):
        return float(np.sqrt(motion.positions.var(axis=0).mean() + stroke.var() / 3) + 1e-8 * sheet.size_mm)


def _rms(values: np.ndarray) -> float:
    with np.errstate(over="ignore", invalid="ignore"):
        return float(np.sqrt(np.mean(values**2)))
