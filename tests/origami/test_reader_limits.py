"""Tiny files that claim huge sizes, and readers that must leave the caller's process alone."""

import io
import pickle
import struct
import subprocess
import sys
import warnings
import zipfile
import zlib
from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np
import openpyxl
import pytest
import scipy.io
import scipy.sparse
from PIL import Image

from kappafold import origami

READ_UNDER_A_CAP = """
import pathlib, resource, sys
resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
from kappafold import InputError, origami
for path in sorted(pathlib.Path(sys.argv[1]).iterdir()):
    try:
        read = origami.track if path.suffix == ".png" else origami.load
        origami.read_sheet(path) if "sheet" in path.name else read(path, fps=25)
    except InputError as error:
        print(path.name, "MemoryError" not in repr(error.__cause__) and "refused")
"""


def workbook(path, title="time_s", **cells):
    book = openpyxl.Workbook()
    for row in [[title, "a_x", "a_y"], *([index / 25, 1, index % 3] for index in range(200))]:
        book.active.append(row)
    for place, value in cells.items():
        book.active[place] = value
    book.save(path)
    return path


def write_claims(folder):
    workbook(folder / "corner.xlsx", XFD1048576=1)
    workbook(folder / "corner-sheet.xlsx", "file", XFD1048576=1)
    with (
        zipfile.ZipFile(workbook(io.BytesIO(), A999=1)) as book,
        zipfile.ZipFile(folder / "row.xlsx", "w") as far,
    ):
        for name in book.namelist():
            far.writestr(name, book.read(name).replace(b'999"', b'99999999999"'))
    (folder / "wide.csv").write_text("t,x,y" + "," * 19_000 + "\n" + "1\n" * 20_000)
    (folder / "names.csv").write_text("t,marker,x,y\n" + "".join(f"{n},m{n},1,1\n" for n in range(9000)))
    for name, claims in {
        "openprc": {"trajectories": (10**7, 50, 3), "time": (3,)},
        "sleap": {"tracks": (9, 2, 9, 10**8), "node_names": (9,)},
        "fixed": {"df/axis0_level0": (1,), "df/axis1": (10**10,)},
        "version-7.3": {"x": (10**5, 10**5)},
    }.items():
        with h5py.File(
            folder / (f"{name}.mat" if "7.3" in name else f"{name}.h5"), "w", userblock_size=512
        ) as file:
            for where, shape in claims.items():
                file.create_dataset(where, shape, float, chunks=True)
    with h5py.File(folder / "pickle.h5", "w") as file:
        file["df/table"] = np.zeros(1, [("index", int), ("values_block_0", float, 2)])
        file["df/table"].attrs["values_block_0_kind"] = np.bytes_(
            pickle.dumps([], 0).replace(b"p0", b"p999999999")
        )
    scipy.io.savemat(folder / "sparse.mat", {"x": scipy.sparse.csc_array((2 * 10**9, 2))})
    scipy.io.savemat(cells := io.BytesIO(), {"run": {"x": np.array([1.0, "a", 2.0], object)}})
    huge = cells.getvalue().replace(struct.pack("<ii", 1, 3), struct.pack("<ii", 30_000, 30_000))
    (folder / "cells.mat").write_bytes(huge)
    (folder / "type.mat").write_bytes(
        cells.getvalue().replace(struct.pack("<ii", 9, 8), struct.pack("<ii", 99, 8))
    )
    for side in 16_000, 60_000:
        Image.new("RGB", (16, 16)).save(picture := io.BytesIO(), "png")
        header = b"IHDR" + struct.pack(">II", side, side) + picture.getvalue()[24:29]
        content = (
            picture.getvalue()[:12] + header + struct.pack(">I", zlib.crc32(header)) + picture.getvalue()[33:]
        )
        (folder / f"{side}.png").write_bytes(content)


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces the cap")
def test_tiny_files_that_claim_huge_sizes_are_refused_under_a_cap(tmp_path):
    write_claims(tmp_path)
    assert max(path.stat().st_size for path in tmp_path.iterdir()) < 200_000
    done = subprocess.run([sys.executable, "-c", READ_UNDER_A_CAP, tmp_path], capture_output=True, text=True)
    assert done.stdout.splitlines() == [f"{path.name} refused" for path in sorted(tmp_path.iterdir())], (
        done.stderr
    )


def test_formatting_far_outside_a_table_is_ignored(tmp_path):
    book = openpyxl.load_workbook(workbook(tmp_path / "run.xlsx"))
    book.active["XFD9000"].number_format = book.active["XFD5"].number_format = "0.0"
    book.save(tmp_path / "run.xlsx")
    assert origami.load(tmp_path / "run.xlsx").positions.shape == (200, 1, 2)


def test_threads_leave_the_warning_filters_alone(tmp_path):
    (tmp_path / "run.csv").write_text("time,x,y\n0:00:01.5,1,2\n0:00:02,3,-\n")
    scipy.io.savemat(tmp_path / "run.mat", {"fps": 25, "p": np.ones((9, 4, 2))})
    files = [workbook(tmp_path / "run.xlsx"), tmp_path / "run.csv", tmp_path / "run.mat"]
    list(map(origami.load, files))
    before = list(warnings.filters)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(origami.load, files * 12))
    assert warnings.filters == before
