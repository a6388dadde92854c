"""Linking and naming on every run of the paper's simulated campaign, from exact positions in place of video."""

import numpy as np

from benchmarks.timing import print_header, print_row
from kappafold import origami
from kappafold.origami.video.detect import Sightings
from kappafold.origami.video.link import link
from kappafold.origami.video.naming import track_order

PX_PER_MM = 2.8


def tracked(points):
    """The named tracks of discs 7 px in radius at `points` (frames, markers, 2), or None for a wrong count."""
    frame, marker = np.nonzero(np.isfinite(points[:, :, 0]))
    order = np.lexsort([points[frame, marker, 1], frame])
    starts, ones = np.searchsorted(frame, np.arange(len(points) + 1)), np.ones(len(frame), np.float32)
    tracks = link(
        Sightings(starts, points[frame, marker][order], 9000 * ones, 150 * ones, 14 * ones), 28
    ).points
    if tracks.shape != points.shape:
        return None
    return tracks[:, track_order(tracks)]


def main():
    drives = [origami.Sine(frequency_hz, 4) for frequency_hz in (1, 1.5, 2, 3.5, 4, 5.5, 6)]
    sheet, generator = origami.miura(), np.random.default_rng(2)
    campaign = origami.simulate_campaign(sheet, masses_g=range(3, 19), positions=sheet.places, drives=drives)
    print_header(
        "Hidden", "Runs", "Wrong count", "Runs with a wrong name", "Sightings misnamed", "dropped", "of"
    )
    for hidden in 0, 0.05:
        totals = np.zeros(5, int)
        for run in campaign:
            truth = run.positions[:, :, [0, 2]] * [PX_PER_MM, -PX_PER_MM] + generator.normal(
                0, 0.05, (375, 28, 2)
            )
            truth[np.repeat(generator.random((75, 28)) < hidden, 5, axis=0)] = np.nan
            if (tracks := tracked(truth)) is None:
                totals[0] += 1
                continue
            seen, found = np.isfinite(truth[:, :, 0]), np.isfinite(tracks[:, :, 0])
            wrong = (found & (tracks != truth).any(axis=2)).sum()
            totals += 0, wrong > 0, wrong, (seen & ~found).sum(), seen.sum()
        print_row(f"{hidden:.0%}", len(campaign), *(f"{total:,}" for total in totals))


if __name__ == "__main__":
    main()
