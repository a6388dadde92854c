"""Whether a triangulated surface passes through itself."""

import numpy as np

from kappafold.origami.simulation.mechanics.mechanism import area_vectors

# Triangles that reach through each other by less than this share of their shortest side only touch.
_TOUCH = 0.01
_AT_ONCE = 256


def crossing_triangles(points: np.ndarray, triangles: np.ndarray) -> tuple[int, int] | None:
    """Two of the `triangles` that cut through each other, by Moeller's test, or None.

    They do if each has corners on both sides of the other's plane, and the segments in which they meet those planes
    overlap. Layers that lie on each other don't.
    """
    from scipy.spatial import KDTree

    corners, normals = points[triangles], area_vectors(points, triangles)
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    centres = corners.mean(axis=1)
    radii = np.linalg.norm(corners - centres[:, None], axis=2).max(axis=1)
    slack = _TOUCH * np.linalg.norm(corners - np.roll(corners, 1, axis=1), axis=2).min(axis=1)
    tree = KDTree(centres)
    for chunk in np.array_split(np.arange(len(triangles)), 1 + len(triangles) // _AT_ONCE):
        # The larger of two triangles that meet finds the other within twice its radius.
        near = tree.query_ball_point(centres[chunk], 2 * radii[chunk])
        pairs = np.array([np.repeat(chunk, list(map(len, near))), np.concatenate(near)])
        heights = np.vecdot(corners[pairs] - centres[pairs[::-1], None], normals[pairs[::-1], None])
        through = (np.minimum(heights.max(axis=2), -heights.min(axis=2)) > slack[pairs].min(axis=0)).all(
            axis=0
        )
        pairs, heights = pairs[:, through], heights[:, through]
        line = np.cross(*normals[pairs])
        along = np.vecdot(corners[pairs], (line / np.linalg.norm(line, axis=1, keepdims=True))[:, None])
        next_along, next_heights = np.roll(along, 1, axis=2), np.roll(heights, 1, axis=2)
        drops = np.where((heights > 0) != (next_heights > 0), heights - next_heights, np.nan)
        ends = along + (next_along - along) * heights / drops
        overlap = np.fmax.reduce(ends, axis=2).min(axis=0) - np.fmin.reduce(ends, axis=2).max(axis=0)
        if (crossing := overlap > slack[pairs].min(axis=0)).any():
            first, second = sorted(pairs[:, crossing.argmax()].tolist())
            return first, second
    return None
