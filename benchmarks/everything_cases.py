"""The cases of `benchmarks.everything`: (name, unit, sizes, what makes a command line or a call of one size)."""

import shutil
from functools import cache, partial
from itertools import count, product
from pathlib import Path

import numpy as np
import tifffile
from scipy import ndimage

from kappafold import micro, origami

SEED, K = 90210, [1, 0.05]
PLANE, CUBE, IMAGES, SETS = (90, 710, 2245), (24, 90, 194), (3, 30, 300), (40, 200, 2000)
RUNS, LONG_S, CLIP_S, SHEETS = (16, 64, 640), (6, 60, 600), (1, 4, 40), (4, 9, 28)
SMALL_CUBE, AUTO = (24, 60, 130), "--threshold auto"
MODULI = [micro.Elastic(young=3, poisson=0.35), micro.Elastic(young=72, poisson=0.22)]
CAMERA = origami.Camera(noise_mm=0.1)
_numbers = count()


def new(suffix=""):
    return f"out{next(_numbers)}{suffix}"


@cache
def scan(side, dimensions=2):
    """A cut-out of overlapping ellipses, which is not periodic."""
    cell = micro.generate(
        kind="ellipses", shape=(side + 16,) * dimensions, feature_px=14, fraction=0.4, seed=SEED
    )
    return cell[0][(slice(side),) * dimensions].copy()


@cache
def scan_file(side, dimensions=2):
    tifffile.imwrite(path := new(".tif"), 255 * scan(side, dimensions), compression="zlib")
    return path


@cache
def grey(side):
    """A volume as a scanner shows it: blurred and noisy."""
    blurred = ndimage.gaussian_filter(60 + 120 * scan(side, 3).astype("f4"), 0.8)
    return np.random.default_rng(SEED).normal(blurred, 14).clip(0, 255).astype("u1")


@cache
def grey_file(side):
    tifffile.imwrite(path := new(".tif"), grey(side))
    return path


@cache
def cells(number):
    return micro.generate(number, seed=SEED)


@cache
def cell_folder(number):
    (folder := Path(new())).mkdir()
    for index, image in enumerate(cells(number)):
        tifffile.imwrite(folder / f"{index}.tif", 255 * image, compression="zlib")
    return folder


@cache
def dataset(number, seed=SEED):
    micro.make_dataset(path := new(".h5"), micro.Recipe("mixed", (80, 80), seed), number)
    return path


@cache
def hybrid():
    micro.train(dataset(SETS[0], SEED + 1), path := new(".h5"), steps=50)
    return path


@cache
def with_fields(side):
    return scan(side), micro.solve(scan(side), K, fields=True)


