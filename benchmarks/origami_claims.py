"""The origami paper's claims on the fitted rig: over fresh noise and sequences, on nearby rigs, with more noise, and
without the sheet's or the lens's nonlinearity.

python -m benchmarks.origami_claims [seeds] [region] [noise] [lens]
"""

import sys
from collections import defaultdict
from dataclasses import replace

import numpy as np

from benchmarks.timing import print_header, print_row
from kappafold import origami
from kappafold.origami.simulation.rigs import FITTED, fitted_rig
from kappafold.origami.studies.protocol import FITTED_CONDITIONS
from kappafold.origami.studies.wang_li import experiments

# The start-up fades within a second on this rig, so 5 s from the middle of these runs are as steady as of longer ones.
DURATION_S = 7


def exact(rig, conditions, masses_g, seed=0):
    """Runs without noise, which can be given many noises for the price of one simulation."""
    rig = replace(rig, camera=replace(rig.camera, noise_mm=0))
    return experiments(rig, conditions, masses_g, duration_s=DURATION_S, seed=seed)


def claims_of(campaigns, noise_mm, seed):
    """The claims that any of the campaigns can test, after noise is added."""
    random, found = np.random.default_rng([1, seed]), {}
    for campaign in campaigns:
        runs = [replace(run, positions=random.normal(run.positions, noise_mm)) for run in campaign]
        claims = origami.check_claims(replace(campaign, runs=runs))
        found |= {name: claim for name, claim in claims.items() if claim.reproduced is not None}
    return found


def tally(trials):
    """For each claim, how often it holds, and the median and range of each of its figures."""
    by_name = defaultdict(list)
    for claims in trials:
        for name, claim in claims.items():
            by_name[name].append(claim)
    for name, claims in by_name.items():
        spans = np.quantile([claim.values for claim in claims], [0.5, 0, 1], axis=0).T
        figures = "; ".join("{:.3g} ({:.3g} to {:.3g})".format(*span) for span in spans)
        print_row(name, f"{sum(claim.reproduced for claim in claims)} of {len(claims)}", figures)


def seeds(count=20):
    rig = origami.rig()
    steady = exact(rig, FITTED_CONDITIONS, ())
    print_header("claim", "holds", "median (range)")
    tally(claims_of([steady, exact(rig, (), [6], seed)], rig.camera.noise_mm, seed) for seed in range(count))


def nearby(share, seed):
    """The claims with each of the rig's values moved at random by up to `share`."""
    factors = 1 + share * np.random.default_rng([2, seed]).uniform(-1, 1, len(FITTED))
    rig = fitted_rig(
        {name: value * factor for (name, value), factor in zip(FITTED.items(), factors, strict=True)}
    )
    return claims_of([exact(rig, FITTED_CONDITIONS, [6], seed)], rig.camera.noise_mm, seed)


def region(count=8):
    for share in (0.02, 0.1):
        print_header(f"within {share:.0%}", "holds", "median (range)")
        tally(nearby(share, seed) for seed in range(count))


def noise(count=3):
    campaign = exact(origami.rig(), FITTED_CONDITIONS, [6])
    for noise_mm in (0.003, 0.015, 0.03, 0.1):
        print_header(f"{noise_mm} mm", "holds", "median (range)")
        tally(claims_of([campaign], noise_mm, seed) for seed in range(count))


def lens(count=3):
    """Perspective shifts the mean heights too. What is recognised without it, and what by a sheet that cannot flex?"""
    rig = origami.rig()
    rest, filmed = rig.sheet.positions_mm, replace(rig.camera, aim_mm=rig.sheet.positions_mm.mean(axis=0))
    distant = exact(replace(rig, camera=replace(filmed, distance_mm=None)), (), [6])
    moved = (
        replace(filmed, noise_mm=0).observe(rest + run.drive[:, None, None] * [0, 0, 1]) for run in distant
    )
    rigid = replace(distant, runs=[replace(run, positions=x) for run, x in zip(distant, moved, strict=True)])
    for name, campaign in {"a distant camera": distant, "a rigid sheet": rigid}.items():
        print_header(name, "holds", "median (range)")
        tally(claims_of([campaign], filmed.noise_mm, seed) for seed in range(count))


if __name__ == "__main__":
    for part in (seeds, region, noise, lens):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
