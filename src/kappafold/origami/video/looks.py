"""What lies at each of the points that a user gives, in a form that finds it again in another video."""

import numpy as np

from kappafold.origami.video.decode import View
from kappafold.origami.video.planes import Planes
from kappafold.origami.video.search import Look
from kappafold.origami.video.spots import radius_of, spots_at
from kappafold.origami.video.template import DISC, HALF, SIGHTING, colours_around, fine_cell, likeness

# A patch can be located if its weakest direction has this RMS gradient, in levels a cell, and this share of the
# strongest one's. Otherwise it is blank, or a straight edge.
_LEAST_GRADIENT, _LEAST_SHARE = 2.5, 0.3
_HALVES = (0, 0), (0, 1), (1, 0), (1, 1), (2, 0)


def look_at(planes: Planes, view: View, point: tuple[float, float]) -> Look | None:
    """The spot at `point`, or else the patch of texture around it. None if there is neither."""
    place = complex(*view.to_stored(np.array(point)))
    spots, extent = spots_at(planes, place), max(8.0, min(view.stored_size) / 60)
    radius, away = radius_of(spots["extent"]), abs(spots["place"] - place)
    oblong = abs(spots["smear"]) / spots["extent"]
    off_centre = away / (radius + abs(spots["smear"]) / 2 + 1)
    merit = (
        spots["score"]
        + 0.05 * np.log(spots["contrast"])
        - 0.02 * (oblong + np.log(radius))
        - 0.15 * off_centre**2
    )
    best = spots[merit.argmax()] if len(spots) else None
    if best is not None and _is_speckle(planes, best, extent):
        best = None
    if best is None or _is_detail(planes, place, best, extent):
        for patch in (_patch(planes, place, extent * factor) for factor in (1, 1.5, 2.25)):
            if patch is not None:
                return _look(view, point, *patch)
    return None if best is None else _look(view, point, best)


def restored(look: Look, view: View) -> tuple[np.void, np.ndarray]:
    """The sighting and the template that `look` describes."""
    seen = np.zeros(1, SIGHTING)[0]
    seen["place"], seen["smear"] = complex(*view.to_stored(np.array([look.x, look.y]))), complex(*look.smear)
    seen["y"], seen["u"], seen["v"] = look.colour
    seen["extent"], seen["contrast"], seen["score"] = look.extent, look.contrast, look.score
    seen["round"] = not look.patch
    if not look.patch:
        return seen, DISC
    return seen, np.frombuffer(bytes.fromhex(look.patch), np.uint8).reshape(2 * HALF + 1, -1) / np.float32(
        255
    )


def _is_detail(planes: Planes, place: complex, spot: np.void, small: float) -> bool:
    """Whether `place` is meant for itself: far from the spot's middle, a mark on it, or a quartered target."""
    away = abs(spot["place"] - place)
    if away > max(small, 0.12 * (spot["extent"] + abs(spot["smear"]))):
        return True
    colours, radius = (
        colours_around(planes, place, fine_cell(spot["extent"]), 5)[0],
        radius_of(spot["extent"]),
    )
    if 0.4 * radius < away < radius - 1.5 and likeness(colours, spot)[5, 5] < 0.35:
        return True
    colours -= colours.mean(axis=(1, 2), keepdims=True)
    # Turned about any of the nearest half cells, since a point is given in whole pixels.
    parts = (colours[:, y : y + 9 + dy, x : x + 9 + dx] for y, dy in _HALVES for x, dx in _HALVES)
    symmetry = max((part * part[:, ::-1, ::-1]).sum() / ((part**2).sum() + 1) for part in parts)
    return bool(away > 0.7 * radius + abs(spot["smear"]) / 4 and symmetry > 0.7)


def _is_speckle(planes: Planes, spot: np.void, small: float) -> bool:
    """Whether a spot is just one grain of a texture: it is a poor disc, and most of what is around it is as rough."""
    cell = max(1, round(spot["extent"] / 4))
    colours = colours_around(planes, spot["place"], cell, 10)[0]
    slopes = np.sqrt(np.square(np.gradient(colours, axis=(1, 2))).sum(axis=(0, 1)))
    least_score, most_rough = (0.97, 0.06) if spot["extent"] < small else (0.92, 0.1)
    return bool(spot["score"] < least_score and np.quantile(slopes, 0.3) > most_rough * spot["contrast"])


def _look(view: View, point: tuple[float, float], seen: np.void, template: np.ndarray | None = None) -> Look:
    x, y = view.to_shown(np.array([seen["place"].real, seen["place"].imag])).round(2).tolist()
    extent, contrast, score, *rest = np.round(
        [
            *seen[["extent", "contrast", "score", "y", "u", "v"]].item(),
            seen["smear"].real,
            seen["smear"].imag,
        ],
        2,
    ).tolist()
    patch = "" if template is None else np.rint(255 * template).astype(np.uint8).tobytes().hex()
    return Look(point, x, y, extent, tuple(rest[:3]), contrast, tuple(rest[3:]), score, patch)


def _patch(planes: Planes, place: complex, extent: float) -> tuple[np.void, np.ndarray] | None:
    """The sighting and template of the picture around `place`, if it has a corner or texture near its middle."""
    from scipy import ndimage

    cell = fine_cell(extent)
    half = int(extent / cell) + 2
    colours, middle = colours_around(planes, place, cell, half)
    flat = colours.reshape(3, -1).T
    axis = np.linalg.svd(flat - flat.mean(axis=0), full_matrices=False)[2][0]
    along = (flat - flat.mean(axis=0)) @ axis
    # The colour lies well beyond the patch's own, so that its likeness stays linear as the light changes.
    seen, span = np.zeros(1, SIGHTING)[0], np.ptp(along) + 1
    seen["y"], seen["u"], seen["v"] = flat.mean(axis=0) + axis * (along.max() + span / 2)
    seen["place"], seen["extent"], seen["contrast"], seen["score"] = place, extent, 2 * span, 0.95
    like = likeness(colours, seen)
    rows, columns = np.mgrid[-HALF : HALF + 1, -HALF : HALF + 1] / HALF
    at = (place - middle + extent * (columns + 1j * rows)) / cell + half * (1 + 1j)
    template = ndimage.map_coordinates(like, [at.imag, at.real], order=1)
    slopes = np.gradient(ndimage.gaussian_filter(template, 1) * 2 * span, extent / HALF / cell)
    slopes = np.array(slopes)[:, np.hypot(rows, columns) < 0.6]
    strong, weak = np.linalg.svdvals(slopes) / np.sqrt(slopes.shape[1])
    return (seen, template) if weak > max(_LEAST_GRADIENT, _LEAST_SHARE * strong) else None
