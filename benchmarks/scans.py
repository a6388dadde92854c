"""How well the stated errors hold, and what they cost: python -m benchmarks.scans [STUDY ...]

The constants were set on other seeds, and the sampling error's on balls and fields alone.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np

from benchmarks.media import medium
from benchmarks.simulated_scans import phases_of, random_scan, simulate
from benchmarks.timing import best_time, print_header, print_row
from kappafold import InputError, micro
from kappafold.micro.images.outside.find import find_outline

# Kind, shape, radius, fraction, stretch, the conductivity of label 1 beside 1, and the number of samples.
MEDIA = [
    ("grains", (160, 160), 4, 0.4, 1, 10, 200),
    ("rods", (160, 160), 4, 0.25, 1, 50, 200),
    ("rods", (160, 160), 3, 0.15, 1, 0, 200),
    ("walls", (160, 160), 4, 0.35, 1, 0.1, 200),
    ("two scales", (160, 160), 4, 0.5, 1, 20, 200),
    ("mixed balls", (160, 160), 5, 0.3, 1, 0, 200),
    ("grains", (160, 160), 2.5, 0.5, 5, 10, 200),
    ("mixed balls", (160, 160), 2.5, 0.25, 4, 0, 200),
    ("grains", (36, 36, 36), 2, 0.4, 1, 20, 100),
    ("rods", (36, 36, 36), 3, 0.3, 1, 0, 100),
    ("two scales", (36, 36, 36), 3, 0.5, 1, 0, 100),
    ("mixed balls", (36, 36, 36), 2, 0.4, 3, 0, 100),
    ("field", (160, 160), 5, 0.5, 1, 0.001, 100),
]
ROUGH = {"boundary": "plates", "scheme": "volume", "tol": 2e-3, "mask": "none"}


def real(name):
    return Path(os.environ["KAPPAFOLD_REAL_DATA"], "micro", name)


def coverage(results, truth=None):
    """The scatter, the interval over 1.96 times it, the share covered, and the share called too small."""
    values = np.array([each.tensor.diagonal() for each in results])
    widths = np.array([each.uncertainty.sampling for each in results])
    small = np.mean([each.uncertainty.too_small(each.tensor.diagonal()) for each in results])
    covered = np.abs(values - (values.mean(axis=0) if truth is None else truth)) <= widths
    scatter = values.std(axis=0, ddof=1)
    return np.mean(scatter / values.mean(axis=0)), np.mean(widths / scatter) / 1.96, covered.mean(), small


def print_coverage(name, results, truth=None):
    scatter, ratio, covered, small = coverage(results, truth)
    print_row(name, len(results), f"{scatter:.0%}", f"{ratio:.2f}", f"{covered:.1%}", f"{small:.0%}")


def sampling():
    print_header("Medium", "Samples", "Scatter", "Interval / true", "Covered", "Called too small")
    rng = np.random.default_rng(2024)
    for kind, shape, size, fraction, stretch, k, count in MEDIA:
        images = [medium(rng, kind, shape, size, fraction, stretch) for _ in range(count)]
        name = f"{kind}{f', drawn out {stretch}x' * (stretch > 1)}, {shape[0]}^{len(shape)}, k = {k}"
        print_coverage(name, micro.solve_many(images, {0: 1, 1: k}, **ROUGH))


def electrodes():
    print_header("Medium", "Samples", "Scatter", "Interval / true", "Covered", "Called too small")
    for name, side in (("electrode.tiff", 64), ("nmc_binder.tif", 80)):
        pores = micro.load(real(name)) == 0
        corners = product(*(range(0, size - side + 1, side) for size in pores.shape))
        cubes = [pores[tuple(slice(at, at + side) for at in corner)] for corner in corners]
        whole = micro.solve(pores, [0, 1], **ROUGH).tensor.diagonal()
        print_coverage(f"pores of `{name}`, {side}^3", micro.solve_many(cubes, [0, 1], **ROUGH), whole)


def against_truth(scan, conductivity):
    """For a simulated scan, the error against its true labels, the stated parts, and how far its mask is off."""
    sample, values = micro.segment(scan.grey, len(conductivity)), dict(enumerate(conductivity))
    found = micro.solve(sample, values, boundary="plates", tol=2e-3)
    inside = np.ones(sample.shape, bool) if sample.mask is None else sample.mask
    # The same piece of material, less any outside that was missed.
    true = replace(sample, labels=scan.labels, mask=inside & scan.inside, segmentation=None)
    truth = micro.solve(true, values, boundary="plates", tol=2e-3, uncertainty=False).tensor.diagonal()
    parts = np.array(
        [abs(found.tensor.diagonal() - truth), found.uncertainty.segmentation, found.uncertainty.total]
    )
    return parts / truth, np.mean(~scan.inside[inside])


def segmentation():
    header = (
        "Refused",
        "Outside missed",
        "Median error",
        "90th percentile",
        "In `segmentation`",
        "In `total`",
    )
    print_header("Simulated scans", "Cases", *header)
    for dimensions, count in ((2, 240), (3, 75)):
        outcomes = {2: [], 3: []}
        for seed in range(10_000, 10_000 + count):
            scan, conductivity = random_scan(seed, dimensions)
            try:
                outcomes[len(conductivity)].append(against_truth(scan, conductivity))
            except InputError:
                outcomes[len(conductivity)].append(None)
        for phases, own in outcomes.items():
            parts, leaks = zip(*filter(None, own), strict=True)
            error, stated, total = np.hstack(parts)
            shares = (*np.percentile(error, [50, 90]), np.mean(error <= stated), np.mean(error <= total))
            counts = (len(own), own.count(None), sum(leak > 0.03 for leak in leaks))
            print_row(f"{dimensions}D, {phases} phases", *counts, *(f"{share:.1%}" for share in shares))


def margins():
    print_header("Periodic cells", "Cases", "Given an outside")
    for shape, count in (((400, 400), 1500), ((64, 64), 5000), ((32, 32, 32), 1000)):
        cells = (micro.Recipe("mixed", shape, 77).image(index) for index in range(count))
        print_row(" x ".join(map(str, shape)), count, sum(find_outline(cell) is not None for cell in cells))


def windows():
    """Pictures that the material fills, with sparse particles or pores among them."""
    print_header(
        "Windows on a material", "Cases", "Given an outside, as labels", "As a shaded, noisy scan", "Refused"
    )
    rng = np.random.default_rng(88)
    for fraction in (0.05, 0.15, 0.5, 0.85, 0.95):
        outcomes = []
        for _ in range(100):
            labels = medium(
                rng,
                rng.choice(["field", "balls", "grains", "rods"]),
                (200, 240),
                rng.uniform(4, 12),
                fraction,
            )
            grey = simulate(
                rng, labels, noise=rng.choice([0.05, 0.2, 0.4]), shading=rng.choice([0, 0.4, 0.8])
            ).grey
            try:
                own = (micro.segment(grey).mask is not None, False)
            except InputError:
                own = (False, True)
            outcomes.append((find_outline(labels) is not None, *own))
        print_row(f"{fraction:.0%} bright", len(outcomes), *np.sum(outcomes, axis=0))


def real_scans():
    print_header("File", "Conductivities", "Automatic", "Reference", "Difference", "Inside `total`")
    alloy, rock = [1, 20], [0.6, 7.7]
    for name, values, other, threshold in [
        ("raw/alloy_shaded.jpg", alloy, "raw/alloy.jpg", "auto"),
        ("raw/alloy_noisy.jpg", alloy, "raw/alloy.jpg", "auto"),
        ("raw/core_0180.tif", rock, "raw/core_0180_labels.png", None),
        ("raw/core_0400.tif", rock, "raw/core_0400_labels.tif", None),
        ("fiberform_grey.tif", [0.0257, 12], "fiberform_grey.tif", 90),
    ]:
        found, reference = (
            micro.solve(real(name), values, threshold="auto"),
            micro.load_sample(real(other), threshold=threshold),
        )
        # Only the darkest label is pore.
        solid = replace(reference, labels=reference.labels != reference.labels.min(), segmentation=None)
        k, wanted, total = (
            found.tensor.diagonal(),
            micro.solve(solid, values).tensor.diagonal(),
            found.uncertainty.total,
        )
        shown = ", ".join(f"{value:.3g} ± {error:.2g}" for value, error in zip(k, total, strict=True))
        differences = ", ".join(f"{each:+.1%}" for each in k / wanted - 1)
        inside = "yes" if (abs(k - wanted) <= total).all() else "no"
        print_row(
            f"`{name}`",
            str(values)[1:-1],
            shown,
            ", ".join(f"{each:.3g}" for each in wanted),
            differences,
            inside,
        )


def tiles():
    print_header("Pores of", "Tile", "Against the whole solve", "`uncertainty.tiles`")
    for name in ("electrode.tiff", "nmc_binder.tif"):
        values = dict(zip(np.unique(micro.load(real(name))).tolist(), (1, 0, 0), strict=True))
        whole = micro.solve(real(name), values).tensor.diagonal()
        for tile in (128, 64):
            found = micro.solve(real(name), values, tile=tile)
            differences = ", ".join(f"{each:+.1%}" for each in found.tensor.diagonal() / whole - 1)
            print_row(f"`{name}`", tile, differences, f"{np.max(found.uncertainty.tiles / whole):.1%}")


def memory(side=1024):
    """A file of mirrored copies of one volume, whose own conductivity is therefore the right answer."""
    block = medium(np.random.default_rng(0), "field", (side // 4,) * 3, 6, 0.4)
    layers = np.pad(block, [(0, 0), *[(0, side - len(block))] * 2], "symmetric")
    with tempfile.TemporaryDirectory() as folder:
        with (path := Path(folder, "large.raw")).open("wb") as file:
            for copy in range(4):
                file.write(layers[:: (-1) ** copy].tobytes())
        options = ["--shape", f"{side},{side},{side}", "-k", "1,5", "--tile", "128"]
        start = time.perf_counter()
        subprocess.run([sys.executable, "-m", "kappafold", "micro", "solve", path, *options], check=True)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20
    print(f"{time.perf_counter() - start:.0f} s, {peak:.2f} GB at the peak.")
    print("The right answer:", micro.solve(block, [1, 5], boundary="plates").tensor.diagonal())


def costs(name, grey, values):
    labels = micro.segment(grey).labels
    calls = [
        lambda: micro.solve(labels, values, uncertainty=False),
        lambda: micro.solve(labels, values),
        lambda: micro.solve(micro.segment(grey), values),
    ]
    # Neighbouring calls share the machine's load, so ratios are taken within each round.
    rounds = []
    while len(rounds) < 5 or np.sum(rounds[1:]) < 4:
        rounds.append([best_time(call, repeats=1)[0] for call in calls])
    bare, whole, segmented = np.transpose(rounds[1:])
    print_row(
        f"{name}, k = {values[0]} and {values[1]}",
        f"{1e3 * np.median(bare):.1f}",
        f"{np.median(whole / bare) - 1:+.0%}",
        f"{np.median(segmented / whole):.1f}x",
    )


def speed():
    print_header("Scan", "Labels, bare (ms)", "With their error", "From grey values, over that")
    rng = np.random.default_rng(1)
    for shape, values, outside in [
        ((64, 64), [1, 10], None),
        ((512, 512), [1, 10], None),
        ((1024, 1024), [1, 10], "core"),
        ((2048, 2048), [1, 10], None),
        ((128, 128, 128), [1, 10], None),
        ((128, 128, 128), [1, 0], None),
        ((128, 160, 160), [1, 10], "core"),
    ]:
        grey = simulate(
            rng, phases_of(rng, "field", shape, 6, [0.4, 0.6]), shading=0.2 * (not outside), outside=outside
        ).grey
        costs(" x ".join(map(str, shape)) + ", a core" * bool(outside), grey, values)


def real_speed():
    print_header("Scan", "Labels, bare (ms)", "With their error", "From grey values, over that")
    for name, values in [
        ("raw/alloy_shaded.jpg", [1, 20]),
        ("raw/alloy_noisy.jpg", [1, 20]),
        ("raw/core_0180.tif", [0.6, 7.7]),
        ("raw/core_0400.tif", [0.6, 7.7]),
        ("fiberform_grey.tif", [0.0257, 12]),
    ]:
        costs(f"`{name}`", micro.load(real(name), max_phases=256, mask="none", spacing=1), values)


STUDIES = {
    study.__name__: study
    for study in (
        sampling,
        electrodes,
        segmentation,
        margins,
        windows,
        real_scans,
        tiles,
        speed,
        real_speed,
        memory,
    )
}

if __name__ == "__main__":
    for name in sys.argv[1:] or STUDIES:
        STUDIES[name]()
