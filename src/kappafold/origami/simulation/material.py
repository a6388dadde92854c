"""What a sheet is made of."""

from dataclasses import dataclass

from kappafold.origami.simulation.checks import require_positive


@dataclass(frozen=True, kw_only=True)
class Paper:
    """A thin elastic material. The defaults are drawing paper of 160 g/m^2.

    Attributes:
        crease_ratio: A crease's stiffness over that of a bend of the same length across a facet.
        damping_per_s: Every mass m feels the force -damping_per_s m v, with v relative to the shaker. Free
            vibration then decays as exp(-damping_per_s t / 2).
        softening: Bars are made softer, which allows a far longer time step, until the three lowest natural
            frequencies have fallen by about this share. 0 keeps the material's own stiffness.
    """

    thickness_mm: float = 0.2
    modulus_gpa: float = 3.0
    density_kg_m3: float = 800.0
    crease_ratio: float = 0.25
    damping_per_s: float = 3.0
    softening: float = 0.02

    def __post_init__(self) -> None:
        require_positive(
            thickness_mm=self.thickness_mm,
            modulus_gpa=self.modulus_gpa,
            density_kg_m3=self.density_kg_m3,
            crease_ratio=self.crease_ratio,
        )
        require_positive(damping_per_s=self.damping_per_s, softening=self.softening, or_zero=True)
