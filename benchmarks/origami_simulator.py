"""The simulator beside OpenPRC on the same sheet, its step error, and its cost on large sheets.

python -m benchmarks.origami_simulator [peers] [error] [size] [statics]; `peers` needs the bench group, and `statics`
the project's git history.
"""

import json
import os
import subprocess
import sys
import time
from collections import defaultdict
from functools import partial
from itertools import product

import numpy as np

from benchmarks.timing import best_time, print_header, print_row, released_source
from kappafold import origami
from kappafold.origami import Payload, Sine

DURATION_S = 15
FREQUENCIES_HZ = (1, 1.5, 2, 3.5, 4, 5.5, 6)


def paper_campaign():
    drives = [Sine(hz, 4) for hz in FREQUENCIES_HZ]
    return origami.simulate_campaign(
        origami.miura(), masses_g=range(3, 19), positions="abcdefgh", drives=drives
    )


def share_of_motion(positions, reference):
    """The RMS difference over the RMS motion about the mean pose."""
    return np.sqrt(np.mean((positions - reference) ** 2) / reference.var(axis=0).mean())


def peers():
    from benchmarks.peers import openprc

    sheet, drive, payload = origami.miura(), Sine(3, 4), Payload(9, "e")
    single_s, run = best_time(lambda: origami.simulate(sheet, drive, payload=payload))
    campaign_s, campaign = best_time(paper_campaign, repeats=2, budget_s=20)
    single, batch = DURATION_S / single_s, len(campaign) * DURATION_S / campaign_s
    print(f"kappafold at a step of {run.history[0]['step_s']:.3g} s: one run {single_s:.3f} s, ", end="")
    print(f"{len(campaign)} runs {campaign_s:.1f} s; {single:.0f} and {batch:.0f} simulated s per s")

    # Runge-Kutta's limit of stability is sqrt(2) times that of central differences.
    longest = int(np.ceil(run.history[0]["step_s"] ** -1 / openprc.FPS / np.sqrt(2)))
    print_header("OpenPRC", "step (s)", "simulated s per s", "difference", "one run", "campaign")
    for name, make, steps, seconds in (
        ("JAX", openprc.jax_run, 400, 5),
        ("JAX", openprc.jax_run, longest, 5),
        ("numba", openprc.numba_run, 400, 1),
        ("numba", openprc.numba_run, 200, 1),
    ):
        took_s, positions = best_time(make(sheet, drive, payload, seconds, steps), repeats=3, budget_s=20)
        rate, difference = seconds / took_s, share_of_motion(positions, run.positions[: len(positions)])
        step = f"{1 / (openprc.FPS * steps):.2g}"
        print_row(
            name, step, f"{rate:.2f}", f"{difference:.3%}", f"{single / rate:.0f}x", f"{batch / rate:.0f}x"
        )


def error():
    sheet = origami.miura()
    print_header("runs", "refined", "chaotic", "median error", "99th percentile", "worst")
    for masses_g, places, frequencies_hz in (
        (range(3, 19), "abcdefgh", FREQUENCIES_HZ),
        ((4.5, 9.5, 13.5, 16.5), "acfh", (2.5, 3, 4.5, 5, 7, 8)),
    ):
        cases = [(Sine(hz, 4), Payload(*load)) for hz in frequencies_hz for load in product(masses_g, places)]
        by_step, usual_s, errors = defaultdict(list), defaultdict(float), []
        for case, run in zip(cases, origami.simulate_many(sheet, cases), strict=True):
            if not run.history[0]["chaotic"]:
                by_step[run.history[0]["step_s"], case[0]].append((case, run))
                usual_s[case[0]] = max(usual_s[case[0]], run.history[0]["step_s"])
        for (step_s, _), pairs in by_step.items():
            finer = origami.simulate_many(sheet, [case for case, _ in pairs], step_s=step_s / 4)
            errors += [
                share_of_motion(a.positions, b.positions) for (_, a), b in zip(pairs, finer, strict=True)
            ]
        refined = sum(len(pairs) for (step_s, drive), pairs in by_step.items() if step_s < usual_s[drive])
        shares = (f"{share:.4%}" for share in np.percentile(errors, [50, 99, 100]))
        print_row(len(cases), refined, len(cases) - len(errors), *shares)


def size():
    print_header("vertices", "set-up and sag (s)", "step (s)", "us per step", "ns per vertex and step")
    for rows, columns in ((4, 7), (10, 10), (20, 20), (40, 40), (80, 80)):
        started = time.perf_counter()
        sheet = origami.miura(rows, columns, clamp="top")
        origami.sag(sheet)
        setup_s, step_s = time.perf_counter() - started, 0.9 * sheet.stable_step_s
        steps = 10_000_000 // (rows * columns)
        camera = origami.Camera(fps=10 / (steps * step_s))
        options = {"duration_s": steps * step_s, "camera": camera, "gravity_m_s2": 0, "step_s": step_s}
        took_s, run = best_time(lambda: origami.simulate(sheet, Sine(3, 4), **options), repeats=2)  # noqa: B023
        each_s = took_s / (run.duration_s / run.history[0]["step_s"])
        cells = (
            f"{setup_s:.2f}",
            f"{step_s:.1e}",
            f"{each_s * 1e6:.1f}",
            f"{each_s * 1e9 / (rows * columns):.0f}",
        )
        print_row(f"{rows} x {columns}", *cells)


def time_statics():
    """Print the seconds and the answer for each sheet and function. Every call makes its sheet anew."""
    sheets = {
        "hung from the top": ({"clamp": "top"}, None),
        "10 mm facets, standing, 5 g": ({"clamp": "bottom", "a_mm": 10, "b_mm": 10}, Payload(5, "d")),
        "10 mm facets, held by a corner": ({"a_mm": 10, "b_mm": 10}, None),
        "held by a corner, collapsing": ({}, None),
    }
    answers = {
        "sag (mm)": lambda shape, load: origami.sag(origami.miura(28, 28, **shape), load).largest_mm,
        "first mode (Hz)": lambda shape, load: origami.natural_frequencies(
            origami.miura(28, 28, **shape), load
        )[0],
    }
    found = {
        f"{name}: {figure}": best_time(partial(answer, *case), repeats=3)
        for (name, case), (figure, answer) in product(sheets.items(), answers.items())
    }
    print(json.dumps(found))


def statics():
    def timed(**settings):
        command = [sys.executable, "-c", f"from {__spec__.name} import time_statics; time_statics()"]
        return json.loads(subprocess.check_output(command, env=os.environ | settings))

    with released_source() as released:
        print_header("28 x 28 vertices", "threads", "0.1 (s)", "now (s)", "ratio", "0.1's answer", "answer")
        for threads in sorted({1, os.cpu_count()}):
            limit = {"OPENBLAS_NUM_THREADS": str(threads), "KAPPAFOLD_THREADS": str(threads)}
            before = timed(**limit, PYTHONPATH=released)
            for name, (seconds, answer) in timed(**limit).items():
                then_s, then = before[name]
                print_row(
                    name,
                    threads,
                    f"{then_s:.3f}",
                    f"{seconds:.3f}",
                    f"{then_s / seconds:.1f}x",
                    f"{then:.5g}",
                    f"{answer:.5g}",
                )


if __name__ == "__main__":
    origami.simulate(origami.miura(), Sine(3, 4), duration_s=0.1)
    for part in (peers, error, size, statics):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
