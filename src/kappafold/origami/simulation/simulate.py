"""Runs of a sheet on a shaker, one or many."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from kappafold._core.errors import ComputationError, InputError
from kappafold._core.files import PathLike
from kappafold._core.jobs import Scheduler, run_jobs
from kappafold._core.memory import require_memory
from kappafold._core.progress import Progress, silent
from kappafold.origami.recording import Recording
from kappafold.origami.simulation.camera import Camera
from kappafold.origami.simulation.checkpoint import Checkpoint
from kappafold.origami.simulation.checks import require_positive
from kappafold.origami.simulation.convergence import Motion, converge
from kappafold.origami.simulation.drives import Drive, Sampled, Shaker
from kappafold.origami.simulation.mechanics.lanes import in_packs
from kappafold.origami.simulation.payload import Load, Payload, payloads_of
from kappafold.origami.simulation.sheet import Sheet
from kappafold.origami.simulation.statics import GRAVITY_M_S2, has_buckled, has_crossed, rest_poses
from kappafold.origami.simulation.stepping import Clock, Lane, choose_clock, has_diverged, integrate

_USUAL_DURATION_S = 15.0
_STAGE = "Simulating"
WARNINGS = {
    "buckled": "The sheet buckled {where}. Lighten the payload, clamp more of the sheet, or use thicker paper.",
    "crossed": "Facets pass through each other {where}, as real ones could not. Load or drive it more gently.",
    "chaotic": "The motion is chaotic {where}, so only its statistics mean something. Drive more gently, or damp more.",
    "aliased": "The drive is too fast for the frame rate {where}, and looks slower. Film at over twice its frequency.",
}
"""What a run's history may say of it, and the warning for each."""


@dataclass(frozen=True)
class _Batch:
    """What all runs of a batch share."""

    sheet: Sheet
    camera: Camera
    shaker: Shaker
    gravity_m_s2: float
    seed: int
    check_step: bool


@dataclass(frozen=True)
class _Case:
    """One run of a batch, with its place in the batch and the (vertices, 3) pose in metres that it starts from."""

    number: int
    drive: Drive
    payloads: tuple[Payload, ...]
    clock: Clock
    start: np.ndarray


def simulate(sheet: Sheet, drive: Drive, *, payload: Load = None, **options: Any) -> Recording:
    """Shake a sheet that starts at rest in its sagged pose, and record its vertices in millimetres.

    The recording's `drive` is the shaker's displacement, and `history[0]` holds the settings, `step_s`,
    `sag_mm`, and whether the sheet `buckled` or `crossed` itself, and the run is `chaotic` or `aliased` by too
    low a frame rate. Those four are also logged as warnings. Divergence raises `ComputationError`.

    Options:
        duration_s: By default the drive's own, or 15 s for a sine.
        camera: By default exact 3D positions, 25 times a second.
        shaker: By default a vertical one that delivers any stroke.
        gravity_m_s2: By default the Earth's.
        step_s: The longest time step. By default it is halved until the motion no longer depends on it.
        seed: Of the camera's noise.
        progress: A callback.
    """
    return simulate_many(sheet, [(drive, payload)], **options)[0]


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
    checkpoints: PathLike | None = None,
    progress: Progress = silent,
) -> list[Recording]:
    """A recording for each (drive, payload) pair, made four at a time on each core or on a Dask cluster.

    Each moves exactly as `simulate` would have it, and gets its own noise. The options are those of `simulate`.
    `checkpoints` is a folder that receives finished runs every 10 s; the same call then skips those.
    """
    if step_s is not None:
        require_positive(step_s=step_s)
    camera = camera or Camera(view="3d")
    camera = replace(camera, aim_mm=camera.aim_mm or tuple(sheet.positions_mm.mean(axis=0).tolist()))
    camera.observe(sheet.positions_mm)  # refuses a camera inside the sheet before any work
    batch = _Batch(sheet, camera, shaker or Shaker(), gravity_m_s2, seed, check_step=step_s is None)
    asked = [(drive, payloads_of(payload)) for drive, payload in cases]
    clocks = [
        choose_clock(sheet, drive, _duration(drive, duration_s), camera.fps, step_s) for drive, _ in asked
    ]
    frames = [clock.frames for clock in clocks]
    needed = 24 * len(sheet.markers) * (sum(frames) + 30 * max(frames, default=0))
    needed += 100 * max((clock.steps_per_frame for clock in clocks), default=0)
    require_memory(needed, "Keeping these runs", "Simulate fewer or shorter runs at once.")

    # Runs that differ only in their drive start from the same pose.
    masses = {payloads: sheet.masses_kg(payloads) for _, payloads in asked}
    settle = partial(rest_poses, sheet, gravity_m_s2=gravity_m_s2)
    poses = run_jobs(settle, in_packs(list(masses.values())), workers=workers, scheduler=scheduler)
    starts = dict(zip(masses, chain.from_iterable(poses), strict=True))
    planned = [_Case(n, drive, load, clocks[n], starts[load]) for n, (drive, load) in enumerate(asked)]

    drives = {drive: number for number, drive in enumerate(dict.fromkeys(drive for drive, _ in asked))}
    finished = Checkpoint(
        checkpoints, [batch, list(drives), [(drives[d], load) for d, load in asked], clocks]
    )
    packs = _packs([case for case in planned if case.number not in finished.runs])
    if len(packs) == 1 and scheduler is None:
        results: Iterable[list[Recording]] = [_run_pack(batch, packs[0], partial(progress, _STAGE))]
    else:
        results = run_jobs(partial(_run_pack, batch), packs, workers=workers, scheduler=scheduler)
    for pack, recordings in zip(packs, results, strict=True):
        finished.add({case.number: run for case, run in zip(pack, recordings, strict=True)})
        progress(_STAGE, len(finished.runs) / len(planned))
    runs = [finished.runs[case.number] for case in planned]
    for key, warning in WARNINGS.items():
        if found := [case for case in planned if runs[case.number].history[0][key]]:
            share = f"in {len(found)} of {len(planned)} runs, first " if len(planned) > 1 else ""
            logging.getLogger("kappafold").warning(
                warning.format(where=f"{share}with {_described(found[0])}")
            )
    return runs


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