def cases(number):
    frequencies = (2.2, 4.6, 3.7, 5.2)[: number // 8]
    grid = product(np.linspace(3.3, 16.7, number // 2 // len(frequencies)), "bg", frequencies)
    return [(origami.Sine(hz, 3.5), origami.Payload(mass_g, at)) for mass_g, at, hz in grid]


@cache
def campaign(number):
    planned = cases(number)
    runs = origami.simulate_many(origami.miura(), planned, camera=CAMERA, seed=SEED)
    rows = [(payload.mass_g, payload.at, drive.frequency_hz) for drive, payload in planned]
    labels = dict(
        zip(("mass_g", "position", "frequency_hz"), map(list, zip(*rows, strict=True)), strict=True)
    )
    return origami.Campaign(runs, labels)


@cache
def readout():
    return origami.fit(campaign(RUNS[1]), campaign(RUNS[1]).labels, trim_s=2)


@cache
def run(duration_s):
    """A randomly shaken sheet."""
    random = np.random.default_rng(SEED)
    time_s = np.arange(25 * duration_s + 1) / 25
    drive = origami.Sampled(time_s, random.uniform(-1, 1, len(time_s)))
    return origami.simulate(origami.miura(), drive, payload=origami.Payload(7, "g"), camera=CAMERA)


@cache
def gappy(duration_s):
    whole = run(duration_s)
    lost = np.random.default_rng(SEED).random((*whole.positions.shape[:2], 1)) < 0.01
    return origami.Recording(whole.time_s, np.where(lost, np.nan, whole.positions))


@cache
def saved(make, *size, suffix=".h5"):
    make(*size).save(path := new(suffix))
    return path


@cache
def video(duration_s):
    return (path := new(".mp4")), origami.render(run(duration_s), path, size=(800, 600), noise=2)


def run_sheet(number):
    rows = [
        f"{shutil.copy(saved(run, 6, suffix='.csv'), new('.csv'))},{3 + row % 6}" for row in range(number)
    ]
    (path := Path(new(".csv"))).write_text("\n".join(["file,mass_g", *rows]))
    return path


def read_dataset(path):
    with micro.open_dataset(path) as opened:
        return opened.tensors(5), sum(image.sum() for image in opened)


COMMANDS = [
    ("demo", "tour", (1,), lambda n: f"demo --folder {new()}"),
    ("micro solve", "px square", PLANE, lambda n: f"micro solve {scan_file(n)} -k 1,0.05"),
    ("micro solve, pores", "px cube", CUBE, lambda n: f"micro solve {scan_file(n, 3)} -k 1,0"),
    (
        "micro solve --report",
        "px square",
        PLANE,
        lambda n: f"micro solve {scan_file(n)} -k 1,0.05 --report {new()}",
    ),
    ("micro solve --each", "images", IMAGES, lambda n: f"micro solve {cell_folder(n)} --each -k 1,0.05"),
    (
        "micro solve --threshold auto",
        "px cube",
        CUBE,
        lambda n: f"micro solve {grey_file(n)} {AUTO} -k 1,0.05",
    ),
    (
        "micro solve --orientation estimate",
        "px cube",
        SMALL_CUBE,
        lambda n: f"micro solve {scan_file(n, 3)} --orientation estimate -k 1,[20,2]",
    ),
    (
        "micro solve --interface",
        "px cube",
        CUBE,
        lambda n: f"micro solve {scan_file(n, 3)} -k 1,20 --interface 0.3 --spacing 1",
    ),
    (
        "micro fit",
        "px square",
        PLANE,
        lambda n: f"micro fit {scan_file(n)} -k 1,unknown --measured 2 --axis x",
    ),
    ("micro segment", "px cube", CUBE, lambda n: f"micro segment {grey_file(n)} -o {new('.tif')}"),
    ("micro measure", "px cube", CUBE, lambda n: f"micro measure {scan_file(n, 3)}"),
    (
        "micro stiffness",
        "px cube",
        SMALL_CUBE,
        lambda n: f"micro stiffness {scan_file(n, 3)} --young 3,72 --poisson 0.35,0.22",
    ),
    (
        "micro permeability",
        "px cube",
        SMALL_CUBE,
        lambda n: f"micro permeability {scan_file(n, 3)} --fluid 0",
    ),
    ("micro predict", "px cube", CUBE, lambda n: f"micro predict {scan_file(n, 3)} -k 1,0.05"),
    ("micro predict --each", "images", IMAGES, lambda n: f"micro predict {cell_folder(n)} --each -k 1,0.05"),
    ("micro generate", "images", IMAGES, lambda n: f"micro generate -n {n} --seed {SEED} -o {new()}"),
    ("micro describe", "images", IMAGES, lambda n: f"micro describe {cell_folder(n)} --each --json"),
    ("micro dataset", "images", IMAGES, lambda n: f"micro dataset -n {n} --seed {SEED} -o {new('.h5')}"),
    (
        "micro train --steps 100",
        "images",
        SETS,
        lambda n: f"micro train {dataset(n)} --steps 100 -o {new('.h5')}",
    ),
    ("micro evaluate", "images", SETS, lambda n: f"micro evaluate {hybrid()} {dataset(n)}"),
    (
        "micro mine --steps 300",
        "images",
        SETS,
        lambda n: f"micro mine {dataset(n)} --steps 300 --report {new()}",
    ),
    ("micro study --quick", "study", (1,), lambda n: f"micro study --quick --folder {new()}"),
    ("origami simulate", "s", LONG_S, lambda n: f"origami simulate --mass 7 --duration {n} -o {new('.h5')}"),
    (
        "origami render",
        "s",
        CLIP_S,
        lambda n: f"origami render {saved(run, n)} --size 800x600 -o {new('.mp4')}",
    ),
    ("origami track", "s", CLIP_S, lambda n: f"origami track {video(n)[0]} --markers 28 -o {new('.h5')}"),
    (
        "origami convert",
        "s",
        LONG_S,
        lambda n: f"origami convert {saved(run, n, suffix='.csv')} -o {new('.h5')}",
    ),
    ("origami fit", "runs", RUNS, lambda n: f"origami fit {saved(campaign, n)} --trim 2 -o {new('.h5')}"),
    ("origami predict", "runs", RUNS, lambda n: f"origami predict {saved(readout)} {saved(campaign, n)}"),
    ("origami study", "runs", RUNS, lambda n: f"origami study {saved(campaign, n)} --report {new('.html')}"),
    ("origami benchmark", "s", (30, 60, 600), lambda n: f"origami benchmark {saved(run, n)}"),
]

FUNCTIONS = [
    ("micro.load", "px cube", CUBE, lambda n: partial(micro.load, scan_file(n, 3))),
    ("micro.solve", "px square", PLANE, lambda n: partial(micro.solve, scan(n), K)),
    ("micro.solve", "px cube", CUBE, lambda n: partial(micro.solve, scan(n, 3), K)),
    ("micro.solve, contrast 1e6", "px square", PLANE, lambda n: partial(micro.solve, scan(n), [1, 1e6])),
    ("micro.segment", "px cube", CUBE, lambda n: partial(micro.segment, grey(n))),
    ("micro.measure", "px cube", CUBE, lambda n: partial(micro.measure, scan(n, 3))),
    ("micro.fibre_directions", "px cube", CUBE, lambda n: partial(micro.fibre_directions, grey(n))),
    ("micro.stiffness", "px square", PLANE, lambda n: partial(micro.stiffness, scan(n), MODULI)),
    ("micro.permeability", "px square", PLANE, lambda n: partial(micro.permeability, scan(n), fluid=0)),
    ("micro.solve_many", "images", IMAGES, lambda n: partial(micro.solve_many, cells(n), K)),
    ("micro.response", "px square", PLANE, lambda n: partial(micro.response, scan(n))),
    ("micro.response_many", "images", IMAGES, lambda n: partial(micro.response_many, cells(n))),
    (
        "micro.write_fields",
        "px square",
        PLANE,
        lambda n: partial(micro.write_fields, new(".vti"), *with_fields(n)),
    ),
    ("micro.predict", "px square", PLANE, lambda n: partial(micro.predict, scan(n), K)),
    ("micro.predict_many", "images", IMAGES, lambda n: partial(micro.predict_many, cells(n), K)),
    ("micro.generate", "images", IMAGES, lambda n: partial(micro.generate, n, seed=SEED)),
    ("micro.describe", "images", IMAGES, lambda n: partial(micro.describe, cells(n))),
    ("micro.fit_basis", "images", (15, 30, 300), lambda n: partial(micro.fit_basis, cells(n))),
    ("micro.open_dataset, all read", "images", SETS, lambda n: partial(read_dataset, dataset(n))),
    ("micro.evaluate", "images", SETS, lambda n: partial(micro.evaluate, hybrid(), dataset(n))),
    (
        "micro.train_surrogate, 50 steps",
        "images",
        SETS,
        lambda n: partial(micro.train_surrogate, dataset(n), new(".h5"), steps=50),
    ),
    (
        "origami.simulate_many",
        "runs",
        RUNS,
        lambda n: partial(origami.simulate_many, origami.miura(), cases(n)),
    ),
    (
        "origami.sag",
        "vertices square",
        SHEETS,
        lambda n: partial(origami.sag, origami.miura(n, n, clamp="bottom")),
    ),
    (
        "origami.natural_frequencies",
        "vertices square",
        SHEETS,
        lambda n: partial(origami.natural_frequencies, origami.miura(n, n, clamp="bottom")),
    ),
    ("origami.track", "s", CLIP_S, lambda n: partial(origami.track, video(n)[0], markers=28)),
    ("origami.overlay", "s", CLIP_S, lambda n: partial(origami.overlay, *video(n), new(".mp4"))),
    ("origami.load", "s", LONG_S, lambda n: partial(origami.load, saved(run, n, suffix=".csv"))),
    ("origami.Recording.save, CSV", "s", LONG_S, lambda n: partial(run(n).save, new(".csv"))),
    ("origami.fill_gaps", "s", LONG_S, lambda n: partial(origami.fill_gaps, gappy(n))),
    ("origami.quality", "s", LONG_S, lambda n: partial(origami.quality, gappy(n))),
    ("origami.read_sheet", "runs", RUNS, lambda n: partial(origami.read_sheet, run_sheet(n))),
    ("origami.load_campaign", "runs", RUNS, lambda n: partial(origami.load_campaign, saved(campaign, n))),
    ("origami.fit", "runs", RUNS, lambda n: partial(origami.fit, campaign(n), campaign(n).labels, trim_s=2)),
    ("origami.Readout.follow", "s", LONG_S, lambda n: partial(readout().follow, run(n))),
    ("origami.benchmark", "s", (30, 60, 600), lambda n: partial(origami.benchmark, run(n))),
]
