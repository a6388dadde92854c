"""A mass that a sheet carries."""

from collections.abc import Sequence
from dataclasses import dataclass

from kappafold.origami.simulation.checks import require_positive


@dataclass(frozen=True)
class Payload:
    """A point mass `at` one of a sheet's places ("a" to "h" along the top edge) or at a marker ("m12")."""

    mass_g: float
    at: str = "a"

    def __post_init__(self) -> None:
        require_positive(mass_g=self.mass_g, or_zero=True)


Load = Payload | Sequence[Payload] | None
"""Nothing, a payload, or several."""


def payloads_of(load: Load) -> tuple[Payload, ...]:
    """A load as a tuple."""
    return () if load is None else (load,) if isinstance(load, Payload) else tuple(load)
