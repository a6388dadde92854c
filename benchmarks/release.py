"""The solver beside version 0.1, with default settings: `python -m benchmarks.release [ROW ...]`.

A ROW is the start of a name. Each version runs in a process of its own, on one core and then on all.
"""

import json
import os
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.media import medium
from benchmarks.timing import best_time, print_header, print_row, released_source


def electrode(side):
    from kappafold import micro

    return micro.load(Path(os.environ["KAPPAFOLD_REAL_DATA"], "micro/electrode.tiff"))[
        :side, :side, :side
    ].copy()


def discs(side):
    return medium(np.random.default_rng(0), "balls", (side, side), 12, 0.35)


ROWS = {
    "electrode pores, 128^3": (partial(electrode, 128), "solve", [1, 0, 0]),
    "electrode pores, 256^3": (partial(electrode, 256), "solve", [1, 0, 0]),
    "electrode at a contrast of 1e5, 128^3": (partial(electrode, 128), "solve", [1e-5, 1, 0.01]),
    "electrode at a contrast of 100, 128^3": (partial(electrode, 128), "solve", [1, 100, 1]),
    "discs at a contrast of 1e6, 2245^2": (partial(discs, 2245), "solve", [1, 1e6]),
    "discs as pores, 400^2": (partial(discs, 400), "solve", [1, 0]),
    "response, 2245^2": (partial(discs, 2245), "response"),
    "response, 2250^2": (partial(discs, 2250), "response"),
}


def time_row(name):
    """Print the seconds, and how many cores were busy."""
    from kappafold import micro

    make, function, *arguments = ROWS[name]
    image, run = make(), lambda pixels: getattr(micro, function)(pixels, *arguments)
    run(image[(slice(96),) * image.ndim].copy())
    wall, processor = time.perf_counter(), time.process_time()
    seconds, _ = best_time(lambda: run(image), repeats=20, budget_s=5)
    print(json.dumps([seconds, (time.process_time() - processor) / (time.perf_counter() - wall)]))


def serial_share(name):
    """Print the share of the time on one core that is spent outside the steps that more cores would split."""
    from kappafold import micro
    from kappafold.micro.solver.backends import cpu

    def clocked(function, count, parts=None):
        start = time.perf_counter()
        function(0, count)
        spans.append((start, time.perf_counter()))

    make, function, *arguments = ROWS[name]
    image, cpu.split = make(), clocked
    for pixels in (image[(slice(96),) * image.ndim].copy(), image):
        spans, began = [], time.perf_counter()
        getattr(micro, function)(pixels, *arguments)
    whole, shared, reached = time.perf_counter() - began, 0, began
    for start, end in sorted(spans):  # some lie inside others
        shared, reached = shared + max(0, end - max(start, reached)), max(reached, end)
    print(1 - shared / whole)


def main():
    def timed(name, cores, job="time_row", **settings):
        command = [sys.executable, "-c", f"from benchmarks.release import {job}; {job}({name!r})"]
        limit = partial(os.sched_setaffinity, 0, cores)
        return json.loads(subprocess.check_output(command, env=os.environ | settings, preexec_fn=limit))

    every = sorted(os.sched_getaffinity(0))
    with released_source() as source:
        print_header("Work", "Cores", "0.1 (s)", "Now (s)", "Ratio", "Cores busy", "Serial")
        for name in (name for name in ROWS if name.startswith(tuple(sys.argv[1:] or [""]))):
            for cores in (every[:1], every):
                (then, _), (now, busy) = timed(name, cores, PYTHONPATH=source), timed(name, cores)
                serial = f"{timed(name, cores, 'serial_share'):.0%}" if len(cores) == 1 else ""
                print_row(
                    name, len(cores), f"{then:.3g}", f"{now:.3g}", f"{then / now:.1f}x", f"{busy:.2f}", serial
                )


if __name__ == "__main__":
    main()
