"""No command loses a file. The commands and their options are found by themselves, so new ones are tested too."""

import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import get_type_hints

import h5py
import numpy as np
import pytest
import tifffile
import typer
from PIL import Image

from kappafold import micro
from kappafold._core.files import claim
from kappafold.cli import app

STORED = Path(__file__).parents[1] / "stored"
KAPPAFOLD = [sys.executable, "-m", "kappafold"]


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def commands(group=None, words=()):
    """Each command's words, with its parameters that name files: those that it reads and those that it writes."""
    for name, command in (group or typer.main.get_command(app)).commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, (*words, name))
            continue
        hints, read, written = get_type_hints(command.callback, include_extras=True), [], []
        for parameter in command.params:
            hint = hints[parameter.name]
            if not getattr(hint.__metadata__[0], "writable", False):
                read += [parameter] * (
                    "Path" in str(hint.__origin__) or parameter.metavar in ("FILE", "MODEL")
                )
            elif not hint.__metadata__[0].dir_okay:
                written.append(parameter)
        if written:
            yield pytest.param((*words, name), command, read, written, id=" ".join((*words, name)))


def line(words, command, files):
    """The command with these files by parameter, and with made-up names where others are required."""
    arguments = [*words, "--force"]
    for parameter in command.params:
        if parameter in files or parameter.required:
            flag = [parameter.opts[0]] if parameter.param_type_name == "option" else []
            arguments += [*flag, files.get(parameter, f"{parameter.name}.h5")]
    return arguments


def snapshot():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(("words", "command", "read", "written"), list(commands()))
def test_an_output_is_no_input_no_other_output_and_has_one_writer(cli, words, command, read, written):
    Path("data.h5").write_text("precious")
    os.link("data.h5", "link.h5")
    before = snapshot()
    for output in written:
        cases = [({output: "link.h5", other: "data.h5"}, "is an input") for other in read]
        cases += [
            ({output: "new.h5", other: "./new.h5"}, "same name") for other in written if other is not output
        ]
        for files, cause in cases:
            refused = cli(*line(words, command, files))
            assert refused.code == 2 and cause in refused.err, refused.err
        with claim("data.h5", force=True), ThreadPoolExecutor(1) as other_thread:
            refused = other_thread.submit(cli, *line(words, command, {output: "data.h5"})).result()
        assert refused.code == 2 and "being written" in refused.err
    assert snapshot() == before


