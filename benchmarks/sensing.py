"""Weighing from vibration: a real beam, a disturbed sheet, a series beside reservoirpy, and live estimates.

python -m benchmarks.sensing beam FOLDER | disturbances | release | series | live

FOLDER holds hammer tests whose names start with the mass, as in 128g.txt. `series` needs the bench group.
"""

import json
import logging
import os
import re
import subprocess
import sys
import tempfile
import time
from fractions import Fraction
from functools import partial
from itertools import product
from pathlib import Path

import av
import numpy as np

from benchmarks.timing import best_time, print_header, print_row, released_source
from kappafold import origami
from kappafold.origami.live import live_estimates
from kappafold.origami.studies.data import StudyData
from kappafold.origami.studies.disturbances import disturbances as disturbed
from kappafold.origami.studies.reservoir.narma import narma_series

COMMAND = [sys.executable, "-m", "kappafold", "origami"]


def rms(errors):
    return float(np.sqrt(np.mean(np.square(errors))))


def printed(*arguments, **options):
    """The JSON objects that a command prints."""
    lines = subprocess.check_output([*COMMAND, *map(str, arguments), "--json"], text=True, **options)
    return list(map(json.loads, lines.splitlines()))


def beam(folder):
    """Each run is held out in turn, through the command line with no option."""
    masses = {
        file.resolve(): float(re.match(r"\d+", file.name)[0]) for file in sorted(Path(folder).glob("*g*.txt"))
    }
    errors = {"default": [], "pose": [], "mean": []}
    print_header(
        "Held out", "Mass, g", "Default", "Read from", "Flagged", "Static pose", "Mean of the others"
    )
    for held, mass in masses.items():
        others, found = {file: each for file, each in masses.items() if file != held}, {}
        with tempfile.TemporaryDirectory() as scratch:
            sheet = Path(scratch, "runs.csv")
            sheet.write_text("file,mass_g\n" + "".join(f"{file},{each}\n" for file, each in others.items()))
            for method, options in ("default", []), ("pose", ["--method", "pose"]):
                printed("fit", sheet, *options, "-o", readout := Path(scratch, f"{method}.h5"))
                [found[method]] = printed("predict", readout, held, stderr=subprocess.DEVNULL)
        values = [*(each["values"]["mass_g"] for each in found.values()), np.mean(list(others.values()))]
        for name, value in zip(errors, values, strict=True):
            errors[name].append(value - mass)
        source, flagged = found["default"]["read_from"]["mass_g"], bool(found["default"]["unfamiliar"])
        print_row(
            held.name, f"{mass:g}", f"{values[0]:.0f}", source, flagged, *(f"{v:.0f}" for v in values[1:])
        )
    default, *baselines = (f"{rms(each):.0f}" for each in errors.values())
    print_row("RMSE", "", default, "", "", *baselines)


def campaign(name, hz, positions="abcdefg", step_g=1):
    rig = origami.rig(name)
    grid = {
        "masses_g": np.arange(3, 18.1, step_g),
        "positions": positions,
        "drives": [origami.Sine(hz, rig.amplitude_mm)],
    }
    return origami.simulate_campaign(rig.sheet, **grid, camera=rig.camera, shaker=rig.shaker, seed=7)


def disturbances(settings=((4, 1), (4, 2), (2, 2), (6, 2))):
    """The study's task on both rigs, and again with folds that shut or that drift either way at random."""
    rows = ("nothing changes", "moved camera", "new position", "new position, labelled", "aged creases")
    print_header(
        "Rig",
        "Hz",
        "Masses apart, g",
        "Trained at",
        *rows,
        "shut by 2°",
        "2° either way",
        "aged, static pose",
        "aged, shaker off",
    )
    for (hz, apart_g), name in product(settings, ("plain", "fitted")):
        runs = campaign(name, hz, step_g=apart_g / 2)
        signs = np.random.default_rng(11).choice([-1, 1], len(origami.rig(name).sheet.mechanism.rest_angle))
        for trained_at, part in ("a", runs.where(position="a")), ("a, c, e, g", runs):
            data = StudyData(part, {}, None, ())
            usual, *others = (
                {score.name: score.values for score in disturbed(data, drift).scores}
                for drift in (-2, 2, 2 * signs)
            )
            cells = [usual[row]["default"] if row in usual else None for row in rows]
            cells += [each["aged creases"]["default"] for each in others]
            cells += [usual["aged creases"][control] for control in ("pose", "shaker_off")]
            print_row(
                name, hz, apart_g, trained_at, *("" if cell is None else f"{cell:.2g}" for cell in cells)
            )


