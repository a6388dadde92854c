"""Streamlines through a solved flow, for pictures."""

import numpy as np
from scipy import ndimage

from kappafold.micro.flow.result import FlowFields

_STEP, _LONGEST = 0.5, 5
"""A step in voxels, and the longest path in lengths of the sample."""


def flow_paths(fields: FlowFields, axis: int, count: int, periodic: bool) -> np.ndarray:
    """(steps, count, d): points in voxels from the image's corner, and NaN once a path has ended.

    Each starts at the inlet with an equal share of the flow along `axis`, so they crowd where that goes.
    """
    velocity, sides = fields.velocity[axis], np.array(fields.spacing)
    shape, flowing = np.array(velocity.shape[1:]), ~np.isnan(fields.pressure[axis])
    layers = np.flatnonzero(flowing.any(axis=tuple(np.delete(range(len(shape)), axis))))
    inflow = velocity[axis].take([layers[0]], axis).clip(0)
    passed = inflow.cumsum(dtype=float)
    shares = (np.arange(count) + 0.5) / count * passed[-1]
    starts = np.searchsorted(passed, shares)
    points = np.transpose(np.unravel_index(starts, inflow.shape)) + 0.5
    points[:, axis] += layers[0]
    points[:, -1 - (axis == len(shape) - 1)] += 0.5 - (passed[starts] - shares) / inflow.flat[starts]

    def step_from(places: np.ndarray) -> np.ndarray:
        mode = "grid-wrap" if periodic else "nearest"
        parts = [
            ndimage.map_coordinates(part, places.T - 0.5, float, order=1, mode=mode) for part in velocity
        ]
        rates = np.transpose(parts) / sides
        sizes = np.linalg.norm(rates, axis=1, keepdims=True)
        return _STEP * rates / np.where(sizes > 0, sizes, np.nan)

    paths = [points]
    while (
        len(paths) < _LONGEST * shape[axis] / _STEP and (going := paths[-1][:, axis] < layers[-1] + 1).any()
    ):
        here, ahead = paths[-1][going], np.full(points.shape, np.nan)
        ahead[going] = here + step_from(here + np.nan_to_num(step_from(here)) / 2)
        paths.append(ahead)
    return np.array(paths) % shape if periodic else np.array(paths)
