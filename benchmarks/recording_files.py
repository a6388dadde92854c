"""Writing and reading a recording of 28 markers, at three lengths, beside plain pandas on the same CSV."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.timing import best_time, print_header, print_row
from kappafold import origami


def main(folder):
    print_header("Frames", "Write HDF5 (s)", "Read HDF5", "Write CSV", "pandas", "Read CSV", "pandas")
    for frames in 375, 15_000, 150_000:
        run = origami.Recording(
            np.arange(frames) / 25, np.random.default_rng(0).normal(100, 30, (frames, 28, 2))
        )
        table = pd.DataFrame(np.column_stack([run.time_s, run.positions.reshape(frames, -1)]))
        jobs = [
            partial(run.save, folder / "run.h5", force=True),
            partial(origami.load, folder / "run.h5"),
            partial(run.save, folder / "run.csv", force=True),
            partial(table.to_csv, folder / "pandas.csv", index=False),
            partial(origami.load, folder / "run.csv"),
            partial(pd.read_csv, folder / "run.csv"),
        ]
        print_row(f"{frames:,}", *(f"{best_time(job, budget_s=2)[0]:.3g}" for job in jobs))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
