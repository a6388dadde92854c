"""A measurement as small tables of text."""

from collections.abc import Iterator

from kappafold._core.digits import plus_minus, significant
from kappafold._core.display import Table
from kappafold.micro.colours import label_name
from kappafold.micro.morphology.measure import Measurement
from kappafold.micro.sample import axis_names

_POWERS = {-2: "1/{}²", -1: "1/{}", 0: "number", 1: "{}", 2: "{}²"}


def fractions_line(found: Measurement) -> str:
    """Such as "label 0 is 12.5 ± 1.3%, label 1 is 87.5 ± 1.3%"."""
    return ", ".join(
        f"label {label_name(label)} is {_fraction(found, label)}" for label in list(found.fractions)[:8]
    )


def measurement_tables(found: Measurement) -> Iterator[Table]:
    """Lengths are in µm where the file states them, else in the spacing's unit, or in pixels."""
    scale, unit = (1e6, "µm") if found.unit == "m" else (1, "unit" if found.spacing else "px")
    d, axes = len(found.shape), axis_names(len(found.shape))

    def titled(title: str, power: int) -> str:
        return f"{title} ({_POWERS[power].format(unit)})"

    def cell(value: float, power: int) -> str:
        return significant(value * scale**power, 3) if value < float("inf") else "-"

    yield Table(
        ["Label", "fraction (95%)", titled("specific surface", -1), titled("mean chord", 1)],
        [
            [
                label_name(label),
                _fraction(found, label),
                cell(found.specific_surface[label], -1),
                cell(size, 1),
            ]
            for label, size in found.feature_size.items()
        ],
    )
    yield Table(
        ["Connected share", *(f"along {axis}" for axis in axes)],
        [[label_name(label), *(f"{share:.1%}" for share in own)] for label, own in found.connected.items()],
    )
    yield Table(
        [titled("Chord", 1), *(f"along {axis}" for axis in axes)],
        [[label_name(label), *(cell(length, 1) for length in own)] for label, own in found.chords.items()],
    )
    per = "per volume" if d == 3 else "per area"
    if areas := found.interface_areas:
        yield Table(
            ["Interface", titled("area" if d == 3 else "length", d - 1), titled(per, -1)],
            [
                [" and ".join(map(label_name, pair)), cell(area, d - 1), cell(area / found.volume, -1)]
                for pair, area in areas.items()
            ],
        )
    if length := found.triple_boundary_length:
        yield Table(
            ["Triple-phase boundary", titled("length" if d == 3 else "points", d - 2), titled(per, -2)],
            [["all", cell(length, d - 2), cell(length / found.volume, -2)]],
        )


def _fraction(found: Measurement, label: int) -> str:
    return f"{plus_minus(100 * found.fractions[label], 100 * float(found.fraction_errors[label].total))}%"