def release():
    """With nothing disturbed, this version beside release 0.1 on the same files."""
    print_header("Rig", "Trained at", "Training masses", "RMSE, g", "Release 0.1")
    with released_source() as source, tempfile.TemporaryDirectory() as scratch:
        train, test, readout = (Path(scratch, f"{name}.h5") for name in ("train", "test", "readout"))
        for name in "plain", "fitted":
            runs = campaign(name, 4, "aceg")
            for places, taught in [
                (p, m) for p in ("a", "aceg") for m in ([3, 8, 13, 18], [*range(3, 19, 2), 18])
            ]:
                part = runs.where(position=list(places))
                part.where(mass_g=taught).save(train, force=True)
                (tested := part[~np.isin(part.labels["mass_g"], taught)]).save(test, force=True)
                errors = []
                for env in None, os.environ | {"PYTHONPATH": source}:
                    fit = [*COMMAND, "fit", train, "--trim", "5", "-o", readout, "--force"]
                    subprocess.run(fit, env=env, check=True, stdout=subprocess.DEVNULL)
                    found = printed("predict", readout, test, env=env, stderr=subprocess.DEVNULL)
                    errors.append(rms([each["values"]["mass_g"] for each in found] - tested.labels["mass_g"]))
                print_row(name, ", ".join(places), len(taught), *(f"{error:.3f}" for error in errors))


def series():
    """NARMA-2 of a random drive, from the sheet's 56 coordinates. The first four fifths train."""
    print_header("Frames", "Readout", "NMSE", "Fit, s", "Predict, s", "Largest difference from ours")
    for duration_s in 120, 1200:
        drive, camera = origami.Sampled.random(1, duration_s, seed=5), origami.Camera(noise_mm=0.01)
        run = origami.simulate(origami.miura(), drive, payload=origami.Payload(5), camera=camera, step_s=2e-4)
        race(run.signals(), narma_series(run.drive, 2))


def race(run, target, taps=5, ridge=1e-4):
    from reservoirpy.nodes import NVAR, Reservoir, Ridge

    cut = int(0.8 * len(target))
    train, test, taught = run.between(0, run.time_s[cut]), run.between(run.time_s[cut]), target[:cut]
    centre, scale, penalty = train.values.mean(axis=0), train.values.std(axis=0), ridge * (cut - taps + 1)

    def own(**options):
        readout = origami.fit(train, {"y": taught}, **options)
        return lambda: readout.predict(test).values["y"]

    def peer(make, prepare=lambda x: x):
        model = make().fit(prepare((train.values - centre) / scale), taught[:, None], warmup=taps - 1)
        return lambda: model.run(prepare((test.values - centre) / scale))[:, 0]

    def tapped(x):
        padded = np.pad(x, ((taps - 1, 0), (0, 0)))
        return np.hstack([padded[tap : tap + len(x)] for tap in range(taps)])

    ours = own(taps=taps, ridge=ridge)()
    for name, fit in {
        f"ours, {taps} taps": partial(own, taps=taps, ridge=ridge),
        # Of order 1, NVAR gives each tap twice, which halves the penalty.
        "NVAR >> Ridge": partial(peer, lambda: NVAR(delay=taps, order=1) >> Ridge(ridge=2 * penalty)),
        "Ridge on taps made in NumPy": partial(peer, partial(Ridge, ridge=penalty), tapped),
        "ours, cross-validated": own,
        "Reservoir(300) >> Ridge": partial(
            peer, lambda: Reservoir(300, sr=0.9, input_scaling=0.1, seed=0) >> Ridge(ridge=1e-3)
        ),
    }.items():
        fit_s, predict = best_time(fit, budget_s=2)
        predict_s, found = best_time(predict, budget_s=1)
        nmse = rms((found - target[cut:])[50:]) ** 2 / target[cut:].var()
        difference = f"{abs(found - ours)[taps:].max():.0e}"
        print_row(len(target), name, f"{nmse:.4f}", f"{fit_s:.3g}", f"{predict_s:.2g}", difference)