@pytest.mark.parametrize(
    "command",
    [
        "micro solve slices -k 1,0.1:10:3 --plot slices/1.png",
        "micro solve slices -k 1,2 --csv slices/1.png",
        "micro predict slices --each -k 1,2 --csv slices/1.png",
        "micro describe slices --each --csv slices/1.png",
        "micro dataset slices -o slices/1.png",
        "micro solve first.ome.tif -k 1,2 --csv second.ome.tif",
        "micro solve linked.h5 --array image -k 1,2 --csv target.h5",
        "micro train a.h5 -o a.h5.parts/000000000.h5",
        "micro mine dataset.h5 --descriptor ideas.py:one --report ideas.py",
        "micro study --quick --folder . --report train.h5",
        "origami fit sheet.csv -o recording.h5",
        "origami fit sheet.csv -o log.csv",
        "origami study sheet.csv --keep recording.h5",
        "origami study campaign.json --report campaign.html",
        "origami study campaign.json --keep study.json",
    ],
)
def test_files_that_no_option_names_are_safe_too(cli, command):
    Path("slices").mkdir()
    images = 255 * micro.generate(3, shape=(16, 16))
    for index, image in enumerate(images):
        Image.fromarray(image).save(f"slices/{index}.png")
    planes = "".join(
        f'<TiffData FirstZ="{z}" PlaneCount="1"><UUID FileName="{name}.ome.tif">urn:uuid:{name}</UUID></TiffData>'
        for z, name in enumerate(("first", "second"))
    )
    for name, image in zip(("first", "second"), images, strict=False):
        description = (
            f'<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="urn:uuid:{name}"><Image><Pixels '
            'DimensionOrder="XYZCT" Type="uint8" SizeX="16" SizeY="16" SizeZ="2" SizeC="1" SizeT="1">'
            f"{planes}</Pixels></Image></OME>"
        )
        tifffile.imwrite(f"{name}.ome.tif", image, description=description, metadata=None, ome=False)
    for name in ("dataset.h5", "recording.h5"):
        shutil.copy(STORED / name, name)
    shutil.copy(STORED / "campaign.h5", "campaign.json")
    shutil.copytree(STORED / "unfinished.h5.parts", "a.h5.parts")
    with h5py.File("linked.h5", "w") as file, h5py.File("target.h5", "w") as target:
        target["image"], file["image"] = images[0], h5py.ExternalLink("target.h5", "image")
    if "micro study" in command:
        micro.make_dataset("train.h5", micro.Recipe("paper", (80, 80), 1), 100)
    Path("ideas.py").write_text("def one(image): return 1")
    np.savetxt("log.csv", [[0, 0], [100, 1]], delimiter=",", header="time_s,drive", comments="")
    Path("sheet.csv").write_text("file,mass_g,shaker_log\nrecording.h5,1,log.csv\n")
    before = snapshot()
    refused = cli(*command.split(), "--force")
    assert refused.code == 2 and ("is an input" in refused.err or "same name" in refused.err), refused.err
    assert snapshot() == before


def test_a_table_in_the_folder_of_its_images_may_be_replaced(cli):
    cli("micro", "generate", "-n", 2, "--shape", "16,16", "-o", "images")
    for _ in range(2):
        assert cli("micro", "describe", "images", "--each", "--csv", "images/all.csv", "--force").code == 0


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
def test_a_failed_write_names_the_file_and_leaves_nothing():
    script = f"""
import resource
from kappafold.cli import main
def command(line):
    try:
        main(line.split())
    except SystemExit as ended:
        print(ended.code)
command("micro generate --shape 200,200 -o in.npy")
command("micro describe in.npy --csv first.csv")
resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
for name in ("out.png", "out.npy", "out.tif"):
    command(f"micro generate -o {{name}}")
command("micro describe in.npy --csv out.csv")
command("origami convert {STORED / "recording.h5"} -o out.h5")
"""
    done = subprocess.run([sys.executable, "-B", "-c", script], capture_output=True, text=True)
    assert done.stdout.split()[-5:] == ["1"] * 5 and ".kappafold" not in done.stderr
    assert all(f"out.{suffix}" in done.stderr for suffix in ("png", "npy", "tif", "csv", "h5")), done.stderr
    assert sorted(path.name for path in Path().iterdir()) == ["first.csv", "in.npy"]


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGTERM to catch")
def test_a_second_command_is_refused_and_sigterm_tidies_up_like_ctrl_c():
    dataset = [
        *KAPPAFOLD,
        *["micro", "dataset", "-n", "999999", "--shape", "16,16", "--workers", "1", "-o", "a.h5"],
    ]
    with subprocess.Popen(dataset, stderr=subprocess.PIPE, text=True) as first:
        try:
            while first.poll() is None and not Path("a.h5.parts/000000000.h5").exists():
                time.sleep(0.02)
            second = subprocess.run([*dataset, "--seed", "5", "--force"], capture_output=True, text=True)
        finally:
            first.send_signal(signal.SIGTERM)
        assert "Traceback" not in first.communicate()[1]
    assert (first.returncode, second.returncode) == (130, 2) and "being written" in second.stderr
    assert [path.name for path in Path().iterdir()] == ["a.h5.parts"]
    with micro.open_dataset("a.h5") as kept:
        assert len(kept) >= 256 and kept.settings["seed"] == 0
