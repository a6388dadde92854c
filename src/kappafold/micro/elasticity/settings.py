"""The options of `stiffness`, checked."""

from dataclasses import dataclass

from kappafold._core.errors import InputError
from kappafold.micro.brackets import check_accuracy

MEMORY_REMEDY = "Crop the image, lower refine, or do without fields and the report."


@dataclass(frozen=True)
class Settings:
    plane: str = "strain"
    scheme: str = "bracket"
    tol: float = 1e-4
    refine: int = 1
    fields: bool = False
    uncertainty: bool = True
    device: str = "cpu"

    def __post_init__(self) -> None:
        if self.plane not in ("strain", "stress"):
            raise InputError(f"plane is {self.plane!r}, and must be strain or stress.")
        if self.scheme not in ("bracket", "element"):
            raise InputError(f"scheme is {self.scheme!r}, and must be bracket or element.")
        check_accuracy(self.tol, self.refine)

    @property
    def bracket(self) -> bool:
        return self.scheme == "bracket"
