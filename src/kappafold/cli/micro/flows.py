"""The results of `micro permeability` as text, JSON and rows of a table."""

from pathlib import Path
from typing import Any

import numpy as np

from kappafold._core.digits import percent, rounded
from kappafold._core.display import table_text
from kappafold.cli.micro.results import SCAN_COLUMNS, BatchView, described, left_out, scan_cells
from kappafold.cli.output import Shown
from kappafold.micro.batch import Batch
from kappafold.micro.colours import label_name
from kappafold.micro.flow.result import Permeability
from kappafold.micro.report import flow, sentences
from kappafold.micro.report.tables import setting, terms

_ERRORS = {"error": "total", **{f"error_{part}": part for part in ("pixels", "sampling", "segmentation")}}


class FlowView(BatchView):
    def __init__(self, batch: Batch) -> None:
        super().__init__(batch)
        self.diagonal, self.phases = self.names[: len(self.axes)], "Permeabilities, with their 95% errors."
        self.header = [
            *("shape", "boundary", "unit"),
            *(f"{what}_{name}" for what in ("k", "darcy") for name in self.names),
            *(f"{what}_{name}" for what in _ERRORS for name in self.diagonal),
            *(f"smoothed_{name}" for name in self.diagonal),
            "porosity",
            *(f"{what}_{axis}" for what in ("connected", "tortuosity") for axis in self.axes),
            *SCAN_COLUMNS,
        ]
        titles = [f"{what}_{name}" for what in ("k", "error") for name in self.diagonal]
        self.set_heading([*titles, "porosity", "boundary", "unit"])

    def show(self, path: Path, result: Permeability) -> Shown:
        assert result.uncertainty
        record = {name: value for name, value in vars(result).items() if name != "fields"}
        record |= {
            "fluid": list(map(label_name, result.fluid)),
            "tensor_unit": result.tensor_unit,
            "darcy": result.darcy,
        }
        notes = list(result.notes)
        if self.heading:
            notes += left_out(result)
            values, errors = (
                self._by_axis(each) for each in (result.tensor.diagonal(), result.uncertainty.total)
            )
            cells = (
                "-" if value is None else rounded(value, error)
                for value, error in zip(values + errors, errors * 2, strict=True)
            )
            text = self.line(path, [*cells, percent(result.porosity), result.boundary, result.tensor_unit])
        else:
            first = filter(
                None, [f"{path}: {flow.lead(result)}", sentences.remedy(result), flow.smoothing(result)]
            )
            how = f"{setting(result.boundary, self.batch.boundary == 'auto')}\nFluid: {flow.pores(result)}."
            tables = (table_text(table.header, table.rows) for table in flow.flow_tables(result))
            text = "\n\n".join(["\n".join(first), described(result, result.regions, how), *tables])
        darcy = np.nan * result.tensor if result.darcy is None else result.darcy
        row = [
            *("x".join(map(str, result.shape)), result.boundary, result.tensor_unit.replace("²", "^2")),
            *(term for tensor in (result.tensor, darcy) for term in terms(tensor, self.names)),
            *(cell for part in _ERRORS.values() for cell in self._by_axis(getattr(result.uncertainty, part))),
            *self._by_axis(result.smoothed),
            *(result.porosity, *self._by_axis(result.connected), *self._by_axis(result.tortuosity)),
            *scan_cells(result, result.uncertainty.too_small(result.tensor.diagonal())),
        ]
        return Shown(record, [row], text, notes)

    def _by_axis(self, values: np.ndarray) -> list[Any]:
        """With None along z for a 2D image among volumes."""
        return terms(np.diag(values), self.diagonal)
