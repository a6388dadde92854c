"""How far the stiffness is off: `python -m benchmarks.stiffness_errors [boundary] [sampling] [voids]`."""

import sys
from itertools import product

import numpy as np
from scipy import spatial
from scipy.spatial.transform import Rotation

from benchmarks.media import medium
from benchmarks.solver import real
from benchmarks.timing import print_header, print_row
from kappafold import micro
from kappafold.micro.elasticity.voigt import turned

SIDE, WINDOW = 96, 48


def pair(soft, stiff=1.0):
    return {0: micro.Elastic(soft, 0.3), 1: micro.Elastic(stiff, 0.3)}


def drawn(degrees, fraction=0.35):
    """A periodic random field whose features are long along z, or along a direction turned from it."""
    waves = np.stack(np.meshgrid(*[2 * np.pi * np.fft.fftfreq(SIDE)] * 3, indexing="ij"), axis=-1)
    turned = waves @ Rotation.from_euler("y", degrees, degrees=True).as_matrix() * [12, 1.5, 1.5]
    noise = np.fft.fftn(np.random.default_rng(0).standard_normal((SIDE,) * 3))
    values = np.fft.ifftn(noise * np.exp(-(turned**2).sum(axis=-1) / 2)).real
    return (values < np.quantile(values, fraction)).view(np.uint8)


def voronoi(cells, nearest):
    """The distances to the nearest seeds of a periodic tessellation, and their numbers."""
    tree = spatial.KDTree(np.random.default_rng(0).random((cells, 3)) * SIDE, boxsize=SIDE)
    return tree.query(np.moveaxis(np.indices((SIDE,) * 3), 0, -1), nearest)


def foam(fraction):
    """Struts along the edges of Voronoi cells."""
    distances = voronoi(600, 3)[0]
    apart = distances[..., 2] - distances[..., 0]
    return (apart < np.quantile(apart, fraction)).view(np.uint8)


def crystals(count):
    """Copper, turned 30 degrees about x and then by up to 25 degrees at random."""
    cubic = micro.Elastic(stiffness=[168, 121, 75]).tensor
    turns = Rotation.from_rotvec(np.random.default_rng(0).uniform(-0.25, 0.25, (count, 3)))
    frames = (turns * Rotation.from_euler("z", 30, degrees=True)).as_matrix()
    return [micro.Elastic(stiffness=each) for each in turned(cubic, frames)]


def boundary():
    balls = micro.generate(1, kind="circles", shape=(SIDE,) * 3, feature_px=10, fraction=0.35)[0]
    cases = {
        "stiff balls, contrast 10": (balls, pair(0.1)),
        "round pores": (balls, pair(1, 0)),
        "open foam, 30% solid": (foam(0.3), pair(0)),
        "fibrous along z, contrast 25": (drawn(0), pair(0.04)),
        **{f"the same, turned {angle}°": (drawn(angle), pair(0.04)) for angle in (5, 10, 30)},
        "copper grains, textured askew": (voronoi(300, 1)[1], dict(enumerate(crystals(300)))),
    }
    print_header("Medium", "Plates: C zz", "C shear", "Wrapped: C zz", "C shear", "Wrapped by default")
    for name, (image, phases) in cases.items():

        def constants(part, how, phases=phases):
            result = micro.stiffness(
                part, phases, boundary=how, scheme="element", tol=3e-3, uncertainty=False
            )
            return result.tensor[0, 0], result.tensor.diagonal()[3:].mean(), result.boundary == "periodic"

        starts = product(range(0, SIDE, WINDOW), repeat=3)
        windows = [image[tuple(slice(at, at + WINDOW) for at in start)] for start in starts]
        truth = constants(image, "periodic")[:2]
        means = [
            np.mean([constants(each, how) for each in windows], axis=0)
            for how in ("plates", "periodic", "auto")
        ]
        errors = (f"{100 * error:+z.0f}%" for own in means[:2] for error in own[:2] / truth - 1)
        print_row(name, *errors, f"{means[2][2] * len(windows):.0f} of {len(windows)}")


def sampling():
    """The truth is the mean over the windows, so the boundary's bias is left out."""
    cases = [
        ("discs, contrast 10", 60, ("balls", (192, 192), 6, 0.35), pair(0.1)),
        ("field, contrast 100", 60, ("field", (192, 192), 5, 0.3), pair(0.01)),
        ("round pores", 60, ("balls", (192, 192), 5, 0.25), pair(1, 0)),
        ("drawn-out field, contrast 10", 60, ("field", (192, 192), 4, 0.4, 4.0), pair(0.1)),
        ("grains, contrast 5", 30, ("grains", (40, 40, 40), 3, 0.5), pair(0.2)),
        ("porous field", 30, ("field", (40, 40, 40), 4, 0.6), pair(0)),
    ]
    print_header("Medium", "Windows", "Scatter", "Interval covers: moduli", "Diagonal")
    rng = np.random.default_rng(1)
    windows = [
        (name, [medium(rng, *kind) for _ in range(count)], phases) for name, count, kind, phases in cases
    ]
    if (electrode := real("electrode.tiff")) is not None:
        cubes = electrode.reshape(4, 64, 4, 64, 4, 64).transpose(0, 2, 4, 1, 3, 5).reshape(-1, 64, 64, 64)
        windows.append(("the electrode's solid", cubes[::3], pair(0)))
    for name, images, phases in windows:
        results = micro.stiffness_many(
            images, phases, boundary="plates", scheme="element", tol=3e-3, mask="none"
        )
        moduli = np.array([(each.moduli.value, each.moduli.uncertainty.sampling) for each in results])
        diagonal = np.array([(each.tensor.diagonal(), each.uncertainty.sampling) for each in results])
        covered = (
            (np.abs(own[:, 0] - own[:, 0].mean(axis=0)) <= own[:, 1]).mean() for own in (moduli, diagonal)
        )
        scatter = (moduli[:, 0].std(axis=0) / moduli[:, 0].mean(axis=0)).mean()
        size = " x ".join(map(str, images[0].shape))
        print_row(name, f"{len(images)} of {size}", *(f"{share:.0%}" for share in (scatter, *covered)))


def voids():
    """Against the estimate at refine=4. Pores of a millionth show what a lower bound would be."""
    rng = np.random.default_rng(2)
    cases = {
        "porous field, 50% solid": medium(rng, "field", (24,) * 3, 5, 0.5),
        "open foam, 30% solid": foam(0.3)[:24, :24, :24],
    }
    if (electrode := real("electrode.tiff")) is not None:
        cases |= {f"electrode, crop {at}": electrode[(slice(at, at + 24),) * 3] for at in (40, 100, 200)}
    print_header(
        "24³ between plates, C zz",
        "Upper",
        "Estimate",
        "With refine=2",
        "Lower, with soft pores",
        "Its steps",
    )
    for name, image in cases.items():
        options = {"boundary": "plates", "uncertainty": False, "mask": "none", "tol": 1e-3}
        plain, finer, finest = (
            micro.stiffness(image, pair(0), refine=refine, **options) for refine in (1, 2, 4)
        )
        soft = micro.stiffness(image, pair(1e-6), **options)
        errors = (
            each[0, 0] / finest.tensor[0, 0] - 1
            for each in (plain.upper, plain.tensor, finer.tensor, soft.lower)
        )
        print_row(name, *(f"{100 * error:+z.0f}%" for error in errors), f"{soft.steps / plain.steps:.0f}x")


if __name__ == "__main__":
    for part in (boundary, sampling, voids):
        if part.__name__ in (sys.argv[1:] or [part.__name__]):
            part()
