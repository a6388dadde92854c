"""Any damaged file ends in a result or an `InputError`. KAPPAFOLD_FUZZ multiplies the number of cases."""

import contextlib
import os

import numpy as np
import pandas as pd
import pytest
import scipy.io

from kappafold import InputError, origami
from tests.origami.footage import shaken, small_video

EFFORT = int(os.environ.get("KAPPAFOLD_FUZZ", "1"))
TOKENS = [
    b"",
    b",",
    b";",
    b'"',
    b"\n",
    b"\t",
    b" ",
    b"#",
    b"x",
    b"-",
    b"1e999",
    b"nan",
    b":",
    b"\0",
    b"\xff",
    b"(ms)",
    b"9" * 30,
]
TEXTS = {
    "long.csv": "Title\nframe;marker;x (mm);y (mm);drive\n0;a;1,5;2;0\n0;b;3;4;0\n1;a;5;6;1\n",
    "clock.csv": "time,x,y\n0:00:01.5,1,2\n0:00:02,3,4\n",
    "dlc.csv": "scorer,s,s,s\nbodyparts,a,a,a\ncoords,x,y,likelihood\n0,1,2,0.9\n1,3,4,0.1\n",
    "tracker.txt": "\ta\t\tb\nt\tx\ty\tx\ty\n0\t1\t2\t3\t4\n1\t5\t6\t7\t8\n",
    "kinovea.txt": "#Kinovea Trajectory data export\n#T X Y\n\n# a\n0.0 1,5 2\n0.1 3 4\n\n# b\n0.1 5 6\n",
    "sheet.csv": "Runs\nfile,mass_g,side,start_s,end_s,shaker_log\nrun.csv,3,l,0,0.1,log.csv\nrun.csv,4,r,0.1,,\n",
    "log.csv": "time_s,volts\n0,1\n1,2\n",
}


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    folder, run = tmp_path_factory.mktemp("samples"), shaken(frames=6)
    for name, text in TEXTS.items():
        (folder / name).write_text(text)
    for name, kind in ("run.csv", None), ("run.h5", None), ("openprc.h5", "openprc"):
        run.save(folder / name, format=kind)
    pd.read_csv(folder / "run.csv").to_excel(folder / "run.xlsx")
    scipy.io.savemat(folder / "run.mat", {"run": {"t": run.time_s, "p": run.positions}}, do_compression=True)
    for name in "run.mp4", "run.mkv":
        small_video(run, folder / name)
    return folder


def mutated(content, generator, *, text):
    content = bytearray(content)
    for _ in range(generator.integers(1, 4)):
        at, kind = generator.integers(len(content) + 1), generator.integers(8)
        if kind == 0:
            del content[at:]
        elif text:
            content[at : at + generator.integers(6)] = TOKENS[generator.integers(len(TOKENS))]
        else:
            content[at : at + kind] = generator.bytes(kind)
    return content


@pytest.mark.parametrize(
    "name", [*TEXTS, "run.csv", "run.xlsx", "run.mat", "run.h5", "openprc.h5", "run.mp4", "run.mkv"]
)
def test_a_damaged_file(samples, name):
    def read():
        if name in ("sheet.csv", "log.csv"):
            return origami.read_sheet(samples / "sheet.csv")[0]
        if name.endswith(("mp4", "mkv")):
            return origami.track(samples / name, picture_folder=samples)
        return origami.load(samples / name, fps=25 if name in ("long.csv", "dlc.csv") else None)

    original, generator = (samples / name).read_bytes(), np.random.default_rng(0)
    read()
    try:
        for _ in range(20 * EFFORT):
            (samples / name).write_bytes(mutated(original, generator, text=name.endswith(("csv", "txt"))))
            with contextlib.suppress(InputError):
                assert origami.quality(read()).frames > 0
    finally:
        (samples / name).write_bytes(original)
