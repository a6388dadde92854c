"""The solver beside its peers: `python -m benchmarks.solver [ROW ...] [--no-peers] [--one-core]`.

A ROW is the start of a name, such as 400^2, 128, electrode, memory or command. Peers come from the `bench` group,
and FANS from the PATH. A peer's converged value is ours for its scheme, at a hundredth of the tolerance: they
discretise alike, which the column of the peer's error confirms. muGrid has no plates, so it solves those rows'
images as periodic cells.
"""

import argparse
import multiprocessing
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

from PIL import Image

from benchmarks.peers.race import ACCURACY, AMG, FANS, MUGRID, TAUFACTOR, error_of, race
from benchmarks.timing import best_time, print_header, print_row
from kappafold import micro

_DATA = os.environ.get("KAPPAFOLD_REAL_DATA")


@dataclass(frozen=True)
class Row:
    """Where one run of a peer is slow, its tolerance and ranks are chosen on the smaller `trial` image."""

    name: str
    image: Callable
    values: tuple
    peers: tuple = ()
    trial: Callable | None = None
    boundary: str = "periodic"
    limit_s: float = 60


def spheres(*shape, width=20):
    """Overlapping spheres or discs that fill 35%."""
    return micro.generate(1, kind="circles", shape=shape, feature_px=width, fraction=0.35)[0]


def real(name, side=None):
    """A file of KAPPAFOLD_REAL_DATA, with label 0 for its darkest phase and 1 for the rest."""
    if not _DATA:
        return None
    labels = micro.load(Path(_DATA, "micro", name))
    return (labels[(slice(side),) * labels.ndim] > 0).view("u1")


R5, R100, PORES = (1.0, 0.2), (1.0, 0.01), (1.0, 0.0)
EASY, DENSE = partial(real, "rve/circle_example1.txt"), partial(real, "rve/circle_example4.txt")
ELECTRODE, CUBE = partial(real, "electrode.tiff"), partial(spheres, 128, 128, 128)
ROWS = [
    Row("400^2 easy, R=5", EASY, R5, (MUGRID, AMG)),
    Row("400^2 easy, R=100", EASY, R100, (MUGRID, AMG)),
    Row("400^2 dense, R=5", DENSE, R5, (MUGRID, AMG)),
    Row("400^2 dense, R=100", DENSE, R100, (MUGRID, AMG)),
    Row("400^2 easy between plates, R=5", EASY, R5, (MUGRID,), boundary="plates"),
    Row("400^2 easy between plates, R=100", EASY, R100, (MUGRID,), boundary="plates"),
    Row("400^2 dense between plates, R=5", DENSE, R5, (MUGRID,), boundary="plates"),
    Row("400^2 dense between plates, R=100", DENSE, R100, (MUGRID,), boundary="plates"),
    Row("64^2, R=5", partial(spheres, 64, 64, width=12), R5, (MUGRID, AMG)),
    Row("prime 401 x 397, R=5", partial(spheres, 401, 397, width=80), R5, (MUGRID, AMG)),
    Row("prime 67 x 71 x 73, R=5", partial(spheres, 67, 71, 73), R5, (MUGRID, AMG)),
    Row("128^3, R=5", CUBE, R5, (FANS, MUGRID)),
    Row("128^3, R=100", CUBE, R100, (FANS, MUGRID)),
    Row(
        "4000^2, R=5",
        partial(spheres, 4000, 4000, width=80),
        R5,
        (MUGRID,),
        partial(spheres, 1000, 1000, width=80),
    ),
    Row(
        "electrode pores, 128^3",
        partial(real, "electrode.tiff", 128),
        PORES,
        (TAUFACTOR,),
        boundary="plates",
        limit_s=600,
    ),
    Row("512^3, R=5", partial(spheres, 512, 512, 512), R5, (FANS,), CUBE, limit_s=120),
]
MEMORY_ROWS = [
    Row("memory 256^3, R=5", partial(spheres, 256, 256, 256), R5),
    Row("memory 256^3, R=100", partial(spheres, 256, 256, 256), R100),
    Row("memory electrode pores", ELECTRODE, PORES, boundary="plates"),
]


def duration(seconds):
    return f"{seconds * 1e3:.3g} ms" if seconds < 1 else f"{seconds:.3g} s"


def solve(row, image, scheme="bracket", tol=ACCURACY):
    return micro.solve(image, row.values, boundary=row.boundary, scheme=scheme, tol=tol).tensor


