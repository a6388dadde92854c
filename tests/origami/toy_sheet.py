"""A stand-in for a sheet whose right answers are known: it sags in proportion to its load, and resonates."""

from itertools import product

import numpy as np

from kappafold.origami import Campaign, Recording

MARKERS = 6
REST = np.column_stack([30.0 * np.arange(MARKERS), 40.0 * (np.arange(MARKERS) % 2)])
# Millimetres for each gram at each of four positions. The first marker is clamped.
SAG = np.random.default_rng(0).normal(0, 0.3, (4, MARKERS, 2)) * (np.arange(MARKERS) > 0)[:, None]


def toy_run(mass=5.0, at=0, hz=3.0, mm=4.0, *, noise=0.1, time=None, seed=0):
    random = np.random.default_rng([seed, round(100 * mass), at, round(100 * hz), round(100 * mm)])
    time = np.arange(125) / 25 if time is None else time
    gain = 1 + np.linspace(0, 1, MARKERS) / (1 + (hz - 12 / np.sqrt(mass + 1)) ** 2)
    positions = REST + mass * SAG[at] + random.normal(0, noise, (len(time), MARKERS, 2))
    positions[:, :, 1] += mm * np.sin(2 * np.pi * hz * time + random.uniform(0, 7))[:, None] * gain
    return Recording(time, positions)


def toy_campaign(masses, places=(0,), frequencies=(3.0,), **options):
    grid = list(product(masses, places, frequencies))
    mass, at, hz = zip(*grid, strict=True)
    labels = {"mass_g": mass, "position": ["abcd"[place] for place in at], "frequency_hz": hz}
    return Campaign([toy_run(*case, **options) for case in grid], labels)


def changed(run, **fields):
    return run.processed({"step": "test"}, **fields)


def hidden(run, where):
    positions = run.positions.copy()
    positions[where] = np.nan
    return changed(run, positions=positions)
