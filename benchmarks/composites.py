"""What orientations and interfaces cost, beside a plain solve: `python -m benchmarks.composites`."""

import os
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.timing import best_time, print_header, print_row
from kappafold import micro


def rows():
    """A name, the sample, and the options of the plain solve and of the other."""
    ball = ((np.indices((96, 96, 96)) - 47.5) ** 2).sum(axis=0) < 30**2
    spheres = micro.generate(1, kind="circles", shape=(96, 96, 96), feature_px=24, fraction=0.35)[0]
    for name, image in (("a ball, 96^3", ball), ("35% of spheres, 96^3", spheres)):
        for resistance in (0.2, 20):
            plain = {"conductivity": [1, 10], "spacing": 1}
            yield f"{name}, R = {resistance}", image, plain, {**plain, "interfaces": resistance}
    if folder := os.environ.get("KAPPAFOLD_REAL_DATA"):
        fibres = micro.load_sample(Path(folder, "micro/fibres_oriented.vti"), threshold=128)
        fibres = replace(fibres, segmentation=None)
        for matrix in (0.0257, 1):
            pair = ({"conductivity": [matrix, k]} for k in (12, [12, 0.7]))
            yield f"PuMA's fibres, 50^3, in a matrix of {matrix}", fibres, *pair


def main():
    print_header("Work", "Plain (s)", "With them (s)", "Ratio", "Steps")
    for name, sample, *options in (row for row in rows() if row[0].startswith(tuple(sys.argv[1:] or [""]))):
        runs = [partial(micro.solve, sample, **each) for each in options]
        steps = [run().steps for run in runs]
        plain, full = (best_time(run, budget_s=1)[0] for run in runs)
        print_row(name, f"{plain:.3g}", f"{full:.3g}", f"{full / plain:.1f}x", f"{steps[0]} and {steps[1]}")


if __name__ == "__main__":
    main()
