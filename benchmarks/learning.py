"""Descriptors against plain numpy, labelling against muGrid, and how each step grows with its input.

python -m benchmarks.learning [descriptors] [labelling] [growth]
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.peers.race import ACCURACY, MUGRID, error_of, race
from benchmarks.plain_descriptors import plain_descriptors
from benchmarks.timing import best_time, print_header, print_row
from kappafold import micro
from kappafold._core.jobs import cores, on_one_core, run_jobs
from kappafold.micro.images.generate import Recipe

CONTRASTS = np.array([2, 5, 10, 20, 50, 100])


def descriptors():
    images = micro.generate(40, seed=7)
    plain_descriptors(images[0]), micro.describe(images[0])
    plain, _ = best_time(lambda: plain_descriptors(images[0]), repeats=10)
    one, _ = best_time(lambda: micro.describe(images[0]), repeats=50)
    batch = best_time(lambda: micro.describe(images))[0] / len(images)
    print_header("51 descriptors, 400 x 400", "ms an image", "times plain numpy")
    for name, seconds in {"plain numpy": plain, "one image": one, f"a batch, {cores()} cores": batch}.items():
        print_row(name, f"{1e3 * seconds:.1f}", f"{plain / seconds:.1f}")


def labelling():
    images = micro.generate(6, kind="paper", seed=7)
    cases = [(image, [_converged(image, contrast) for contrast in CONTRASTS]) for image in images]
    seconds = {}
    if MUGRID.installed:
        seconds["six muGrid solves, each at its loosest tolerance"] = sum(
            race(MUGRID, [1, 1 / contrast], (image, tensor), (image, tensor), limit_s=60).seconds
            for image, tensors in cases
            for contrast, tensor in zip(CONTRASTS, tensors, strict=True)
        )
    default = [(image, ACCURACY) for image in images]
    for name, jobs in {"default": default, "loosest": list(map(_loosest, cases))}.items():
        for workers in sorted({1, cores()}):
            label = partial(run_jobs, partial(on_one_core, _label), jobs * 3, workers=workers)
            total, _ = best_time(lambda label=label: list(label()))
            seconds[f"`response` at its {name} tolerance, cores: {workers}"] = total / 3
    print_header("labels at six contrasts, 400 x 400", "ms an image", "times the first row")
    for name, total in seconds.items():
        print_row(name, f"{1e3 * total / len(images):.0f}", f"{next(iter(seconds.values())) / total:.1f}")


def _label(job):
    image, tol = job
    return (
        micro.response(image, boundary="periodic", scheme="element", tol=tol)
        .spectra["element"]
        .tensor(1, 1 / CONTRASTS)
    )


def _converged(image, contrast):
    return micro.solve(image, [1, 1 / contrast], boundary="periodic", scheme="element", tol=1e-7).tensor


def _loosest(case):
    """The rule that muGrid is given: the loosest tolerance whose true error is within the accuracy."""
    image, tensors = case
    jobs = [(image, tol) for tol in (1e-1, 3e-2, 1e-2, 3e-3, 1e-3, 3e-4, 1e-4)]
    return next(job for job in jobs if max(map(error_of, _label(job), tensors)) <= ACCURACY)


def growth():
    print_header("step", "input", "seconds")
    for kind, shape in (
        ("mixed", (400, 400)),
        ("mixed", (4000, 4000)),
        ("mixed", (256,) * 3),
        ("field", (256,) * 3),
    ):
        seconds, _ = best_time(partial(Recipe(kind, shape, 7).image, 0), repeats=3)
        print_row(f"`generate`, {kind}", " x ".join(map(str, shape)), f"{seconds:.2g}")
    for side in (128, 400, 401, 1280, 4000):
        seconds, _ = best_time(
            partial(micro.describe, Recipe(shape=(side, side), seed=7).image(0)), repeats=2
        )
        print_row("`describe`", f"{side} x {side}", f"{seconds:.2g}")
    with tempfile.TemporaryDirectory() as folder:
        for count in (52, 520):
            path = Path(folder) / f"{count}.h5"
            seconds, _ = best_time(
                partial(micro.make_dataset, path, Recipe("paper", seed=7), count), repeats=1
            )
            print_row(
                "`make_dataset`", f"{count} images, {path.stat().st_size / 1e6:.1f} MB", f"{seconds:.2g}"
            )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (descriptors, labelling, growth)}
    for name in sys.argv[1:] or parts:
        parts[name]()
