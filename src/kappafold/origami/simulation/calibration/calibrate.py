"""Calibration: first the view and the stiffness from the runs' mean poses, and then everything from their motion."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from kappafold._core.errors import ComputationError, InputError
from kappafold._core.process import one_blas_thread
from kappafold._core.progress import Progress, silent
from kappafold.origami.campaign import Campaign
from kappafold.origami.recording import Recording
from kappafold.origami.simulation.calibration.misfit import Parts, rms
from kappafold.origami.simulation.calibration.model import (
    DAMPING,
    MATERIAL,
    MODULUS,
    NEARNESS,
    PHYSICAL,
    SCALE,
    Fit,
    Model,
)
from kappafold.origami.simulation.calibration.motion import resting, shaken
from kappafold.origami.simulation.calibration.result import Calibration, summarise
from kappafold.origami.simulation.calibration.runs import Measured, measured_runs
from kappafold.origami.simulation.calibration.table import Table, read_table
from kappafold.origami.simulation.camera import Camera
from kappafold.origami.simulation.material import Paper
from kappafold.origami.simulation.sheet import Sheet

_STAGE = "Calibrating"
_ROUNDS, _STEPS = 8, 4
# The fit has settled when a round moves no physical unknown by more than this, or than half its standard error.
_SETTLED = 0.002
# Markers this far from their vertices, as a share of the usual edge, are other vertices.
_MISNAMED = 0.2
# Shares of the sheet's flexing that the model leaves unexplained: worth a warning, and no fit at all.
_POOR, _FAILED = 0.2, 0.5
# A run is odd from this many times the others' misfit, and a sheet misshapen from this share of its size.
_ODD, _MISSHAPEN, _UNDETERMINED = 2.5, 0.01, 0.25
_warn = logging.getLogger("kappafold").warning


def calibrate(
    sheet: Sheet,
    campaign: Campaign,
    *,
    columns: Mapping[str, str] | None = None,
    progress: Progress = silent,
) -> Calibration:
    """Fit a sheet's modulus, crease ratio, damping, fold and lean, and the camera's view, to tracked runs.

    The shaker's motion is read from the clamped markers, so it may be any drive, and start at any time. Four runs
    of 10 s are enough: a light and a heavy payload at two places, some shaken near a natural frequency.

    Args:
        sheet: Its facets, clamp, thickness and density are taken as true. Its other values are first guesses.
        campaign: Runs from one camera, in pixels or mm, whose markers are named as the sheet's. Each is labelled
            with its payload's mass and position.
        columns: The label for "mass", "position" or "frequency", if its name is unusual.
    """
    if not isinstance(sheet, Sheet):
        raise InputError(
            f"The sheet is a {type(sheet).__name__}, and must be a Sheet, such as origami.miura()."
        )
    runs, first = measured_runs(sheet, campaign, columns or {}), campaign[0]
    view = "3d" if first.positions.shape[2] == 3 else "front"
    paper = replace(sheet.paper, damping_per_s=sheet.paper.damping_per_s or Paper().damping_per_s)
    model = Model(replace(sheet, paper=paper), Camera(fps=first.fps, view=view, unit=first.unit, up=first.up))
    with one_blas_thread():
        found, shares = _fitted(model, runs, first, progress)
        while (odd := _odd_one(found, shares)) is not None:
            _warn(
                f"{runs.pop(odd).name} is left out, since the sheet that fits the others does not move like it. "
                "Check its labels and its tracks. A chaotic run cannot be used."
            )
            found, shares = _fitted(model, runs, first, progress)
    _judge(found, shares)
    return found


def _fitted(
    model: Model, runs: Sequence[Measured], like: Recording, progress: Progress
) -> tuple[Calibration, np.ndarray]:
    """The calibration, and for each run the share of its flexing that it leaves unexplained."""
    progress(_STAGE, 0)
    model, unknowns, spread = _from_poses(model, runs)
    for done in range(_ROUNDS):
        progress(_STAGE, 1 - 0.9 / (1 + done))
        axis, tables = _read_shaker(model, view := unknowns, runs)
        tracks = [run.positions[table.compared] for run, table in zip(runs, tables, strict=True)]
        fit = Fit(model, partial(shaken, runs, tables, axis), tracks, view, axis)
        start = unknowns if done else _first_guess(fit, unknowns, np.sqrt(spread[MODULUS, MODULUS]))
        unknowns, spread = fit.improve(start, _STEPS)
        moves = abs(unknowns - start) / np.maximum(_SETTLED, np.sqrt(spread.diagonal()) / 2)
        if done and (moves[:PHYSICAL] < 1).all():
            break
    else:
        # Where the rounds do not agree, their difference is the least that the error can be.
        spread += np.diag((unknowns - start) ** 2)
    # Runs that don't move say nothing of the damping, and the guess is then better than where it drifted to.
    unknowns[DAMPING] *= spread[DAMPING, DAMPING] < 1
    parts = fit.parts(unknowns)
    # The shifts span the whole picture, so even the last round's small change of scale would move the simulated one.
    parts = parts._replace(shifts=parts.shifts * np.exp(view[SCALE] - unknowns[SCALE]))
    floor = (1.5 * parts.noise) ** 2 + 1e-6
    left, whole = (np.maximum(each.by_run**2 - floor, 0) for each in (parts, _flexing(fit, unknowns)))
    return summarise(model, unknowns, spread, parts, axis, runs, tables, like), np.sqrt(
        left / (whole + floor)
    )


def _from_poses(model: Model, runs: Sequence[Measured]) -> tuple[Model, np.ndarray, np.ndarray]:
    """The model, with its sheet mirrored if it was folded the other way, and the unknowns with their covariance."""
    poses, sheet = [run.pose[None] for run in runs], model.sheet
    mirrored = replace(model, sheet=replace(sheet, positions_mm=sheet.positions_mm * [1, -1, 1]))
    found = []
    for each in (model, mirrored):
        # A sheet that is too soft buckles, and then tells nothing of how to stiffen it.
        trials = np.outer(np.log(2) * np.arange(-3, 5), np.eye(PHYSICAL)[MODULUS])
        rests = [resting(runs, each.sheet_at(trial)) for trial in trials]
        views = [each.first_view(np.array(rest), np.array(poses)) for rest in rests]
        best = int(np.argmin([miss for _, miss in views]))
        unknowns = np.append(trials[best], views[best][0])
        fit = Fit(each, partial(resting, runs), poses, unknowns)
        for _ in range(3):
            unknowns, spread = fit.improve(unknowns, 3 * _STEPS)
        found.append((each, unknowns, spread, rms(fit.parts(unknowns).offsets)))
        # From afar a sheet and its mirror image look and move alike. Only perspective or 3D tell them apart.
        inverted = unknowns[NEARNESS] < -3 * np.sqrt(spread[NEARNESS, NEARNESS]) - 0.02
        if not (inverted or model.camera.view == "3d"):
            break
    model, unknowns, spread, offset_mm = (
        found[-1] if found[-1][3] < 0.5 * found[0][3] or model.camera.view != "3d" else found[0]
    )
    if offset_mm > _MISNAMED * 1e3 * np.median(sheet.mechanism.rest_length):
        raise InputError(
            f"From no side do the markers look like this sheet's vertices: they are {offset_mm:.2g} mm off. Check its "
            "rows, columns, sides and ridges. If the markers are numbered in another order, track them with "
            "layout= (--layout) and a simulated run."
        )
    return model, unknowns, spread


def _read_shaker(model: Model, unknowns: np.ndarray, runs: Sequence[Measured]) -> tuple[int, list[Table]]:
    """The shaker's axis and its motion in each run, as the clamped markers show them in this view."""
    held, per_mm = ~model.sheet.free, model.per_mm(unknowns)
    directions = per_mm.mean(axis=1) / np.exp(unknowns[SCALE])
    lengths = np.maximum(np.linalg.norm(directions, axis=1), 0.5)
    along = sum(
        np.nansum((np.diff(run.positions[:, held], axis=0) @ directions.T) ** 2, axis=(0, 1)) for run in runs
    )
    # Where the clamp moves along no axis more than noise would, the shaker is taken to be vertical.
    axis = int(np.argmax(along / lengths**2 * [1, 1, 1.5] + [0, 0, 1e-9]))
    tables = [read_table(run.time_s, run.positions[:, held], per_mm[axis]) for run in runs]
    for run, table in zip(runs, tables, strict=True):
        if table.sine and abs(table.sine.frequency_hz / (run.frequency_hz or np.nan) - 1) > 0.1:
            raise InputError(
                f"{run.name} is labelled {run.frequency_hz:g} Hz, and its clamp moves at "
                f"{table.sine.frequency_hz:.3g} Hz. Check the label, or give a slow-motion clip its true frame rate "
                "with fps (--fps)."
            )
    return axis, tables


