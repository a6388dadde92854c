"""The surround of a core, or of a section in its mount: all that lies beyond the convex hull of the material.

A periodic cell may also hold one body in a blank margin. So the hull must hold many features, and either cut through
them, or be solid all round, or be the round wall of a bed of many particles.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from itertools import combinations, product

import numpy as np

from kappafold.micro.images.outside.outline import spread_planes, within
from kappafold.micro.regions import bounding_box
from kappafold.micro.solver.grid import along

_LEAST_OUTSIDE, _PLAINLY_OUTSIDE = 0.06, 0.3
_CORNER_RUN = 0.1
_SMALLEST_CORE = 40
"""In fewer pixels than this, a cell's few features pass for a round outline by chance."""
_FEATURES_IF_PLAIN, _FEATURES, _FEATURES_IF_VAGUE, _FEATURES_IF_WHOLE = 6, 15, 40, 60
_SPARSE, _THICKEST_SLEEVE = 0.2, 0.14
"""As a share of the hull's width."""


def has_blank_corners(labels: np.ndarray) -> bool:
    """Whether one label runs some way along every edge from every corner. It rules most images out at once."""
    blank = labels.flat[0]
    for axis, size in enumerate(labels.shape):
        run = int(_CORNER_RUN * size) + 1
        edges = labels[
            tuple(slice(None, None, 1 if a == axis else max(n - 1, 1)) for a, n in enumerate(labels.shape))
        ]
        edges = edges.swapaxes(0, axis)
        if np.count_nonzero(edges[:run] != blank) or np.count_nonzero(edges[-run:] != blank):
            return False
    return True


