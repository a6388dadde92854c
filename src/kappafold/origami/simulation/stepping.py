"""Choosing a time step, and stepping runs of one sheet through time."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from kappafold._core.errors import InputError
from kappafold._core.jobs import stop_if_cancelled
from kappafold.origami.simulation.drives import Drive, Sine
from kappafold.origami.simulation.mechanics.kernels import advance
from kappafold.origami.simulation.mechanics.lanes import LANES, in_lanes, in_packs
from kappafold.origami.simulation.mechanics.mechanism import lengths
from kappafold.origami.simulation.sheet import Sheet
from kappafold.origami.simulation.statics import weights

MAX_STEPS = 1e10

# Deformation stiffens a sheet a little, so the step stays this far below the unloaded sheet's limit.
_SAFETY = 0.95
# Central differences shift a frequency w by (w dt)^2 / 24, and sharp resonances with a drive's harmonics
# magnify that.
_STEPS_PER_CYCLE = 850
_STEP_RATIO = 1.15
_VERTEX_STEPS_PER_CALL, _FRAMES_PER_CALL = 2_000_000, 25
# A motion is periodic once it returns to within this share of the sheet's size, far below the error of any step.
_PERIODIC = 1e-9


@dataclass(frozen=True)
class Clock:
    """When frames are taken, and how many steps lie between two."""

    fps: float
    frames: int
    steps_per_frame: int

    @property
    def step_s(self) -> float:
        return 1 / (self.fps * self.steps_per_frame)


class Lane(NamedTuple):
    """One run: the shaker's motion, the (vertices,) masses in kg, and the (vertices, 3) pose in m to start from."""

    drive: Drive
    masses: np.ndarray
    start: np.ndarray


def choose_clock(sheet: Sheet, drive: Drive, duration_s: float, fps: float, step_s: float | None) -> Clock:
    """The longest step that is stable, resolves the drive and divides a frame. `step_s` replaces the first two."""
    if step_s:
        rate = 1 / step_s
    else:
        stable = 1 / (_SAFETY * sheet.stable_step_s)
        # Shorter steps come from one geometric series, so that the runs of a frequency sweep can share lanes.
        power = math.log(max(1, _STEPS_PER_CYCLE * drive.frequency_hz / stable), _STEP_RATIO)
        rate = stable * _STEP_RATIO ** math.ceil(power)
    if (steps := rate * max(duration_s, 1 / fps)) > MAX_STEPS:
        raise InputError(
            f"{duration_s:g} s at a step of {1 / rate:.2g} s take {steps:.2g} steps, and the limit is {MAX_STEPS:.0e}. "
            "Shorten the run, and check the units of the drive and the sheet."
        )
    return Clock(fps, max(1, math.ceil(duration_s * fps - 1e-6)), max(1, math.ceil(rate / fps - 1e-6)))


def integrate(
    sheet: Sheet,
    lanes: Sequence[Lane],
    clock: Clock,
    *,
    axis: int,
    gravity_m_s2: float,
    done: Callable[[float], None],
) -> list[np.ndarray]:
    """Each run's (frames, vertices, 3) positions in metres in the shaker's frame. `LANES` of them go at once."""
    return [
        motion
        for pack in in_packs(lanes)
        for motion in _integrate_pack(sheet, pack, clock, axis, gravity_m_s2, done)
    ]


def _integrate_pack(
    sheet: Sheet,
    pack: Sequence[Lane],
    clock: Clock,
    axis: int,
    gravity_m_s2: float,
    done: Callable[[float], None],
) -> np.ndarray:
    drives, masses, starts = zip(*pack, strict=True)
    x = in_lanes(starts)
    state, weight = (x, np.zeros_like(x)), in_lanes(weights(masses, gravity_m_s2))
    mobility = in_lanes([sheet.free * clock.step_s**2 / lane for lane in masses])
    drag, direction = sheet.paper.damping_per_s * clock.step_s / 2, tuple(np.eye(3)[axis].tolist())
    motion = np.full((len(drives), clock.frames, len(x), 3), np.nan)
    # Short calls keep memory flat, and let Ctrl-C and progress through.
    chunk = min(_FRAMES_PER_CALL, max(1, _VERTEX_STEPS_PER_CALL // (len(x) * clock.steps_per_frame)))
    unsettled, tolerance_m = list(range(len(drives))), _PERIODIC * sheet.size_mm / 1e3
    for first in range(0, clock.frames, chunk):
        stop_if_cancelled()
        last = min(first + chunk, clock.frames)
        steps = np.arange(first * clock.steps_per_frame - 1, last * clock.steps_per_frame + 1)
        times = np.maximum(steps, 0) * clock.step_s
        kick_of = {drive: np.diff(drive.displacement_mm(times), 2) / 1e3 for drive in set(drives)}
        kicks = in_lanes([kick_of[drive] for drive in drives])
        frames = np.empty((last - first, len(x), 3, LANES))
        advance(sheet.mechanism, state, weight, mobility, drag, kicks, direction, frames)
        motion[unsettled, first:last] = np.moveaxis(frames, 3, 0)[unsettled]
        for lane in list(unsettled):
            if period := _period(drives[lane], motion[lane, :last], clock.fps, tolerance_m):
                motion[lane, last:] = motion[lane, last - period + np.arange(clock.frames - last) % period]
                unsettled.remove(lane)
        if not np.isfinite(x[..., unsettled]).all(axis=(0, 1)).any():
            break
        done(last / clock.frames)
    return motion


def _period(drive: Drive, motion: np.ndarray, fps: float, tolerance_m: float) -> int | None:
    """The frames after which a (frames, vertices, 3) motion now repeats with its sine, so that the rest is a copy."""
    if not isinstance(drive, Sine):
        return None
    cycles = Fraction(drive.frequency_hz / fps).limit_denominator(len(motion))
    period, is_exact = cycles.denominator, math.isclose(cycles, drive.frequency_hz / fps, rel_tol=1e-14)
    # Two frames stand for the positions and the velocities.
    if not is_exact or len(motion) - period - 2 < drive.ramp_s * fps:
        return None
    with np.errstate(invalid="ignore", over="ignore"):
        return period if abs(motion[-2:] - motion[-2 - period : -period]).max() < tolerance_m else None


def has_diverged(sheet: Sheet, pose: np.ndarray) -> bool:
    """Whether a run's last (vertices, 3) positions in metres stretch a bar by half, as no paper survives."""
    with np.errstate(over="ignore", invalid="ignore"):
        return not (lengths(pose, sheet.mechanism.bars) < 1.5 * sheet.mechanism.rest_length).all()
