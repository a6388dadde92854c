"""The simulated twins of measured runs."""

from collections import ChainMap
from collections.abc import Sequence

import numpy as np

from kappafold._core.jobs import run_jobs
from kappafold.origami.simulation.calibration.runs import Measured
from kappafold.origami.simulation.calibration.table import LEAD_S, Table
from kappafold.origami.simulation.mechanics.lanes import in_packs
from kappafold.origami.simulation.sheet import Sheet
from kappafold.origami.simulation.statics import GRAVITY_M_S2, rest_poses
from kappafold.origami.simulation.stepping import Lane, choose_clock, integrate

# The simulation's frames are this much closer than the recording's, and cubics between them meet its times.
_FINER = 4


def resting(runs: Sequence[Measured], sheet: Sheet) -> list[np.ndarray]:
    """For each run, the (1, vertices, 3) pose in mm under its load."""
    loads = list(dict.fromkeys(run.payload for run in runs))
    packs = in_packs([sheet.masses_kg(load) for load in loads])
    poses = np.concatenate([rest_poses(sheet, pack, GRAVITY_M_S2) for pack in packs]) * 1e3
    return [poses[loads.index(run.payload), None] for run in runs]


def shaken(runs: Sequence[Measured], tables: Sequence[Table], axis: int, sheet: Sheet) -> list[np.ndarray]:
    """For each run, the (frames, vertices, 3) positions in mm at its compared frames, shaken along `axis`."""
    starts = resting(runs, sheet)

    def simulate(rows: Sequence[int]) -> dict[int, np.ndarray]:
        lanes = [Lane(tables[n].drive, sheet.masses_kg(runs[n].payload), starts[n][0] / 1e3) for n in rows]
        fps = _FINER / min(float(np.median(np.diff(runs[n].time_s))) for n in rows)
        drives = [tables[n].drive for n in rows]
        # What is left of a still table's noise looks fast, and needs no short step.
        fastest = max(
            drives, key=lambda drive: drive.frequency_hz * (np.ptp(drive.samples_mm) > 1e-3 * sheet.size_mm)
        )
        clock = choose_clock(sheet, fastest, drives[-1].duration_s + 2 / fps, fps, None)
        motions = integrate(
            sheet, lanes, clock, axis=axis, gravity_m_s2=GRAVITY_M_S2, done=lambda share: None
        )
        found = {}
        for n, motion in zip(rows, motions, strict=True):
            time_s = runs[n].time_s[tables[n].compared] + LEAD_S
            # A run that diverged must only look far off.
            found[n] = 1e3 * _between(np.clip(np.nan_to_num(motion), -1e3, 1e3), time_s * fps)
            found[n][:, :, axis] += tables[n].drive.displacement_mm(time_s)[:, None]
        return found

    by_length = sorted(range(len(runs)), key=lambda n: tables[n].drive.duration_s)
    found = ChainMap(*run_jobs(simulate, in_packs(by_length)))
    return [found[n] for n in range(len(runs))]


def _between(frames: np.ndarray, at: np.ndarray) -> np.ndarray:
    """`frames` at the fractional indices `at`, each from the cubic through the four nearest."""
    whole, nodes = np.floor(at).astype(int), np.arange(-1, 3)
    weights = np.vander(at - whole, 4) @ np.linalg.inv(np.vander(nodes))
    return np.einsum("tn,tnva->tva", weights, frames[whole[:, None] + nodes])
