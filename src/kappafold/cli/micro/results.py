"""The results of `micro solve` as text, JSON and rows of a table."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import typer

from kappafold._core.tables import to_json
from kappafold.cli.terminal import show_table
from kappafold.micro.batch import Batch
from kappafold.micro.colours import label_name
from kappafold.micro.conduction.result import Result, axis_names
from kappafold.micro.report.tables import Table, figure, result_tables, setting, term_names, terms

_ENDS = ("", "_lower", "_upper")
_CELL = 11
_MOST_FRACTIONS = 16


class SolveView:
    """One image is shown in full, and several as a line each."""

    def __init__(self, batch: Batch, *, chosen: bool, as_json: bool) -> None:
        self.batch, self.chosen, self.as_json = batch, chosen, as_json
        self.axes, self.names = axis_names(batch.dimensions), term_names(batch.dimensions)
        self.notes: Counter[str] = Counter()
        self.name_width = 0
        self.labels = batch.labels if len(batch.labels) <= _MOST_FRACTIONS else []
        has_pores = any(not np.any(value) for value in batch.conductivity.values())
        self.porous = ("tortuosity", "formation_factor") if has_pores else ()
        self.header = [
            *("shape", "boundary", "scheme"),
            *(f"{end}_{name}" for end in ("k", "lower", "upper") for name in self.names),
            "gap",
            *(f"fraction_{label_name(label)}" for label in self.labels),
            *(f"{quantity}{end}_{axis}" for quantity in self.porous for end in _ENDS for axis in self.axes),
        ]

    def rows(self, result: Result) -> Iterator[list[Any]]:
        row: list[Any] = ["x".join(map(str, result.shape)), result.boundary, result.scheme]
        for tensor in (result.tensor, result.lower, result.upper):
            row += terms(tensor, self.names)
        row += [result.gap, *(result.fractions.get(label, 0.0) for label in self.labels)]
        for quantity in (getattr(result, name) for name in self.porous):
            for end in ("value", "lower", "upper"):
                values = getattr(quantity, end).tolist() if quantity else []
                row += [None] * (len(self.axes) - len(values)) + values
        yield row

    def show(self, path: Path, result: Result) -> None:
        conductivity = self.batch.conductivity
        if self.as_json:
            record = {"file": path, **vars(result)}
            del record["fields"]
            record["fractions"] = {label_name(label): share for label, share in result.fractions.items()}
            record["conductivity"] = {label_name(label): conductivity[label] for label in result.fractions}
            typer.echo(to_json(record))
        elif len(self.batch.paths) == 1:
            typer.echo(f"{path}: {' x '.join(map(str, result.shape))} pixels. {setting(result, self.chosen)}")
            _show_tables(result_tables(result, conductivity))
            self.notes.update(result.notes)
        else:
            self._show_line(path, result)
            self.notes.update(result.notes)

    def finish(self) -> None:
        total = len(self.batch.paths)
        if self.notes:
            typer.echo()
        for note, count in self.notes.items():
            typer.echo(note if count == total else f"{count} of {total} images: {note}")

    def _show_line(self, path: Path, result: Result) -> None:
        diagonal = self.names[: len(self.axes)]
        columns = {"k": (result.tensor, self.names if result.boundary == "periodic" else diagonal)}
        if result.scheme == "bracket":
            columns |= {"lower": (result.lower, diagonal), "upper": (result.upper, diagonal)}
        if not self.name_width:
            self.name_width = max(len("file"), *(len(str(path)) for path in self.batch.paths))
            phases = ", ".join(f"{label_name(label)}={k}" for label, k in self.batch.conductivity.items())
            typer.echo(f"{setting(result, self.chosen)} Conductivities: {phases}.\n")
            self._line("file", (f"{end}_{name}" for end, (_, names) in columns.items() for name in names))
        self._line(
            str(path), (figure(term) for tensor, names in columns.values() for term in terms(tensor, names))
        )

    def _line(self, name: str, cells: Iterable[str]) -> None:
        typer.echo(" ".join([name.ljust(self.name_width), *(cell.rjust(_CELL) for cell in cells)]))


class CurveView:
    """A table for each image, with a row for each contrast."""

    def __init__(self, batch: Batch, ratios: Sequence[float], *, as_json: bool) -> None:
        self.batch, self.ratios, self.as_json = batch, ratios, as_json
        self.names = term_names(batch.dimensions)[
            : None if batch.boundary == "periodic" else batch.dimensions
        ]
        self.header = ["boundary", "contrast", *(f"k_{name}" for name in self.names)]

    def rows(self, tensors: np.ndarray) -> Iterator[list[Any]]:
        for ratio, tensor in zip(self.ratios, tensors, strict=True):
            yield [self.batch.boundary, ratio, *terms(tensor, self.names)]

    def show(self, path: Path, tensors: np.ndarray) -> None:
        dark, bright = map(label_name, self.batch.labels)
        if self.as_json:
            record = {
                "file": path,
                "boundary": self.batch.boundary,
                "scheme": "element",
                "labels": [dark, bright],
            }
            typer.echo(to_json(record | {"contrasts": self.ratios, "tensors": tensors}))
            return
        typer.echo(
            f"{path}: label {dark} conducts 1, and label {bright} the contrast. Boundary: "
            f"{self.batch.boundary}."
        )
        show_table(self.header[1:], (list(map(figure, row[1:])) for row in self.rows(tensors)))
        typer.echo()

    def finish(self) -> None:
        if not self.as_json:
            typer.echo("These are finite-element values, the upper end of the bracket that -k gives.")


def _show_tables(tables: Iterable[Table]) -> None:
    for table in tables:
        typer.echo()
        show_table(table.header, table.rows)
