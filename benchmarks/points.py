"""Following given points through random scenes with known truth.

python -m benchmarks.points [CLIPS]    clips of each kind; the tracker was developed on seeds under 400
"""

import logging
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks import scenes
from benchmarks.timing import print_header, print_row
from kappafold import origami


def main(folder, clips):
    logging.disable(logging.WARNING)
    print_header(
        "Scene", "Refused", "Found while in view", "Median error (px)", "Off the thing", "Clips with any"
    )
    for kind in scenes.KINDS:
        found, errors, wrong = [], [], []
        for seed in range(400, 400 + clips):
            truth, in_view, radii = scenes.film(kind, seed, folder / "scene.mp4")
            points = np.c_[truth[0].real, truth[0].imag].round()
            try:
                run = origami.track(folder / "scene.mp4", points=points, picture_folder=folder)
            except origami.MarkerCountError:
                continue
            misses = abs(run.positions @ [1, 1j] - truth)
            found.append((misses <= radii)[in_view])
            errors.append(misses[misses <= radii])
            wrong.append((misses > radii).ravel())
        print_row(
            kind,
            clips - len(found),
            f"{np.concatenate(found).mean():.1%}",
            f"{np.median(np.concatenate(errors)):.2f}",
            f"{np.concatenate(wrong).mean():.2%}",
            sum(map(np.any, wrong)),
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), int(sys.argv[1]) if len(sys.argv) > 1 else 20)