def compare(row, image, with_peers):
    """Print a line for each peer. Returns our time for each scheme that ran."""

    @cache
    def ours(scheme):
        solve(row, image[(slice(96),) * image.ndim], scheme)
        return best_time(lambda: solve(row, image, scheme), repeats=30, budget_s=2)

    @cache
    def converged(picture, scheme, boundary):
        pixels = picture() if picture else image
        return pixels, solve(replace(row, boundary=boundary), pixels, scheme, ACCURACY / 100)

    for peer in row.peers if with_peers else ():
        if not peer.installed:
            print_row(row.name, f"{peer.name} is not installed", *[""] * 6)
            continue
        if len(os.sched_getaffinity(0)) == 1:  # MPI would find the other cores again
            peer = replace(
                peer, variants={name: run for name, run in peer.variants.items() if name != "2 ranks"}
            )
        (seconds, tensor), case = ours(peer.scheme), converged(None, peer.scheme, peer.boundary)
        theirs = race(peer, row.values, case, converged(row.trial, peer.scheme, peer.boundary), row.limit_s)
        more = "more than " if theirs.error is None else ""
        time, ratio = more + duration(theirs.seconds), f"{more}{theirs.seconds / seconds:.1f}x"
        if theirs.start_up_s:
            time += f" ({duration(theirs.start_up_s)} of it start-up)"
            ratio += f" ({(theirs.seconds - theirs.start_up_s) / seconds:.1f}x without)"
        print_row(
            *(row.name, f"{peer.name}, {theirs.variant}, tolerance {theirs.tolerance:g}", peer.scheme, time),
            "stopped" if theirs.error is None else f"{theirs.error:.0e}",
            *(
                duration(seconds),
                f"{error_of(tensor, converged(None, peer.scheme, row.boundary)[1]):.0e}",
                ratio,
            ),
        )
    return [ours(scheme)[0] for scheme in ("element", "volume", "bracket")]


def bytes_a_voxel(row, solve=solve):
    """Run in a new process: the default solve's peak resident memory, the image included."""

    def resident(key):
        return 1024 * int(re.search(rf"{key}:\s*(\d+)", Path("/proc/self/status").read_text())[1])

    if (image := row.image()) is None:
        return None
    solve(row, image[:96, :96, :96])
    before = resident("VmRSS") - image.nbytes
    solve(row, image)
    return (resident("VmHWM") - before) / image.size


def time_command():
    def seconds(*arguments):
        # Both sides get Python's bytecode cache, as after an ordinary install.
        cached = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": folder}
        run = partial(
            subprocess.run, [sys.executable, *arguments], env=cached, check=True, capture_output=True
        )
        run()
        return best_time(run, repeats=7)[0]

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "image.png")
        Image.fromarray(255 * spheres(400, 400, width=80)).save(path)
        imports = seconds("-c", "import numpy, scipy.fft, numba")
        whole = seconds("-m", "kappafold", "micro", "solve", path, "-k", "1,0.2")
        helped = seconds("-m", "kappafold", "micro", "solve", "--help")
    print_header(
        "Importing numpy, scipy.fft and numba", "`micro solve` on a 400 x 400 PNG", "Ratio", "`--help`"
    )
    print_row(duration(imports), duration(whole), f"{whole / imports:.2f}x", duration(helped))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", default=[""])
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--one-core", action="store_true")
    options = parser.parse_args()
    if options.one_core:
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    starts = tuple(options.rows)
    rows, memory_rows = (
        [row for row in group if row.name.startswith(starts)] for group in (ROWS, MEMORY_ROWS)
    )
    if not _DATA:
        print("KAPPAFOLD_REAL_DATA is not set, so the rows on real files are left out.")
    if rows and not options.no_peers:
        print_header("Work", "Peer", "Scheme", "Peer's time", "Peer's error", "Ours", "Our error", "Speed-up")
    times = {
        row.name: compare(row, image, not options.no_peers)
        for row in rows
        if (image := row.image()) is not None
    }
    if times:
        print_header("Work", "Element", "Volume", "Bracket", "Bracket / element")
    for name, (element, volume, bracket) in times.items():
        print_row(name, *map(duration, (element, volume, bracket)), f"{bracket / element:.2f}x")
    if memory_rows:
        print_header("Default solve", "Peak bytes a voxel")
    for row in memory_rows:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            if peak := process.submit(bytes_a_voxel, row).result():
                print_row(row.name.removeprefix("memory "), f"{peak:.1f}")
    if "command".startswith(starts):
        time_command()


if __name__ == "__main__":
    main()
