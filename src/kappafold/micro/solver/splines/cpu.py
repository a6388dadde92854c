"""`Spectra` on the CPU."""

import math
from typing import Any

import numpy as np

from kappafold._core.simd import WIDTH
from kappafold.micro.solver.backends.cpu import CpuBackend, spread
from kappafold.micro.solver.backends.pages import REUSED_BYTES
from kappafold.micro.solver.splines import passes
from kappafold.micro.solver.splines.layout import shared_layout
from kappafold.micro.solver.splines.loops import cell_lanes, cell_loop, wave_loop
from kappafold.micro.solver.splines.space import CellFormula, Space, WaveFormula


class _AlignedBackend(CpuBackend):
    """Its arrays begin at a cache line, as whole vectors are loaded from them."""

    def zeros(self, shape: tuple[int, ...]) -> np.ndarray:
        if (size := int(math.prod(shape)) * self.itemsize) in REUSED_BYTES:
            return super().zeros(shape)
        room = np.zeros(size + 64, np.uint8)
        return room[-room.ctypes.data % 64 :][:size].view(self.dtype).reshape(shape)


class CpuSpectra:
    """See `space.Spectra` and `devices.spectra_for`."""

    def __init__(
        self, space: Space, numbers: np.ndarray, codes: np.ndarray, kinds: int, dtype: type[np.floating]
    ) -> None:
        self.space, self.dtype, self.numbers = space, np.dtype(dtype), numbers.astype(dtype)
        self.backend = _AlignedBackend(dtype)
        self.layout = layout = shared_layout(space, self.dtype)
        self.batch, self.strip = len(codes), space.coordinates * space.counts[-1] * WIDTH
        self.shape, self.few = (
            (self.batch, len(layout.row_waves) * self.strip),
            kinds < cell_lanes(self.dtype),
        )
        # Each row ends in cells of a further kind, whose row in every table is 0.
        rows = (self.batch, space.cells[0], layout.rows)
        self.codes = np.full((*rows, layout.ring_pitch), kinds, np.min_scalar_type(kinds))
        self.codes[..., : space.cells[-1]] = codes.reshape(*rows, -1)
        self._spare: list[np.ndarray] = []

    def prepare(self, table: np.ndarray) -> tuple[np.ndarray, int]:
        (kinds, columns), lanes = table.shape, cell_lanes(self.dtype)
        padded = self.backend.zeros(
            (columns, lanes) if self.few else (kinds + 1, -(-columns // lanes) * lanes)
        )
        (padded.T if self.few else padded)[:kinds, :columns] = table
        return padded, columns

    def assemble(self, formula: CellFormula, table: Any, field: np.ndarray | None, out: np.ndarray) -> None:
        layout, shared = self.layout, self.layout.schedule(field is not None, 0)[1]
        try:  # new memory costs as much as a pass, and several loads may be at work
            work = self._spare.pop()
        except IndexError:
            work = self._room(len(shared))
        layers = self._sweep(formula, table, field, 0, work)
        layers[:, [home for home, _ in shared]] = 0
        for at, (home, sign) in enumerate(shared, layout.layers):
            (np.add if sign > 0 else np.subtract)(layers[:, home], layers[:, at], out=layers[:, home])
        self._along_layers(True, work)
        self._along_rows(True, out, work)
        self._spare.append(work)

    def cell_values(self, formula: CellFormula, table: Any, field: np.ndarray, count: int) -> np.ndarray:
        layout, cells = self.layout, self.space.cells
        self._spare.clear()
        layers = self._sweep(formula, table, field, count, self._room(count * self.space.counts[0]))
        values = layers[:, layout.layers :].reshape(self.batch, count, -1, layout.height, layout.pitch)
        return values[:, :, : cells[0], : layout.rows, : cells[-1]].reshape(self.batch, count, *cells)

    def map_waves(
        self, formula: WaveFormula, numbers: np.ndarray, field: np.ndarray, out: np.ndarray
    ) -> None:
        loop = wave_loop(formula, len(self.space.cells), len(numbers), self.space.coordinates, self.dtype)
        waves = (self.layout.row_waves, self.layout.waves, numbers.astype(self.dtype))
        spread(passes.map_waves, field.size // self.strip, field.size, loop, waves, field, out, self.strip)

    def _sweep(
        self, formula: CellFormula, table: Any, field: Any, values: int, work: np.ndarray
    ) -> np.ndarray:
        """Returns `work` by layers."""
        space, layout, (schedule, _) = (
            self.space,
            self.layout,
            self.layout.schedule(field is not None, values),
        )
        inputs, outputs = (
            space.degrees * (field is not None),
            ((0,) * len(space.cells),) * values or space.degrees,
        )
        loop = cell_loop(formula, inputs, outputs, self.dtype, table[1], self.few, 8 * self.codes.itemsize)
        if field is not None:
            self._along_rows(False, field, work)
            self._along_layers(False, work)
        steps, codes = self.codes[0, 0].size // cell_lanes(self.dtype), self.codes.view(np.uint8)
        slabs, size = self.batch * (len(schedule.bounds) - 1), math.prod(self.shape)
        spread(passes.sweep, slabs, size, loop, steps, codes, table[0], layout.middle, work, tuple(schedule))
        return work.reshape(self.batch, -1, layout.layer)

    def _along_rows(self, back: bool, field: np.ndarray, work: np.ndarray) -> None:
        space, layout = self.space, self.layout
        formula, inputs = (space.contract, len(space.degrees)) if back else (space.expand, space.coordinates)
        loop = wave_loop(formula, len(space.cells), len(self.numbers), inputs, self.dtype) if formula else 0
        amplitudes = (loop, (layout.row_waves, layout.waves, self.numbers), field.reshape(-1), self.strip)
        rows = (work, space.counts[0] * layout.height, layout.pitch)
        spread(
            passes.along_rows,
            field.size // self.strip,
            field.size,
            back,
            layout.last[back],
            *amplitudes,
            *rows,
        )

    def _along_layers(self, back: bool, work: np.ndarray) -> None:
        layers, used = self.space.counts[0], math.prod(self.space.counts[1:])
        strips = self.batch * len(self.space.degrees) * -(-used // WIDTH)
        arguments = (self.layout.first[back], work, layers, self.layout.layer, used)
        spread(passes.along_layers, strips, math.prod(self.shape), *arguments)

    def _room(self, further_layers: int) -> np.ndarray:
        return self.backend.zeros((self.batch, (self.layout.layers + further_layers) * self.layout.layer))
