"""Where the camera of a rendered video stands."""

from collections.abc import Sequence

import numpy as np

from kappafold._core.errors import InputError
from kappafold.origami.recording import Recording

# The room around an unloaded sheet, as a share of its size: left and below, where it sags, then right and above.
_ROOM = np.array([[-0.3, -0.35], [0.35, 0.2]])


def projected(recording: Recording, width: int, height: int, view_mm: Sequence[float] | None) -> np.ndarray:
    """(frames, markers, 2) in pixels, seen from the front."""
    points, size = recording.positions, np.array([width, height])
    if np.isnan(points).any(axis=2).all():
        raise InputError("No marker of the recording is ever seen, so there is nothing to render.")
    in_pixels = recording.unit == "px" and recording.up == "-y" and points.shape[2] == 2
    if view_mm is None and in_pixels and (np.nanquantile(points, 0.9, axis=(0, 1)) < size).all():
        return points
    front = np.stack([points[:, :, 1 if recording.up[-1] == "x" else 0], recording.vertical], axis=2)
    if view_mm is None:
        low, high = _default_view(recording, front)
    elif len(view_mm) == 4 and np.isfinite(view_mm).all() and np.less(view_mm[:2], view_mm[2:]).all():
        low, high = np.reshape(view_mm, (2, 2))
    else:
        raise InputError(f"view_mm is {view_mm}, and must be left, bottom, right and top, with an area.")
    return (front - (low + high) / 2) * (size / (high - low)).min() * [1, -1] + (size - 1) / 2


def _default_view(recording: Recording, front: np.ndarray) -> np.ndarray:
    """The lower left and upper right corners. A readout takes its payload from the sag, so they must not follow it."""
    swept = np.array([np.nanmin(front, axis=(0, 1)), np.nanmax(front, axis=(0, 1))])
    sheet: dict = next((step["sheet"] for step in recording.history if "sheet" in step), {})
    if "bounds_mm" in sheet and recording.unit == "mm":
        unloaded = np.array(sheet["bounds_mm"])[:, [0, 2]]
        view = unloaded + _ROOM * np.ptp(unloaded, axis=0).max()
        if (view[0] < swept[0]).all() and (swept[1] < view[1]).all():
            return view
        wider = np.append(np.minimum(view[0], swept[0] - 10), np.maximum(view[1], swept[1] + 10))
        raise InputError(
            "This run leaves the view that all runs of its sheet share. Give them all a wider one, such as "
            f"--view-mm {','.join(f'{edge:.0f}' for edge in wider)} (view_mm=)."
        )
    extent = np.ptp(swept, axis=0)
    return swept + np.outer([-1, 1], 0.1 * extent + 1e-3 * (extent.max() or 1))
