"""The results of `micro solve` as text, JSON and rows of a table."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from kappafold.cli.output import Shown, line
from kappafold.cli.terminal import table_text
from kappafold.micro.batch import Batch
from kappafold.micro.colours import label_name
from kappafold.micro.conduction.result import Result, axis_names
from kappafold.micro.conduction.sweep import Curve
from kappafold.micro.report.tables import figure, result_tables, setting, term_names, terms, voxels

_ENDS = ("k", "lower", "upper")
_MOST_FRACTIONS = 16


class BatchView:
    """One image is shown in full, and several as a line each under a `heading`."""

    def __init__(self, batch: Batch) -> None:
        self.batch, self.heading = batch, ""
        self.axes, self.names = axis_names(batch.dimensions), term_names(batch.dimensions)
        self.shown = self.names[: batch.dimensions if batch.boundary == "plates" else None]
        self.conductivity = {label_name(label): value for label, value in batch.values.items()}
        self.phases = f"Conductivities: {', '.join(f'{name}={k}' for name, k in self.conductivity.items())}."
        self._width = max(len("file"), *(len(str(path)) for path in batch.images))

    def set_heading(self, columns: Iterable[str]) -> None:
        if len(self.batch.images) > 1:
            self.heading = f"{self.phases}\n\n{self.line('file', columns)}"

    def line(self, name: object, cells: Iterable[str]) -> str:
        return line(name, self._width, cells)


class SolveView(BatchView):
    def __init__(self, batch: Batch, scheme: str) -> None:
        super().__init__(batch)
        self.labels = batch.labels if len(batch.labels) <= _MOST_FRACTIONS else []
        has_pores = any(not np.any(value) for value in batch.values.values())
        self.porous = ("tortuosity", "formation_factor") if has_pores else ()
        self.header = [
            *("shape", "boundary", "scheme"),
            *(f"{end}_{name}" for end in _ENDS for name in self.names),
            "gap",
            *(f"fraction_{label_name(label)}" for label in self.labels),
            *(
                f"{what}{end}_{axis}"
                for what in self.porous
                for end in ("", "_lower", "_upper")
                for axis in self.axes
            ),
        ]
        diagonal = self.names[: len(self.axes) * (scheme == "bracket")]
        self.columns = (self.shown, diagonal, diagonal)
        titles = (f"{end}_{name}" for end, names in zip(_ENDS, self.columns, strict=True) for name in names)
        self.set_heading([*titles, "boundary"])

    def show(self, path: Path, result: Result) -> Shown:
        ends = (result.tensor, result.lower, result.upper)
        record = {name: value for name, value in vars(result).items() if name != "fields"}
        record["fractions"] = {label_name(label): share for label, share in result.fractions.items()}
        record["conductivity"] = {name: self.conductivity[name] for name in record["fractions"]}
        row: list[Any] = ["x".join(map(str, result.shape)), result.boundary, result.scheme]
        row += [term for tensor in ends for term in terms(tensor, self.names)]
        row += [result.gap, *(result.fractions.get(label, 0.0) for label in self.labels)]
        for quantity in (getattr(result, name) for name in self.porous):
            for end in ("value", "lower", "upper"):
                values = getattr(quantity, end).tolist() if quantity else []
                row += [None] * (len(self.axes) - len(values)) + values
        if self.heading:
            cells = (
                figure(term)
                for end, names in zip(ends, self.columns, strict=True)
                for term in terms(end, names)
            )
            text = self.line(path, [*cells, result.boundary])
        else:
            how = setting(result.boundary, self.batch.boundary == "auto", result.scheme)
            tables = (
                table_text(table.header, table.rows) for table in result_tables(result, self.batch.values)
            )
            text = "\n\n".join([f"{path}: {voxels(result)}. {how}", *tables])
        return Shown(record, [row], text, result.notes)


class CurveView(BatchView):
    """A table for each image, with a row for each conductivity of the phase `swept`."""

    def __init__(self, batch: Batch, scheme: str, swept: Any) -> None:
        super().__init__(batch)
        self.swept, self.ends = f"conductivity_{label_name(swept)}", _ENDS[: 3 if scheme == "bracket" else 1]
        self.header = ["boundary", self.swept, *(f"{end}_{name}" for end in self.ends for name in self.names)]

    def show(self, path: Path, curve: Curve) -> Shown:
        ends = np.stack([curve.tensors, curve.lower, curve.upper][: len(self.ends)], axis=1)
        rows = [
            [value, *(k for end in own for k in terms(end, self.names))]
            for value, own in zip(curve.values, ends, strict=True)
        ]
        defined = [at for at, cell in enumerate(rows[0]) if figure(cell) != "-"]
        cells = ([figure(row[at]) for at in defined] for row in rows)
        table = table_text([self.header[1 + at] for at in defined], cells)
        how = setting(curve.boundary, self.batch.boundary == "auto", curve.scheme)
        record = {**vars(curve), "label": label_name(curve.label), "conductivity": self.conductivity}
        return Shown(
            record, [[curve.boundary, *row] for row in rows], f"{path}: {how} {self.phases}\n{table}\n"
        )
