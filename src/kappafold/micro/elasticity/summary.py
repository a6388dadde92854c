"""From a solved medium to results, with all that follows from their tensors."""

import numpy as np

from kappafold.micro.brackets import Bracketed, relative_gaps
from kappafold.micro.elasticity import moduli
from kappafold.micro.elasticity.cells import Cells
from kappafold.micro.elasticity.homogenize import Effective
from kappafold.micro.elasticity.result import Fields, Stiffness
from kappafold.micro.elasticity.settings import Settings
from kappafold.micro.elasticity.voigt import from_strain, orthotropic
from kappafold.micro.uncertainty.total import Uncertainty


def summarize(found: Effective, cells: Cells, periodic: bool, settings: Settings) -> list[Stiffness]:
    """A result for each sample of the cells' stack, as yet without notes."""
    stack, (phases, fractions) = cells.stack, cells.inside()
    d, tensors, projector = len(stack.shape), found.tensors / stack.share, found.projector
    if len(phases) == 1 and stack.mask is None and (periodic or not phases[0][~orthotropic(d)].any()):
        tensors = np.where(np.isnan(tensors), np.nan, phases[0])  # spare it the allowance for round-off
    diagonals, engineering = tensors.diagonal(axis1=2, axis2=3), moduli.engineering_moduli(tensors, projector)
    gaps, poisson = relative_gaps(diagonals), moduli.poisson_ratios(tensors[0], projector)
    expansions = from_strain(np.where(moduli.is_carried(projector), found.expansions, np.nan))
    means = moduli.reuss_and_voigt(phases, fractions, periodic)
    hashin_shtrikman = moduli.hashin_shtrikman(phases, fractions)
    estimates = np.where(found.softened, "softened", "mean" if settings.bracket else "element").tolist()
    sides = tuple((stack.spacing / settings.refine).tolist())
    if not periodic:
        tensors = np.where(orthotropic(d), tensors, np.nan)
        expansions = np.where(np.eye(d), expansions, np.nan)

    def error(ends: np.ndarray, sampling: np.ndarray) -> Uncertainty | None:
        return Uncertainty(moduli.half_widths(*ends), sampling) if settings.uncertainty else None

    return [
        Stiffness(
            tensor=tensors[0, item],
            lower=tensors[1, item],
            upper=tensors[2, item],
            gap=float(gaps[item]),
            uncertainty=error(diagonals[:, item], found.sampling[item, 0] * diagonals[0, item]),
            moduli=Bracketed(
                engineering[0, item],
                engineering[1, item],
                engineering[2, item],
                error(engineering[:, item], found.sampling[item, 1] * engineering[0, item]),
            ),
            poisson=poisson[item],
            expansion=expansions[0, item],
            expansion_lower=expansions[1, item],
            expansion_upper=expansions[2, item],
            expansion_uncertainty=error(
                expansions[:, item].diagonal(axis1=1, axis2=2), found.expansion_sampling[item, :d]
            ),
            reuss=means[0, item],
            voigt=means[1, item],
            hashin_shtrikman=None if hashin_shtrikman is None else hashin_shtrikman[item],
            carried=projector[item],
            boundary="periodic" if periodic else "plates",
            plane=settings.plane if d == 2 else None,
            scheme=settings.scheme,
            estimate=estimates[item],
            shape=sample.shape,
            spacing=sample.spacing,
            unit=sample.unit,
            history={**sample.history, "own_axes": True} if cells.oriented else sample.history,
            error=float(found.error[item]),
            steps=int(found.steps[item]),
            fractions=dict(zip(stack.labels, stack.fractions[item].tolist(), strict=True)),
            phases=stack.own_values,
            fields=found.fields and Fields(*found.fields, sides),
        )
        for item, sample in enumerate(stack.samples)
    ]
