"""The README's examples, the example scripts and the manual's links."""

import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from kappafold import micro, origami

ROOT = Path(__file__).parent.parent
README = (ROOT / "README.md").read_text()
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.fixture
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def numbers_in(text):
    return [float(number) for number in re.findall(r"(?<![\w.])-?\d+\.\d+(?:e-?\d+)?", text)]


def blocks_of(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def test_the_readme_examples_give_what_they_promise(empty_folder, cli, capsys):
    conduction, weighing = blocks_of("README.md", "python")
    exec(conduction, names := {})
    tensor, lower, upper, predicted = np.reshape(numbers_in(capsys.readouterr().out), (4, 4))[:, ::3]
    share = names["image"].mean()
    assert (1 / (1 + 4 * share) < lower).all() and (upper < 1 - 0.8 * share).all(), "Wiener's bounds"
    assert (lower < tensor).all() and (tensor < upper).all() and predicted == pytest.approx(tensor, rel=0.01)
    exec(weighing, {})
    assert "about 11 g" in weighing and numbers_in(capsys.readouterr().out) == pytest.approx([11], abs=0.3)

    outputs = []
    for line in re.findall(r"^kappafold (.*)", "".join(blocks_of("README.md", "sh")), re.MULTILINE):
        finished = cli(*shlex.split(line, comments=True))
        assert finished.code == 0, finished.err
        outputs.append(finished.out)
    _, solved, simulated, studied = outputs
    assert pytest.approx(tensor[0], rel=2e-3) in numbers_in(solved)
    assert "sag: 3.9" in simulated and "frequencies: 1.84, 5.18" in simulated
    assert numbers_in(re.search(r"mass RMSE.*", studied)[0])[1] < 0.2


def descriptors_beat_the_fraction(text):
    fraction, descriptors = numbers_in(text)
    assert descriptors < 2.5 and fraction > 2 * descriptors


def thicker_paper_sags_less_and_rings_faster(text):
    thickness, sag, _, light, heavy = np.reshape(numbers_in(text.split("buckles")[1])[:20], (4, 5)).T
    assert thickness.tolist() == [0.16, 0.2, 0.25, 0.3] and "\n0.16 mm paper" in text
    assert (np.diff(sag) < 0).all() and (np.diff(light) > 0).all() and (heavy < light).all()


def more_filler_conducts_better(text):
    filler, value, lower, upper = np.reshape(numbers_in(text), (3, 4)).T
    assert (lower < value).all() and (value < upper).all()
    assert (np.diff(filler) < 0).all() and (upper[1:] < lower[:-1]).all()


def the_video_is_weighed(text):
    assert "seen 100%" in text and numbers_in(text)[-1] == pytest.approx(7, abs=0.5)


def trained_places_are_weighed_and_another_is_doubted(text):
    *trained, _, doubt = text.splitlines()
    for line in trained:
        truth, estimate, std = numbers_in(line)
        assert abs(estimate - truth) < 2 * std < 0.3 and len(set(re.findall(r" at (\w)", line))) == 1
    assert len(trained) == 3 and "Doubtful" in doubt


CHECKS = {
    "descriptor_regression.py": descriptors_beat_the_fraction,
    "design_a_sheet.py": thicker_paper_sags_less_and_rings_faster,
    "grey_scan.py": more_filler_conducts_better,
    "track_videos.py": the_video_is_weighed,
    "weigh_payload.py": trained_places_are_weighed_and_another_is_doubted,
}


@pytest.mark.parametrize("script", sorted((ROOT / "examples").glob("*.py")), ids=lambda path: path.name)
def test_an_example_prints_the_right_values(script, empty_folder, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [str(script)])
    runpy.run_path(str(script), run_name="__main__")
    CHECKS[script.name](capsys.readouterr().out)


def test_the_origami_pages_code_runs_and_gives_the_values_beside_it(empty_folder):
    first, _, campaigns = blocks_of("docs/simulating.md", "python")
    exec(first + campaigns, names := {})
    for code, comment in re.findall(r"^(origami\.\w+\(.*)  # (.*)", first, re.MULTILINE):
        stated = numbers_in(comment)
        assert np.atleast_1d(eval(code, names))[: len(stated)] == pytest.approx(stated, rel=0.01)
    campaign = names["campaign"].where(frequency_hz=2, position=list("adh"))
    rows = ["file,mass_g,position"]
    for number, run in enumerate(campaign):
        run.save(f"{number}.h5")
        rows.append(f"{number}.h5,{campaign.labels['mass_g'][number]},{campaign.labels['position'][number]}")
    Path("runs.csv").write_text("\n".join(rows))
    names["run"] = origami.simulate(names["sheet"], origami.Sine(2, 4), payload=origami.Payload(9, "d"))
    exec(blocks_of("docs/readouts.md", "python")[0], names)
    assert names["found"].values == {"mass_g": pytest.approx(9, abs=0.1), "position": "d"}


def test_the_reservoir_pages_table_is_what_its_commands_print(empty_folder, cli):
    simulate, benchmark, *shown = blocks_of("docs/reservoir-benchmarks.md", "console")[0].splitlines()
    assert cli(*simulate.split()[2:]).code == 0
    printed = cli(*benchmark.split()[2:]).out
    assert numbers_in(printed) == pytest.approx(numbers_in("\n".join(shown)), rel=0.02)


def test_the_demo_weighs_its_payload_and_keeps_earlier_files(empty_folder, cli):
    finished = cli("demo")
    assert finished.code == 0 and (empty_folder / "kappafold-demo/cell.html").exists()
    estimate = finished.out.split("origami predict")[1]
    assert float(re.search(r"\d+\.\d+", estimate)[0]) == pytest.approx(11, abs=0.5)
    assert cli("demo").code == 2


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
    assert page.name == "README.md" or f"docs/{page.name}" in README


@pytest.mark.parametrize("instrument", [micro, origami], ids=["micro", "origami"])
def test_every_public_name_exists_and_is_in_the_reference(instrument):
    reference = (ROOT / "docs/api.md").read_text()
    for name in instrument.__all__:
        assert getattr(instrument, name).__doc__, name
        assert re.search(rf"`(\w+\.)?{name}\b", reference), name


def test_help_imports_no_heavy_library():
    arguments = [sys.executable, "-X", "importtime", "-m", "kappafold", "micro", "solve", "--help"]
    finished = subprocess.run(arguments, capture_output=True, text=True, check=True)
    assert "conductivity" in finished.stdout
    assert not re.search(r"\| +(numpy|scipy|numba|torch)$", finished.stderr, re.MULTILINE)
