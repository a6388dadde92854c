"""The solver on a GPU, one scheme, from host arrays to results: `python -m benchmarks.gpu`."""

import argparse
from functools import partial

import numpy as np
import torch

from benchmarks.solver import ELECTRODE, PORES, R5, R100, duration, spheres
from benchmarks.timing import best_time, print_header, print_row
from kappafold import InputError, micro


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--shrink", type=int, default=1, help="divide every size by this")
    options = parser.parse_args()
    shrink, device = options.shrink, options.device

    def cube(side):
        # Tiles spare the generator a billion voxels, and leave the solver's work as it is.
        return [np.tile(spheres(*[256 // shrink] * 3, width=20 / shrink), [side // 256] * 3)]

    def batch():
        return micro.generate(1024 // shrink, shape=(400 // shrink,) * 2, seed=7)

    def electrode():
        return None if (image := ELECTRODE()) is None else [image[(slice(256 // shrink),) * 3]]

    print_header("Work", "Shape", "Images", "Time an image", "Steps", "Peak GB on the device")
    for name, make, values, boundary, scheme in [
        ("batch, R=5", batch, R5, "periodic", "element"),
        ("electrode pores", electrode, PORES, "plates", "volume"),
        ("spheres, R=100", partial(cube, 512), R100, "periodic", "element"),
        ("spheres, R=5", partial(cube, 1024), R5, "periodic", "element"),
    ]:
        if (images := make()) is None:
            print_row(name, "KAPPAFOLD_REAL_DATA is not set", *[""] * 4)
            continue
        run = partial(micro.solve_many, images, values, boundary=boundary, scheme=scheme, device=device)
        try:
            run()  # compiles
        except InputError as error:
            print_row(name, error, *[""] * 4)
            continue
        seconds, results = best_time(run, repeats=3)
        peak = ""
        if device.startswith("cuda"):
            peak = f"{torch.cuda.max_memory_allocated(device) / 1e9:.1f}"
            torch.cuda.reset_peak_memory_stats(device)
        print_row(name, images[0].shape, len(images), duration(seconds / len(images)), results[0].steps, peak)


if __name__ == "__main__":
    main()
