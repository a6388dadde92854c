"""From polygonal faces to triangles, and the edges that join them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from kappafold._core.errors import InputError

Face = tuple[int, ...]
Edge = tuple[int, int]


@dataclass(frozen=True, eq=False)
class Mesh:
    """A triangulated surface.

    Attributes:
        triangles: (triangles, 3) vertices, which all turn the way that the first face does.
        face_of: (triangles,) the face that each was cut from.
        bars: (bars, 2) vertices. The first `hinge_count` lie between two triangles.
        sides: (bars, 2) the triangles to the left and right of each bar, with -1 beyond the border.
    """

    triangles: np.ndarray
    face_of: np.ndarray
    bars: np.ndarray
    sides: np.ndarray
    hinge_count: int

    def hinges_among(self, edges: Sequence[Edge]) -> np.ndarray:
        """(hinges,) True for those that lie on one of `edges`."""
        listed = set(map(undirected, edges))
        return np.array([(i, j) in listed for i, j in self.bars[: self.hinge_count].tolist()], dtype=bool)


def triangulate(points: np.ndarray, faces: Sequence[Face]) -> Mesh:
    """Cut each face along its shortest diagonals. The faces must form one two-sided surface."""
    corners = points.tolist()
    pieces = [
        (number, triangle)
        for number, face in enumerate(_oriented(faces))
        for triangle in _clip_ears(corners, face, number)
    ]
    left_of = {edge: number for number, (_, triangle) in enumerate(pieces) for edge in edges_of(triangle)}
    inner = [(i, j) for i, j in left_of if i < j and (j, i) in left_of]
    bars = inner + [(i, j) for i, j in left_of if (j, i) not in left_of]
    return Mesh(
        triangles=np.array([triangle for _, triangle in pieces]),
        face_of=np.array([number for number, _ in pieces]),
        bars=np.array(bars),
        sides=np.array([(left_of[i, j], left_of.get((j, i), -1)) for i, j in bars]),
        hinge_count=len(inner),
    )


def edges_of(face: Face) -> Iterator[Edge]:
    """A face's edges, in its own direction."""
    return zip(face, (*face[1:], face[0]), strict=True)


def undirected(edge: Sequence[int]) -> Edge:
    """An edge with its lower vertex first."""
    return min(edge), max(edge)


def _oriented(faces: Sequence[Face]) -> list[Face]:
    """The faces, reversed where needed so that neighbours run along their common edge in opposite ways."""
    beside = defaultdict(list)
    for number, face in enumerate(faces):
        for edge in edges_of(face):
            beside[undirected(edge)].append(number)
    turned, queue = {0: faces[0]}, [0]
    for number in queue:
        for edge in edges_of(turned[number]):
            others = [other for other in beside[undirected(edge)] if other != number]
            if len(others) > 1:
                raise InputError(
                    f"The edge {edge} joins {len(others) + 1} faces, and a sheet's joins two at most."
                )
            for other in others:
                if other not in turned:
                    turned[other] = faces[other][:: -1 if edge in edges_of(faces[other]) else 1]
                    queue.append(other)
                elif edge in edges_of(turned[other]):
                    raise InputError(
                        "The faces form a one-sided surface, and a sheet needs a front and a back."
                    )
    if len(turned) < len(faces):
        loose = min(set(range(len(faces))) - set(turned))
        raise InputError(f"No chain of edges joins face {loose} to face 0. Give one connected sheet.")
    return [turned[number] for number in range(len(faces))]


def _clip_ears(corners: list[list[float]], face: Face, number: int) -> Iterator[Face]:
    """Triangles that cover a face, convex or not, without a sliver where corners lie in a line."""
    spatial = np.array([corners[vertex] for vertex in face])
    spatial -= spatial.mean(axis=0)
    plane = spatial @ np.linalg.svd(spatial, full_matrices=False)[2][:2].T
    at = dict(zip(face, (plane[:, 0] + 1j * plane[:, 1]).tolist(), strict=True))
    doubled_area = sum((at[i].conjugate() * at[j]).imag for i, j in edges_of(face))
    tiny = 1e-6 * max(map(abs, at.values())) ** 2

    def turn(i: int, j: int, k: int) -> float:
        return ((at[j] - at[i]).conjugate() * (at[k] - at[i])).imag * (1 if doubled_area > 0 else -1)

    def is_ear(ear: Face) -> bool:
        others = (vertex for vertex in ring if vertex not in ear)
        return turn(*ear) > tiny and not any(
            all(turn(*edge, v) > -tiny for edge in edges_of(ear)) for v in others
        )

    ring = list(face)
    while len(ring) > 2:
        ears = [(ring[k - 2], ring[k - 1], ring[k]) for k in range(len(ring))]
        # Rounded, so that equal diagonals are chosen by the corners' order rather than by rounding error.
        ears.sort(key=lambda ear: float(f"{abs(at[ear[2]] - at[ear[0]]):.5e}"))
        ear = next(filter(is_ear, ears), None)
        if ear is None:
            raise InputError(f"Face {number} has no area, or crosses itself. Give simple polygons.")
        yield ear
        ring.remove(ear[1])
