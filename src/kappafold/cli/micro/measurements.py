"""The results of `micro measure` as text, JSON and rows of a table."""

from pathlib import Path

from kappafold._core.display import table_text
from kappafold.cli.micro.results import described
from kappafold.cli.output import Shown
from kappafold.micro.batch import Batch
from kappafold.micro.colours import label_name
from kappafold.micro.morphology.measure import MOST_PHASES, Measurement
from kappafold.micro.report.measurements import fractions_line, measurement_tables
from kappafold.micro.sample import axis_names


class MeasureView:
    """The table has a row for each phase of each image."""

    def __init__(self, batch: Batch) -> None:
        self.axes, self.labels = axis_names(batch.dimensions), batch.labels[:MOST_PHASES]
        self.header = [
            *(
                "shape",
                "unit",
                "volume",
                "label",
                "fraction",
                "fraction_error",
                "specific_surface",
                "feature_size",
            ),
            *(f"{what}_{axis}" for what in ("connected", "chord") for axis in self.axes),
            *(f"interface_area_{label_name(label)}" for label in self.labels),
            "triple_boundary_length",
        ]

    def show(self, path: Path, found: Measurement) -> Shown:
        def named(key: int | tuple[int, int]) -> str:
            return "|".join(map(label_name, key)) if isinstance(key, tuple) else label_name(key)

        record = {
            name: {named(key): own for key, own in value.items()}
            if isinstance(value, dict) and name != "history"
            else value
            for name, value in vars(found).items()
        }
        absent, areas = [None] * (len(self.axes) - len(found.shape)), found.interface_areas
        rows = [
            [
                *("x".join(map(str, found.shape)), found.unit, found.volume, label_name(label), share),
                *(
                    float(found.fraction_errors[label].total),
                    found.specific_surface[label],
                    found.feature_size[label],
                ),
                *(*absent, *found.connected[label].tolist(), *absent, *found.chords[label].tolist()),
                *(areas.get((label, other), areas.get((other, label), 0.0)) for other in self.labels),
                found.triple_boundary_length,
            ]
            for label, share in found.fractions.items()
        ]
        tables = (table_text(table.header, table.rows) for table in measurement_tables(found))
        return Shown(
            record,
            rows,
            "\n\n".join([f"{path}: {fractions_line(found)}\n{described(found)}", *tables]) + "\n",
        )
