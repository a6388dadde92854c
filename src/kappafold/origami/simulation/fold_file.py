"""Reading FOLD, the JSON format of crease patterns and folded forms, as version 1.2 of its specification has it."""

import json
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from kappafold._core.errors import InputError
from kappafold.origami.simulation.mechanics.mesh import Edge, Face, edges_of, undirected
from kappafold.origami.simulation.sheet import check_size

MAX_BYTES = 100_000_000

_MM_PER_UNIT = {"in": 25.4, "pt": 25.4 / 72, "m": 1e3, "cm": 10.0, "mm": 1.0, "um": 1e-3, "nm": 1e-6}
_USED = (
    "vertices_coords",
    "faces_vertices",
    "frame_unit",
    "edges_vertices",
    "edges_assignment",
    "edges_foldAngle",
)
# Flat, joining and unassigned edges, which may be mere lines on the paper.
_LINES = ("F", "J", "U")


class Assignment(NamedTuple):
    """An edge's letter, and the angle that it folds by, which is positive for a valley."""

    letter: str
    degrees: float

    @property
    def is_line(self) -> bool:
        """Whether the paper would be the same without it."""
        return self.letter in _LINES and not self.degrees


@dataclass(frozen=True, eq=False)
class Frame:
    """One frame's paper, without the lines and vertices that belong to no face.

    Attributes:
        points: (vertices, 3) in the file's unit.
        unit_mm: That unit, if it is a length.
    """

    points: np.ndarray
    faces: list[Face]
    edges: dict[Edge, Assignment]
    unit_mm: float | None


def read_frame(path: Path, number: int | None) -> Frame:
    """The frame `number`, of which 0 is the key frame, or else the first that has vertices and edges or faces."""
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"The file is larger than the limit of {MAX_BYTES / 1e6:.0f} MB.")
    try:
        fields = _fields(json.loads(path.read_bytes()), number)
        check_size(len(fields["vertices_coords"]))
        if any(any(row[3:]) for row in fields["vertices_coords"]):
            raise InputError("The vertices have more than three dimensions.")
        points = np.array([[*row, 0, 0, 0][:3] for row in fields["vertices_coords"]], dtype=np.float64)
        if not (finite := np.isfinite(points).all(axis=1)).all():
            raise InputError(f"Vertex {finite.argmin()} has a coordinate that is no finite number.")
        edges = _edges(fields, len(points))
        given = [
            _vertices(face, len(points), f"Face {n}")
            for n, face in enumerate(fields.get("faces_vertices", ()))
        ]
        faces = [_without_spurs(face) for face in given] or _faces_between(points, edges)
        unit_mm = _MM_PER_UNIT.get(fields.get("frame_unit", ""))
    except InputError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError) as error:
        raise InputError(f"It is not a valid FOLD file: {error}") from error
    edges = _between_faces(edges, faces)
    kept = sorted({vertex for face in faces for vertex in face})
    new = {vertex: place for place, vertex in enumerate(kept)}
    faces = [tuple(new[vertex] for vertex in face) for face in faces]
    return Frame(points[kept], faces, {(new[i], new[j]): each for (i, j), each in edges.items()}, unit_mm)


def _fields(content: dict[str, Any], number: int | None) -> dict[str, Any]:
    """A frame's fields, with those that it inherits."""
    frames = [content, *(content.get("file_frames") or ())]
    if number is not None and number not in range(len(frames)):
        raise InputError(
            f"There is no frame {number}. The frames are 0, the key frame, to {len(frames) - 1}."
        )
    resolved: dict[int, dict[str, Any]] = {}
    for candidate in range(len(frames)) if number is None else [number]:
        lineage: dict[int, None] = {}
        ancestor: Any = candidate
        while ancestor is not None and ancestor not in resolved:
            if ancestor in lineage or ancestor not in range(len(frames)):
                raise InputError(
                    f"Frame {candidate} inherits from frame {ancestor}, which is missing or its heir."
                )
            lineage[ancestor], frame = None, frames[ancestor]
            ancestor = frame.get("frame_parent") or 0 if ancestor and frame.get("frame_inherit") else None
        fields = resolved.get(ancestor, {})
        for heir in reversed(lineage):
            # Version 1 of the specification spelled the angles' field with an s.
            own = {"edges_foldAngle": frames[heir].get("edges_foldAngles"), **frames[heir]}
            fields = resolved[heir] = fields | {name: own[name] for name in _USED if own.get(name)}
        if "vertices_coords" in fields and fields.keys() & {"faces_vertices", "edges_vertices"}:
            return fields
    raise InputError(
        "It has no vertices_coords with edges_vertices or faces_vertices, so it describes no shape."
    )


def _vertices(listed: Any, count: int, name: str) -> Face:
    numbers = list(map(float, listed))
    if not all(number.is_integer() and 0 <= number < count for number in numbers):
        raise InputError(f"{name} is {listed[:20]}, and the vertices are 0 to {count - 1}.")
    return tuple(map(int, numbers))


