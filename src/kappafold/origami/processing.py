"""Steps that follow tracking. Each returns a new recording and adds itself to the history."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from kappafold._core.errors import InputError
from kappafold.origami.recording import Recording
from kappafold.origami.signals import Run

Layout = Recording | Mapping[str, Sequence[float]]
"""Where the markers are in a campaign's first run: that run, or each marker's name with its mean position."""

_FITTED_FRAMES = 2000


def pose(layout: Layout) -> dict[str, list[float]]:
    """Each marker's mean position. A tracked recording gives it in pixels, even after it was scaled."""
    if not isinstance(layout, Recording):
        return {name: list(place) for name, place in layout.items()}
    return dict(zip(layout.markers, (_means(layout) / (_mm_per_pixel(layout) or 1)).tolist(), strict=True))


def used_settings(run: Run) -> dict[str, Any]:
    """The options that the steps of a run's history kept, each as the last step had it."""
    return {name: value for step in run.history for name, value in step.get("settings", {}).items()}


def shares_pixels(layout: Layout, recording: Recording) -> bool:
    """Whether the `pose` of `layout` is in the unit and axes of `recording`, which is in pixels."""
    if not isinstance(layout, Recording):
        return True
    return layout.up == recording.up and (layout.unit == "px" or _mm_per_pixel(layout) is not None)


def frame_numbers(times: np.ndarray) -> np.ndarray:
    """Each time's frame, from 0. Where all steps are whole multiples of the usual one, the long ones skip frames."""
    if (steps := np.diff(times)).size and (steps > 0).all():
        usual = np.quantile(steps, 0.5, method="lower")
        frames = steps / steps[abs(steps - usual) < 0.4 * usual].mean()
        whole = np.maximum(frames.round(), 1)
        if (abs(frames - whole) < 0.25 + 0.02 * whole).all():
            return np.append(0, np.cumsum(whole))
    return np.arange(len(times))


def fill_gaps(recording: Recording, max_gap_s: float = 0.2) -> Recording:
    """Fill gaps of up to `max_gap_s`, measured over the missing frames. Gaps at either end stay NaN.

    A hidden marker moves with the sheet, so it is regressed on its nearest markers that were seen, and only
    what they leave unexplained is interpolated. That holds at four frames a cycle, where a spline does not.
    """
    if not max_gap_s >= 0:
        raise InputError(f"max_gap_s is {max_gap_s}, and must be 0 or more.")
    time_s, known = recording.time_s, recording.positions
    seen = ~np.isnan(known).any(axis=2)
    means, filled = _means(recording), known.copy()
    counts: dict[str, int] = {}
    for marker in np.flatnonzero(seen.any(axis=0) & ~seen.all(axis=0)):
        frames = np.flatnonzero(seen[:, marker])
        neighbours = np.argsort(np.linalg.norm(means - means[marker], axis=1))[1:17]
        # Drawn at random, since even steps could lock on to one phase of the drive.
        sample = known[np.random.default_rng(0).permutation(frames)[:_FITTED_FRAMES]] - means
        fits: dict[tuple[int, ...], np.ndarray] = {}
        for at in np.flatnonzero(np.diff(frames) > 1):
            before, after = frames[at : at + 2]
            if time_s[after] - time_s[before + 1] > max_gap_s + 1e-9:
                continue
            span = slice(before, after + 1)
            used = tuple(neighbours[seen[span, neighbours].all(axis=0)][:4].tolist())
            if used not in fits:
                fits[used] = _regression(sample[:, used], sample[:, marker])
            guess = (known[span, used] - means[used,]).reshape(after + 1 - before, -1) @ fits[used]
            first, last = known[[before, after], marker] - guess[[0, -1]]
            share = (time_s[span, None] - time_s[before]) / (time_s[after] - time_s[before])
            filled[before + 1 : after, marker] = (guess + first + share * (last - first))[1:-1]
            name = recording.markers[marker]
            counts[name] = counts.get(name, 0) + int(after - before - 1)
    step = {"step": "fill_gaps", "filled": counts, "settings": {"max_gap_s": max_gap_s}}
    return recording.processed(step, positions=filled)


