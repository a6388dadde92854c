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
    faces = _oriented(faces)
    sizes = np.array(list(map(len, faces)))
    face_of = np.repeat(np.arange(len(faces)), sizes - 2)
    triangles = np.empty((len(face_of), 3), np.int64)
    for size in np.unique(sizes):
        numbers = np.flatnonzero(sizes == size)
        rings = np.array([faces[number] for number in numbers])
        triangles[sizes[face_of] == size] = _clip_ears(points, rings, numbers).reshape(-1, 3)
    edges = zip(triangles.ravel().tolist(), np.roll(triangles, -1, axis=1).ravel().tolist(), strict=True)
    left_of = {edge: place // 3 for place, edge in enumerate(edges)}
    inner = [(i, j) for i, j in left_of if i < j and (j, i) in left_of]
    bars = inner + [(i, j) for i, j in left_of if (j, i) not in left_of]
    return Mesh(
        triangles=triangles,
        face_of=face_of,
        bars=np.array(bars),
        sides=np.array([(left_of[i, j], left_of.get((j, i), -1)) for i, j in bars]),
        hinge_count=len(inner),
    )


def edges_of(face: Face) -> Iterator[Edge]:
    """A face's edges, in its own direction."""
    return zip(face, (*face[1:], face[0]), strict=True)


def undirected(edge: Sequence[int]) -> Edge:
    """An edge with its lower vertex first."""
    first, second = edge
    return (first, second) if first < second else (second, first)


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


def _clip_ears(points: np.ndarray, rings: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """(faces, corners - 2, 3) triangles that cover the faces `rings` (faces, corners), which have these `numbers`.

    The faces need not be convex, and get no sliver where corners lie in a line.
    """
    spatial = points[rings] - points[rings].mean(axis=1, keepdims=True)
    at = spatial @ np.linalg.eigh(spatial.mT @ spatial)[1][:, :, 1:] @ np.array([1, 1j])
    clockwise = (at.conj() * np.roll(at, -1, axis=1)).imag.sum(axis=1, keepdims=True) < 0
    at, tiny = np.where(clockwise, at.conj(), at), 1e-6 * abs(at).max(axis=1, keepdims=True) ** 2
    every, triangles = np.arange(len(rings))[:, None], []
    while (count := rings.shape[1]) > 2:
        ears = (np.arange(count)[:, None] + np.arange(-2, 1)) % count
        first, tip, last = at[:, ears].transpose(2, 0, 1)
        # Rounded, so that equal diagonals are chosen by the corners' order rather than by rounding error.
        fraction, exponent = np.frexp(abs(last - first))
        diagonals = np.where(_turn(first, tip, last) > tiny, np.ldexp(fraction.round(6), exponent), np.inf)
        chosen, waiting = np.empty((len(rings), 3), int), every[:, 0]
        while len(waiting):
            if (hopeless := np.isinf(diagonals[waiting]).all(axis=1)).any():
                number = numbers[waiting[hopeless.argmax()]]
                raise InputError(f"Face {number} has no area, or crosses itself. Give simple polygons.")
            shortest = diagonals[waiting].argmin(axis=1)
            chosen[waiting], diagonals[waiting, shortest] = ears[shortest], np.inf
            corners = at[waiting[:, None], chosen[waiting], None]
            turns = _turn(corners, np.roll(corners, -1, axis=1), at[waiting, None])
            # An ear holds no corner but its own three.
            waiting = waiting[(turns.min(axis=1) > -tiny[waiting]).sum(axis=1) > 3]
        triangles.append(rings[every, chosen])
        kept = np.arange(count) != chosen[:, 1:2]
        rings, at = rings[kept].reshape(len(rings), -1), at[kept].reshape(len(rings), -1)
    return np.stack(triangles, axis=1)


def _turn(first: np.ndarray, second: np.ndarray, third: np.ndarray) -> np.ndarray:
    """Twice the area of triangles in the complex plane, which is negative if they run clockwise."""
    return ((second - first).conj() * (third - first)).imag
