"""Damaged and boastful image files, and what reading leaves behind in the process."""

import io
import logging
import struct
import subprocess
import sys
import warnings
import zipfile
import zlib
from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np
import pytest
import scipy.io
import tifffile
from PIL import Image, ImageFile

from kappafold import InputError, micro
from tests.micro.test_load import GREY, PICTURES, VOLUME, VOLUMES
from tests.micro.test_load_tiff import ome_xml

REFUSE_ALL = """
import resource, sys
from pathlib import Path
from kappafold import InputError, micro
import h5py, imagecodecs, scipy.io, tifffile
resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
for path in sorted(Path(sys.argv[1]).iterdir()):
    try:
        micro.load_sample(path)
        print(path.name, "was read")
    except InputError as error:
        if "or is damaged and claims to" in str(error):
            print(path.name, "ran out of memory")
"""

READ_OR_REFUSE = """
import sys
from pathlib import Path
from kappafold import InputError, micro
for path in sorted(Path(sys.argv[1]).iterdir()):
    print(path.name, flush=True)
    try:
        micro.load_sample(path, max_phases=256)
    except InputError:
        pass
"""


def run(script, folder):
    done = subprocess.run(
        [sys.executable, "-W", "ignore", "-c", script, folder], capture_output=True, text=True, timeout=120
    )
    assert (done.returncode, done.stderr) == (0, ""), done.stdout[-100:]
    return done.stdout


def picture(kind, **options):
    Image.fromarray(GREY).save(content := io.BytesIO(), kind, **options)
    return bytearray(content.getvalue())


def write_claims(folder, side):
    """Files of a few kilobytes that claim pictures of this side, or volumes as deep."""
    png, bmp, gif, jpeg = map(picture, ("png", "bmp", "gif", "jpeg"))
    png[16:24] = struct.pack(">II", side, side)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    struct.pack_into("<ii", bmp, 18, side, side)
    struct.pack_into("<HH", gif, 6, side, side)
    struct.pack_into(">HH", jpeg, jpeg.index(b"\xff\xc0") + 5, side, side)
    npy = io.BytesIO()
    np.lib.format.write_array_header_1_0(npy, {"descr": "|u1", "fortran_order": False, "shape": (side,) * 3})
    scipy.io.savemat(mat := io.BytesIO(), {"a": VOLUME})
    cells = '<CellData><DataArray type="Int8" format="ascii">0</DataArray></CellData>'
    extent = f'Extent="0 {side} 0 {side} 0 {side}"'
    vti = f"<VTKFile><ImageData Whole{extent}><Piece {extent}>{cells}</Piece></ImageData></VTKFile>"
    contents = {
        "png": png,
        "bmp": bmp,
        "gif": gif,
        "jpg": jpeg,
        "pgm": b"P5 %d %d 255\n" % (side, side) + bytes(99),
        "plain.pgm": b"P2 %d %d 255\n0 1" % (side, side),
        "npy": npy.getvalue(),
        "mat": mat.getvalue().replace(struct.pack("<3i", *VOLUME.shape), struct.pack("<3i", *[side] * 3)),
        "vti": vti.encode(),
    }
    for suffix, content in contents.items():
        (folder / f"{side}.{suffix}").write_bytes(content)
    with zipfile.ZipFile(folder / f"{side}.npz", "w") as archive:
        archive.writestr("a.npy", npy.getvalue())
    with h5py.File(folder / f"{side}.h5", "w") as file:
        file.create_dataset("a", (side,) * 3, "u1", chunks=(8, 8, 8))[:8, :8, :8] = 1
    for compression in (None, "zlib"):
        tifffile.imwrite(
            path := folder / f"{side}-{compression}.tif", GREY, metadata=None, compression=compression
        )
        with tifffile.TiffFile(path, mode="r+") as file:
            for tag in ("ImageWidth", "ImageLength", "RowsPerStrip"):
                file.pages[0].tags[tag].overwrite(side)
    many = side**2
    descriptions = [
        ome_xml("<TiffData/>", depth=many),
        ome_xml(f'<TiffData PlaneCount="{many}"/>'),
        ome_xml("<TiffData/>").replace('SizeX="9"', f'SizeX="{9 * many}"'),
        f"ImageJ=1.54f\nimages={many}\nslices={many}\n",
        f'{{"shape": [{many}, 7, 9]}}',
    ]
    for number, description in enumerate(descriptions):
        tifffile.imwrite(folder / f"{side}-{number}.tif", VOLUME[0], description=description, metadata=None)


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on address space")
def test_tiny_files_that_claim_huge_sizes_are_refused_within_a_gigabyte(tmp_path, monkeypatch):
    for side in (1200, 9000, 17000, 60000):
        write_claims(tmp_path, side)
    # A GIF's canvas may be larger than its frames, and so modest a one is no false claim.
    (tmp_path / "1200.gif").unlink()
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    assert run(REFUSE_ALL, tmp_path) == ""


def test_no_damaged_file_crashes_the_process(tmp_path):
    random = np.random.default_rng(0)
    writers = (
        PICTURES
        | VOLUMES
        | {f"a.{kind}": lambda p: Image.fromarray(GREY).save(p) for kind in ("jpg", "webp")}
    )
    for name in writers.keys() - {"slices"}:
        writers[name](tmp_path / name)
    for path in sorted(tmp_path.iterdir()):
        for number in range(8):
            content = np.fromfile(path, np.uint8)
            content[random.integers(0, min(len(content), 400), 2)] = random.integers(0, 256, 2)
            content.tofile(path.with_name(f"{number}-{path.name}"))
    # A type code that scipy does not know.
    scipy.io.savemat(mat := io.BytesIO(), {"a": VOLUME})
    values = struct.pack("<II", 2, VOLUME.size)
    (tmp_path / "type.mat").write_bytes(
        mat.getvalue().replace(values, struct.pack("<II", 0xFF02, VOLUME.size))
    )
    assert len(run(READ_OR_REFUSE, tmp_path).split()) > 400


def test_reading_from_threads_leaves_the_process_as_it_was(tmp_path):
    writers = PICTURES | VOLUMES
    for name, write in writers.items():
        write(tmp_path / name)
    (tmp_path / "damaged.tif").write_bytes((tmp_path / "stack.tif").read_bytes()[:300])

    def read(name):
        try:
            return micro.load(tmp_path / name, shape=VOLUME.shape).shape
        except InputError:
            return None

    def state():
        loggers = [logging.getLogger(name) for name in ("", "tifffile", "imagecodecs", "PIL", "kappafold")]
        settings = [(list(log.handlers), list(log.filters), log.level, log.propagate) for log in loggers]
        return (
            list(warnings.filters),
            settings,
            Image.MAX_IMAGE_PIXELS,
            ImageFile.LOAD_TRUNCATED_IMAGES,
            np.geterr(),
        )

    names = [*writers, "damaged.tif"]
    alone, before = list(map(read, names)), state()
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(read, names * 4)) == alone * 4
    assert state() == before and not logging.getLogger("tifffile").handlers