def _first_guess(fit: Fit, unknowns: np.ndarray, modulus_error: float) -> np.ndarray:
    """A start for the fit to the motion, whose resonances give it local minima."""
    modulus, damping = np.eye(len(unknowns))[[MODULUS, DAMPING]]
    unknowns = fit.best_of([unknowns + np.log(factor) * damping for factor in (9, 3, 1)])
    reach = int(min(2 * modulus_error, 1.5) / 0.15)
    return fit.best_of([unknowns + 0.15 * step * modulus for step in range(-reach, reach + 1)])


def _flexing(fit: Fit, unknowns: np.ndarray) -> Parts:
    """The misfit of a rigid sheet on the same shaker."""
    sheet = fit.model.sheet_at(unknowns)
    held = int(np.argmin(sheet.free))
    rigid = [
        sheet.positions_mm + motion[:, held, None] - sheet.positions_mm[held]
        for motion in fit.motion(unknowns)
    ]
    return fit.parts(unknowns, rigid)


def _odd_one(found: Calibration, shares: np.ndarray) -> int | None:
    """A run that fits far worse than two or more others, and would drag them along."""
    residuals = np.array(list(found.run_residuals_mm.values()))
    worst = int(residuals.argmax())
    is_odd = len(residuals) > 2 and residuals[worst] > _ODD * np.median(np.delete(residuals, worst))
    return worst if is_odd and shares[worst] > _POOR else None


def _judge(found: Calibration, shares: np.ndarray) -> None:
    """Raise if the model does not follow the runs, and warn of what it leaves open."""
    remedy = "Check the sheet's shape, clamp and weight, and the labels."
    if (usual := np.median(shares)) > _FAILED:
        raise ComputationError(
            f"No values make the sheet move as the runs do: the best leave {usual:.0%} of its flexing unexplained. "
            + remedy
        )
    names = found.run_residuals_mm
    if poor := [f"{name}, {share:.0%}" for name, share in zip(names, shares, strict=True) if share > _POOR]:
        _warn(f"The calibrated sheet leaves much of the flexing unexplained: {'; '.join(poor)}. {remedy}")
    if found.offset_mm > _MISSHAPEN * found.sheet.size_mm:
        _warn(
            f"The markers sit {found.offset_mm:.2g} mm from the vertices, which biases the fit. "
            "Measure the facets again."
        )
    if loose := [name for name in MATERIAL if found.std[name] > _UNDETERMINED * found.parameters[name]]:
        _warn(
            f"These runs hardly determine {', '.join(loose)}. Add runs with other payloads and positions, and "
            "some that are shaken near a natural frequency."
        )
