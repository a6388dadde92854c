"""Runs of a sheet on a shaker, one or many."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from kappafold._core.errors import ComputationError, InputError
from kappafold._core.jobs import Scheduler, run_jobs
from kappafold._core.memory import require_memory
from kappafold._core.progress import Progress, silent
from kappafold.origami.recording import Recording
from kappafold.origami.simulation.camera import Camera
from kappafold.origami.simulation.checks import require_positive
from kappafold.origami.simulation.drives import Drive, Sampled, Shaker
from kappafold.origami.simulation.lanes import LANES
from kappafold.origami.simulation.payload import Load, Payload, payloads_of
from kappafold.origami.simulation.sheet import Sheet
from kappafold.origami.simulation.statics import GRAVITY_M_S2, has_buckled, rest_poses
from kappafold.origami.simulation.stepping import Clock, choose_clock, has_diverged, integrate

_USUAL_DURATION_S = 15.0
_STAGE = "Simulating"


@dataclass(frozen=True)
class _Bench:
    """What all runs of a batch share."""

    sheet: Sheet
    camera: Camera
    shaker: Shaker
    gravity_m_s2: float
    seed: int
    may_refine: bool


@dataclass(frozen=True)
class _Case:
    number: int
    drive: Drive
    payloads: tuple[Payload, ...]
    clock: Clock


def simulate(
    sheet: Sheet,
    drive: Drive,
    *,
    payload: Load = None,
    duration_s: float | None = None,
    camera: Camera | None = None,
    shaker: Shaker | None = None,
    gravity_m_s2: float = GRAVITY_M_S2,
    step_s: float | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> Recording:
    """Shake a sheet that starts at rest in its sagged pose, and record its vertices in millimetres.

    The recording's `drive` is the shaker's displacement, and `history[0]` holds the settings, the step that
    was used and `buckled`. Buckling is also logged as a warning; divergence raises `ComputationError`.

    Args:
        duration_s: By default the drive's own, or 15 s for a sine.
        camera: By default exact 3D positions, 25 times a second.
        shaker: By default a vertical one that delivers any stroke.
        step_s: The longest time step. By default it is chosen to be stable and accurate.
        seed: Of the camera's noise.
    """
    return simulate_many(
        sheet,
        [(drive, payload)],
        duration_s=duration_s,
        camera=camera,
        shaker=shaker,
        gravity_m_s2=gravity_m_s2,
        step_s=step_s,
        seed=seed,
        progress=progress,
    )[0]


def simulate_many(
    sheet: Sheet,
    cases: Iterable[tuple[Drive, Load]],
    *,
    duration_s: float | None = None,
    camera: Camera | None = None,
    shaker: Shaker | None = None,
    gravity_m_s2: float = GRAVITY_M_S2,
    step_s: float | None = None,
    seed: int = 0,
    workers: int | None = None,
    scheduler: Scheduler = None,
    progress: Progress = silent,
) -> list[Recording]:
    """A recording for each (drive, payload) pair, made four at a time on each core or on a Dask cluster.

    Each moves exactly as `simulate` would have it, and gets its own noise. The options are those of `simulate`.
    """
    if step_s is not None:
        require_positive(step_s=step_s)
    camera = camera or Camera(view="3d")
    camera = replace(camera, aim_mm=camera.aim_mm or tuple(sheet.positions_mm.mean(axis=0).tolist()))
    bench = _Bench(sheet, camera, shaker or Shaker(), gravity_m_s2, seed, may_refine=step_s is None)
    planned = []
    for number, (drive, payload) in enumerate(cases):
        sheet.masses_kg(payload)  # refuses an unknown place before any work
        clock = choose_clock(sheet, drive, _duration(drive, duration_s), camera.fps, step_s)
        planned.append(_Case(number, drive, payloads_of(payload), clock))
    frames = [case.clock.frames for case in planned]
    needed = 24 * len(sheet.markers) * (sum(frames) + 10 * max(frames, default=0))
    require_memory(needed, "Keeping these runs", "Simulate fewer or shorter runs at once.")

    packs = list(_packs(planned))
    if len(packs) == 1 and scheduler is None:
        results: Iterable[list[Recording]] = [_run_pack(bench, packs[0], partial(progress, _STAGE))]
    else:
        results = run_jobs(partial(_run_pack, bench), packs, workers=workers, scheduler=scheduler)
    runs: dict[int, Recording] = {}
    for pack, recordings in zip(packs, results, strict=True):
        runs.update(zip((case.number for case in pack), recordings, strict=True))
        progress(_STAGE, len(runs) / len(planned))
    _report_buckling([case for case in planned if runs[case.number].history[0]["buckled"]], len(planned))
    return [runs[case.number] for case in planned]


def _duration(drive: Drive, asked_s: float | None) -> float:
    if not isinstance(drive, Drive):
        raise InputError(
            f"The drive is a {type(drive).__name__}, and must be a Sine, SineSequence or Sampled."
        )
    if asked_s is None:
        return drive.duration_s or _USUAL_DURATION_S
    require_positive(duration_s=asked_s)
    if drive.duration_s and asked_s > drive.duration_s + 1e-9:
        raise InputError(f"duration_s is {asked_s:g}, and the drive ends after {drive.duration_s:g} s.")
    return asked_s


def _packs(cases: Sequence[_Case]) -> Iterator[list[_Case]]:
    """Groups of up to `LANES` cases that keep the same time."""
    by_clock = defaultdict(list)
    for case in cases:
        by_clock[case.clock].append(case)
    for group in by_clock.values():
        yield from (group[start : start + LANES] for start in range(0, len(group), LANES))


def _run_pack(
    bench: _Bench, pack: Sequence[_Case], done: Callable[[float], None] = lambda share: None
) -> list[Recording]:
    sheet, clock = bench.sheet, pack[0].clock
    drives = [case.drive.delivered_by(bench.shaker) for case in pack]
    masses = [sheet.masses_kg(case.payloads) for case in pack]
    starts = rest_poses(sheet, masses, bench.gravity_m_s2)
    axis = "xyz".index(bench.shaker.axis)
    motions = integrate(
        sheet, drives, masses, list(starts), clock, axis=axis, gravity_m_s2=bench.gravity_m_s2, done=done
    )
    runs = []
    for case, drive, motion in zip(pack, drives, motions, strict=True):
        if not has_diverged(sheet, motion):
            runs.append(_record(bench, case, drive, motion * 1e3))
        elif bench.may_refine:
            finer = replace(case, clock=replace(clock, steps_per_frame=4 * clock.steps_per_frame))
            runs += _run_pack(replace(bench, may_refine=False), [finer], done)
        else:
            raise ComputationError(
                f"The run with {_described(case)} diverged at a step of {clock.step_s:.3g} s. Drive the sheet "
                f"more gently, or set step_s lower: it is stable below {sheet.stable_step_s:.3g} s at best."
            )
    return runs


def _record(bench: _Bench, case: _Case, drive: Drive, motion_mm: np.ndarray) -> Recording:
    """A run as the camera sees it, from its motion in the shaker's frame."""
    sheet, clock = bench.sheet, case.clock
    # Over the last two seconds a swing averages out, and a pose that the sheet fell into does not.
    settled = motion_mm[-max(1, round(2 * clock.fps)) :].mean(axis=0)
    made = {
        "step": "simulate",
        "drive": _drive_settings(case.drive),
        "payloads": [asdict(payload) for payload in case.payloads],
        "paper": asdict(sheet.paper),
        "shaker": asdict(bench.shaker),
        "camera": asdict(bench.camera),
        "gravity_m_s2": bench.gravity_m_s2,
        "seed": bench.seed,
        "step_s": clock.step_s,
        "buckled": has_buckled(sheet, motion_mm[0]) or has_buckled(sheet, settled),
    }
    time_s = np.arange(clock.frames) / clock.fps
    table_mm = drive.displacement_mm(time_s)
    motion_mm[:, :, "xyz".index(bench.shaker.axis)] += table_mm[:, None]
    seen = bench.camera.observe(motion_mm, (bench.seed, case.number))
    return Recording(time_s, seen, sheet.markers, drive=table_mm, history=[made])


def _drive_settings(drive: Drive) -> dict[str, Any]:
    settings = {"samples": len(drive.time_s)} if isinstance(drive, Sampled) else asdict(drive)
    return {"kind": type(drive).__name__, **settings}


def _described(case: _Case) -> str:
    load = " and ".join(f"{payload.mass_g:g} g at {payload.at}" for payload in case.payloads)
    return f"{load or 'no payload'} at {case.drive.frequency_hz:.3g} Hz"


def _report_buckling(buckled: Sequence[_Case], total: int) -> None:
    if buckled:
        where = f"in {len(buckled)} of {total} runs, first " if total > 1 else ""
        logging.getLogger("kappafold").warning(
            f"The sheet buckled {where}with {_described(buckled[0])}. "
            "Lighten the payload, clamp more of the sheet, or use thicker paper."
        )
