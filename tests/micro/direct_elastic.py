"""The two bounds on stiffness by quadrature and a direct sparse solve. Slow, and shares no code with the solver."""

from itertools import product

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

PAIRS = {2: [(0, 0), (1, 1), (0, 1)], 3: [(0, 0), (1, 1), (2, 2), (1, 2), (0, 2), (0, 1)]}


def _quadrature(d):
    points, weights = np.polynomial.legendre.leggauss(3)
    return [((points[[*at]] + 1) / 2, np.prod(weights[[*at]] / 2)) for at in product(range(3), repeat=d)]


def _unknowns(shape, slots):
    """(cells, slots): the number of the unknown that each cell finds in each (component, offset)."""
    cells = np.arange(np.prod(shape)).reshape(shape)
    moved = (
        np.roll(cells, np.negative(offset), range(len(shape))) + own * cells.size for own, offset in slots
    )
    return np.transpose([each.ravel() for each in moved])


def _least_energy(shape, slots, values_at, moduli, constraints):
    """The least mean of (load + field) . moduli (load + field), where `values_at(point)` is (rows, slots)."""
    unknowns, n = _unknowns(shape, slots), moduli.shape[-1]
    size, local = unknowns.max() + 1, 0
    for point, weight in _quadrature(len(shape)):
        values = np.hstack([values_at(point), np.eye(n)])
        local = local + weight * values.T @ moduli @ values
    places = np.hstack([unknowns, np.tile(size + np.arange(n), (len(unknowns), 1))])
    rows, columns = np.broadcast_arrays(places[:, :, None], places[:, None])
    whole = sparse.csc_array((local.ravel(), (rows.ravel(), columns.ravel())))
    means = sparse.kron(sparse.eye(size // len(unknowns)), np.ones((1, len(unknowns))))
    held = sparse.vstack([means, *constraints])
    # The slight diagonal pins what has no energy, and what is constrained twice.
    system = sparse.block_array([[whole[:size, :size], held.T], [held, -1e-13 * sparse.eye(held.shape[0])]])
    coupling = np.r_[whole[:size, size:].toarray(), np.zeros((held.shape[0], n))]
    solved = splu((system + 1e-14 * sparse.eye(system.shape[0])).tocsc()).solve(coupling)
    return (whole[size:, size:].toarray() - coupling.T @ solved) / len(unknowns)


def upper(tensors, spacing, share=1.0):
    """Of a periodic image of `tensors` (*shape, n, n). `share` scales the energy of what varies inside a cell."""
    shape, d = tensors.shape[:-2], tensors.ndim - 2
    slots = list(product(range(d), product((0, 1), repeat=d)))

    def strains(point):
        values = np.zeros((len(PAIRS[d]), len(slots)))
        for slot, (own, corner) in enumerate(slots):
            hats = np.where(corner, point, 1 - point)
            for row, pair in enumerate(PAIRS[d]):
                if own in pair:
                    axis = sum(pair) - own
                    values[row, slot] = (2 * corner[axis] - 1) / spacing[axis] * np.delete(hats, axis).prod()
        return values

    middle = strains(np.full(d, 0.5))
    moduli = tensors.reshape(-1, *tensors.shape[-2:])
    return _least_energy(
        shape, slots, lambda point: middle + share**0.5 * (strains(point) - middle), moduli, []
    )


def lower(tensors, spacing):
    shape, d = tensors.shape[:-2], tensors.ndim - 2
    step, slots = np.eye(d, dtype=int), []
    for row, (a, b) in enumerate(PAIRS[d]):
        offsets = (
            [-step[a], 0 * step[a], step[a]] if a == b else [0 * step[a], step[a], step[b], step[a] + step[b]]
        )
        slots += [(row, offset) for offset in offsets]

    def stresses(point):
        values = np.zeros((len(PAIRS[d]), len(slots)))
        for slot, (row, offset) in enumerate(slots):
            (a, b), t = PAIRS[d][row], point[PAIRS[d][row][0]]
            spline = [(1 - t) ** 2 / 2, 0.5 + t - t * t, t * t / 2][offset[a] + 1]
            values[row, slot] = spline if a == b else np.where(offset, point, 1 - point)[[a, b]].prod()
        return values

    def divergence(axis):
        total, identity = 0, sparse.eye(len(PAIRS[d]) * np.prod(shape), format="csr")
        for other in range(d):
            row, ahead = PAIRS[d].index(tuple(sorted((axis, other)))), step[other] * (other != axis)
            ends = _unknowns(shape, [(row, ahead), (row, ahead - step[other])])
            total = total + (identity[ends[:, 0]] - identity[ends[:, 1]]) / spacing[other]
        return total

    compliances = np.linalg.inv(tensors.reshape(-1, *tensors.shape[-2:]))
    return np.linalg.inv(_least_energy(shape, slots, stresses, compliances, map(divergence, range(d))))


def mirrored(tensors):
    """The periodic image that plates stand for."""
    d = tensors.ndim - 2
    for axis in range(d):
        signs = np.array([(-1) ** pair.count(axis) for pair in PAIRS[d]])
        tensors = np.concatenate([tensors, np.flip(tensors, axis) * np.outer(signs, signs)], axis)
    return tensors