def looped(clip, path, times):
    """`clip` so many `times` over, without encoding it again."""
    with av.open(clip) as source, av.open(path, "w") as copy:
        stream = copy.add_stream_from_template(video := source.streams.video[0])
        length = round(video.frames * Fraction(1, 60) / video.time_base)
        for loop in range(times):
            source.seek(0)
            for packet in filter(lambda packet: packet.size, source.demux(video)):
                packet.pts, packet.dts = packet.pts + loop * length, packet.dts + loop * length
                packet.stream = stream
                copy.mux(packet)
    return path


def usage(*arguments, **options):
    """The seconds that `origami live` takes with start-up, and its peak memory in MB."""
    start = time.perf_counter()
    # A child's peak counts the parent's memory at the fork, so a small process stands between them.
    code = "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True, stdout=s.DEVNULL); "
    code += "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
    peak_kb = subprocess.check_output([sys.executable, "-c", code, *COMMAND, "live", *arguments], **options)
    return time.perf_counter() - start, int(peak_kb) / 1e3


def live():
    """28 markers in 720p at 60 frames a second, and three channels at 2 kHz on standard input, on one core."""
    with tempfile.TemporaryDirectory() as scratch:
        folder, camera = Path(scratch), origami.Camera(fps=60)
        for mass in 3, 10, 17, 8:
            run = origami.simulate(
                origami.miura(), origami.Sine(4, 4), payload=origami.Payload(mass), camera=camera
            )
            origami.render(run.between(8, 10), folder / f"{mass}.mp4", noise=2)
        (folder / "runs.csv").write_text("file,mass_g\n3.mp4,3\n10.mp4,10\n17.mp4,17\n")
        printed("fit", folder / "runs.csv", "--markers", 28, "-o", folder / "video.h5")
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        print_header("Source", "Length, s", "Takes, s", "Times real time", "Peak memory, MB")
        for length_s in 10, 100:
            seconds, peak_mb = usage(
                folder / "video.h5", looped(folder / "8.mp4", folder / "long.mp4", length_s // 2), "--no-wait"
            )
            print_row("720p60", length_s, f"{seconds:.1f}", f"{length_s / seconds:.1f}", f"{peak_mb:.0f}")

        def rings(mass, length_s):
            time_s, random = np.arange(2000 * length_s) / 2000, np.random.default_rng(mass)
            ring = np.exp(-(time_s % 3)) * np.sin(2 * np.pi * 30 / (1 + mass / 300) ** 0.5 * (time_s % 3))
            return origami.Signals(time_s, ring[:, None] + random.normal(0, 0.01, (len(ring), 3)))

        origami.fit([rings(mass, 3) for mass in (0, 400, 900)], {"mass_g": [0, 400, 900]}).save(
            folder / "rows.h5"
        )
        for length_s in 60, 600:
            rings(200, length_s).save(folder / "rows.csv", force=True)
            with (folder / "rows.csv").open() as rows:
                seconds, peak_mb = usage(folder / "rows.h5", "-", stdin=rows)
            print_row("rows", length_s, f"{seconds:.1f}", f"{length_s / seconds:.1f}", f"{peak_mb:.0f}")

        readout, clip = (
            origami.load_readout(folder / "video.h5"),
            looped(folder / "8.mp4", folder / "long.mp4", 5),
        )
        expected = readout.follow(origami.read_run(clip, **readout.settings)).values["mass_g"]
        arrived = [(time.monotonic(), each) for each in live_estimates(readout, str(clip))]
        found = np.concatenate([each.values["mass_g"] for _, each in arrived])
        delays = np.array([at - each.time_s[-1] for at, each in arrived])
        print(f"\nPlayed at its own rate, the estimates' delay varies by {1e3 * np.ptp(delays[1:]):.0f} ms.")
        print(f"They differ from follow's by {abs(found - expected).max():.1g} g at most.")


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    parts = {part.__name__: part for part in (beam, disturbances, release, series, live)}
    parts[sys.argv[1]](*sys.argv[2:])
