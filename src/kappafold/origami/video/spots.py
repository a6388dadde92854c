"""Spots: compact things of any colour and size that stand out from most of what surrounds them."""

import numpy as np

from kappafold.origami.video.fit import fit
from kappafold.origami.video.planes import Planes
from kappafold.origami.video.template import DISC, MARGIN, MARGIN_PX, SIGHTING, colours_around

# The least contrast of a spot in 8-bit levels, and its least correlation with a disc.
FAINTEST, _LEAST_SCORE = 12, 0.8
_SMALLEST_RADIUS, _RADIUS_STEP = 1.8, 1.22
_RING = np.exp(2j * np.pi * np.arange(16) / 16)


def radius_of(extent: np.ndarray | float) -> np.ndarray:
    """The radius of the disc in a template of this extent."""
    return np.maximum(extent - MARGIN_PX, 1) / MARGIN


def spots_at(planes: Planes, place: complex) -> np.ndarray:
    """The sightings of the spots that cover `place` or nearly do."""
    guesses = [_guesses(planes, place, 1.5 * radius + 2, radius, 2) for radius in _radii(planes, 0)]
    found = _fitted(planes, np.concatenate(guesses))
    return found[_distance(found, place) < 1.5 * radius_of(found["extent"]) + 2]


def _distance(spots: np.ndarray, place: complex) -> np.ndarray:
    """From `place` to the line along which each spot is smeared."""
    way = (place - spots["place"]) * np.exp(-1j * np.angle(spots["smear"]))
    return np.hypot(np.maximum(abs(way.real) - abs(spots["smear"]) / 2, 0), way.imag)


def clearest_spots(planes: Planes, later: Planes, most: int) -> np.ndarray:
    """The sightings of up to `most` spots of the whole picture. Clear, round ones that move by `later` come first."""
    middle = complex(planes.left + planes.right, planes.top + planes.bottom) / 2
    reach = max(planes.right - planes.left, planes.bottom - planes.top) / 2
    guesses = [_guesses(planes, middle, reach, radius, 2 * most) for radius in _radii(planes, reach / 130)]
    found = _fitted(planes, np.concatenate(guesses))
    merit = found["contrast"] * (found["score"] - 0.7) / (1 + (abs(found["smear"]) / found["extent"]) ** 2)
    for index, spot in enumerate(found.copy()):
        fit(later, DISC, spot, abs(spot["smear"]), 1.1)
        merit[index] *= np.sqrt(spot["extent"]) * (3 if spot["score"] < 0.6 else 1)
    return found[np.argsort(-merit)[:most]]


def _radii(planes: Planes, smallest: float) -> np.ndarray:
    return np.exp(np.arange(*np.log([max(smallest, _SMALLEST_RADIUS), len(planes.luma) / 5, _RADIUS_STEP])))


def _guesses(planes: Planes, place: complex, reach: float, radius: float, most: int) -> np.ndarray:
    """Where, near `place`, a disc of about this radius differs from two thirds of the ring around it."""
    cell = max(1, round(radius / 3))
    ring, span = np.round(_RING * (1.3 * radius + 0.8) / cell), int(reach / cell) + 1
    core = np.round(np.append(0, _RING[::2]) * 0.55 * radius / cell)
    half = int(ring[0].real) + span
    colours, middle = colours_around(planes, place, cell, half)
    shifted = np.lib.stride_tricks.sliding_window_view(colours, (2 * span + 1,) * 2, axis=(1, 2))
    within, around = (
        shifted[:, at.imag.astype(int) + half - span, at.real.astype(int) + half - span]
        for at in (core, ring)
    )
    colour = within.mean(axis=1, keepdims=True)
    spread, apart = (np.sqrt(((part - colour) ** 2).sum(axis=0)) for part in (within, around))
    strength = np.partition(apart, 5, axis=0)[5] - spread.mean(axis=0)
    highest = np.maximum(np.maximum(strength[:-2], strength[1:-1]), strength[2:])
    highest = np.maximum(np.maximum(highest[:, :-2], highest[:, 1:-1]), highest[:, 2:])
    rows, columns = np.add(np.nonzero(strength[1:-1, 1:-1] >= np.maximum(highest, FAINTEST / 2)), 1)
    best = np.argsort(-strength[rows, columns])[:most]
    rows, columns, guesses = rows[best], columns[best], np.zeros(len(best), SIGHTING)
    guesses["place"] = middle + cell * (columns - span + 1j * (rows - span))
    guesses["y"], guesses["u"], guesses["v"] = colour[:, 0, rows, columns]
    guesses["contrast"] = apart[:, rows, columns].mean(axis=0)
    guesses["extent"], guesses["round"] = MARGIN * radius + MARGIN_PX, True
    return guesses


def _fitted(planes: Planes, guesses: np.ndarray) -> np.ndarray:
    """Those `guesses` that a disc fits, or a smeared one, which stands for anything oblong. Each spot comes once."""
    for index, guess in enumerate(guesses):
        trials = np.repeat(guess, 4)
        trials["smear"] = guess["extent"] * np.append(0, np.exp(1j * np.pi * np.arange(3) / 3))
        for trial, longest in zip(trials, 4 * abs(trials["smear"]), strict=True):
            for _ in range(2):
                fit(planes, DISC, trial, longest, 1.25)
                if trial["score"] < 0.6:
                    break
            if trial["score"] > 0.97:
                break
        trials["score"][1:] -= 0.03
        guesses[index] = trials[trials["score"].argmax()]
    found = guesses[(guesses["score"] >= _LEAST_SCORE) & (guesses["contrast"] >= FAINTEST)]
    found = found[np.argsort(-found["score"])]
    place, extent = found["place"], found["extent"]
    same = (abs(place - place[:, None]) < extent / 2) & (abs(np.log(extent / extent[:, None])) < np.log(2))
    return found[~np.tril(same, -1).any(axis=1)]
