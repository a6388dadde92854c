"""The surrogate against the solver: `python -m benchmarks.surrogate [PART ...] [--keep FOLDER]`.

The parts are speed, mixed, volumes, unseen, symmetry and real. `--keep` stores the solver's answers for the next run.
R is the dark phase's conductivity over the bright one's.
"""

import argparse
import hashlib
import os
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.timing import best_time, print_header, print_row
from benchmarks.unseen_shapes import KINDS, unseen_images
from kappafold import micro

CONTRASTS = (1 / 100, 1 / 20, 1 / 5, 2, 5, 20, 100)
_DATA = os.environ.get("KAPPAFOLD_REAL_DATA")
_COLUMNS = ("Mean error", "RMS", "Worst", "Inside 95%", "Default: no solver", "Default: worst")


def name_of(contrast):
    return f"{contrast:g}" if contrast >= 1 else f"1/{1 / contrast:g}"


def solved(images, contrast, boundary, keep):
    digest = hashlib.sha256(repr((contrast, boundary, images[0].shape)).encode())
    for image in images:
        digest.update(np.ascontiguousarray(image))
    path = keep and keep / f"{digest.hexdigest()[:20]}.npy"
    if path and path.exists():
        return np.load(path)
    tensors = np.array(
        [result.tensor for result in micro.solve_many(images, [1, 1 / contrast], boundary=boundary)]
    )
    if path:
        np.save(path, tensors)
    return tensors


def score(images, contrast, keep, boundary="periodic"):
    """For each image: its error, the share of its terms inside the interval, and the same under default settings.

    By default an image either goes to the solver or keeps the surrogate's answer, whose worst term counts.
    """
    true = solved(images, contrast, boundary, keep)
    predict = partial(micro.predict_many, images, [1, 1 / contrast], boundary=boundary)
    alone = predict(max_error=None)
    misses = np.abs([each.tensor for each in alone] - true)
    errors = np.sqrt(np.nansum(misses**2, axis=(1, 2)) / np.nansum(true**2, axis=(1, 2)))
    terms = np.triu(np.isfinite(true[0]))
    inside = (misses <= 1.96 * np.array([each.std for each in alone]))[:, terms].mean(axis=1)
    default = predict()
    roots = np.sqrt(true.diagonal(axis1=1, axis2=2))
    off = np.abs([each.tensor for each in default] - true) / roots[:, :, None] / roots[:, None]
    return np.array(
        [errors, inside, [each.source == "surrogate" for each in default], np.nanmax(off, axis=(1, 2))]
    )


def show(*names, scores):
    errors, inside, unaided, default = np.concatenate(scores, axis=1)
    figures = (errors.mean(), np.sqrt(np.mean(errors**2)), errors.max())
    shares = (f"{inside.mean():.1%}", f"{unaided.mean():.1%}", f"{default.max():.2%}")
    print_row(*names, len(errors), *(f"{100 * figure:.2g}%" for figure in figures), *shares)


def mixed(keep):
    print_header("Mixed shapes, 400^2", "Cases", *_COLUMNS)
    images = micro.generate(1500, seed=2)
    for contrast in CONTRASTS:
        some = images if contrast in (1 / 100, 5, 100) else images[:400]
        show(f"R={name_of(contrast)}", scores=[score(some, contrast, keep)])
    show("R=5, between plates", scores=[score(images[:400], 5, keep, "plates")])
    show("R=100, between plates", scores=[score(images[:200], 100, keep, "plates")])


def volumes(keep):
    print_header("Mixed shapes, 64^3", "Cases", *_COLUMNS)
    scores = []
    for index, contrast in enumerate(CONTRASTS):
        scores.append(score(micro.generate(40, shape=(64, 64, 64), seed=2, start=40 * index), contrast, keep))
        show(f"R={name_of(contrast)}", scores=scores[-1:])
    show("all", scores=scores)


def unseen(keep):
    print_header("Held-out kind, every R", "Cases", *_COLUMNS)
    for shape, count in (((200, 200), 20), ((40, 40, 40), 6)):
        for kind in KINDS:
            scores = [
                score(unseen_images(kind, count, shape, seed), contrast, keep)
                for seed, contrast in enumerate(CONTRASTS, 100)
            ]
            show(f"{kind.__name__}, {shape[0]}^{len(shape)}", scores=scores)


