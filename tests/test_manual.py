"""The code and the links of the README and the manual, and the example scripts."""

import json
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from operator import attrgetter
from pathlib import Path

import av
import numpy as np
import pytest
import typer
from matplotlib import pyplot
from PIL import Image

from kappafold import micro, origami
from kappafold.cli import app
from tests import pages

ROOT = Path(__file__).parent.parent
README = (ROOT / "README.md").read_text()
DOCS, NAME = ROOT / "docs", attrgetter("name")
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]
NOT_INSTALLED = ["dask_jobqueue"]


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


@pytest.mark.parametrize("script", sorted((ROOT / "examples").glob("*.py")), ids=NAME)
def test_an_example_prints_the_right_values(script, empty_folder, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [str(script)])
    runpy.run_path(str(script), run_name="__main__")
    CHECKS[script.name](capsys.readouterr().out)


def follow(page, names, slack=0.0):
    """Run a page's code, and check the output that it shows and the numbers in its comments."""
    text = re.sub(r"\b(1000|3000)\b(?=[),])", "12", page.read_text())  # fewer images
    for step in pages.STEP.finditer(text):
        if any(library in step["code"] for library in NOT_INSTALLED):
            continue
        output = pages.printed(step, names)
        shown = step["output"] or step["code"] * (step["language"] == "console" and "$ " in step["code"])
        assert pages.missing(shown, output, slack) is None, f"Run python -m tests.pages {page}:\n{output}"
        for code, stated in re.findall(
            r"^([^=\n]+?|[\w.]+\(.*\S)  # (-?\d[-\d.e, ]*|{\S+ \d.*)\w*$", step["code"], re.M
        ):
            value = eval(code, names | {"print": lambda *values: values})
            assert pages.missing(stated, str(value)) is None, f"{code} is now {value}"
    pyplot.close("all")
    return names


@pytest.mark.parametrize(
    "code", ["print(2.5)\n```\n\n```text\n2.9", "print(1 / 4, 3)  # 0.25, 3.5", 'dict(m=2.5)  # {"m": 2.9}']
)
def test_a_page_with_a_wrong_value_fails(code, tmp_path):
    (page := tmp_path / "page.md").write_text(f"```python\n{code}\n```\n")
    with pytest.raises(AssertionError):
        follow(page, {})


def test_the_scan_tutorial_finds_the_truth_within_its_errors(empty_folder, cli):
    names = follow(DOCS / "tutorial-scan.md", {})
    result, measured = names["result"], micro.measure(names["sample"])
    assert (abs(result.tensor - names["truth"].tensor).diagonal() < result.uncertainty.total).all()
    assert abs(measured.fractions[0] - 0.25) < measured.fraction_errors[0].total < 0.05
    [command], readme = (
        commands_in(DOCS / "tutorial-scan.md"),
        blocks_of("README.md", "console")[0].splitlines(),
    )
    assert readme[0] == f"$ kappafold {shlex.join(command)}"
    printed = cli(*command).out
    assert str(result).split("conductivity ")[1].splitlines()[0] in printed
    assert pages.missing(readme[1], printed) is None


def test_the_video_tutorial_weighs_its_payload(empty_folder):
    # The encoder's noise, and so the last hundredths of a gram, depend on the machine.
    names = follow(DOCS / "tutorial-videos.md", {}, slack=0.03)
    found = names["found"]
    assert found.values["mass_g"] == pytest.approx(12.5, abs=0.05) and 0 < found.std["mass_g"] < 0.1
    assert names["doubtful"].unfamiliar and not found.unfamiliar