def may_be_a_core(labels: np.ndarray) -> bool:
    """Quick tests that spare most periodic cells with blank corners the search for a hull."""
    if labels.ndim == 3:
        return any(may_be_a_core(labels[along(axis, size // 2)]) for axis, size in enumerate(labels.shape))
    blank, coarse = labels.flat[0], labels[:: 1 + len(labels) // 100]
    if max(labels.shape) < _SMALLEST_CORE or not has_blank_corners(labels):
        return False
    # Going down the rows, each new feature adds two changes.
    features = np.diff(np.count_nonzero(coarse[:, 1:] != coarse[:, :-1], axis=1)).clip(0).sum() / 2
    if not _FEATURES_IF_PLAIN - 2 <= features < _FEATURES_IF_VAGUE / 2:
        return bool(features >= _FEATURES_IF_PLAIN)
    if any(_continues(labels, axis, blank) for axis in (0, 1)):
        return False
    marks = coarse[bounding_box(coarse != blank)] != blank
    spans = (marks.shape[1] - marks.argmax(axis=1) - marks[:, ::-1].argmax(axis=1)) * marks.any(axis=1)
    return bool(spans.mean() > 0.52 * marks.shape[1])


def _continues(labels: np.ndarray, axis: int, blank: int) -> bool:
    """Whether material leaves by one side and comes back by the other. A core may touch both, but at their middles."""
    first, last = (labels[along(axis, end)] != blank for end in (0, -1))
    if 2 * np.count_nonzero(first & last) <= np.count_nonzero(first | last):
        return False
    sides = zip(bounding_box(first | last), first.shape, strict=True)
    return any(abs((side.start + side.stop) / size - 1) > 0.15 for side, size in sides)


def core_planes(
    classes: np.ndarray, indices: Sequence[np.ndarray], blank: int, noisy: bool
) -> np.ndarray | None:
    """The `Outline.planes` of the material, or None if nothing surrounds it.

    Args:
        classes: an image's labels at the points of a grid, whose `indices` in the image are evenly spaced.
        blank: the label of the surround, which may also be a phase's.
        noisy: whether they come from a scan, so that specks are to be expected, and the edge is blurred.
    """
    long_axes = [axis for axis, size in enumerate(classes.shape) if size > 1]
    classes = classes.squeeze()
    if classes.ndim < 2 or max(classes.shape) < 16 or not _is_busy(classes, blank):
        return None
    body, holder = _body(classes != blank, noisy)
    hull = _Hull.round(body)
    if hull is None or not hull.is_surrounded(classes == blank, holder):
        return None
    if not noisy and hull.inside[hull.box].mean() > 0.98:  # `frames.py` judges a box, by its exact sides
        return None
    depth = hull.depth_of_material(classes, blank, noisy)
    if depth is None:
        return None
    planes = np.zeros((len(hull.planes), len(indices) + 1))
    planes[:, long_axes], planes[:, -1] = hull.planes[:, :-1], hull.planes[:, -1] + depth
    return spread_planes(planes, indices)


class _Hull:
    """A convex hull on a grid, without its facets on the grid's border."""

    def __init__(self, planes: np.ndarray, shape: tuple[int, ...]) -> None:
        self.planes, self.grid = planes, [np.arange(size) for size in shape]
        self.inside = self.below(0)
        self.all_round = not self.inside[np.ix_(*[[0, -1]] * len(shape))].any()
        self.box = bounding_box(self.inside)
        self.width = np.median([side.stop - side.start for side in self.box])

    @classmethod
    def round(cls, body: np.ndarray) -> "_Hull | None":
        from scipy.spatial import ConvexHull, QhullError

        rows = np.nonzero(body.any(axis=-1))
        ends = (body.argmax(axis=-1)[rows], body.shape[-1] - 1 - body[..., ::-1].argmax(axis=-1)[rows])
        try:
            planes = ConvexHull(np.vstack([np.column_stack([*rows, end]) for end in ends])).equations
        except (QhullError, ValueError):  # it is empty or flat
            return None
        planes = np.unique(planes.round(9), axis=0)
        corners = np.array([(*corner, 1) for corner in product(*[(0, size - 1) for size in body.shape])])
        planes = planes[(planes @ corners.T).max(axis=1) > 0.5]
        return cls(planes, body.shape) if len(planes) else None

    @cached_property
    def is_round(self) -> bool:
        """Whether it is nearly the ellipse, cylinder or ellipsoid that fills its box."""
        held = self.inside[self.box]
        squares = [
            ((2 * at + 1) / size - 1) ** 2
            for at, size in zip(np.ogrid[tuple(map(slice, held.shape))], held.shape, strict=True)
        ]
        choices = [squares, *combinations(squares, 2)]
        return any(np.mean((sum(each) <= 1) != held) < 0.04 + 1.5 / self.width for each in choices)

    def below(self, depth: float) -> np.ndarray:
        """The points that lie at least this deep."""
        return within(self.planes + np.eye(len(self.grid) + 1)[-1] * depth, self.grid)

    def is_surrounded(self, blank: np.ndarray, holder: np.ndarray) -> bool:
        """Whether more lies beyond the hull than a pore that happens to be in a corner."""
        outside, all_round = ~self.inside, self.all_round
        if outside.mean() < _LEAST_OUTSIDE or not (self.is_round or (blank | holder)[outside].mean() > 0.97):
            return False
        if all_round and (outside.mean() > _PLAINLY_OUTSIDE or self.is_round):
            return True
        from scipy import ndimage

        room = ndimage.distance_transform_edt(blank)
        pores = room[self.inside & blank]
        return not pores.size or bool(
            room[outside].max() > (3.5 if all_round else 5) * np.percentile(pores, 95)
        )

    def depth_of_material(self, classes: np.ndarray, blank: int, noisy: bool) -> float | None:
        """How far inside the hull the material starts, past any sleeve and gap. None if it is no cut-out."""
        step = max(1.0, self.width / 100)
        core = self.below(_THICKEST_SLEEVE * self.width)
        if not core.any():
            return None
        features, filled, mixed = _features(classes, blank, core), *_make_up(classes[core], blank)
        rims, typical, outer = [], [], self.inside
        for layer in range(int(_THICKEST_SLEEVE * self.width / step) + 3):
            inner = self.below((layer + 1) * step)
            rims.append(outer & ~inner)
            own_filled, own_mixed = _make_up(classes[rims[-1]], blank)
            typical.append(own_filled > (0.75 if noisy else 0.55) * filled and own_mixed > 0.35 * mixed)
            outer = inner
            if typical[-3:] == [True] * 3:
                break
        layer = len(typical) - 3 if typical[-3:] == [True] * 3 else 0
        covered = max(_make_up(classes[rim], blank)[0] for rim in rims[:2])
        # The outer row of a regular array covers far more of a straight rim than the array does of the inside.
        if not self.is_round and filled + 0.2 < covered < 0.95:
            return None
        solid = covered > max(0.5, 0.75 * filled)
        cut = all(typical[-3:]) and self._cuts(classes, blank, rims[1] | rims[2], step)
        if not (cut or solid):
            needed = _FEATURES_IF_WHOLE if self.is_round else np.inf
        elif (
            not self.all_round
            or (
                filled < _SPARSE and not self.is_round
            )  # a few scattered features leave wide margins by chance
            or not (solid or self.is_round or layer <= 2 - noisy)
            or self._wraps(classes, blank)
        ):
            needed = _FEATURES_IF_VAGUE
        else:
            needed = (
                _FEATURES_IF_PLAIN
                if (self.is_round and (cut or noisy)) or (noisy and filled > 0.7)
                else _FEATURES
            )
        if features * (1 + 0.7 * noisy) < needed:
            return None
        return layer * step + noisy if layer > 1 or noisy else 0.0

    def _wraps(self, classes: np.ndarray, blank: int) -> bool:
        """Whether material continues across the sides along an axis that is not the core's own."""
        layers = [np.moveaxis(self.inside, axis, 0) for axis in range(classes.ndim)]
        narrows = (held[0].sum() < 0.9 * held[len(held) // 2].sum() for held in layers)
        return any(own and _continues(classes, axis, blank) for axis, own in enumerate(narrows))

    def _cuts(self, classes: np.ndarray, blank: int, rim: np.ndarray, step: float) -> bool:
        """Whether features on the rim shrink inwards about as often as they grow. Whole ones only grow."""
        points = np.argwhere(rim)
        inwards = np.array([(side.start + side.stop - 1) / 2 for side in self.box]) - points
        inwards *= 1.5 * step / np.linalg.norm(inwards, axis=1, keepdims=True).clip(1)
        here, behind = classes[rim], classes[tuple(np.rint(points + inwards).astype(int).T)]
        grown = np.count_nonzero((here == blank) & (behind != blank))
        other = np.count_nonzero(here != behind) - grown
        return bool(other >= 8 and grown * 0.45 < other and (grown or blank not in here))


def _is_busy(classes: np.ndarray, blank: int) -> bool:
    """Whether lines through the material meet more than its two ends."""
    changes = np.count_nonzero(classes[..., 1:] != classes[..., :-1], axis=-1)
    across = np.count_nonzero(classes[1:] != classes[:-1], axis=0)
    return any(own.any() and own[own > 0].mean() > 2.3 for own in (changes, across)) and blank in classes


def _body(marks: np.ndarray, noisy: bool) -> tuple[np.ndarray, np.ndarray]:
    """The marks of the material, without specks, and those of a holder that stands apart from it."""
    from scipy import ndimage

    if noisy:
        marks = marks & (ndimage.uniform_filter(marks.astype(np.float32), 3) > 0.4)
    pieces, count = ndimage.label(marks)
    if count < 2:
        return marks, np.zeros_like(marks)
    sizes = np.bincount(pieces.ravel())
    sizes[0], whole = 0, bounding_box(marks)
    offsets = [
        (index - (side.start + side.stop) / 2) / (side.stop - side.start)
        for index, side in zip(np.ogrid[tuple(map(slice, marks.shape))], whole, strict=True)
    ]
    central = sum(map(np.square, offsets)) < 0.33**2
    apart = np.bincount(pieces[central], minlength=count + 1) == 0
    boxes, span = ndimage.find_objects(pieces), max(side.stop - side.start for side in whole)
    rings = np.zeros(count + 1, bool)
    for piece in np.flatnonzero(apart & (sizes > span)):
        sides = sorted(side.stop - side.start for side in boxes[piece - 1])
        if sides[-2] > 0.6 * span and sizes[piece] < 0.35 * math.prod(sides):  # a ring
            sizes[piece], rings[piece] = 0, True
    if not sizes.any() or sizes.max() > 0.95 * sizes.sum():
        return marks & (pieces == sizes.argmax()), rings[pieces]
    speck = min(0.02 * np.average(sizes, weights=sizes), 1e-4 * marks.size + 4 * noisy)
    return (sizes > speck)[pieces], rings[pieces]


def _make_up(classes: np.ndarray, blank: int) -> tuple[float, float]:
    """The share that is not blank, and the chance that two points differ."""
    counts = np.unique(classes, return_counts=True)[1] / max(classes.size, 1)
    return float(np.count_nonzero(classes != blank) / max(classes.size, 1)), float(1 - counts @ counts)


def _features(classes: np.ndarray, blank: int, inside: np.ndarray) -> int:
    """The pieces in the picture, or about as many as lie in a middle plane of a volume."""
    from scipy import ndimage

    middle = [(side.start + side.stop) // 2 for side in bounding_box(inside)]
    cuts = [(*[slice(None)] * axis, at) for axis, at in enumerate(middle)] if classes.ndim == 3 else [()]
    counts_by_plane = []
    for cut in cuts:
        plane, held = classes[cut], inside[cut]
        labels, counts = np.unique(plane[held], return_counts=True)
        common = labels[np.argsort(counts)[-3:]]
        pieces = sum(ndimage.label(held & (plane == label))[1] for label in common)
        counts_by_plane.append(pieces + len(labels) - len(common))
    return max(*counts_by_plane, sum(counts_by_plane) // 2)
