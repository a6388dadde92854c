"""A folded sheet in its clamp."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from kappafold._core.display import Plotted
from kappafold._core.errors import InputError
from kappafold.origami.simulation.material import Paper
from kappafold.origami.simulation.mechanics.mechanism import Mechanism, area_vectors, build_mechanism
from kappafold.origami.simulation.mechanics.mesh import Edge, Face, Mesh, edges_of, triangulate, undirected
from kappafold.origami.simulation.mechanics.modes import highest_frequency, softened
from kappafold.origami.simulation.mechanics.stiffness import Assembly
from kappafold.origami.simulation.payload import Load, payloads_of

MAX_VERTICES, MAX_CORNERS = 250_000, 1000

Place = tuple[str, str, float]
"""A point on an edge: its two markers, and the share of the way from the first to the second."""


@dataclass(frozen=True, eq=False)
class Sheet(Plotted):
    """A sheet's shape, material and clamp. `miura` and `load_fold` make one; `dataclasses.replace` changes one.

    Attributes:
        positions_mm: (vertices, 3) its shape without gravity: x to the right, y away from the camera, z up.
            Vertex 0 carries the marker "m1", and so on.
        faces: The vertices around each facet.
        clamped: The markers that are fixed to the shaker: at least three, and not in one line.
        places: Named points for payloads.
        uncreased: Edges, as pairs of vertices, that are drawn between facets but bend as a facet does.
        mountains: Creases that count as mountains where they are folded shut, since the shape cannot tell.
    """

    _VIEW = "origami.sheet"

    positions_mm: np.ndarray
    faces: Sequence[Face]
    clamped: Sequence[str]
    paper: Paper = field(default_factory=Paper)
    places: Mapping[str, Place] = field(default_factory=dict)
    uncreased: Sequence[Edge] = ()
    mountains: Sequence[Edge] = ()

    def __post_init__(self) -> None:
        points = np.array(self.positions_mm, dtype=np.float64)
        points.flags.writeable = False
        faces = tuple(tuple(map(int, face)) for face in self.faces)
        vars(self).update(positions_mm=points, faces=faces, clamped=tuple(self.clamped))
        check_surface(points, faces)
        if in_one_line(points[~self.free]):
            raise InputError(
                f"The clamp holds {', '.join(self.clamped) or 'nothing'}, which leaves the sheet free to turn. "
                "Clamp at least three markers that are not in one line."
            )
        if not self.free.any():
            raise InputError("The clamp holds every marker, so nothing can move. Leave one free.")

    def __repr__(self) -> str:
        width, _, height = np.ptp(self.positions_mm, axis=0)
        return f"<Sheet: {len(self.markers)} vertices, {width:.0f} x {height:.0f} mm, {self.mass_g:.3g} g>"

    @cached_property
    def markers(self) -> tuple[str, ...]:
        """A name for each vertex."""
        return tuple(f"m{vertex + 1}" for vertex in range(len(self.positions_mm)))

    @property
    def edges(self) -> tuple[tuple[str, str], ...]:
        """The facets' edges as pairs of markers, for drawing."""
        pairs = sorted({undirected(edge) for face in self.faces for edge in edges_of(face)})
        return tuple((self.markers[i], self.markers[j]) for i, j in pairs)

    @property
    def mass_g(self) -> float:
        """The mass without a payload."""
        return float(self._own_masses.sum() * 1e3)

    @cached_property
    def size_mm(self) -> float:
        """The diagonal of the box around it."""
        return float(np.linalg.norm(np.ptp(self.positions_mm, axis=0)))

    @cached_property
    def free(self) -> np.ndarray:
        """(vertices,) True outside the clamp."""
        return ~np.isin(np.arange(len(self.markers)), [self._vertex(name) for name in self.clamped])

    @cached_property
    def mesh(self) -> Mesh:
        """Its facets as triangles."""
        return triangulate(self.positions_mm, self.faces)

    @cached_property
    def assembly(self) -> Assembly:
        """The layout of its stiffness matrix."""
        return Assembly(self.mesh, self.free)

    @cached_property
    def mechanism(self) -> Mechanism:
        """Its bars and hinges, as simulated."""
        mesh, x = self.mesh, self.positions_mm / 1e3
        left, right = mesh.face_of[mesh.sides[: mesh.hinge_count].T]
        creased = (left != right) & ~mesh.hinges_among(self.uncreased)
        real = build_mechanism(mesh, x, self.paper, creased, mesh.hinges_among(self.mountains))
        fall = self.paper.softening
        return softened(self.assembly, real, x, self._own_masses, fall) if fall else real

    @cached_property
    def stable_step_s(self) -> float:
        """The step at which the unloaded sheet's fastest vibration would turn unstable. Payloads only slow it."""
        return 2 / highest_frequency(self.assembly, self.mechanism, self.positions_mm / 1e3, self._own_masses)

    def masses_kg(self, payload: Load = None) -> np.ndarray:
        """(vertices,) lumped masses. A payload between two vertices is shared as on a lever."""
        masses = self._own_masses.copy()
        for load in payloads_of(payload):
            first, second, share = self.places.get(load.at, (load.at, load.at, 0.0))
            masses[self._vertex(first)] += (1 - share) * load.mass_g / 1e3
            masses[self._vertex(second)] += share * load.mass_g / 1e3
        return masses

    @cached_property
    def _own_masses(self) -> np.ndarray:
        """Each facet's mass, in equal shares at its corners."""
        areas = np.linalg.norm(area_vectors(self.positions_mm / 1e3, self.mesh.triangles), axis=1)
        facets = (
            np.bincount(self.mesh.face_of, areas) * self.paper.thickness_mm / 1e3 * self.paper.density_kg_m3
        )
        corners = np.array([len(face) for face in self.faces])
        return np.bincount(np.concatenate(self.faces), np.repeat(facets / corners, corners))

    @cached_property
    def _vertices(self) -> dict[str, int]:
        return {name: vertex for vertex, name in enumerate(self.markers)}

    def _vertex(self, name: str) -> int:
        if name not in self._vertices:
            places = f", and its places for payloads are {', '.join(self.places)}" if self.places else ""
            raise InputError(
                f"The sheet has no point {name!r}. Its markers are m1 to {self.markers[-1]}{places}."
            )
        return self._vertices[name]


