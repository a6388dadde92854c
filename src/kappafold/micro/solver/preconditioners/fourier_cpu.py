"""The inverse Laplacian on the CPU: transforms across axis 0, and a tridiagonal solve along it.

The solve costs a fraction of the transform that it replaces, and takes any length, primes included.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache

import numpy as np
import scipy.fft

from kappafold._core.compiled import kernel
from kappafold.micro.solver.backends.cpu import spread
from kappafold.micro.solver.grid import along
from kappafold.micro.solver.preconditioners.laplacian import Laplacian

_SLAB = 2**18
"""Cells transformed in one call: few enough to stay in cache, and to need no temporary of the field's size."""

_TINY = 1e-30
"""Keeps a decaying recursion off the subnormal numbers, on which processors are slow."""


class CpuFourier:
    """z = L^-1 r. The spectrum is kept in `z` itself, whose ghosts give it just the room that it needs.

    Unless it must be `exact`, an image between plates is widened to lengths that transform quickly. Mirroring a
    field into the added strip at most doubles its energy, so each widened axis at most halves `min_eigenvalue`.
    """

    proven = True

    def __init__(
        self, laplacian: Laplacian, dtype: type[np.floating], min_eigenvalue: np.ndarray, exact: bool
    ) -> None:
        self.grid = grid = laplacian.grid
        cells = grid.cells if exact or grid.periodic else (grid.cells[0], *map(_quick_length, grid.cells[1:]))
        widened = sum(wide > own for wide, own in zip(cells, grid.cells, strict=True))
        self.min_eigenvalue = min_eigenvalue / 2**widened
        wider = replace(laplacian, grid=replace(grid, cells=cells)) if widened else laplacian
        self.modes, self.factors = _factors(wider, np.dtype(dtype))
        self.wide_planes = (*grid.padded[:2], self.factors.shape[1]) if widened else None
        self.sample = tuple(map(slice, (grid.padded[0], *grid.unknowns)))
        self.axes = tuple(range(2, grid.dimensions + 1))
        self.cosine_type = 1 if grid.nodal else 2
        self.thickness = max(1, _SLAB // (grid.padded[0] * grid.strides[1]))

    def __call__(self, r: np.ndarray, z: np.ndarray) -> None:
        grid, columns = self.grid, self.factors.shape[1]
        r, z = grid.view(r), grid.view(z)
        planes = np.empty(self.wide_planes, z.dtype) if self.wide_planes else z.reshape(*z.shape[:2], -1)
        spectrum = planes[:, grid.interior[1], :columns]
        if grid.periodic:
            spectrum = spectrum.view(np.complex64 if z.dtype == np.float32 else np.complex128)
        spectrum = spectrum.reshape(len(z), grid.unknowns[0], *self.modes)
        spread(self._by_slabs, grid.unknowns[0], z.size, self._forward, r[grid.interior], spectrum)
        if grid.periodic:
            spread(_solve_rings, columns, z.size, planes, self.factors)
        else:
            spread(_solve_chains, columns, z.size, planes, self.factors, grid.margins[0])
        spread(self._by_slabs, grid.unknowns[0], z.size, self._backward, spectrum, z[grid.interior])
        grid.clear(z)

    def _by_slabs(
        self, first: int, last: int, transform: Callable[..., None], source: np.ndarray, out: np.ndarray
    ) -> None:
        for start in range(first, last, self.thickness):
            slab = slice(start, min(start + self.thickness, last))
            transform(source[:, slab], out[:, slab])

    def _forward(self, slab: np.ndarray, out: np.ndarray) -> None:
        if self.grid.periodic:
            # Unlike scipy's, numpy's transforms write in place. Unscaled, they would work in float64.
            np.fft.rfft(slab, norm="ortho", out=out)
            if slab.ndim == 4:
                np.fft.fft(out, axis=2, norm="ortho", out=out)
            return
        out[self.sample] = slab
        for axis in self.axes:
            out[along(axis, slice(slab.shape[axis], None))] = 0
        if self.grid.nodal:  # a node on a side has half the mass
            for axis in self.axes:
                out[along(axis, slice(None, None, out.shape[axis] - 1))] *= 2
        out[...] = scipy.fft.dctn(out, self.cosine_type, axes=self.axes, overwrite_x=True)

    def _backward(self, slab: np.ndarray, out: np.ndarray) -> None:
        if self.grid.periodic:
            rows = np.fft.ifft(slab, axis=2, norm="ortho") if slab.ndim == 4 else slab
            np.fft.irfft(rows, out.shape[-1], norm="ortho", out=out)
        else:
            out[...] = scipy.fft.idctn(slab, self.cosine_type, axes=self.axes)[self.sample]


def _quick_length(length: int) -> int:
    """`length`, or the next quick one if it has a prime factor large enough to outweigh a few more steps."""
    rest = length
    for factor in range(2, 30):
        while rest % factor == 0:
            rest //= factor
    return length if rest == 1 else scipy.fft.next_fast_len(length, real=True)


@lru_cache(maxsize=8)
def _factors(laplacian: Laplacian, dtype: np.dtype) -> tuple[tuple[int, ...], np.ndarray]:
    """The shape of the modes, and the rows of numbers that `_solve_rings` or `_solve_chains` needs for them."""
    grid, (link, leak) = laplacian.grid, laplacian.chains()
    modes, link, leak = link.shape, link.ravel(), leak.ravel()
    if not grid.periodic:
        return modes, np.array([link, leak, link * (1 if grid.nodal else 2)], dtype)
    gain = link + leak / 2 + np.sqrt(leak * (link + leak / 4))
    # The wrap-round factor must belong to the decay as it is stored, or long waves would not close.
    decay = np.minimum((link / gain).astype(dtype), 1 - np.finfo(dtype).epsneg)
    closure = 1 / (1 - decay.astype(np.float64) ** grid.cells[0])
    decay[0], closure[0] = 1, 0
    return modes, np.array([decay, closure, 1 / gain], dtype).repeat(2, axis=1)


@kernel
def _solve_rings(first: int, last: int, planes: np.ndarray, factors: np.ndarray) -> None:
    """Solve periodic chains in place, as gain (1 - decay S)(1 - decay S^-1) u = r with S the shift.

    Each factor is a recursion that goes round twice: once to learn what wraps round, and once to write.
    """
    count = planes.shape[1] - 2
    tiny, width = planes.dtype.type(_TINY), max(64, 2**16 // count // 64 * 64)
    for item in range(len(planes)):
        for start in range(first, last, width):
            stop = min(start + width, last)
            decay, closure, loss = factors[0, start:stop], factors[1, start:stop], factors[2, start:stop]
            for backward in range(2):
                _centre(planes[item], start, min(stop, 2))
                carried = np.zeros(stop - start, planes.dtype)
                for step in range(count):
                    line = planes[item, count - step if backward else 1 + step, start:stop]
                    for x in range(len(line)):
                        carried[x] = decay[x] * carried[x] + (line[x] + tiny)
                for x in range(len(carried)):
                    carried[x] *= closure[x]
                for step in range(count):
                    line = planes[item, count - step if backward else 1 + step, start:stop]
                    for x in range(len(line)):
                        carried[x] = decay[x] * carried[x] + (line[x] + tiny)
                        line[x] = carried[x] * loss[x] if backward else carried[x]
            _centre(planes[item], start, min(stop, 2))


@kernel
def _centre(plane: np.ndarray, first: int, last: int) -> None:
    """Take the mean out of the uniform mode, whose chain does not leak and is solved by plain running sums."""
    for column in range(first, last):
        total = 0.0
        for row in range(1, len(plane) - 1):
            total += plane[row, column]
        for row in range(1, len(plane) - 1):
            plane[row, column] -= total / (len(plane) - 2)


@kernel
def _solve_chains(first: int, last: int, planes: np.ndarray, factors: np.ndarray, margin: int) -> None:
    """Solve chains between two plates in place, by Thomas's algorithm.

    A pivot is the link onward plus `grounded`, all that leads to the plate behind. Written so, nothing cancels.
    """
    count = planes.shape[1] - 2 * margin
    tiny, width = planes.dtype.type(_TINY), max(64, 2**15 // max(count, 1) // 64 * 64)
    passed = np.empty((count, min(width, last - first)), planes.dtype)
    for item in range(len(planes)):
        for start in range(first, last, width):
            stop = min(start + width, last)
            link, leak, plate = factors[0, start:stop], factors[1, start:stop], factors[2, start:stop]
            grounded, carried = plate.copy(), np.zeros(stop - start, planes.dtype)
            for step in range(count):
                line, onward = planes[item, margin + step, start:stop], plate if step == count - 1 else link
                share = passed[step]
                for x in range(len(line)):
                    behind = grounded[x] + leak[x]
                    inverse = planes.dtype.type(1) / (onward[x] + behind)
                    share[x] = link[x] * inverse
                    grounded[x] = share[x] * behind
                    line[x] = carried[x] = (line[x] + tiny + link[x] * carried[x]) * inverse
            for step in range(count - 2, -1, -1):
                line, share = planes[item, margin + step, start:stop], passed[step]
                for x in range(len(line)):
                    line[x] = carried[x] = line[x] + share[x] * carried[x]