def _edges(fields: dict[str, Any], vertices: int) -> dict[Edge, Assignment]:
    """Each edge once. A mountain or valley without an angle folds shut, and a line drawn over a crease is dropped."""
    ends = fields.get("edges_vertices", [])
    letters, angles = (
        fields.get(name, [None] * len(ends)) for name in ("edges_assignment", "edges_foldAngle")
    )
    if not len(ends) == len(letters) == len(angles):
        raise InputError(
            f"There are {len(ends)} edges, {len(letters)} assignments and {len(angles)} fold angles."
        )
    edges: dict[Edge, Assignment] = {}
    for number, (pair, letter, angle) in enumerate(zip(ends, letters, angles, strict=True)):
        first, second = _vertices(pair, vertices, f"Edge {number}")
        new = _assignment(number, "U" if letter is None else letter.upper(), angle)
        old = edges.get(edge := undirected((first, second)), new)
        if old != new and not (old.is_line or new.is_line):
            raise InputError(
                f"The edge {edge} is listed twice, as {old.letter} by {old.degrees:g} and as {new.letter} by "
                f"{new.degrees:g} degrees. Remove one."
            )
        if first != second:
            edges[edge] = old if new.is_line and not old.is_line else new
    return edges


def _assignment(number: int, letter: str, angle: Any) -> Assignment:
    if letter == "C":
        raise InputError(f"Edge {number} is a cut. Give each side of a cut its own vertices.")
    if letter not in ("B", "M", "V", *_LINES):
        raise InputError(
            f"Edge {number} has the assignment {letter[:20]!r}, and FOLD knows B, M, V, F, U, C and J."
        )
    sign = {"V": 1, "M": -1}.get(letter, 0)
    degrees = 180.0 * sign if angle is None or letter == "B" else float(angle)
    if not abs(degrees) <= 180:
        raise InputError(f"Edge {number} folds by {angle} degrees, and the limit is 180 either way.")
    if degrees and letter != "U" and np.sign(degrees) != sign:
        raise InputError(
            f"Edge {number} is assigned {letter} and folds by {degrees:g} degrees. A valley's angle is above 0, "
            "a mountain's below, and a flat edge has none."
        )
    return Assignment(letter, degrees)


def _without_spurs(face: Face) -> Face:
    """A face's outline without its walks along loose edges and back, as in ... a, b, a ..."""
    outline: list[int] = []
    for vertex in face:
        if outline[-2:-1] == [vertex]:
            outline.pop()
        elif outline[-1:] != [vertex]:
            outline.append(vertex)
    # The listing may also have begun on such a walk.
    first, last = 0, len(outline) - 1
    while last - first > 2:
        if outline[first] == outline[last] or outline[first] == outline[last - 1]:
            last -= 1
        elif outline[first + 1] == outline[last]:
            first += 1
        else:
            break
    return tuple(outline[first : last + 1])


def _between_faces(edges: dict[Edge, Assignment], faces: list[Face]) -> dict[Edge, Assignment]:
    """The edges that join two faces. A crease that runs along no face, or a border between two, is an error."""
    sides: dict[Edge, int] = defaultdict(int)
    for face in faces:
        for edge in edges_of(face) if face else ():
            sides[undirected(edge)] += 1
    # Where more than two faces meet, the mesh names that fault.
    most = max(sides.values(), default=0)
    for edge, assignment in edges.items():
        if not sides[edge] and not assignment.is_line:
            raise InputError(
                f"The edge {edge} is assigned {assignment.letter}, and is the side of no face. Let it end on "
                "vertices of other edges, with a vertex wherever it crosses one."
            )
        if assignment.letter == "B" and sides[edge] == most == 2:
            raise InputError(
                f"The border edge {edge} has paper on both sides. Give each side its own vertices."
            )
    return {edge: assignment for edge, assignment in edges.items() if sides[edge] > 1}


def _faces_between(points: np.ndarray, edges: dict[Edge, Assignment]) -> list[Face]:
    """The regions of paper that a plane drawing's edges enclose.

    Lines may cross other edges or float inside a face. If they do, the regions are found without any of them.
    """
    if np.ptp(points[:, 2]) > 0:
        raise InputError("It has no faces_vertices, and only a 2D pattern can do without them.")
    plane = points[:, 0] + 1j * points[:, 1]
    for drawn in list(edges), [edge for edge, each in edges.items() if each.letter not in ("F", "J")]:
        walks = [walk for walk in map(_without_spurs, _left_turns(plane, drawn)) if len(walk) > 2]
        areas = [sum((plane[i].conjugate() * plane[j]).imag for i, j in edges_of(walk)) for walk in walks]
        faces = [walk for walk, area in zip(walks, areas, strict=True) if area > 0]
        # One walk goes clockwise round the outside, and Euler's formula holds unless edges cross.
        corners, sides = {vertex for walk in walks for vertex in walk}, sum(map(len, walks)) // 2
        if len(walks) == len(faces) + 1 and len(corners) - sides + len(walks) == 2:
            # A region with nothing but borders round it is a hole, unless it is the only one.
            paper = [f for f in faces if any(edges[undirected(edge)].letter != "B" for edge in edges_of(f))]
            return paper or faces
    raise InputError(
        "Its edges cross without a vertex, or enclose no one piece of paper. Give its faces_vertices."
    )


def _left_turns(plane: np.ndarray, edges: list[Edge]) -> list[Face]:
    """The closed walks that always take the edge furthest to the left. They use each edge once in each direction."""
    around = defaultdict(list)
    for i, j in edges:
        around[i].append(j)
        around[j].append(i)
    following = {}
    for vertex, neighbours in around.items():
        order = np.argsort(np.angle(plane[neighbours] - plane[vertex]))
        for right, left in edges_of(tuple(neighbours[k] for k in order)):
            following[left, vertex] = (vertex, right)
    walks = []
    for edge in list(following):
        walk = []
        while edge in following:
            walk.append(edge[0])
            edge = following.pop(edge)
        walks.append(tuple(walk))
    return walks
