"""The results of `micro predict` as text, JSON and rows of a table."""

from pathlib import Path

from kappafold.cli.micro.results import BatchView
from kappafold.cli.output import Shown
from kappafold.cli.terminal import table_text
from kappafold.micro.batch import Batch
from kappafold.micro.report.tables import figure, setting, terms
from kappafold.micro.surrogate.prediction import Prediction

_PIXEL_GAP = (
    "The uncertainty is the distance from what micro solve gives. That command's bracket comes on top."
)


class PredictionView(BatchView):
    def __init__(self, batch: Batch) -> None:
        super().__init__(batch)
        columns = (f"{part}_{name}" for part in ("k", "std") for name in self.names)
        self.header = ["boundary", "source", *columns, "interval", "cell", "reason"]
        self.set_heading([*(f"k_{name}" for name in self.shown), "95% within", "source", "boundary"])

    def show(self, path: Path, found: Prediction) -> Shown:
        interval = "-" if found.interval != found.interval else f"{float(f'{100 * found.interval:.2g}'):g}%"
        if self.heading:
            cells = [*map(figure, terms(found.tensor, self.shown)), interval, found.source, found.boundary]
            text = self.line(path, cells)
        else:
            names = self.names[: None if found.boundary == "periodic" else len(found.tensor)]
            stds = (f"{std:.2g}" for std in terms(found.std, names))
            rows = zip(names, map(figure, terms(found.tensor, names)), stds, strict=True)
            text = (
                f"{path}: {setting(found.boundary, self.batch.boundary == 'auto')} {self.phases}\n\n"
                f"{table_text(['Term', 'conductivity', 'std'], rows)}\n\n"
                f"Source: {found.source}. The 95% interval reaches {interval} to either side."
            )
        numbers = [*terms(found.tensor, self.names), *terms(found.std, self.names), found.interval]
        return Shown(
            {**vars(found), "conductivity": self.conductivity},
            [[found.boundary, found.source, *numbers, found.cell, found.reason]],
            text,
            [*([f"The solver took over, as {found.reason}."] if found.reason else []), _PIXEL_GAP],
        )