def to_millimetres(
    recording: Recording, *, between: Sequence[str], distance_mm: float, layout: Layout | None = None
) -> Recording:
    """Scale by the known distance `between` two markers, at their mean positions. The axes stay as they are.

    Give every run of a campaign the same `layout`, in which the distance is then measured: a sheet that
    stretches under its load must not change the scale.
    """
    if recording.unit == "mm":
        raise InputError("The recording is in millimetres already. Leave out the scale.")
    if len(between) != 2 or not 0 < distance_mm < np.inf:
        raise InputError(
            f"A scale needs two markers and a distance above 0, not {between} and {distance_mm}."
        )
    layout = recording if layout is None else layout
    first, second = _places(recording, layout, between)
    length = float(np.linalg.norm(first - second))
    if not length > 0:
        raise InputError(f"{between[0]} and {between[1]} are at one place. Choose two markers far apart.")
    settings = {"scale": [*between, distance_mm], "layout": pose(layout)}
    step = {"step": "to_millimetres", "mm_per_unit": distance_mm / length, "settings": settings}
    scale = distance_mm / length
    return recording.processed(
        step, positions=recording.positions * scale, unit="mm", drive=_scaled_drive(recording, scale)
    )


def remove_camera_shift(recording: Recording, layout: Layout, reference: Sequence[str]) -> Recording:
    """Move a 2D recording in pixels so that its fixed `reference` markers lie where they do in `layout`.

    One marker takes out a shift. Two or more also take out a turn and a zoom.
    """
    if recording.positions.shape[2] != 2 or recording.unit != "px" or not len(reference):
        raise InputError(
            "Taking out a camera's shift needs a 2D recording in pixels, and a reference marker."
        )
    now, then = (_places(recording, source, reference) @ [1, 1j] for source in (recording, layout))
    spread = np.sum(abs(now - now.mean()) ** 2)
    turn = np.vdot(now - now.mean(), then - then.mean()) / spread if spread else 1.0
    moved = (recording.positions @ [1, 1j] - now.mean()) * turn + then.mean()
    step = {
        "step": "remove_camera_shift",
        "settings": {"reference": list(reference), "layout": pose(layout)},
        "shift_px": float(abs(then.mean() - now.mean())),
        "turn_deg": float(np.angle(turn, deg=True)),
        "zoom": float(abs(turn)),
    }
    return recording.processed(
        step, positions=np.stack([moved.real, moved.imag], axis=2), drive=_scaled_drive(recording, abs(turn))
    )


def _scaled_drive(recording: Recording, factor: float) -> np.ndarray | None:
    """A drive that was filmed is a length in the picture. Any other keeps its own unit."""
    filmed = used_settings(recording).get("drive_colour")
    return recording.drive * factor if filmed and recording.drive is not None else recording.drive


def _mm_per_pixel(recording: Recording) -> float | None:
    return next(
        (step["mm_per_unit"] for step in recording.history if step.get("step") == "to_millimetres"), None
    )


def _means(recording: Recording) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return np.nansum(recording.positions, axis=0) / (~np.isnan(recording.positions)).sum(axis=0)


def _places(recording: Recording, layout: Layout, names: Sequence[str]) -> np.ndarray:
    recording.indices(names)
    if not shares_pixels(layout, recording):
        raise InputError(
            "A scale or a reference needs the layout's pixels. Give the .h5 file that `track` wrote."
        )
    places = pose(layout)
    if unseen := [name for name in names if np.isnan(np.array(places.get(name, np.nan), float)).any()]:
        raise InputError(f"The marker {', '.join(unseen)} is never seen. Choose another.")
    return np.array([places[name] for name in names])


def _regression(neighbours: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Weights from (T, neighbours, axes) to (T, axes): zero if too few frames show them all."""
    inputs = neighbours.reshape(len(neighbours), -1)
    rows = ~np.isnan(inputs).any(axis=1) & ~np.isnan(target).any(axis=1)
    if not inputs.size or rows.sum() < 3 * inputs.shape[1]:
        return np.zeros((inputs.shape[1], target.shape[1]))
    return np.linalg.lstsq(inputs[rows] - inputs[rows].mean(axis=0), target[rows], rcond=1e-3)[0]
