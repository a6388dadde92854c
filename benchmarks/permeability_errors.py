"""Does `permeability` keep to the errors that it states? `python -m benchmarks.permeability_errors [PART ...]`.

The parts are arrays, iteration, pixels, steps and sampling. No constant was fitted to these images.
"""

import sys

import numpy as np

from benchmarks.media import KINDS, medium
from benchmarks.timing import print_header, print_row
from kappafold import micro
from tests.micro.direct_flow import direct_permeability, ordered_array

DISCS = {0.05: 15.56, 0.2: 51.53, 0.4: 217.89, 0.6: 1763}
"""Sangani and Acrivos's drag of a square array, by solid fraction."""

BALLS = {0.027: 2.008, 0.125: 4.292, 0.343: 15.4, 0.5236: 42.1}
"""Zick and Homsy's drag of a cubic array, over that of a lone ball."""


def arrays():
    for d, drags, sizes in ((2, DISCS, (32, 128, 512)), (3, BALLS, (24, 48, 96))):
        print_header(f"Solid fraction, {d}D", *(f"{size} voxels" for size in sizes))
        for share, drag in drags.items():
            errors = []
            for size in sizes:
                image, radius = ordered_array(d, size, share)
                exact = size**2 / drag if d == 2 else size**3 / (6 * np.pi * radius * drag)
                result = micro.permeability(image, boundary="periodic")
                errors.append(np.array([result.tensor[0, 0], result.smoothed[0]]) / exact - 1)
            print_row(share, *(f"{own:+.1%} ({smoothed:+.1%})" for own, smoothed in errors))


