"""The results of `micro solve` as text, JSON and rows of a table."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from kappafold._core.digits import percent, rounded
from kappafold._core.display import table_text
from kappafold.cli.output import Shown, line
from kappafold.micro.batch import Batch
from kappafold.micro.boundary import has_blank_border
from kappafold.micro.colours import label_name
from kappafold.micro.conduction.interfaces import key_name
from kappafold.micro.conduction.result import Result
from kappafold.micro.conduction.sweep import Curve
from kappafold.micro.orientation.given import texture
from kappafold.micro.report import sentences
from kappafold.micro.report.tables import figure, result_tables, setting, term_names, terms
from kappafold.micro.sample import axis_names
from kappafold.micro.uncertainty.total import PARTS

SCAN_COLUMNS = ("too_small", "threshold", "outside")

_ENDS = ("k", "lower", "upper")
_MOST_FRACTIONS = 16
_MARGIN_NOTE = (
    "Its border is all one phase, and was taken for the margin of a periodic cell. If it lies outside the sample, "
    "give --mask or --crop."
)


@dataclass(frozen=True)
class Inputs:
    """What a view needs of a `Batch`, for a scan that was solved in tiles."""

    images: list[Path]
    labels: list[Any]
    values: dict[Any, Any]
    dimensions: int
    boundary: str


def described(found: Any, regions: tuple[str, ...] = (), after_size: str = "") -> str:
    """The size of a sample or a result, and a line for each step that prepared it."""
    steps = (f"{title}: {text}." for title, text in sentences.preparation(found.history, regions).items())
    return "\n".join([f"{sentences.voxels(found)}. {after_size}".strip(), *steps])


def solve_record(result: Result) -> dict[str, Any]:
    record = {name: value for name, value in vars(result).items() if name != "fields"}
    for name in ("fractions", "sensitivity", "conductivity"):
        record[name] = {key_name(key): value for key, value in record[name].items()}
    return record


def scan_cells(result: Any, too_small: np.ndarray) -> list[Any]:
    """For `SCAN_COLUMNS`."""
    levels = " ".join(f"{level:.8g}" for level in result.history.get("threshold", ()))
    return [bool(too_small.any()), levels, result.history.get("outside")]


def left_out(result: Any) -> list[str]:
    """A note for a batch, whose lines have no room for it."""
    return [f"Left out: {result.history['outside']}."] if "outside" in result.history else []


def label_table(batch: Batch) -> str:
    total = sum(batch.counts.values())
    rows = [[label_name(label), f"{100 * batch.counts[label] / total:.3g}%"] for label in batch.labels[:64]]
    more = [[f"and {len(batch.labels) - len(rows)} more", ""]] if len(batch.labels) > len(rows) else []
    return table_text(["Label", "fraction"], rows + more)


class BatchView:
    """One image is shown in full, and several as a line each under a `heading`."""

    def __init__(self, batch: Batch | Inputs) -> None:
        self.batch, self.heading = batch, ""
        self.axes, self.names = axis_names(batch.dimensions), term_names(batch.dimensions)
        self.shown = self.names[: batch.dimensions if batch.boundary == "plates" else None]
        self.conductivity = {label_name(label): value for label, value in batch.values.items()}
        texts = {name: f"{k:g}" if isinstance(k, float) else k for name, k in self.conductivity.items()}
        self.phases = f"Conductivities: {', '.join(f'{name}={k}' for name, k in texts.items())}."
        self._width = max(len("file"), *(len(str(path)) for path in batch.images))

    def set_heading(self, columns: Iterable[str]) -> None:
        if len(self.batch.images) > 1:
            self.heading = f"{self.phases}\n\n{self.line('file', columns)}"

    def line(self, name: object, cells: Iterable[str]) -> str:
        return line(name, self._width, cells)


class SolveView(BatchView):
    def __init__(self, batch: Batch | Inputs, scheme: str) -> None:
        super().__init__(batch)
        self.labels = batch.labels if len(batch.labels) <= _MOST_FRACTIONS else []
        has_pores = any(not np.any(value) for value in batch.values.values())
        self.quantities = ("tortuosity", "formation_factor")[: 1 + has_pores]
        diagonal = self.names[: len(self.axes)]
        self.header = [
            *("shape", "boundary", "scheme"),
            *(f"{end}_{name}" for end in _ENDS for name in self.names),
            "gap",
            *(f"fraction_{label_name(label)}" for label in self.labels),
            *(
                f"{what}{end}_{axis}"
                for what in self.quantities
                for end in ("", "_lower", "_upper")
                for axis in self.axes
            ),
            *(f"error{part}_{name}" for part in ("", *(f"_{part}" for part in PARTS)) for name in diagonal),
            *(f"{what}_error_{axis}" for what in self.quantities for axis in self.axes),
            *SCAN_COLUMNS,
        ]
        self.with_errors = diagonal if scheme == "bracket" else []
        titles = [*(f"k_{name}" for name in self.shown), *(f"error_{name}" for name in self.with_errors)]
        self.set_heading([*titles, *["gap"] * (scheme == "bracket"), "boundary"])

    def show(self, path: Path, result: Result) -> Shown:
        record = solve_record(result)
        notes = list(result.notes)
        if self.heading:
            text = self._line(path, result)
            notes += left_out(result)
        else:
            how = setting(result.boundary, self.batch.boundary == "auto", result.scheme)
            if (
                isinstance(self.batch, Batch)
                and self.batch.boundary == "auto"
                and result.boundary == "periodic"
            ):
                sample = self.batch.sample(0)
                notes += [_MARGIN_NOTE] * (
                    sample.mask is None and has_blank_border(texture(sample.labels, sample.orientation))
                )
            first = [
                f"{path}: {sentences.lead(result)} ({sentences.coverage(result)})",
                sentences.remedy(result),
            ]
            tables = (
                table_text(table.header, table.rows) for table in result_tables(result, self.batch.values)
            )
            text = "\n\n".join(
                ["\n".join(filter(None, first)), described(result, result.regions, how), *tables]
            )
        return Shown(record, [self._row(result)], text, notes)

    def _line(self, path: Path, result: Result) -> str:
        assert result.uncertainty
        errors = np.maximum.outer(result.uncertainty.total, result.uncertainty.total)
        pairs = zip(terms(result.tensor, self.shown), terms(errors, self.shown), strict=True)
        cells = ["-" if value is None else rounded(value, error) for value, error in pairs]
        cells += [
            "-" if error is None else rounded(error, error) for error in terms(errors, self.with_errors)
        ]
        return self.line(path, [*cells, *[percent(result.gap)] * bool(self.with_errors), result.boundary])

    def _row(self, result: Result) -> list[Any]:
        def by_axis(owner: Any, *names: str) -> list[Any]:
            each: Any = (getattr(owner, name).tolist() if owner else [] for name in names)
            return [cell for values in each for cell in [None] * (len(self.axes) - len(values)) + values]

        assert result.uncertainty
        quantities = [getattr(result, name) for name in self.quantities]
        return [
            *("x".join(map(str, result.shape)), result.boundary, result.scheme),
            *(term for end in (result.tensor, result.lower, result.upper) for term in terms(end, self.names)),
            *(result.gap, *(result.fractions.get(label, 0.0) for label in self.labels)),
            *(cell for each in quantities for cell in by_axis(each, "value", "lower", "upper")),
            *by_axis(result.uncertainty, "total", *PARTS),
            *(cell for each in quantities for cell in by_axis(each and each.uncertainty, "total")),
            *scan_cells(result, result.uncertainty.too_small(result.tensor.diagonal())),
        ]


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
        # A term between two axes has the wider of their brackets.
        gaps = (curve.upper - curve.lower).diagonal(axis1=1, axis2=2) / 2
        gaps = np.where(gaps > 1e-6 * curve.tensors.diagonal(axis1=1, axis2=2), gaps, 0)
        errors = [[0.0, *terms(np.maximum.outer(own, own), self.names) * len(self.ends)] for own in gaps]
        cells = ([rounded(row[at], own[at]) for at in defined] for row, own in zip(rows, errors, strict=True))
        table = table_text([self.header[1 + at] for at in defined], cells)
        how = setting(curve.boundary, self.batch.boundary == "auto", curve.scheme)
        record = {**vars(curve), "label": label_name(curve.label), "conductivity": self.conductivity}
        return Shown(
            record, [[curve.boundary, *row] for row in rows], f"{path}: {how} {self.phases}\n{table}\n"
        )
