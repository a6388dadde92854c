"""The stiffness beside its peers: `python -m benchmarks.stiffness [ROW ...] [--no-peers]`.

A ROW is the start of a name, such as 400^2, 64, electrode or memory. Peers are timed as in `benchmarks.solver`: muGrid
and one rank of FANS against one core of ours, and two ranks against two. FANS's start-up is taken off.
"""

import argparse
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial

from benchmarks.peers import fans, mugrid
from benchmarks.peers.race import ACCURACY, FANS, MUGRID, error_of, race
from benchmarks.solver import Row, bytes_a_voxel, duration, real, spheres
from benchmarks.timing import best_time, print_header, print_row
from kappafold import micro
from kappafold._core.jobs import on_one_core

ONE_CORE = [
    replace(MUGRID, variants={"1 core": mugrid.stiffness}),
    replace(FANS, variants={"1 core": fans.stiffness}),
]
TWO_CORES = replace(FANS, variants={"2 cores": partial(fans.stiffness, ranks=2)})


def corner(side):
    """Of the electrode's solid."""
    return None if (image := real("electrode.tiff")) is None else image[:side, :side, :side].copy()


def pair(contrast):
    """(Young's modulus, Poisson's ratio) of the matrix and the inclusions."""
    return ((1.0, 0.3), (float(contrast), 0.3))


DISCS, CUBE, PEERS = (
    partial(spheres, 400, 400, width=80),
    partial(spheres, 64, 64, 64),
    (*ONE_CORE, TWO_CORES),
)
LOOSER = (3e-2, 1e-2, 3e-3, 1e-3, 3e-4, ACCURACY)
VOIDS = ((0.0, 0.3), (1.0, 0.3))
ROWS = [
    *(Row(f"400^2, contrast {c}", DISCS, pair(c), ONE_CORE[:1]) for c in (10, 100)),
    *(Row(f"64^3, contrast {c}", CUBE, pair(c), PEERS) for c in (10, 100)),
    *(
        Row(f"128^3, contrast {c}", partial(spheres, 128, 128, 128), pair(c), PEERS, CUBE, limit_s=120)
        for c in (10, 100)
    ),
    Row("electrode 128^3, voids", partial(corner, 128), VOIDS, PEERS[1:], partial(corner, 32), limit_s=400),
]
MEMORY_ROWS = [
    Row("memory 256^3, periodic", partial(spheres, 256, 256, 256), pair(3)),
    Row("memory 256^3, plates", partial(spheres, 256, 256, 256), pair(3), boundary="plates"),
]


def solve(row, image, scheme="bracket", tol=ACCURACY):
    phases = {label: micro.Elastic(*each) for label, each in enumerate(row.values)}
    return micro.stiffness(image, phases, boundary=row.boundary, scheme=scheme, tol=tol).tensor


def ours(row, image, scheme, cores, tol=ACCURACY):
    solve(row, image[(slice(48),) * image.ndim], scheme)
    run = partial(best_time, lambda: solve(row, image, scheme, tol), repeats=30, budget_s=3)
    return run() if cores == 2 else on_one_core(lambda _: run(), None)


def compare(row, image, peers):
    """Print a line for each peer. Returns our time for the elements and for the default, on one core and on two."""
    times = {
        (scheme, cores): ours(row, image, scheme, cores)
        for cores in (1, 2)
        for scheme in ("element", "bracket")
    }
    if peers:
        case = image, solve(row, image, "element", ACCURACY / 10)
        trial = (picture := row.trial(), solve(row, picture, "element", ACCURACY / 10)) if row.trial else case
    for peer in peers:
        if not peer.installed:
            print_row(row.name, f"{peer.name} is not installed", *[""] * 5)
            continue
        theirs, (seconds, tensor) = (
            race(peer, row.values, case, trial, row.limit_s),
            times["element", 1 + (peer is TWO_CORES)],
        )
        net, more = theirs.seconds - theirs.start_up_s, "more than " * (theirs.error is None)
        print_row(
            *(
                row.name,
                f"{peer.name}, {theirs.variant}, tolerance {theirs.tolerance:g}",
                more + duration(net),
            ),
            "stopped" if theirs.error is None else f"{theirs.error:.0e}",
            *(duration(seconds), f"{error_of(tensor, case[1]):.0e}", f"{more}{net / seconds:.1f}x"),
        )
    if peers and peers[-1].installed and image.ndim == 2:  # with the hindsight that the peer is given
        tol = next(tol for tol in LOOSER if error_of(solve(row, image, "element", tol), case[1]) <= ACCURACY)
        seconds, tensor = ours(row, image, "element", 1, tol)
        found = duration(seconds), f"{error_of(tensor, case[1]):.0e}", f"{net / seconds:.1f}x"
        print_row(row.name, f"the same, and ours at tol={tol:g}", "", "", *found)
    return [seconds for seconds, _ in times.values()]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", default=[""])
    parser.add_argument("--no-peers", action="store_true")
    options = parser.parse_args()
    rows, memory_rows = (
        [row for row in each if row.name.startswith(tuple(options.rows))] for each in (ROWS, MEMORY_ROWS)
    )
    if rows and not options.no_peers:
        print_header("Work", "Peer", "Peer's time", "Peer's error", "Ours", "Our error", "Speed-up")
    times = {
        row.name: compare(row, image, () if options.no_peers else row.peers)
        for row in rows
        if (image := row.image()) is not None
    }
    if times:
        print_header(
            "Work", "Elements, 1 core", "Default", "Elements, 2 cores", "Default", "Default / elements"
        )
    for name, own in times.items():
        print_row(name, *map(duration, own), f"{own[1] / own[0]:.1f}x and {own[3] / own[2]:.1f}x")
    if memory_rows:
        print_header("Default solve", "Peak bytes a voxel")
    for row in memory_rows:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            print_row(
                row.name.removeprefix("memory "), f"{process.submit(bytes_a_voxel, row, solve).result():.0f}"
            )


if __name__ == "__main__":
    main()
