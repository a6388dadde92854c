"""The compiled forces of bars and hinges, and the two loops that use them. All work on `LANES` runs at once.

They share this file because numba's cache only notices changes to a kernel's own file.
"""

import numpy as np

from kappafold._core.compiled import inlined, kernel
from kappafold.origami.simulation.lanes import (
    LANES,
    cross,
    dot,
    if_positive,
    load,
    number,
    sqrt,
    store,
    vector,
)
from kappafold.origami.simulation.mechanism import Mechanism

Scratch = tuple[np.ndarray, ...]

# 4 atan(t) / t as a polynomial in t^2 for |t| <= 1, good to 1e-9.
_ATAN = tuple(
    np.polynomial.Chebyshev.interpolate(lambda s: 4 * np.arctan(s**0.5) / s**0.5, 11, domain=(0, 1))
    .convert(kind=np.polynomial.Polynomial)
    .coef.tolist()
)


@inlined
def _angle(sine: float, cosine: float) -> float:
    """atan2 on the unit circle without a branch: tan(angle / 4) = sin / (1 + cos + sqrt(2 + 2 cos))."""
    lifted = if_positive(1.0 + cosine, 1.0 + cosine) + 1e-30
    t = sine / (lifted + sqrt(lifted + lifted))
    t2 = t * t
    t4 = t2 * t2
    t8 = t4 * t4
    c = _ATAN
    low = c[0] + c[1] * t2 + (c[2] + c[3] * t2) * t4
    middle = c[4] + c[5] * t2 + (c[6] + c[7] * t2) * t4
    high = c[8] + c[9] * t2 + (c[10] + c[11] * t2) * t4
    return t * (low + (middle + high * t8) * t8)


@kernel
def scratch_for(mechanism: Mechanism) -> Scratch:
    """Room for the bars' directions, and the triangles' normals, moments and inverse doubled areas."""
    bars, triangles = len(mechanism.bars), len(mechanism.triangles)
    normals, moments = np.empty((triangles, 3, LANES)), np.empty((triangles, 3, LANES))
    return np.empty((bars, 3, LANES)), normals, moments, np.empty((triangles, LANES))


@kernel
def add_forces(mechanism: Mechanism, x: np.ndarray, force: np.ndarray, scratch: Scratch) -> None:
    """Add minus the gradient of `mechanism.energy` at `x` to `force`; both are (vertices, 3, LANES).

    A bar pulls with k (l - l0). A hinge puts opposite moments K (phi - phi0) about its axis on its two
    triangles. A triangle's total moment M becomes the force n (M . e) / 2A on the corner across from edge e.
    """
    directions, normals, moments, inverse_areas = scratch
    for bar in range(len(mechanism.bars)):
        i, j = mechanism.bars[bar, 0], mechanism.bars[bar, 1]
        edge = load(x, j) - load(x, i)
        length = sqrt(dot(edge, edge))
        direction = edge * (1.0 / length)
        store(directions, bar, direction)
        pull = direction * (mechanism.bar_stiffness[bar] * (length - mechanism.rest_length[bar]))
        store(force, i, load(force, i) + pull)
        store(force, j, load(force, j) - pull)

    corners = mechanism.triangles
    for triangle in range(len(corners)):
        origin = load(x, corners[triangle, 0])
        normal = cross(load(x, corners[triangle, 1]) - origin, load(x, corners[triangle, 2]) - origin)
        inverse_area = 1.0 / sqrt(dot(normal, normal))
        store(normals, triangle, normal * inverse_area)
        store(inverse_areas, triangle, inverse_area)
        store(moments, triangle, vector(0.0, 0.0, 0.0))

    for hinge in range(len(mechanism.hinges)):
        left, right = mechanism.hinges[hinge, 0], mechanism.hinges[hinge, 1]
        axis, left_normal, right_normal = load(directions, hinge), load(normals, left), load(normals, right)
        sine, cosine = dot(cross(right_normal, left_normal), axis), dot(right_normal, left_normal)
        half_cos, half_sin = mechanism.halfway[hinge, 0], mechanism.halfway[hinge, 1]
        past_halfway = _angle(sine * half_cos - cosine * half_sin, cosine * half_cos + sine * half_sin)
        angle = 0.5 * mechanism.rest_angle[hinge] + past_halfway
        above, below = angle - mechanism.contact_angle[hinge], -mechanism.contact_angle[hinge] - angle
        torque = mechanism.hinge_stiffness[hinge] * (angle - mechanism.rest_angle[hinge])
        torque += mechanism.contact_stiffness[hinge] * (if_positive(above, above) - if_positive(below, below))
        store(moments, left, load(moments, left) - axis * torque)
        store(moments, right, load(moments, right) + axis * torque)

    for triangle in range(len(corners)):
        i, j, k = corners[triangle, 0], corners[triangle, 1], corners[triangle, 2]
        origin, moment = load(x, i), load(moments, triangle)
        normal = load(normals, triangle) * load(inverse_areas, triangle)
        on_j, on_k = dot(moment, origin - load(x, k)), dot(moment, load(x, j) - origin)
        store(force, i, load(force, i) - normal * (on_j + on_k))
        store(force, j, load(force, j) + normal * on_j)
        store(force, k, load(force, k) + normal * on_k)


