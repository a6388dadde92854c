"""A mass that a sheet carries."""

from collections.abc import Sequence
from dataclasses import dataclass

from kappafold._core.errors import InputError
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
    loads = () if load is None else tuple(load) if isinstance(load, Sequence) else (load,)
    if not all(isinstance(each, Payload) for each in loads):
        raise InputError(
            f"The payload is {load!r}, and must be a Payload, such as Payload(mass_g=9, at='a')."
        )
    return loads