def awkward(rng, longest):
    """A tight, open or thin medium of solid 1, with sides up to `longest` for 2D and 3D."""
    d = rng.integers(2, 4)
    shape = rng.integers(longest[d - 2] // 3, longest[d - 2] + 1, d)
    if rng.random() < 0.25:
        shape[rng.integers(d)] = rng.integers(1, 4)
    porosity = rng.choice(
        [rng.uniform(0.5, 0.65) if d == 2 else rng.uniform(0.12, 0.35), rng.uniform(0.5, 0.99)]
    )
    kind, image = rng.choice([*KINDS, "noise", "dust", "pinholes"]), np.zeros(shape, np.uint16)
    if kind == "noise":
        image[:] = rng.random(shape) > max(porosity, 0.35)
    elif kind == "dust":
        image.flat[rng.integers(image.size, size=3)] = 1
    elif kind == "pinholes":
        for axis in rng.integers(d, size=3):
            wall = np.moveaxis(image, axis, 0)[rng.integers(shape[axis])]
            wall[...] = 1
            wall[tuple(rng.integers(size, size=2) for size in wall.shape)] = 0
    else:
        image[:] = medium(rng, kind, shape, (longest[d - 2] / 4) ** rng.random(), 1 - porosity)
    return image


def iteration(small=200, large=50):
    print_header(
        "Media", "Reference", "Error / stated: median", "largest", "Steps an axis: median", "largest"
    )
    rng = np.random.default_rng(11)
    for count, direct in ((small, True), (large, False)):
        found = []
        while len(found) < count:
            periodic = rng.random() < 0.5
            image = awkward(rng, (300, 56) if not direct else (50, 12) if periodic else (26, 7))
            spacing = rng.choice([1, 1, 1, 3, 20, 1000]) ** rng.random(image.ndim)
            options = {"boundary": "periodic" if periodic else "plates", "spacing": spacing}
            tol = rng.choice([1e-2, 1e-3, 1e-4, 1e-4, 1e-6] + [1e-8] * direct)
            if not image.any():
                continue
            result = micro.permeability(micro.Sample(image, mask=True), tol=tol, **options)
            if not (crossed := np.flatnonzero(result.connected)).size:
                continue
            if direct:
                exact = direct_permeability(image == 0, periodic, spacing)
            else:
                exact = micro.permeability(
                    micro.Sample(image, mask=True), tol=min(tol / 100, 1e-7), **options
                ).tensor
            exact, tensor = (each[np.ix_(crossed, crossed)] for each in (exact, result.tensor))
            error = np.nanmax(np.abs(tensor - exact) / np.sqrt(np.outer(exact.diagonal(), exact.diagonal())))
            found.append((error / result.error, result.steps / len(crossed)))
        (ratio, steps), (worst, most) = np.median(found, axis=0), np.max(found, axis=0)
        print_row(
            count,
            "direct" if direct else "tighter",
            f"{ratio:.2f}",
            f"{worst:.2f}",
            round(steps),
            round(most),
        )


def pixels(count=30):
    """The truth is extrapolated from two refined solves, with the power 1.09 of a convex edge's singularity."""
    print_header("Media", "Axes", "True error: median", "largest", "Stated: median", "Covered")
    rng = np.random.default_rng(12)
    cases = {
        "2D": ((64, 64), 1, 5),
        "2D, pixels up to 5:1": ((48, 48), 5, 5),
        "3D": ((14, 14, 14), 1, 2),
        "3D, voxels up to 5:1": ((12, 12, 12), 5, 2),
    }
    for name, (shape, stretch, refine) in cases.items():
        found = []
        for _ in range(count):
            solid = rng.uniform(0.05, 0.45 if len(shape) == 2 else 0.8)
            image = medium(rng, rng.choice([*KINDS]), shape, 1.5 * 6 ** rng.random(), solid)
            if not image.any():
                continue
            sample = micro.Sample(image, stretch ** rng.random(len(shape)), mask=True)
            results = [
                micro.permeability(sample, boundary="plates", refine=n) for n in (1, refine, 2 * refine + 1)
            ]
            value, fine, finer = (result.tensor.diagonal() for result in results)
            exact = finer + (finer - fine) / ((2 + 1 / refine) ** 1.09 - 1)
            found += [
                (abs(a - b) / a, c / a)
                for a, b, c in zip(value, exact, results[0].uncertainty.pixels, strict=True)
                if a
            ]
        true, stated = np.transpose(found)
        shares = (np.median(true), true.max(), np.median(stated), np.mean(true <= stated + 2e-4))
        print_row(name, len(true), *(f"{share:.1%}" for share in shares))


def steps(count=20):
    """Each medium is drawn finely and then sampled coarsely. The smooth walls' value is extrapolated from the two."""
    print_header("Media", "Axes", "Steps cost: median", "90%", "`smoothed` is off by: median", "90%")
    rng = np.random.default_rng(14)
    cases = {"2D": (432, (9, 9)), "3D": (75, (5, 5, 5)), "3D, voxels of 2:1:1": (64, (8, 4, 4))}
    for name, (side, strides) in cases.items():
        found, d = [], len(strides)
        for _ in range(count):
            kind, size = (
                rng.choice(["field", "balls", "rods", "grains"]),
                3 * 2.5 ** rng.random() * strides[-1],
            )
            image = medium(rng, kind, (side,) * d, size, rng.uniform(0.1, 0.35 if d == 2 else 0.7))
            sampled = image[tuple(slice(stride // 2, None, stride) for stride in strides)]
            if not sampled.any():
                continue
            fine, coarse = (
                micro.permeability(micro.Sample(labels, spacing, mask=True), boundary="plates", tol=1e-2)
                for labels, spacing in ((image, 1), (sampled, strides))
            )
            for own, value, smoothed in zip(
                fine.tensor.diagonal(), coarse.tensor.diagonal(), coarse.smoothed, strict=True
            ):
                if own and value:
                    exact = own * (own / value) ** (1 / (np.mean(strides) - 1))
                    found.append((1 - value / exact, abs(smoothed / exact - 1)))
        shares = np.quantile(found, [0.5, 0.9], axis=0).T.ravel()
        print_row(name, len(found), *(f"{share:.0%}" for share in shares))


WINDOWS = [
    ("balls", (256, 256), 3, 0.25, 1),
    ("field", (256, 256), 4, 0.3, 1),
    ("rods", (256, 256), 5, 0.15, 3),
    ("grains", (256, 256), 3, 0.2, 1),
    ("balls", (48, 48, 48), 2.5, 0.6, 1),
    ("field", (48, 48, 48), 4, 0.7, 1),
    ("rods", (48, 48, 48), 2.5, 0.15, 1),
    ("two scales", (48, 48, 48), 3, 0.5, 1),
    ("mixed balls", (48, 48, 48), 2.5, 0.5, 3),
]


def sampling(count=30):
    """The material's value is the mean over all windows, and over the axes that are alike."""
    print_header("Medium", "Scatter", "Stated: median", "Covered", "Called too small", "Covered or called so")
    rng = np.random.default_rng(13)
    for kind, shape, size, solid, stretch in WINDOWS:
        images = (
            micro.Sample(medium(rng, kind, shape, size, solid, stretch), mask=True) for _ in range(count)
        )
        results = micro.permeability_many(images, boundary="plates", tol=1e-2)
        values = np.array([result.tensor.diagonal() for result in results])
        stated = np.array([result.uncertainty.sampling for result in results])
        small = np.array([result.uncertainty.too_small(result.tensor.diagonal()) for result in results])
        mean = values.mean(axis=0 if stretch > 1 else None)
        covered = np.abs(values - mean) <= stated
        shares = (
            (values / mean).std(),
            np.median(stated / mean),
            covered.mean(),
            small.mean(),
            (covered | small).mean(),
        )
        name = f"{kind}, {shape[0]}^{len(shape)}, {solid:.0%} solid{', drawn out' * (stretch > 1)}"
        print_row(name, *(f"{share:.0%}" for share in shares))


if __name__ == "__main__":
    for part in (arrays, iteration, pixels, steps, sampling):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
