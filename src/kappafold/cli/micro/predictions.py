"""The results of `micro predict` as text, JSON and rows of a table."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import typer

from kappafold._core.tables import to_json
from kappafold.cli.terminal import show_table
from kappafold.micro.batch import Batch
from kappafold.micro.colours import label_name
from kappafold.micro.report.tables import figure, term_names, terms
from kappafold.micro.surrogate.prediction import Prediction

_CELL = 11
_PIXEL_GAP = (
    "The uncertainty is the distance from what micro solve gives. That command's bracket comes on top."
)


class PredictionView:
    """One image is shown in full, and several as a line each."""

    def __init__(self, batch: Batch, *, chosen: bool, as_json: bool) -> None:
        self.batch, self.as_json, self.names = batch, as_json, term_names(batch.dimensions)
        self.shown = self.names if batch.boundary == "periodic" else self.names[: batch.dimensions]
        self.conductivity = {label_name(label): value for label, value in batch.conductivity.items()}
        phases = ", ".join(f"{name}={value}" for name, value in self.conductivity.items())
        how = ", judged from the opposite sides" if chosen else ""
        self.setting = f"Boundary: {batch.boundary}{how}. Conductivities: {phases}."
        self.name_width = max(len("file"), *(len(str(path)) for path in batch.paths))
        self.reasons: Counter[str | None] = Counter()
        columns = (f"{part}_{name}" for part in ("k", "std") for name in self.names)
        self.header = ["boundary", "source", *columns, "interval", "cell", "reason"]

    def rows(self, found: Prediction) -> Iterator[list[Any]]:
        numbers = [*terms(found.tensor, self.names), *terms(found.std, self.names), found.interval]
        yield [found.boundary, found.source, *numbers, found.cell, found.reason]

    def show(self, path: Path, found: Prediction) -> None:
        if self.as_json:
            typer.echo(to_json({"file": path, **vars(found), "conductivity": self.conductivity}))
            return
        values, interval = map(figure, terms(found.tensor, self.shown)), _percent(found.interval)
        if len(self.batch.paths) == 1:
            typer.echo(f"{path}: {self.setting}\n")
            stds = (f"{std:.2g}" for std in terms(found.std, self.shown))
            show_table(["Term", "conductivity", "std"], zip(self.shown, values, stds, strict=True))
            typer.echo(f"\nSource: {found.source}. The 95% interval reaches {interval} to either side.")
        else:
            if not self.reasons:
                typer.echo(f"{self.setting}\n")
                self._line("file", [*(f"k_{name}" for name in self.shown), "95% within", "source"])
            self._line(str(path), [*values, interval, found.source])
        self.reasons[found.reason] += 1

    def finish(self) -> None:
        total = len(self.batch.paths)
        if self.reasons and total > 1:
            typer.echo()
        for reason, count in self.reasons.items():
            if reason:
                which = "The image" if total == 1 else f"{count} of {total} images"
                typer.echo(f"{which} went to the solver, as {reason}.")
        if self.reasons:
            typer.echo(_PIXEL_GAP)

    def _line(self, name: str, cells: Iterable[str]) -> None:
        typer.echo(" ".join([name.ljust(self.name_width), *(cell.rjust(_CELL) for cell in cells)]))


def _percent(share: float) -> str:
    return "-" if share != share else f"{float(f'{100 * share:.2g}'):g}%"
