"""Both schemes written plainly and solved directly, as the reference for the fast code."""

from itertools import product

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import splu


def cell_tensors(image, conductivities):
    d = image.ndim
    return np.array([np.asarray(k) * np.eye(d) if np.ndim(k) < 2 else k for k in conductivities], float)[
        image
    ]


def least_energy(rises, weights, loads):
    """The matrix of min_u (rises u + load)^T weights (rises u + load), over pairs of loads."""
    matrix = (rises.T @ weights @ rises).tocsr()
    fields = loads.copy()
    if matrix.shape[0]:
        # A tiny shift ties down floating pieces, and repeating the solve takes its effect out again.
        diagonal = matrix.diagonal()
        factors = splu((matrix + sparse.diags_array(1e-13 * diagonal + (diagonal < 1e-30))).tocsc())
        for _ in range(6):
            fields -= rises @ factors.solve(rises.T @ (weights @ fields))
    return fields.T @ (weights @ fields)


def kron(factors):
    result = sparse.csr_array([[1.0]])
    for factor in factors:
        result = sparse.kron(result, factor, format="csr")
    return result


def element_tensor(image, conductivities, boundary="periodic", spacing=None):
    """Gradients at Gauss points, as Kronecker products of one-dimensional rules."""
    d, tensors = image.ndim, cell_tensors(image, conductivities).reshape(-1, image.ndim, image.ndim)
    spacing = np.ones(d) if spacing is None else spacing
    material = sparse.block_array(
        [[sparse.diags_array(tensors[:, i, j]) for j in range(d)] for i in range(d)]
    )
    points = list(product((0.5 - 12**-0.5, 0.5 + 12**-0.5), repeat=d))

    def solve(plates):
        def line(axis, first, second):
            n = image.shape[axis]
            if plates is None:
                return first * np.eye(n) + second * np.roll(np.eye(n), 1, axis=1)
            rule = first * np.eye(n, n + 1) + second * np.eye(n, n + 1, 1)
            return rule[:, 1:-1] if axis == plates else rule

        rises = sparse.vstack(
            [
                kron(
                    [
                        line(a, -1, 1) / spacing[a] if a == i else line(a, 1 - t, t)
                        for a, t in enumerate(point)
                    ]
                )
                for point in points
                for i in range(d)
            ]
        )
        loads = np.tile(np.repeat(np.eye(d), image.size, axis=0), (len(points), 1))
        return (
            least_energy(rises, sparse.block_diag([material] * len(points)), loads) / image.size / len(points)
        )

    return solve(None) if boundary == "periodic" else np.diag([solve(axis)[axis, axis] for axis in range(d)])


def split_element_tensor(image, conductivities, boundary="periodic", spacing=None, resistances=None):
    """Each cell has corners of its own, which are tied to its neighbour's across each face that conducts.

    `resistances` (d, *shape) are those on each cell's far faces. Such a face has a resistor at each corner instead.
    """
    d, tensors = image.ndim, cell_tensors(image, conductivities)
    spacing, conducts = np.ones(d) if spacing is None else spacing, tensors[..., 0, 0] > 0
    resistances = np.zeros((d, *image.shape)) if resistances is None else resistances
    own = np.arange(image.size * 2**d).reshape(*image.shape, *[2] * d)
    points = list(product((0.5 - 12**-0.5, 0.5 + 12**-0.5), repeat=d))
    slopes = [
        kron([np.array([[-1, 1]]) / spacing[a] if a == i else [[1 - t, t]] for a, t in enumerate(point)])
        for point in points
        for i in range(d)
    ]
    gradients = sparse.kron(sparse.eye_array(image.size), sparse.vstack(slopes))
    weights = sparse.block_diag([k for k in tensors.reshape(-1, d, d) for _ in points])

    def solve(plates):
        ties = []
        for axis in range(d):
            joined = conducts & np.roll(conducts, -1, axis)
            if plates is not None:
                np.moveaxis(joined, axis, 0)[-1] = False
            ends = own.take(1, d + axis)[joined], np.roll(own, -1, axis).take(0, d + axis)[joined]
            ties.append(
                [*map(np.ravel, ends), resistances[axis][joined].repeat(2 ** (d - 1)) * spacing[axis]]
            )
        tails, heads, resisting = map(np.concatenate, zip(*ties, strict=True))
        bonded, corners = resisting == 0, sparse.eye_array(own.size, format="csr")
        bonds = sparse.coo_array((np.ones(bonded.sum()), (tails[bonded], heads[bonded])), (own.size,) * 2)
        node = connected_components(bonds)[1]
        shared = sparse.csc_array((np.ones(own.size), (own.ravel(), node)))
        if plates is not None:
            held = [node[own.take(end, d + plates).take(end, plates)] for end in (0, -1)]
            shared = shared[:, np.setdiff1d(node, held)]
        rises = sparse.vstack([gradients, corners[heads[~bonded]] - corners[tails[~bonded]]])
        both = sparse.block_diag([weights, sparse.diags_array(2 / resisting[~bonded])])
        loads = np.vstack([np.tile(np.eye(d), (image.size * len(points), 1)), np.zeros(((~bonded).sum(), d))])
        return least_energy(rises @ shared, both, loads) / image.size / len(points)

    return solve(None) if boundary == "periodic" else np.diag([solve(axis)[axis, axis] for axis in range(d)])


def volume_tensor(image, conductivities, boundary="periodic", spacing=None, resistances=None):
    """A resistor between each two neighbours, and half of one to each plate."""
    d, tensors = image.ndim, cell_tensors(image, conductivities)
    spacing = np.ones(d) if spacing is None else spacing

    def solve(plates):
        rises, weights, loads = [], [], []
        for axis, n in enumerate(image.shape):
            if plates is None:
                ahead, behind = np.roll(np.eye(n), 1, axis=1), np.eye(n)
            else:
                faces = slice(None) if axis == plates else slice(1, -1)
                ahead, behind = np.eye(n + 1, n)[faces], np.eye(n + 1, n, -1)[faces]
            rise, both, far = (
                kron([rule if a == axis else np.eye(size) for a, size in enumerate(image.shape)])
                for rule in (ahead - behind, (ahead + behind) / 2, behind)
            )
            both.eliminate_zeros()
            series = 0 if resistances is None else far @ resistances[axis].ravel() / spacing[axis]
            with np.errstate(divide="ignore"):
                weights.append(1 / (both @ (1 / tensors[..., axis, axis].ravel()) + series))
            rises.append(rise / spacing[axis])
            loads.append(np.outer(both.sum(axis=1), np.eye(d)[axis]))
        return (
            least_energy(sparse.vstack(rises), sparse.diags_array(np.concatenate(weights)), np.vstack(loads))
            / image.size
        )

    return solve(None) if boundary == "periodic" else np.diag([solve(axis)[axis, axis] for axis in range(d)])


TENSOR = {"element": element_tensor, "volume": volume_tensor}
