"""A training step of each network beside release 0.1, and hybrid models against `solve` on coarse images and scans.

python -m benchmarks.hybrid [step] [staircase] [scans]
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.timing import print_header, print_row, released_source
from kappafold import InputError, micro

KINDS = ("circles", "rectangles", "mixed", "ellipses", "fibres", "packing", "field")
STEP_IMAGES = {"the paper's": {"kind": "paper"}, "features of 4 pixels": {"kind": "field", "feature_px": 4}}
# What torch, oneDNN, MKL and numba each need to be told.
AVX2 = {
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx2,+fma",
}


def time_steps(network, images):
    """Print the median time between the steps of `micro.train`, with augmentation and the optimiser."""
    times = []

    def progress(stage, done):
        if stage.startswith("Training"):
            times.append(time.perf_counter())

    with tempfile.TemporaryDirectory() as folder:
        data = micro.make_dataset(f"{folder}/data.h5", micro.Recipe(seed=7, **STEP_IMAGES[images]), 20)
        micro.train(
            data, f"{folder}/model.h5", model="convolution", network=network, steps=16, progress=progress
        )
    print(json.dumps(np.median(np.diff(times))))


def step():
    one, paper = {"OMP_NUM_THREADS": "1", "KAPPAFOLD_THREADS": "1"}, "the paper's"
    cases = [
        ("paper", paper, "one core", one),
        ("paper", "features of 4 pixels", "one core", one),
        ("paper", paper, "one core, AVX2 only", one | AVX2),
        ("paper", paper, "all cores", dict.fromkeys(one, str(os.cpu_count()))),
        ("compact", paper, "one core", one),
    ]
    print_header("network", "images", "processor", "0.1 (ms a step)", "now (ms a step)", "ratio")
    with released_source() as released:
        for network, images, processor, settings in cases:
            script = f"from benchmarks.hybrid import time_steps; time_steps({network!r}, {images!r})"
            before, now = (
                json.loads(subprocess.check_output([sys.executable, "-c", script], env=os.environ | each))
                for each in (settings | {"PYTHONPATH": released}, settings)
            )
            print_row(
                network, images, processor, f"{1e3 * before:.0f}", f"{1e3 * now:.0f}", f"{before / now:.1f}x"
            )


def staircase():
    """The correction alone, on exact element tensors. These images had no part in its constants."""
    from kappafold.micro.surrogate.hybrid import as_default_tensors, staircase_excess

    sets = {
        "generated, 48 x 64": [
            image
            for kind in KINDS
            for size in (3, 8, 20)
            for image in micro.generate(6, kind=kind, shape=(48, 64), feature_px=size, seed=1000)
        ]
    }
    if real := os.environ.get("KAPPAFOLD_REAL_DATA"):
        pictures = [
            micro.load(Path(real, "micro", f"{name}.npy")) for name in ("alloy", "copolymer", "sandstone")
        ]
        sets["three real micrographs"] = [picture == picture.max() for picture in pictures]
    print_header("images", "R", "element from default", "corrected", "inside 95%")
    for name, images in sets.items():
        for contrast in (2, 5, 20, 100):
            level, found = np.log(contrast), []
            for k in ([1, contrast], [contrast, 1]):
                element, default = (
                    _tensors(micro.solve_many(images, k, boundary="plates", scheme=each))
                    for each in ("element", "bracket")
                )
                excess = np.array([staircase_excess(image == 1, level, False) for image in images])
                found.append(
                    [element, default, *as_default_tensors(element, 0 * element, excess, level, True)]
                )
            element, default, corrected, std = np.concatenate(found, 1)
            print_row(
                name,
                contrast,
                _error(element, default),
                _error(corrected, default),
                _inside(corrected, std, default),
            )


def scans():
    """Default training on 1,000 generated images that are not periodic, scored on 300 from elsewhere."""

    def crops(seed, count):
        cells = micro.generate(-(-count // 9), kind="field", shape=(256, 256), feature_px=10, seed=seed)
        return [cell[y : y + 64, x : x + 64] for cell in cells for y in (0, 80, 160) for x in (0, 80, 160)][
            :count
        ]

    def slices(seed, count):
        [volume] = micro.generate(
            1, kind="field", shape=(count, 96, 96), feature_px=14, fraction=0.4, seed=seed
        )
        return list(volume[:, :64, :64])

    k = {0: 1, 1: 0.2}
    print_header(
        "64 x 64, R = 5", "labels", "stated", "`model.predict`", "`micro.predict`", "its worst", "inside 95%"
    )
    for name, make in {"crops": crops, "neighbouring slices": slices}.items():
        for boundary in ("auto", "periodic"):
            with tempfile.TemporaryDirectory() as folder:
                data = micro.make_dataset(f"{folder}/data.h5", make(1, 1000), boundary=boundary)
                model = micro.train(data, f"{folder}/model.h5")
                images = [image for image in make(2, 300) if _accepts(model, image, k)]
                options = {"model": f"{folder}/model.h5", "boundary": model.boundary, "max_error": None}
                answers = micro.predict_many(images, k, **options)
            solved, found = _tensors(micro.solve_many(images, k, boundary="plates")), _tensors(answers)
            print_row(
                f"{name} ({len(images)})",
                model.boundary,
                f"{model.errors[0].rms:.2%}",
                _error(model.predict(images, k).tensor, solved),
                _error(found, solved),
                _error(found, solved, np.max),
                _inside(found, np.array([each.std for each in answers]), solved),
            )


def _accepts(model, image, k):
    try:
        return model.predict(image, k) is not None
    except InputError:
        return False


def _tensors(answers):
    return np.array([each.tensor for each in answers])


def _error(found, true, summary=np.mean):
    """The per-sample RMS error, or the worst, on the terms that `true` defines."""
    squares = np.nansum((found - true) ** 2, (1, 2)) / np.nansum(true**2, (1, 2))
    return f"{np.sqrt(summary(squares)):.2%}"


def _inside(found, std, true):
    return f"{np.mean((abs(found - true) < 1.96 * std).diagonal(axis1=1, axis2=2)):.0%}"


if __name__ == "__main__":
    parts = {part.__name__: part for part in (step, staircase, scans)}
    for name in sys.argv[1:] or parts:
        parts[name]()
