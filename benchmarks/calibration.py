"""From videos of a sheet with hidden parameters to a readout that was trained on its calibrated simulation alone.

python -m benchmarks.calibration [videos] [errors]

The hidden sheets obey the simulator's own equations, so this tests the fit and the tracker, and not the model.
"""

import json
import os
import subprocess
import sys
import tempfile
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np

from benchmarks.timing import print_header, print_row
from kappafold import origami
from kappafold.origami import Payload, Sine
from kappafold.origami.simulation.calibration.model import MATERIAL
from kappafold.origami.simulation.sweep import labels_of

DRIVE, DURATION_S = Sine(3, 4), 6
MEASURED = [(DRIVE, Payload(mass_g, at)) for mass_g, at in product((3, 12), "ah")]
WEIGHED = [(DRIVE, Payload(*load)) for load in ((4.4, "a"), (6.1, "h"), (8.8, "a"), (10.2, "h"))]
TRIM_S = 2


def hidden(seed):
    """A sheet and a camera at random. The markers sit beside their vertices, by 0.5 mm along each axis."""
    random = np.random.default_rng(seed)
    values = np.exp(random.uniform(np.log([3, 0.15, 1.5]), np.log([9, 0.6, 15])))
    paper = origami.Paper(**dict(zip(MATERIAL, values.tolist(), strict=True)))
    scale = random.uniform(2, 2.6)
    camera = origami.Camera(
        unit="px",
        scale=scale,
        centre=random.normal((640, 330), 15),
        turn_deg=random.uniform(-1, 1, 3) * [15, 10, 3],
        distance_mm=random.uniform(500, 1200),
        offsets=random.normal(0, 0.5 * scale, (28, 2)),
    )
    return origami.miura(tilt_deg=random.uniform(47, 53), paper=paper), camera


def filmed(sheet, camera, cases, folder, name):
    """720p videos with sensor noise and uneven light, which start a second or two after the shaker."""
    paths = [folder / f"{name}{number}.mp4" for number in range(len(cases))]
    runs = origami.simulate_many(sheet, cases, camera=camera, duration_s=DURATION_S + 2)
    for seed, (run, path) in enumerate(zip(runs, paths, strict=True)):
        start_s = 1 + seed / len(runs)
        origami.render(run.between(start_s, start_s + DURATION_S), path, noise=3, lighting=0.3, seed=seed)
    return paths


def command(*words):
    """What a command prints as JSON."""
    line = [sys.executable, "-m", "kappafold", "origami", *map(str, words), "--json"]
    return [json.loads(each) for each in subprocess.check_output(line).splitlines()]


def children_s():
    """The processor time of all finished commands."""
    return sum(os.times()[2:4])


def videos(seeds=range(100, 103)):
    print_header(
        "hidden sheet",
        *MATERIAL,
        "view (deg)",
        "distance",
        "calibrate (core s)",
        "mass RMSE (g)",
        "worst",
        "doubted",
    )
    for seed in seeds:
        sheet, camera = hidden(seed)
        with tempfile.TemporaryDirectory() as name:
            runs, twin, readout = (Path(name, each) for each in ("runs.csv", "twin.h5", "readout.h5"))
            paths = filmed(sheet, camera, MEASURED, Path(name), "known")
            rows = (
                f"{path},{load.mass_g},{load.at}" for path, (_, load) in zip(paths, MEASURED, strict=True)
            )
            runs.write_text("\n".join(["file,mass_g,position", *rows]))
            start_s = children_s()
            [found] = command("calibrate", runs, "--markers", 28, "-o", twin)
            took_s = children_s() - start_s
            command("fit", twin, "--trim", f"{TRIM_S},0", "-o", readout)
            weighed = command("predict", readout, *filmed(sheet, camera, WEIGHED, Path(name), "unknown"))
        fitted = found["parameters"]
        misses = [
            each["values"]["mass_g"] - load.mass_g for each, (_, load) in zip(weighed, WEIGHED, strict=True)
        ]
        print_row(
            ", ".join(f"{getattr(sheet.paper, name):.2g}" for name in MATERIAL),
            *(f"{fitted[name] / getattr(sheet.paper, name) - 1:+.1%}" for name in MATERIAL),
            f"{abs(np.subtract(found['camera']['turn_deg'], camera.turn_deg)).max():.2f}",
            f"{fitted['distance_mm'] / camera.distance_mm - 1:+.1%}",
            f"{took_s:.0f}",
            f"{np.sqrt(np.mean(np.square(misses))):.2f}",
            f"{np.abs(misses).max():.2f}",
            sum(bool(each["unfamiliar"]) for each in weighed),
        )


def errors(seeds=range(200, 206)):
    """Whether the standard errors are honest, on tracks with 0.05 mm of noise."""
    misses, stds = [], []
    for seed in seeds:
        sheet, camera = hidden(seed)
        camera = replace(camera, noise_mm=0.05)
        runs = origami.simulate_many(sheet, MEASURED, camera=camera, duration_s=DURATION_S, seed=seed)
        found = origami.calibrate(origami.miura(), origami.Campaign(runs, labels_of(MEASURED)))
        truth = np.array([getattr(sheet.paper, name) for name in MATERIAL])
        misses.append(abs(np.array([found.parameters[name] for name in MATERIAL]) / truth - 1))
        stds.append(np.array([found.std[name] for name in MATERIAL]) / truth)
    print_header(f"{len(seeds)} sheets", "median error", "worst", "median standard error", "within two")
    for name, miss, std in zip(MATERIAL, np.transpose(misses), np.transpose(stds), strict=True):
        shares = (f"{share:.2%}" for share in (np.median(miss), miss.max(), np.median(std)))
        print_row(name, *shares, (miss < 2 * std).sum())


if __name__ == "__main__":
    for part in (videos, errors):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
