"""The stencil of any network with stored weights: (A u)_n = sum over the links (n, m) of w (u_n - u_m)."""

from functools import cache, partial
from typing import Any

import numpy as np

from kappafold._core.compiled import ordered
from kappafold.micro.solver.grid import Array, Offset, window
from kappafold.micro.solver.protocols import Stencil

_STRETCH = 1024
"""Unknowns taken at once: few enough to stay in the first cache while their links are added."""

End = tuple[int, Offset]
"""A component, and its offset from the place where the link's weight is stored."""


@cache
def network_stencil(links: tuple[tuple[End, End], ...]) -> Stencil:
    """The stencil of `links`, whose one coefficient is their weights, (links, batch, *padded axes)."""
    components = 1 + max(component for link in links for component, _ in link)
    # For each component: its links, where their weights lie, and their other ends, all as seen from an unknown.
    incident: list[list[tuple[int, Offset, int, Offset]]] = [[] for _ in range(components)]
    for index, link in enumerate(links):
        for (component, here), (other, there) in (link, link[::-1]):
            to_weight, to_other = np.negative(here).tolist(), np.subtract(there, here).tolist()
            incident[component].append((index, tuple(to_weight), other, tuple(to_other)))

    def expression(u: Array, weights: Array) -> Array:
        u, interior = u.reshape(-1, components, *u.shape[1:]), window((0,) * (u.ndim - 1))
        out = u.new_zeros(u[:, :, *interior[1:]].shape)
        for component, own in enumerate(incident):
            centre = u[:, component][interior]
            for link, to_weight, other, to_other in own:
                out[:, component] += weights[link][window(to_weight)] * (
                    centre - u[:, other][window(to_other)]
                )
        return out.flatten(0, 1)

    table = np.array([[(link, *a, other, *b) for link, a, other, b in own] for own in incident])
    return Stencil(partial(_loop, table.reshape(components, len(incident[0]), 2, -1)), expression)


@ordered
def _loop(table: Any, first: int, last: int, u: Any, out: Any, strides: Any, weights: Any) -> None:
    """`table[component, link]` holds the link's index and the offset to its weight, and then its other end."""
    components, batch = len(table), len(u) // len(table)
    jumps = np.zeros(table.shape[:3], np.int64)
    for axis in range(len(strides)):
        jumps += table[..., axis + 1] * strides[axis]
    for start in range(first, last, _STRETCH):
        stop = min(start + _STRETCH, last)
        for row in range(len(u)):
            item, component = divmod(row, components)
            centre, line, own, jump = (
                u[row, start:stop],
                out[row, start:stop],
                table[component],
                jumps[component],
            )
            line[:] = 0
            for link in range(0, len(own), 2):  # in pairs, since one loop over all does not vectorise
                w0 = weights[own[link, 0, 0] * batch + item, start + jump[link, 0] :]
                w1 = weights[own[link + 1, 0, 0] * batch + item, start + jump[link + 1, 0] :]
                u0 = u[item * components + own[link, 1, 0], start + jump[link, 1] :]
                u1 = u[item * components + own[link + 1, 1, 0], start + jump[link + 1, 1] :]
                for x in range(len(line)):
                    line[x] += w0[x] * (centre[x] - u0[x]) + w1[x] * (centre[x] - u1[x])
