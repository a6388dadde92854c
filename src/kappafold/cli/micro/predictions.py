"""The results of `micro predict` as text, JSON and rows of a table."""

from pathlib import Path

from kappafold._core.digits import percent, plus_minus, rounded
from kappafold._core.display import table_text
from kappafold.cli.micro.results import BatchView, described
from kappafold.cli.output import Shown
from kappafold.micro.batch import Batch
from kappafold.micro.report.tables import setting, terms
from kappafold.micro.sample import axis_names
from kappafold.micro.surrogate.prediction import Prediction
from kappafold.micro.surrogate.uncertainty import INTERVAL
from kappafold.micro.uncertainty.wording import headline

_PIXEL_GAP = (
    "The interval is the distance from what micro solve gives. That command states the errors from pixels, "
    "sampling and segmentation, which come on top."
)


class PredictionView(BatchView):
    def __init__(self, batch: Batch) -> None:
        super().__init__(batch)
        columns = (f"{part}_{name}" for part in ("k", "std") for name in self.names)
        self.header = ["boundary", "source", *columns, "interval", "cell", "reason"]
        self.set_heading([*(f"k_{name}" for name in self.shown), "95% within", "source", "boundary"])

    def show(self, path: Path, found: Prediction) -> Shown:
        axes, errors = axis_names(len(found.tensor)), INTERVAL * found.std
        if self.heading:
            pairs = zip(terms(found.tensor, self.shown), terms(errors, self.shown), strict=True)
            cells = ["-" if value is None else rounded(value, error) for value, error in pairs]
            text = self.line(path, [*cells, percent(found.interval), found.source, found.boundary])
        else:
            assert isinstance(self.batch, Batch)
            how = setting(found.boundary, self.batch.boundary == "auto")
            lead = headline(found.tensor.diagonal(), errors.diagonal(), [f"along {axis}" for axis in axes])
            text = (
                f"{path}: {lead}{' (95% intervals for what micro solve gives)' * bool(found.interval > 0)}\n"
                f"Source: {found.source}. {self.phases}\n\n{described(self.batch.sample(0), after_size=how)}"
            )
            if found.boundary == "periodic":
                rows = (
                    [axis, *map(plus_minus, *own)]
                    for axis, *own in zip(axes, found.tensor, errors, strict=True)
                )
                text += f"\n\n{table_text(['Tensor', *axes], rows)}"
        numbers = [*terms(found.tensor, self.names), *terms(found.std, self.names), found.interval]
        return Shown(
            {**vars(found), "conductivity": self.conductivity},
            [[found.boundary, found.source, *numbers, found.cell, found.reason]],
            text,
            [*([f"The solver took over, as {found.reason}."] if found.reason else []), _PIXEL_GAP],
        )
