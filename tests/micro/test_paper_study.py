from types import SimpleNamespace

import pytest

from kappafold import InputError
from kappafold.micro.dataset.scores import Errors
from kappafold.micro.learn.study.claims import claims
from kappafold.micro.learn.study.consistency import Consistency
from kappafold.micro.learn.study.result import NetworkScores, Scores
from kappafold.micro.learn.study.study import study
from tests.micro.pages import fits_narrow_window


def test_the_quick_study_reports_every_part_and_keeps_its_files(cli, tmp_path, open_report):
    (result,) = cli("micro", "study", "--quick", "--folder", tmp_path, "--json").json
    assert [len(trial["features"]) for trial in result["mining"].values()] == [14, 30, 51]
    [(name, network)] = result["networks"].items()
    pooled = {name: scores["views"]["pooled"] for name, scores in network["models"].items()}
    assert name == "compact" and len(pooled) == 6
    assert list(network["sweep"]) == [str(contrast) for contrast in range(2, 101)]
    assert (
        network["by_contrast"]["2.0"]["views"]["pooled"] < network["by_contrast"]["100.0"]["views"]["pooled"]
    )
    assert 0 < network["consistency"]["hybrid"]["turned"] < pooled["fraction only"]
    errors = {
        each["method"]: each["errors"]["worst"] for each in result["tradeoffs"] if each["contrast"] == 5
    }
    assert errors["solver, element scheme"] < 1e-4 < errors["hybrid (compact network)"]
    assert max(errors["surrogate"], errors["unlearned coarse solve"]) < errors["fraction only"]

    page = open_report(tmp_path / "report.html")
    assert "not the figures" in page.inner_text(".finding")
    assert page.locator("img").count() == 4
    assert page.locator("table").count() == 6
    assert "not the paper's own network" in page.inner_text(".finding")
    assert f"best model at R = 5 is {min(pooled, key=pooled.get)} (compact" in page.inner_text(".finding")
    assert page.locator("table").first.locator("strong").first.inner_text() == "not reproduced"
    assert "coarse cell" in page.inner_text("dt:text('Surrogate') + dd")
    assert fits_narrow_window(page)
    with pytest.raises(InputError, match="other settings"):
        study(tmp_path, quick=True, steps=9)


def scores(one_view):
    return Scores(Errors(0, 0, 0), Errors(one_view, 0, 0))


MODELS = {"hybrid": 0.005, "features only": 0.01, "convolution only": 0.007, "hybrid, no augmentation": 0.02}
SWEEP = {contrast: scores(contrast / 1000) for contrast in range(2, 101)}


def failed_claims(models=MODELS, sweep=SWEEP, removed=0.35, shifted=0.003):
    network = NetworkScores(
        1,
        {name: scores(error) for name, error in (MODELS | models).items()},
        {"hybrid": Consistency(shifted, 0.003, ())},
        {contrast: (SWEEP | sweep)[contrast] for contrast in (2, 5, 10, 20, 50, 100)},
        SWEEP | sweep,
    )
    found = claims(SimpleNamespace(networks={"paper": network}, removed_by_features=removed), "paper")
    return [claim.statement for claim in found if not claim.reproduced]


@pytest.mark.parametrize(
    ("change", "claim"),
    [
        ({"models": {"hybrid": 0.011, "features only": 0.1, "convolution only": 0.1}}, "accurate"),
        ({"sweep": {100: scores(0.13)}}, "R = 2 to 100"),
        ({"models": {"convolution only": 0.0052}}, "both its parts"),
        ({"models": {"features only": 0.004}}, "both its parts"),
        ({"models": {"hybrid, no augmentation": 0.0052}}, "Augmentation"),
        ({"removed": 0.2}, "descriptors"),
        ({"shifted": 0.02}, "Shifts"),
        ({"sweep": {5: scores(0.008)}}, "costs little"),
        ({"sweep": {30: scores(0.06)}}, "interpolates"),
    ],
)
def test_each_claim_fails_by_its_own_figure(change, claim):
    [failed] = failed_claims(**change)
    assert claim in failed
