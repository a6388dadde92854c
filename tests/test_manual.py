"""The README's examples, the example scripts and the manual's links."""

import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from kappafold import micro, origami

ROOT = Path(__file__).parent.parent
README = (ROOT / "README.md").read_text()
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.fixture
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_the_readme_examples_run_in_order(empty_folder, cli, capsys):
    commands = scripts = 0
    for language, block in re.findall(r"```(sh|python)\n(.*?)```", README, re.DOTALL):
        if language == "python":
            exec(block, {})
            assert capsys.readouterr().out
            scripts += 1
        for line in re.findall(r"^kappafold (.*)", block, re.MULTILINE):
            finished = cli(*shlex.split(line, comments=True))
            assert finished.code == 0, finished.err
            commands += 1
    assert scripts == 2 and commands >= 4


@pytest.mark.parametrize("script", sorted((ROOT / "examples").glob("*.py")), ids=lambda path: path.name)
def test_an_example_runs(script, empty_folder, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [str(script)])
    runpy.run_path(str(script), run_name="__main__")
    assert re.search(r"\d\.\d", capsys.readouterr().out)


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