def symmetry(keep):
    print_header("Largest change, in std", "Cases", "Shifted", "Mirrored", "Axes swapped")
    for shape, count in (((400, 400), 200), ((61, 64, 67), 20)):
        images, signs = micro.generate(count, shape=shape, seed=4), np.array([-1, 1, 1][: len(shape)])
        predict = partial(micro.predict_many, conductivity=[1, 0.05], boundary="periodic", max_error=None)
        found = predict(images)
        moved = (np.roll(images, (5, 3), (1, 2)), images[:, ::-1], [image.T for image in images])
        shifted, mirrored, swapped = (np.array([each.tensor for each in predict(batch)]) for batch in moved)
        undone = np.array([shifted, mirrored * signs * signs[:, None], swapped[:, ::-1, ::-1]])
        changes = np.abs(undone - [each.tensor for each in found]) / [each.std for each in found]
        print_row(" x ".join(map(str, shape)), count, *(f"{change.max():.2g}" for change in changes))


def real_images():
    """Each real file as two phases: its darkest, and the rest."""
    folder = Path(_DATA) / "micro"
    options = {
        "fiberform_grey.tif": {"threshold": 90},
        "cast_iron_100x100x100.raw": {"shape": (100, 100, 100)},
    }
    names = ("alloy.npy", "copolymer.npy", "sandstone.npy", "three_phase.tiff", "fans_sphere32.h5")
    for name in (*names, *options, "electrode.tiff"):
        image = micro.load(folder / name, **options.get(name, {}))
        yield name, (image > image.min()).view(np.uint8)


def real(keep):
    if not _DATA:
        print("\nSet KAPPAFOLD_REAL_DATA for the real files.")
        return
    print_header("Real images", "Cases", *_COLUMNS)
    originals = [micro.load(path) > 0 for path in sorted((Path(_DATA) / "micro/rve").iterdir())]
    for contrast in (1 / 100, 5, 100):
        show(f"the paper's, R={name_of(contrast)}", scores=[score(originals, contrast, keep)])
    for name, image in real_images():
        contrasts = CONTRASTS if image.size < 2**22 else (1 / 100, 1 / 5, 20, 100)
        show(name, scores=[score([image], contrast, keep, "auto") for contrast in contrasts])


def speed(keep):
    print_header("Each image", "R", "predict", "Solver", "Ratio")
    squares, cube = micro.generate(400, seed=3), micro.generate(1, shape=(256, 256, 256), seed=3)
    rows = [
        ("400^2 in a batch, against elements alone", squares, 100, "element"),
        ("400^2 alone", squares[:1], 1, "bracket"),
        ("1200^2 alone", micro.generate(1, shape=(1200, 1200), seed=3), 1, "bracket"),
        ("256^3", cube, 1, "bracket"),
    ]
    if _DATA:
        rows.append(("electrode.tiff, 256^3", [dict(real_images())["electrode.tiff"]], 1, "bracket"))
    for name, images, count, scheme in rows:
        for contrast in (5, 100)[: 1 if name.startswith("electrode") else 2]:
            values = [1, 1 / contrast]
            quick, _ = best_time(partial(micro.predict_many, images, values, max_error=None), budget_s=2)
            exact, _ = best_time(partial(micro.solve_many, images[:count], values, scheme=scheme), budget_s=2)
            quick, exact = quick / len(images), exact / count
            print_row(
                name, contrast, f"{1e3 * quick:,.3g} ms", f"{1e3 * exact:,.1f} ms", f"{exact / quick:.1f}x"
            )


def main():
    parts = {part.__name__: part for part in (speed, mixed, volumes, unseen, symmetry, real)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--keep", type=Path)
    arguments = parser.parse_args()
    if arguments.keep:
        arguments.keep.mkdir(exist_ok=True)
    for name in arguments.parts:
        parts[name](arguments.keep)


if __name__ == "__main__":
    main()