def in_one_line(points: np.ndarray) -> bool:
    """Whether a body that is held at these points could still turn."""
    if len(points) < 3:
        return True
    spread = np.linalg.svd(points - points.mean(axis=0), compute_uv=False)
    return bool(spread[1] <= 1e-6 * spread[0])


def check_surface(points: np.ndarray, faces: Sequence[Face]) -> None:
    """Raise unless `faces` are polygons over `points`, and use every one of them."""
    if points.ndim != 2 or points.shape[1] != 3 or not np.isfinite(points).all():
        raise InputError(f"The vertices have shape {points.shape}, and must be finite and (vertices, 3).")
    check_size(len(points))
    for number, face in enumerate(faces):
        if len(face) > MAX_CORNERS:
            raise InputError(f"Face {number} has {len(face):,} corners, and the limit is {MAX_CORNERS:,}.")
        if len(face) < 3 or len(set(face)) < len(face) or min(face) < 0 or max(face) >= len(points):
            raise InputError(
                f"Face {number} is {list(face)}, and needs three or more different vertices "
                f"from 0 to {len(points) - 1}."
            )
    if unused := set(range(len(points))).difference(*faces):
        raise InputError(f"Vertex {min(unused)} belongs to no face. Remove it, or add its face.")


def check_size(vertices: int) -> None:
    """Raise if a sheet is past the limit."""
    if vertices > MAX_VERTICES:
        raise InputError(f"The sheet has {vertices:,} vertices, and the limit is {MAX_VERTICES:,}.")