@kernel
def advance(
    mechanism: Mechanism,
    state: tuple[np.ndarray, np.ndarray],
    weight: np.ndarray,
    mobility: np.ndarray,
    drag: float,
    kicks: np.ndarray,
    axis: tuple[float, float, float],
    frames: np.ndarray,
) -> None:
    """Central differences in the shaker's frame: (1 + c) d' = (1 - c) d + f dt^2 / m - kick, and x' = x + d'.

    Args:
        state: Positions x and their last change d, each (vertices, 3, LANES). Both are updated.
        weight: (vertices, 3, LANES) constant forces.
        mobility: (vertices, LANES) dt^2 / m, which is zero at the clamp.
        drag: c, half the damping rate times dt.
        kicks: (steps, LANES) second differences of the shaker's displacement along `axis`.
        frames: (frames, vertices, 3, LANES) receives x before each run of `steps / frames` steps.
    """
    x, change, force, scratch = state[0].copy(), state[1].copy(), weight.copy(), scratch_for(mechanism)
    steps, shrink = len(kicks) // len(frames), 1.0 / (1.0 + drag)
    for frame in range(len(frames)):
        _copy(x, frames[frame])
        for step in range(frame * steps, (frame + 1) * steps):
            add_forces(mechanism, x, force, scratch)
            kick = vector(axis[0], axis[1], axis[2]) * load(kicks, step)
            for vertex in range(len(x)):
                give = load(mobility, vertex)
                moved = load(change, vertex) * (1.0 - drag) + load(force, vertex) * give - kick
                moved *= if_positive(give, number(shrink))
                store(change, vertex, moved)
                store(x, vertex, load(x, vertex) + moved)
                store(force, vertex, load(weight, vertex))
    _copy(x, state[0])
    _copy(change, state[1])


@kernel
def descend(
    mechanism: Mechanism,
    state: tuple[np.ndarray, np.ndarray],
    weight: np.ndarray,
    mobility: np.ndarray,
    steps: int,
    residual: np.ndarray,
) -> None:
    """Nesterov's descent of the potential energy, which drops its momentum whenever that leads uphill.

    The arguments are as in `advance`, with dt at most 1 / (highest angular frequency). `residual` (1, LANES)
    receives the sum of |f|^2 dt^2 / m at the last step.
    """
    x, change, force, scratch = state[0].copy(), state[1].copy(), weight.copy(), scratch_for(mechanism)
    for _ in range(steps):
        add_forces(mechanism, x, force, scratch)
        power, imbalance = number(0.0), number(0.0)
        for vertex in range(len(x)):
            pull = load(force, vertex)
            downhill = pull * load(mobility, vertex)
            store(change, vertex, load(change, vertex) + downhill)
            store(x, vertex, load(x, vertex) + downhill)
            store(force, vertex, load(weight, vertex))
            power += dot(pull, load(change, vertex))
            imbalance += dot(pull, downhill)
        for vertex in range(len(x)):
            kept = if_positive(power, load(change, vertex))
            store(change, vertex, kept)
            store(x, vertex, load(x, vertex) + kept)
        store(residual, 0, imbalance)
    _copy(x, state[0])
    _copy(change, state[1])


@kernel
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    """Slice assignment would do, but takes seconds to compile."""
    for vertex in range(len(source)):
        store(target, vertex, load(source, vertex))
