import pytest

from kappafold import InputError
from kappafold.micro.learn.study.study import study


def test_the_quick_study_reports_every_part_and_keeps_its_files(cli, tmp_path, open_report):
    (result,) = cli("micro", "study", "--quick", "--folder", tmp_path, "--json").json
    assert [len(trial["features"]) for trial in result["mining"].values()] == [14, 30, 51]
    assert len(result["models"]) == 6
    assert list(result["sweep"]) == [str(contrast) for contrast in range(2, 101)]
    assert result["by_contrast"]["2.0"]["pooled"] < result["by_contrast"]["100.0"]["pooled"]
    assert 0 < result["consistency"]["hybrid"]["turned"] < result["models"]["fraction only"]["pooled"]
    errors = {
        each["method"]: each["errors"]["worst"] for each in result["tradeoffs"] if each["contrast"] == 5
    }
    assert errors["solver, element scheme"] < 1e-4 < errors["hybrid"]
    assert max(errors["surrogate"], errors["unlearned coarse solve"]) < errors["fraction only"]

    page = open_report(tmp_path / "report.html")
    assert "not the figures" in page.inner_text(".finding")
    assert page.locator("img").count() == 4
    assert page.locator("table").count() == 5
    with pytest.raises(InputError, match="other settings"):
        study(tmp_path, quick=True, steps=9)