@pytest.fixture(scope="module")
def belongings(tmp_path_factory):
    """Small stand-ins for the files and variables that the pages take a reader to have."""
    folder, random = tmp_path_factory.mktemp("reader"), np.random.default_rng(0)
    with micro.open_dataset(ROOT / "tests/stored/dataset.h5") as stored:
        images = np.array(list(stored))
    grey = 60 + 120 * micro.generate(shape=(128, 128), feature_px=12)[0] + random.normal(0, 5, (128, 128))
    Image.fromarray(255 * images[0]).save(folder / "scan.png")
    Image.fromarray(grey.astype(np.uint8)).save(folder / "core.tif")
    shutil.copy(ROOT / "tests/stored/hybrid-model.h5", folder / "model.h5")

    sheet, drive = origami.miura(), origami.Sine(2, 4)
    filmed = {"camera": origami.Camera(noise_mm=0.1), "duration_s": 12}
    runs = origami.simulate_campaign(
        sheet, masses_g=[3, 8, 13, 16], positions="adh", drives=[drive], **filmed
    )
    files = [f"{number}.h5" for number in range(len(runs))]
    for file, run in zip(files, runs, strict=True):
        run.save(folder / file)
    runs.to_frame().assign(file=files)[["file", "mass_g", "position"]].to_csv(
        folder / "runs.csv", index=False
    )
    origami.render(runs[0].between(11), folder / "run01.mp4", size=(320, 240), radius_px=3)
    fold = {"vertices_coords": sheet.positions_mm.tolist(), "faces_vertices": sheet.faces}
    (folder / "pattern.fold").write_text(json.dumps(fold))
    with av.open(folder / "disc.mp4", "w") as video:
        stream, texture = video.add_stream("mpeg4", 25), np.tile(grey, (2, 3))
        stream.codec_context.width, stream.codec_context.height = 320, 240
        for shift in range(5):
            frame = av.VideoFrame.from_ndarray(texture[:240, shift : shift + 320].astype(np.uint8), "gray")
            video.mux(stream.encode(frame))
        video.mux(stream.encode())

    run = origami.simulate(sheet, drive, payload=origami.Payload(9, "d"), **filmed)
    names = {"images": images, "targets": images.mean(axis=(1, 2)), "run": run}
    names |= {"positions_mm": sheet.positions_mm[[0, 1, 7, 8]], "faces": [[0, 1, 3, 2]]}
    return folder, names | {"micro": micro, "origami": origami}


@pytest.mark.parametrize("page", [page for page in PAGES[1:] if "tutorial" not in page.name], ids=NAME)
def test_a_pages_code_runs_and_gives_the_values_beside_it(page, belongings, empty_folder):
    folder, names = belongings
    shutil.copytree(folder, empty_folder, dirs_exist_ok=True)
    follow(page, dict(names))


def commands_in(page):
    code = "".join(page.read_text().split("```")[1::2])
    lines = re.findall(r"^(?:\$ )?kappafold ((?:.*\\\n)*.*)", code, re.MULTILINE)
    return [shlex.split(line.replace("\\\n", ""), comments=True) for line in lines]


def test_the_pages_commands_and_their_options_exist():
    root = typer.main.get_command(app)
    for page in PAGES:
        for words in commands_in(page):
            command = root
            while hasattr(command, "commands") and words and not words[0].startswith("-"):
                command = command.commands[words.pop(0)]
            known = {name for each in command.params for name in (*each.opts, *each.secondary_opts)}
            given = {word.split("=")[0] for word in words if re.match(r"--\w|-[a-w]$", word)}
            assert given <= known | {"--help"}, page.name


def test_the_demo_weighs_its_payload_and_keeps_earlier_files(empty_folder, cli):
    finished = cli("demo")
    assert finished.code == 0 and (empty_folder / "kappafold-demo/cell.html").exists()
    estimate = finished.out.split("origami predict")[1]
    assert float(re.search(r"\d+\.\d+", estimate)[0]) == pytest.approx(11, abs=0.5)
    assert cli("demo").code == 2


@pytest.mark.parametrize("page", PAGES, ids=NAME)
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
        assert f"::: {instrument.__name__}.{name}\n" in reference


def test_help_imports_no_heavy_library():
    arguments = [sys.executable, "-X", "importtime", "-m", "kappafold", "micro", "solve", "--help"]
    finished = subprocess.run(arguments, capture_output=True, text=True, check=True)
    assert "conductivity" in finished.stdout
    assert not re.search(r"\| +(numpy|scipy|numba|torch)$", finished.stderr, re.MULTILINE)