def _packs(cases: Sequence[_Case]) -> list[Sequence[_Case]]:
    """Groups of up to `LANES` cases that keep the same time."""
    by_clock = defaultdict(list)
    for case in cases:
        by_clock[case.clock].append(case)
    return [pack for group in by_clock.values() for pack in in_packs(group)]


def _run_pack(
    batch: _Batch, pack: Sequence[_Case], done: Callable[[float], None] = lambda share: None
) -> list[Recording]:
    sheet, clock = batch.sheet, pack[0].clock
    lanes = [
        Lane(case.drive.delivered_by(batch.shaker), sheet.masses_kg(case.payloads), case.start)
        for case in pack
    ]
    run = partial(
        integrate, sheet, axis="xyz".index(batch.shaker.axis), gravity_m_s2=batch.gravity_m_s2, done=done
    )
    motions = (
        converge(sheet, lanes, clock, run)
        if batch.check_step
        else [Motion(x, clock) for x in run(lanes, clock)]
    )
    return [
        _record(batch, case, lane.drive, motion)
        for case, lane, motion in zip(pack, lanes, motions, strict=True)
    ]


def _record(batch: _Batch, case: _Case, drive: Drive, motion: Motion) -> Recording:
    """A run as the camera sees it. `drive` is what the shaker delivered."""
    sheet, clock = batch.sheet, motion.clock
    if has_diverged(sheet, motion.positions[-1]):
        raise ComputationError(
            f"The run with {_described(case)} diverged at a step of {clock.step_s:.3g} s. Drive the sheet "
            f"more gently, or set step_s lower: it is stable below {sheet.stable_step_s:.3g} s at best."
        )
    motion_mm = motion.positions * 1e3
    # Over the last two seconds a swing averages out, and a pose that the sheet fell into does not.
    settled = motion_mm[-max(1, round(2 * clock.fps)) :].mean(axis=0)
    moved = ((motion_mm - sheet.positions_mm) ** 2).sum(axis=(1, 2))
    bounds_mm = [sheet.positions_mm.min(axis=0).tolist(), sheet.positions_mm.max(axis=0).tolist()]
    made = {
        "step": "simulate",
        "drive": _drive_settings(case.drive),
        "payloads": [asdict(payload) for payload in case.payloads],
        "sheet": {"mass_g": sheet.mass_g, "bounds_mm": bounds_mm, "clamped": sheet.clamped},
        "paper": asdict(sheet.paper),
        "shaker": asdict(batch.shaker),
        "camera": asdict(batch.camera),
        "gravity_m_s2": batch.gravity_m_s2,
        "seed": batch.seed,
        "step_s": clock.step_s,
        "sag_mm": float(np.linalg.norm(motion_mm[0] - sheet.positions_mm, axis=1).max()),
        "buckled": has_buckled(sheet, motion_mm[0]) or has_buckled(sheet, settled),
        "crossed": has_crossed(sheet, motion_mm[0]) or has_crossed(sheet, motion_mm[moved.argmax()]),
        "chaotic": motion.chaotic,
        "aliased": case.drive.highest_hz >= clock.fps / 2,
    }
    time_s = np.arange(clock.frames) / clock.fps
    table_mm = drive.displacement_mm(time_s)
    motion_mm[:, :, "xyz".index(batch.shaker.axis)] += table_mm[:, None]
    seen = batch.camera.observe(motion_mm, (batch.seed, case.number))
    return Recording(time_s, seen, sheet.markers, batch.camera.unit, batch.camera.up, table_mm, [made])


def _drive_settings(drive: Drive) -> dict[str, Any]:
    settings = {"samples": len(drive.time_s)} if isinstance(drive, Sampled) else asdict(drive)
    return {"kind": type(drive).__name__, **settings}


def _described(case: _Case) -> str:
    load = " and ".join(f"{payload.mass_g:g} g at {payload.at}" for payload in case.payloads)
    return f"{load or 'no payload'} at {case.drive.frequency_hz:.3g} Hz"
