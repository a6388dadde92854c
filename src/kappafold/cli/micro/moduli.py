"""The results of `micro stiffness` as text, JSON and rows of a table."""

from functools import cache
from itertools import combinations_with_replacement, permutations
from operator import attrgetter
from pathlib import Path
from typing import Any

from kappafold._core.digits import percent, rounded
from kappafold._core.display import table_text
from kappafold.cli.micro.results import SCAN_COLUMNS, described, left_out, scan_cells
from kappafold.cli.output import Shown, line
from kappafold.micro.batch import Batch
from kappafold.micro.colours import label_name
from kappafold.micro.elasticity.result import Stiffness
from kappafold.micro.elasticity.voigt import PAIRS, row_names
from kappafold.micro.report.stiffness_tables import lead, modulus_names, remedy, stiffness_tables
from kappafold.micro.sample import axis_names
from kappafold.micro.uncertainty.total import PARTS

_MOST_FRACTIONS = 16


class StiffnessView:
    """One image is shown in full, and several as a line each under a `heading`."""

    def __init__(self, batch: Batch) -> None:
        self.batch, self.moduli = batch, modulus_names(batch.dimensions)
        self.labels = batch.labels if len(batch.labels) <= _MOST_FRACTIONS else []
        self.header = [
            *("shape", "boundary", "plane", "scheme", "estimate"),
            *(name for name, *_ in _columns(batch.dimensions)),
            "gap",
            *(f"fraction_{label_name(label)}" for label in self.labels),
            *SCAN_COLUMNS,
        ]
        self.width = max(len("file"), *(len(str(path)) for path in batch.images))
        self.heading = line("file", self.width, [*self.moduli, "error", "boundary"]) * (len(batch.images) > 1)

    def show(self, path: Path, result: Stiffness) -> Shown:
        record = {"young": result.young, "shear": result.shear, "rows": row_names(len(result.shape))}
        record |= {name: value for name, value in vars(result).items() if name != "fields"}
        record["fractions"] = {label_name(label): share for label, share in result.fractions.items()}
        record["phases"] = {label_name(label): self.batch.values[label] for label in result.fractions}
        text = self._line(path, result) if self.heading else self._text(path, result)
        return Shown(
            record, [self._row(result)], text, [*result.notes, *(left_out(result) if self.heading else ())]
        )

    def _text(self, path: Path, result: Stiffness) -> str:
        how = f"Boundary: {result.boundary}." + (f" Plane {result.plane}." if result.plane else "")
        tables = (
            table_text(table.header, table.rows) for table in stiffness_tables(result, self.batch.values)
        )
        first = f"{path}: {lead(result)}\n{remedy(result)}".strip()
        return "\n\n".join([first, described(result, result.regions, how), *tables])

    def _line(self, path: Path, result: Stiffness) -> str:
        """The moduli, and the largest of their relative errors."""
        assert result.moduli.uncertainty
        values, errors = result.moduli.value, result.moduli.uncertainty.total
        cells = dict(zip(modulus_names(len(result.shape)), map(rounded, values, errors), strict=True))
        worst = percent((errors[values > 0] / values[values > 0]).max(initial=0))
        return line(
            path, self.width, [*(cells.get(name, "-") for name in self.moduli), worst, result.boundary]
        )

    def _row(self, result: Stiffness) -> list[Any]:
        assert result.moduli.uncertainty
        cells = {
            name: attrgetter(owner)(result)[at].item() for name, owner, at in _columns(len(result.shape))
        }
        return [
            *(
                "x".join(map(str, result.shape)),
                result.boundary,
                result.plane,
                result.scheme,
                result.estimate,
            ),
            *(cells.get(name) for name, *_ in _columns(self.batch.dimensions)),
            result.gap,
            *(result.fractions.get(label, 0.0) for label in self.labels),
            *scan_cells(result, result.moduli.uncertainty.too_small(result.moduli.value)),
        ]


@cache
def _columns(d: int) -> list[tuple[str, str, Any]]:
    """Each column of numbers: its name, the result's array that holds it, and its index there."""
    axes, rows = axis_names(d), row_names(d)
    moduli = {"": "value", "_lower": "lower", "_upper": "upper", "_error": "uncertainty.total"}
    moduli |= {f"_error_{part}": f"uncertainty.{part}" for part in PARTS[:3]}
    columns: list[tuple[str, str, Any]] = [
        (name.replace("_", f"{suffix}_"), f"moduli.{owner}", at)
        for suffix, owner in moduli.items()
        for at, name in enumerate(modulus_names(d))
    ]
    columns += [(f"poisson_{axes[a]}{axes[b]}", "poisson", (a, b)) for a, b in permutations(range(d), 2)]
    for name, owner in (("c", "tensor"), ("lower", "lower"), ("upper", "upper")):
        terms = combinations_with_replacement(range(len(rows)), 2)
        columns += [(f"{name}_{rows[a]}{rows[b]}", owner, (a, b)) for a, b in terms]
    for owner in ("expansion", "expansion_lower", "expansion_upper"):
        columns += [(f"{owner}_{row}", owner, pair) for row, pair in zip(rows, PAIRS[d], strict=True)]
    return columns + [(f"expansion_error_{rows[a]}", "expansion_uncertainty.total", a) for a in range(d)]
