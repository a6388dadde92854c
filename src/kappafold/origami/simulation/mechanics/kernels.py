"""The compiled forces of bars and hinges, and the loops that use them. All work on `LANES` runs at once.

They share this file because numba's cache only notices changes to a kernel's own file.
"""

import numpy as np

from kappafold._core.compiled import inlined, kernel
from kappafold.origami.simulation.mechanics.lanes import (
    LANES,
    any_positive,
    cross,
    dot,
    if_positive,
    load,
    number,
    sqrt,
    store,
    vector,
)
from kappafold.origami.simulation.mechanics.mechanism import SMALL_TURN, Mechanism

Scratch = tuple[np.ndarray, ...]


def _odd_series(function: np.ufunc, limit: float, terms: int) -> tuple[float, ...]:
    """function(t) / t as a polynomial in t^2, for |t| <= limit."""
    fit = np.polynomial.Chebyshev.interpolate(lambda s: function(s**0.5) / s**0.5, terms - 1, (0, limit**2))
    return tuple(fit.convert(kind=np.polynomial.Polynomial).coef.astype(float).tolist())


# Both are good to 1e-9 radians.
_ASIN, _ATAN = _odd_series(np.arcsin, np.sin(SMALL_TURN), 8), _odd_series(np.arctan, 1.0, 12)


@inlined
def _cubic(c: tuple[float, ...], first: int, x: float) -> float:
    return c[first] + c[first + 1] * x + (c[first + 2] + c[first + 3] * x) * (x * x)


@inlined
def _arcsine(t: float) -> float:
    t2 = t * t
    return t * (_cubic(_ASIN, 0, t2) + _cubic(_ASIN, 4, t2) * ((t2 * t2) * (t2 * t2)))


@inlined
def _angle(sine: float, cosine: float) -> float:
    """atan2 on the unit circle without a branch: tan(angle / 4) = sin / (1 + cos + sqrt(2 + 2 cos))."""
    lifted = if_positive(1.0 + cosine, 1.0 + cosine) + 1e-30
    t = sine / (lifted + sqrt(lifted + lifted))
    t2 = t * t
    t8 = (t2 * t2) * (t2 * t2)
    return 4.0 * t * (_cubic(_ATAN, 0, t2) + (_cubic(_ATAN, 4, t2) + _cubic(_ATAN, 8, t2) * t8) * t8)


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
        square = dot(edge, edge)
        length = sqrt(square)
        # Unlike 1 / length, this division need not wait for the root.
        direction = edge * (length * (1.0 / square))
        store(directions, bar, direction)
        tension = direction * (mechanism.bar_stiffness[bar] * (length - mechanism.rest_length[bar]))
        store(force, i, load(force, i) + tension)
        store(force, j, load(force, j) - tension)

    corners = mechanism.triangles
    for triangle in range(len(corners)):
        origin = load(x, corners[triangle, 0])
        normal = cross(load(x, corners[triangle, 1]) - origin, load(x, corners[triangle, 2]) - origin)
        square = dot(normal, normal)
        inverse_area = sqrt(square) * (1.0 / square)
        store(normals, triangle, normal * inverse_area)
        store(inverse_areas, triangle, inverse_area)
        store(moments, triangle, vector(0.0, 0.0, 0.0))

    for hinge in range(len(mechanism.hinges)):
        left, right = mechanism.hinges[hinge, 0], mechanism.hinges[hinge, 1]
        axis, left_normal, right_normal = load(directions, hinge), load(normals, left), load(normals, right)
        sine, cosine = dot(cross(right_normal, left_normal), axis), dot(right_normal, left_normal)
        # Nearly all hinges stay close to rest, where an arcsine is enough and saves a quarter of the time.
        rest_cos, rest_sin = mechanism.rest_turn[hinge, 0], mechanism.rest_turn[hinge, 1]
        torque = mechanism.hinge_stiffness[hinge] * _arcsine(sine * rest_cos - cosine * rest_sin)
        far = mechanism.small_turn_cosine[hinge] - (cosine * rest_cos + sine * rest_sin)
        if any_positive(far):
            half_cos, half_sin = mechanism.halfway[hinge, 0], mechanism.halfway[hinge, 1]
            rest, contact = mechanism.rest_angle[hinge], mechanism.contact_angle[hinge]
            angle = 0.5 * rest + _angle(
                sine * half_cos - cosine * half_sin, cosine * half_cos + sine * half_sin
            )
            above, below = angle - contact, -contact - angle
            full = mechanism.hinge_stiffness[hinge] * (angle - rest)
            full += mechanism.contact_stiffness[hinge] * (
                if_positive(above, above) - if_positive(below, below)
            )
            torque += if_positive(far, full - torque)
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
                compliance = load(mobility, vertex)
                moved = load(change, vertex) * (1.0 - drag) + load(force, vertex) * compliance - kick
                moved *= if_positive(compliance, number(shrink))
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
            net = load(force, vertex)
            downhill = net * load(mobility, vertex)
            store(change, vertex, load(change, vertex) + downhill)
            store(x, vertex, load(x, vertex) + downhill)
            store(force, vertex, load(weight, vertex))
            power += dot(net, load(change, vertex))
            imbalance += dot(net, downhill)
        for vertex in range(len(x)):
            kept = if_positive(power, load(change, vertex))
            store(change, vertex, kept)
            store(x, vertex, load(x, vertex) + kept)
        store(residual, 0, imbalance)
    _copy(x, state[0])
    _copy(change, state[1])


@kernel
def add_stiffness(
    apart: Mechanism, x: np.ndarray, slots: np.ndarray, delta: float, blocks: np.ndarray
) -> None:
    """Add minus the forces' derivatives to `blocks` (blocks, 3, 3), by central differences of `delta`.

    In `apart`, bar b has the four vertices from 4 b to itself, so all bars can be displaced together. `x` is
    (vertices, 3, LANES) with the same pose in every lane, and `slots` (bars, 4, 4) gives the block for each pair
    of a bar's vertices, or -1.
    """
    force, scratch = np.empty(x.shape), scratch_for(apart)
    for first in range(0, 12, LANES // 2):
        _nudge(x, first, delta)
        force.fill(0.0)
        add_forces(apart, x, force, scratch)
        _nudge(x, first, -delta)
        for bar in range(len(slots)):
            for pair in range(LANES // 2):
                moved, along = (first + pair) // 3, (first + pair) % 3
                for corner in range(4):
                    slot = slots[bar, corner, moved]
                    if slot >= 0:
                        for axis in range(3):
                            ahead = force[4 * bar + corner, axis, 2 * pair]
                            behind = force[4 * bar + corner, axis, 2 * pair + 1]
                            blocks[slot, axis, along] += (behind - ahead) * (0.5 / delta)


@kernel
def _nudge(x: np.ndarray, first: int, delta: float) -> None:
    """In each pair of lanes, move one of every bar's twelve coordinates forth and back, from the `first` on."""
    for pair in range(LANES // 2):
        corner, axis = (first + pair) // 3, (first + pair) % 3
        for vertex in range(corner, len(x), 4):
            x[vertex, axis, 2 * pair] += delta
            x[vertex, axis, 2 * pair + 1] -= delta


@kernel
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    """Copy one array into another. Slice assignment takes seconds to compile."""
    for vertex in range(len(source)):
        store(target, vertex, load(source, vertex))
