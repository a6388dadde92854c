"""Sheets from crease patterns and folded forms."""

from pathlib import Path

import numpy as np

from kappafold._core.errors import InputError
from kappafold._core.files import PathLike
from kappafold.origami.simulation.checks import require_positive
from kappafold.origami.simulation.fold_file import Frame, read_frame
from kappafold.origami.simulation.folding import fold_up, require_no_crossing
from kappafold.origami.simulation.material import Paper
from kappafold.origami.simulation.mechanics.mechanism import area_vectors
from kappafold.origami.simulation.mechanics.mesh import edges_of, triangulate
from kappafold.origami.simulation.mounting import Clamp, clamped_markers, places_along
from kappafold.origami.simulation.sheet import Sheet, check_surface

_USUAL_SIZE_MM, _FINEST_EDGE_MM = 150.0, 15.0
# Far beyond any sheet of paper either way, and well within what floating point can square and cube.
_SIZES_MM = 1e-3, 1e6


def load_fold(
    path: PathLike,
    *,
    frame: int | None = None,
    size_mm: float | None = None,
    fold: float = 0.5,
    paper: Paper | None = None,
    clamp: Clamp = "bottom",
) -> Sheet:
    """The sheet in a FOLD file. The vertices of its faces carry the markers "m1", "m2", ... in the file's order.

    A folded form keeps its shape and axes, with z up. A plane one is stood upright, facing the camera. A pattern
    whose creases cannot all fold, and a shape that passes through itself, are refused.

    Args:
        frame: Which of the file's frames, where 0 is the key frame. By default the first with a shape.
        size_mm: The longest side of the box around the file's vertices. By default the file's own unit holds,
            and without one it is 150 mm, or more if that makes the median edge 15 mm.
        fold: For a flat crease pattern, the share of each crease's angle to fold it by. A mountain or valley
            without an angle counts as 180 degrees.
        clamp: "corner", "bottom", "top", "left", "right", or a list of markers.
    """
    require_positive(size_mm=1 if size_mm is None else size_mm)
    if not 0 <= fold <= 1:
        raise InputError(f"fold is {fold}, and must be a share from 0 to 1.")
    try:
        read = read_frame(Path(path), frame)
        points, layout = _shape_mm(read, size_mm, fold)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    top = np.flatnonzero(layout[:, 1] >= layout[:, 1].max() - 1e-6 * np.ptp(layout))
    return Sheet(
        positions_mm=points,
        faces=read.faces,
        clamped=clamped_markers(clamp, layout, points, read.faces),
        paper=paper or Paper(),
        places=places_along(sorted(top, key=lambda vertex: layout[vertex, 0])),
        uncreased=[edge for edge, each in read.edges.items() if each.letter in ("F", "J")],
        mountains=[edge for edge, each in read.edges.items() if each.degrees < 0],
    )


def _shape_mm(frame: Frame, size_mm: float | None, fold: float) -> tuple[np.ndarray, np.ndarray]:
    """The vertices (vertices, 3) scaled, stood up and folded, and (vertices, 2) their x and z before folding."""
    check_surface(frame.points, frame.faces)
    with np.errstate(all="ignore"):
        extent = np.ptp(frame.points, axis=0).max()
        points = np.nan_to_num((frame.points - frame.points.min(axis=0)) / extent)
    mesh = triangulate(points, frame.faces)
    if not size_mm and frame.unit_mm:
        size_mm = float(extent) * frame.unit_mm
    sides = [np.linalg.norm(points[i] - points[j]) for face in frame.faces for i, j in edges_of(face)]
    size_mm = size_mm or max(_USUAL_SIZE_MM, _FINEST_EDGE_MM / float(np.median(sides)))
    if not _SIZES_MM[0] <= size_mm <= _SIZES_MM[1]:
        raise InputError(f"The sheet would measure {size_mm:.3g} mm. Give its size with size_mm (--size-mm).")
    points *= size_mm
    normals = area_vectors(points, mesh.triangles)
    facing = normals @ normals[0] / np.linalg.norm(normals, axis=1) / np.linalg.norm(normals[0])
    if (abs(facing) > 1 - 1e-6).all():
        points = _upright(points, normals[0])
    else:
        require_no_crossing(points, mesh, "The shape passes through itself", "Give one that paper can take.")
    angles = {edge: np.radians(each.degrees) for edge, each in frame.edges.items() if each.letter in "MVU"}
    is_pattern = fold and (facing > 1 - 1e-6).all() and any(angles.values())
    return fold_up(points, frame.faces, angles, fold) if is_pattern else points, points[:, [0, 2]]


def _upright(points: np.ndarray, normal: np.ndarray) -> np.ndarray:
    """A plane shape turned into the x-z plane, with the side of `normal` towards the camera."""
    front = normal / np.linalg.norm(normal)
    right = np.eye(3)[0 if abs(front[0]) < 0.9 else 1]
    right = right - front * (right @ front)
    right /= np.linalg.norm(right)
    turned = points @ np.column_stack([right, np.zeros(3), np.cross(front, right)])
    return turned - turned.min(axis=0)
