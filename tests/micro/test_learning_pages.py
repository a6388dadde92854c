"""The code blocks of the pages on datasets, descriptors, mining and training, with fewer and smaller images."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest

from kappafold import micro

DOCS = Path(__file__).parents[2] / "docs"
SMALLER = {
    r"-n \d+0\b": "-n 40 --shape 32,32",
    r"generate --seed 3": "generate --seed 3 --shape 32,32 --fraction 0.5",
    r"micro (train|mine) ": r"micro \1 --steps 20 ",
    r"seed=1\), 3000\)": "seed=1, shape=(32, 32)), 40, force=True)",
    r"range\(3000\)": "range(40)",
}


@pytest.mark.parametrize("page", ["datasets", "descriptors", "mining", "training"])
def test_the_examples_of_a_page_run(page, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, count in (("my-images", 3), ("images", 3), ("scans", 40), ("scan.png", 1), ("new-scan.png", 1)):
        cli("micro", "generate", "-n", count, "--shape", "32,32", "-o", name)
    images = micro.generate(4, shape=(32, 32), fraction=0.5)
    names, ran = {"micro": micro, "images": images, "targets": np.arange(4)}, 0
    for language, block in re.findall(
        r"```(sh|python)\n(.*?)```", (DOCS / f"{page}.md").read_text(), re.DOTALL
    ):
        for large, small in SMALLER.items():
            block = re.sub(large, small, block)
        if block.startswith("# ideas.py"):
            Path("ideas.py").write_text(block)
        elif language == "python":
            exec(block, names)
        # The study has a test of its own.
        for line in re.findall(r"^kappafold (?!micro study)(.*)", block, re.MULTILINE):
            finished = cli(*shlex.split(line, comments=True))
            assert finished.code == 0, finished.err
            ran += 1
    assert ran >= 2
