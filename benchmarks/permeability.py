"""The time and memory of `permeability`: `python -m benchmarks.permeability [ball] [sizes] [electrode] [memory]`.

The last two need KAPPAFOLD_REAL_DATA.
"""

import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np

from benchmarks.media import medium
from benchmarks.solver import ELECTRODE, Row, bytes_a_voxel
from benchmarks.timing import best_time, print_header, print_row
from kappafold import micro
from kappafold._core.jobs import on_one_core

MEDIA = {"open": ("rods", 4, 0.15), "tight": ("field", 4, 0.8)}


def generated(name, size):
    kind, feature, solid = MEDIA[name]
    return medium(np.random.default_rng(0), kind, (size,) * 3, feature, solid)


def ball():
    """A cubic array of balls of radius 0.4, in 48^3 voxels."""
    image = ((np.indices((48,) * 3) - 23.5) ** 2).sum(axis=0) <= 19.2**2
    cell = partial(micro.permeability, boundary="periodic", tol=3e-6)
    seconds, result = best_time(lambda: on_one_core(cell, image))
    print_header("Three axes to 3e-6 on one core (s)", "K", "K with refine=3")
    print_row(f"{seconds:.3f}", f"{result.tensor[0, 0]:.3f}", f"{cell(image, refine=3).tensor[0, 0]:.3f}")


def sizes():
    sides = (80, 160)
    print_header("Medium", *(f"{size}^3" for size in sides))
    for name in MEDIA:
        runs = [
            best_time(partial(micro.permeability, generated(name, size), boundary="plates"), budget_s=2)
            for size in sides
        ]
        print_row(
            name,
            *(
                f"{seconds:.2f} s, {result.steps / (3 - len(result.blocked)):.0f} steps"
                for seconds, result in runs
            ),
        )


def electrode():
    image = ELECTRODE()
    print_header("Electrode's pores", "Conduction (s)", "Flow (s)", "Ratio")
    micro.solve(image[:96, :96, :96], [1, 0])
    for size in (128, 256):
        part = image[:size, :size, :size]
        heat, flow = (
            best_time(solve, budget_s=3)[0]
            for solve in (partial(micro.solve, part, [1, 0]), partial(micro.permeability, part))
        )
        print_row(f"{size}^3", f"{heat:.2f}", f"{flow:.2f}", f"{flow / heat:.1f}")


def solve(row, image):
    """A loose tolerance takes the same memory."""
    return micro.permeability(image, boundary=row.boundary, tol=0.1)


def memory():
    print_header("256^3", "Peak bytes a voxel, with the image")
    for row in (
        Row("electrode", ELECTRODE, (), boundary="plates"),
        Row("open", partial(generated, "open", 256), (), boundary="periodic"),
    ):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            print_row(
                f"{row.name}, {row.boundary}", f"{process.submit(bytes_a_voxel, row, solve).result():.0f}"
            )


if __name__ == "__main__":
    micro.permeability(generated("tight", 48))
    for part in (ball, sizes, electrode, memory):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
