"""Sheets from FOLD files, the JSON format of crease patterns and folded forms."""

import json
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from kappafold._core.errors import InputError
from kappafold._core.files import PathLike
from kappafold.origami.simulation.checks import require_positive
from kappafold.origami.simulation.folding import fold_up
from kappafold.origami.simulation.material import Paper
from kappafold.origami.simulation.mechanics.mechanism import area_vectors
from kappafold.origami.simulation.mechanics.mesh import Edge, Face, edges_of, triangulate, undirected
from kappafold.origami.simulation.mounting import Clamp, clamped_markers, places_along
from kappafold.origami.simulation.sheet import Sheet, check_surface

MAX_BYTES = 100_000_000

_USUAL_SIZE_MM, _FINEST_EDGE_MM = 150.0, 15.0
_MM_PER_UNIT = {"in": 25.4, "pt": 25.4 / 72, "m": 1e3, "cm": 10.0, "mm": 1.0, "um": 1e-3, "nm": 1e-6}
_FULL_FOLD_DEG = {"V": 180.0, "M": -180.0}


def load_fold(
    path: PathLike,
    *,
    size_mm: float | None = None,
    fold: float = 0.5,
    paper: Paper | None = None,
    clamp: Clamp = "bottom",
) -> Sheet:
    """The sheet in a FOLD file. Vertex 0 carries the marker "m1", and so on.

    A folded form keeps its shape and axes, with z up. A plane one is stood upright, facing the camera.

    Args:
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
        frame = _first_frame(Path(path))
        points = np.array([[*row, 0, 0][:3] for row in frame["vertices_coords"]], dtype=np.float64)
        kinds, angles = _creases(frame)
        faces = [
            tuple(map(int, face)) for face in frame.get("faces_vertices") or _faces_between(points, kinds)
        ]
        check_surface(points, faces)
        mesh = triangulate(points, faces)
        unit_mm = _MM_PER_UNIT.get(frame.get("frame_unit", ""))
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError) as error:
        raise InputError(f"{path} is not a valid FOLD file: {error}") from error

    points -= points.min(axis=0)
    edge = np.median([np.linalg.norm(points[i] - points[j]) for face in faces for i, j in edges_of(face)])
    usual = max(_USUAL_SIZE_MM / points.max(), _FINEST_EDGE_MM / edge)
    points *= size_mm / points.max() if size_mm else unit_mm or usual
    normals = area_vectors(points, mesh.triangles)
    facing = normals @ normals[0] / np.linalg.norm(normals, axis=1) / np.linalg.norm(normals[0])
    if (abs(facing) > 1 - 1e-6).all():
        points = _upright(points, normals[0])
    layout = points[:, [0, 2]]
    uncreased = [edge for edge, kind in kinds.items() if kind in ("F", "J")]
    if fold and (facing > 1 - 1e-6).all() and any(angles.values()):
        points = fold_up(points, faces, {edge: fold * np.radians(angle) for edge, angle in angles.items()})
    top = np.flatnonzero(layout[:, 1] >= layout[:, 1].max() - 1e-6 * np.ptp(layout))
    return Sheet(
        positions_mm=points,
        faces=faces,
        clamped=clamped_markers(clamp, layout, points, faces),
        paper=paper or Paper(),
        places=places_along(sorted(top, key=lambda vertex: layout[vertex, 0])),
        uncreased=uncreased,
        mountains=[edge for edge, angle in angles.items() if angle < 0],
    )


def _first_frame(path: Path) -> dict[str, Any]:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"The file is larger than the limit of {MAX_BYTES / 1e6:.0f} MB.")
    content = json.loads(path.read_bytes())
    for frame in (content, *content.get("file_frames", ())):
        if frame.get("vertices_coords"):
            return {**content, **frame}
    raise InputError("The file has no vertices_coords, so it describes no shape.")


def _creases(frame: dict[str, Any]) -> tuple[dict[Edge, str], dict[Edge, float]]:
    """Each edge's assignment, and its fold angle in degrees where that is known."""
    edges = [undirected((int(i), int(j))) for i, j in frame.get("edges_vertices", ())]
    kinds = [kind.upper() for kind in frame.get("edges_assignment") or "U" * len(edges)]
    given = frame.get("edges_foldAngle") or frame.get("edges_foldAngles") or [None] * len(edges)
    if not len(edges) == len(kinds) == len(given):
        raise InputError(
            f"There are {len(edges)} edges, {len(kinds)} assignments and {len(given)} fold angles."
        )
    if "C" in kinds:
        raise InputError(f"Edge {kinds.index('C')} is a cut. Give each side of a cut its own vertices.")
    angles = {}
    for edge, kind, angle in zip(edges, kinds, given, strict=True):
        if angle is not None and not abs(float(angle)) <= 180:
            raise InputError(f"The edge {edge} folds by {angle} degrees, and the limit is 180 either way.")
        if angle or kind in _FULL_FOLD_DEG:
            angles[edge] = _FULL_FOLD_DEG[kind] if angle is None else float(angle)
        elif kind == "U":
            angles[edge] = 0.0
    return dict(zip(edges, kinds, strict=True)), angles


def _faces_between(points: np.ndarray, edges: dict[Edge, str]) -> list[Face]:
    """The regions that a plane drawing's edges enclose, found by always turning left."""
    if np.ptp(points[:, 2]) > 0 or not edges:
        raise InputError(
            "The file has no faces_vertices, and only a 2D pattern with edges can do without them."
        )
    plane = points[:, 0] + 1j * points[:, 1]
    around = defaultdict(list)
    for i, j in edges:
        around[i].append(j)
        around[j].append(i)
    following = {}
    for vertex, neighbours in around.items():
        order = np.argsort(np.angle(plane[neighbours] - plane[vertex]))
        for right, left in edges_of(tuple(neighbours[k] for k in order)):
            following[left, vertex] = (vertex, right)
    faces = []
    while following:
        edge, face = next(iter(following)), []
        while edge in following:
            face.append(edge[0])
            edge = following.pop(edge)
        # The walk around the outside is the one that runs clockwise.
        if sum((plane[i].conjugate() * plane[j]).imag for i, j in edges_of(tuple(face))) > 0:
            faces.append(tuple(face))
    return faces


def _upright(points: np.ndarray, normal: np.ndarray) -> np.ndarray:
    """A plane shape turned into the x-z plane, with the side of `normal` towards the camera."""
    front = normal / np.linalg.norm(normal)
    right = np.eye(3)[0 if abs(front[0]) < 0.9 else 1]
    right = right - front * (right @ front)
    right /= np.linalg.norm(right)
    turned = points @ np.column_stack([right, np.zeros(3), np.cross(front, right)])
    return turned - turned.min(axis=0)
