"""Wang and Li's claims for their readout, on the rig that was fitted to them and on one that was not."""

from dataclasses import replace

import numpy as np
import pytest

from kappafold import InputError, origami
from kappafold.origami.studies.protocol import FITTED_CONDITIONS, SEVEN_HZ
from kappafold.origami.studies.wang_li import experiments


@pytest.fixture(scope="module")
def campaign():
    return experiments("fitted", FITTED_CONDITIONS, [6], duration_s=7, seed=41)


@pytest.fixture(scope="module")
def claims(campaign):
    return origami.check_claims(campaign)


def test_the_papers_readout_gives_its_results_on_the_fitted_rig(claims):
    assert claims["weight"].values[0] < 0.4
    assert claims["frequency"].values[0] > 95 and claims["amplitude"].values[0] > 90
    assert max(claims["bottom_four"].values) < 70
    assert min(claims["left_or_right"].values) >= 70
    worst_percent, sides_percent = claims["weight_and_side"].values
    assert worst_percent < 10 and sides_percent == 100
    assert claims["weight_and_frequency"].values[0] < 1
    assert [claim.reproduced for claim in claims.values() if claim.fitted] == [True] * 7


def test_the_weight_is_what_the_papers_formula_gives(campaign, claims):
    errors = []
    for hz in SEVEN_HZ:
        runs = campaign.where(file="", position="a", frequency_hz=hz)
        states = {
            mass_g: np.column_stack([np.ones(125), run.vertical[25:150]])
            for mass_g, run in zip(runs.labels["mass_g"], runs, strict=True)
        }
        weights = np.linalg.pinv(np.vstack([states[3], states[16]])) @ np.repeat([3, 16], 125)
        errors.append(np.sqrt(np.mean([((states[g] @ weights).mean() - g) ** 2 for g in range(4, 16)])))
    assert claims["weight"].values[0] == pytest.approx(np.mean(errors), rel=1e-4)


def test_a_claim_without_its_runs_is_not_judged(claims):
    assert claims["light"].reproduced is None and claims["light"].found == "No run has 3 g at h and 1 Hz."


def test_on_the_plain_rig_it_recognises_no_drive():
    claims = origami.check_claims(experiments("plain", [], [6], quick=True))
    for name in ("frequency", "amplitude"):
        assert (claims[name].reproduced, claims[name].fitted) == (False, False) and claims[name].values[
            0
        ] < 60


def test_a_rig_of_ones_own_is_not_called_fitted():
    rig = origami.rig("Plain")
    made = experiments(replace(rig, amplitude_mm=1), [(3, "a", 2)], [], duration_s=1)
    assert made.made_with["rig"] is None and made.labels["amplitude_mm"].tolist() == [1]
    with pytest.raises(InputError, match="fitted or plain"):
        origami.paper_campaign(rig="papers")
