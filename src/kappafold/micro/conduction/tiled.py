"""The conductivity of a scan that is solved tile by tile.

Each tile is solved between plates of its own. A second solve, with one anisotropic cell for each tile, joins them.
The cuts bias that by an amount that falls as 1 / tile. So a few tiles are also solved in halves, which doubles their
bias and so measures it. It is taken off, and its own error is stated.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from kappafold._core.errors import InputError
from kappafold._core.jobs import Scheduler
from kappafold._core.progress import Progress, silent
from kappafold.micro.batch import Image, Task, reading_options
from kappafold.micro.boundary import checked_boundary
from kappafold.micro.conduction import bounds
from kappafold.micro.conduction.homogenize import Settings
from kappafold.micro.conduction.join import join_regions
from kappafold.micro.conduction.material import Conductivities, stack_tensors
from kappafold.micro.conduction.result import Result
from kappafold.micro.conduction.stacks import bytes_needed, solve_prisms, with_fractions
from kappafold.micro.conduction.summary import by_axis, with_error
from kappafold.micro.images.large import LargeScan
from kappafold.micro.images.outside.find import whole
from kappafold.micro.regions import Region
from kappafold.micro.sample import Sample
from kappafold.micro.stack import Stack
from kappafold.micro.tiles import Tiling, fingerprint, open_large, run_tiles, tile_batch, tilings
from kappafold.micro.uncertainty.sampling import sampling_error

_FLOOR = 1e-8
"""What a tile conducts along an axis that it blocks, beside the best tile. A tensor may not be 0 in part."""

_FEWEST_PROBES, _MOST_PROBES = 3, 64


def solve_tiled(
    image: Image,
    conductivity: Conductivities,
    boundary: str,
    settings: Settings,
    tile: int,
    reading: Mapping[str, Any],
    progress: Progress,
    workers: int | None,
    scheduler: Scheduler,
) -> tuple[Result, dict[Any, Any], LargeScan]:
    """The result, the conductivity of each label, and the scan. The arguments are those of `solve`."""
    if checked_boundary(boundary) == "periodic":
        raise InputError("Tiles are solved between plates. Leave out --boundary periodic, or --tile.")
    if settings.fields:
        raise InputError(
            "Tiles keep no fields. Leave out --fields (fields=), or take a part with --crop (crop=)."
        )
    scan, identity = open_large(image, reading_options(reading, conductivity, boundary))
    grids = tilings(scan, tile)
    orders = [[_orders(grid, region, at) for at, region in _ranked(grid)] for grid in grids]
    batch = tile_batch(scan, [each for own in orders for each in own], conductivity, progress)
    task = Task(
        "Solving tiles", partial(_solve_tiles, settings), partial(bytes_needed, settings), settings.device
    )
    if settings.interfaces or (scan.oriented and any(map(np.iterable, batch.values.values()))):
        raise InputError(
            "Tiles take no interfaces and no oriented tensors. Solve a part with --crop (crop=) in place of --tile."
        )
    sections = fingerprint(*(region.section for region in scan.regions))
    key = [identity, scan.history, scan.spacing, [each.text for each in scan.regions], sections, tile]
    task = replace(task, takes_masks=True)
    outcomes = iter(run_tiles(batch, task, [*key, settings, batch.values], progress, workers, scheduler))
    like = Stack(
        [Sample(np.zeros((1,) * len(scan.shape)), scan.spacing)], (), np.zeros(0), False, batch.values
    )
    parts = [
        _joined(grid, [next(outcomes) for _ in own], like) for grid, own in zip(grids, orders, strict=True)
    ]
    result = join_regions(parts, scan.regions, scan.shape)
    return (
        replace(
            result,
            scheme=settings.scheme,
            spacing=scan.spacing,
            unit=scan.unit,
            history={**scan.history, "tile": tile},
            regions=result.regions if scan.regions[0].box != whole(scan.shape) or len(parts) > 1 else (),
        ),
        batch.values,
        scan,
    )


def _ranked(grid: Tiling) -> list[tuple[bool, Region]]:
    """The tiles, and for each whether it is a probe. Those are spread evenly over the fullest ones."""
    tiles = list(grid.tiles().values())
    shares = np.array([tile.share for tile in tiles])
    fullest = np.flatnonzero(shares >= 0.9 * shares.max()).tolist()
    count = min(len(fullest), max(_FEWEST_PROBES, min(len(tiles) // 6, _MOST_PROBES)))
    probes = {fullest[int((at + 0.618 * at % 1) * len(fullest) / count)] for at in range(count)}
    return [(at in probes and len(tiles) > 1, tile) for at, tile in enumerate(tiles)]


def _orders(grid: Tiling, tile: Region, is_probe: bool) -> tuple[Region, dict[str, Any]]:
    return tile, {"axes": tile.axes, "halves": [min(count, 2) for count in grid.counts] if is_probe else None}


def _solve_tiles(settings: Settings, stack: Stack, progress: Progress) -> list[dict[str, Any]]:
    outcomes = []
    for own in (stack.part([at]) for at in range(len(stack.samples))):
        [sample] = own.samples
        axes, halves = sample.history["axes"], sample.history["halves"]
        [result] = solve_prisms(settings, own, silent, True, axes)
        k, tortuosity = result.tensor.diagonal(), result.tortuosity
        assert result.uncertainty and result.sensitivity is not None
        with np.errstate(divide="ignore", invalid="ignore"):
            quantities: Any = [
                (result.uncertainty, k),
                (tortuosity.uncertainty, tortuosity.value) if tortuosity else (result.uncertainty, k),
            ]
            found = {
                "ends": [result.lower.diagonal() / k, result.upper.diagonal() / k],
                "sampling": [error.sampling / value for error, value in quantities],
                "segmentation": [error.segmentation / value for error, value in quantities],
                "sensitivity": [
                    result.sensitivity.get(label, 0 * result.tensor).diagonal() / k for label in own.values
                ],
            }
        outcome = {name: np.where(k > 0, values, 0).tolist() for name, values in found.items()}
        outcome |= {"k": k.tolist(), "share": own.share, "error": result.error, "steps": result.steps}
        outcome["fractions"] = [result.fractions.get(label, 0.0) for label in own.values]
        outcome["in_halves"] = halves and _in_halves(settings, own, axes, halves).tolist()
        outcomes.append(outcome)
    return outcomes


def _in_halves(settings: Settings, stack: Stack, axes: tuple[int, ...], halves: Sequence[int]) -> np.ndarray:
    """A tile's conductivity as it comes out of tiles of half its size."""
    [sample] = stack.samples
    section = None if sample.mask is None else sample.mask.take([0], axes[0])
    grid = Tiling.of(Region(axes, whole(sample.shape), section), halves)
    parts = [stack.of(tile.cut(sample)) for tile in grid.tiles().values()]
    k = [solve_prisms(settings, part, silent, axes=axes)[0].tensor.diagonal() for part in parts]
    return _second_solve(grid, np.array(k), np.array([part.share for part in parts]), stack)[0]


def _second_solve(
    grid: Tiling, k: np.ndarray, shares: np.ndarray, like: Stack
) -> tuple[np.ndarray, np.ndarray, Result]:
    """From the tiles' `k` (tiles, d): the whole's (d,), each tile's share (tiles, d) of its energy, and the solve."""
    d, places, axes = len(grid.counts), tuple(np.transpose(list(grid.tiles()))), list(grid.region.axes)
    sides = np.transpose(
        [(np.diff(edges) / np.diff(edges).mean())[at] for edges, at in zip(grid.edges, places, strict=True)]
    )
    # Across a core's section the tiles were not solved, and are taken to conduct as they do along it.
    k = np.where(np.isin(range(d), axes), k, k[:, axes[:1]])
    volumes = shares * sides.prod(axis=1)
    cells = k * volumes[:, None] / sides**2
    floor = _FLOOR * cells.max()
    cells = np.where(cells.any(axis=1, keepdims=True), cells.clip(floor), 0)
    labels = np.full(grid.counts, len(cells), np.uint32)
    labels[places] = np.arange(len(cells))
    spacing = like.spacing * [np.diff(edges).mean() for edges in grid.edges]
    sample = Sample(labels, np.minimum(spacing, 1e3 * spacing.min()), True)
    coarse = replace(like, values=dict(enumerate([*cells, 0]))).of(sample)
    refine = min(max(24 // max(grid.counts), 1), 6)
    [result] = solve_prisms(Settings(refine=refine), coarse, silent, True, axes)
    assert result.sensitivity
    whole_k = result.tensor.diagonal()
    whole_k = np.where(whole_k > 2 * floor * np.array(grid.counts), whole_k, 0)
    energies = (
        np.array([result.sensitivity[at].diagonal() for at in range(len(cells))])
        * cells.mean(axis=1)[:, None]
    )
    weights = np.nan_to_num(energies) / np.where(whole_k > 0, whole_k, np.inf)
    return whole_k * labels.size / volumes.sum(), weights, result


def _joined(grid: Tiling, outcomes: Sequence[dict[str, Any]], like: Stack) -> Result:
    """A region's result. The tiles' relative errors and sensitivities add by their shares of the energy."""
    tiles = {name: np.array([each[name] for each in outcomes]) for name in outcomes[0] if name != "in_halves"}
    k, weights, coarse = _second_solve(grid, tiles["k"], tiles["share"], like)
    bias, doubt = _bias(grid, outcomes)
    k, doubt = k / (1 + bias), np.hypot(doubt, coarse.gap / 2)

    def added(name: str) -> np.ndarray:
        return np.where(weights[:, None] > 0, weights[:, None] * tiles[name], 0).sum(axis=0)

    volumes = tiles["share"] * [
        math.prod(side.stop - side.start for side in tile.box) for tile in grid.tiles().values()
    ]
    fractions = volumes @ tiles["fractions"] / volumes.sum()
    labels = [label for label, share in zip(like.values, fractions, strict=True) if share]
    stack = replace(like, labels=tuple(labels), fractions=fractions[None, fractions > 0])
    sampling = np.sqrt(((weights[:, None] * tiles["sampling"]) ** 2).sum(axis=0))
    sampling = np.maximum(sampling, _between_tiles(grid, tiles["k"], volumes))
    diagonals, phases = np.array([k, *added("ends") * k]), stack_tensors(stack)
    [quantities] = by_axis(diagonals[:, None], phases, stack.fractions, sampling[:, None])
    blank = 0 * coarse.tensor
    result = replace(
        coarse,
        **quantities,
        tensor=blank + np.diag(k),
        lower=blank + np.diag(diagonals[1] * np.clip(1 - doubt, 0, 1)),
        upper=blank + np.diag(diagonals[2] * (1 + doubt)),
        error=float(tiles["error"].max()),
        steps=int(tiles["steps"].sum()),
        wiener=bounds.wiener(phases, stack.fractions, False)[0],
        blocked=tuple(np.flatnonzero(k == 0).tolist()),
        sensitivity={
            label: blank + np.diag(own * k)
            for label, own in zip(like.values, added("sensitivity"), strict=True)
        },
    )
    result = with_error(result, "segmentation", *added("segmentation"))
    return with_fractions(with_error(result, "tiles", doubt, doubt), stack)


def _bias(grid: Tiling, outcomes: Sequence[dict[str, Any]]) -> tuple[np.ndarray, np.ndarray]:
    """(d,) each: the relative bias of the cuts, and the 95% half-width of what is left once it is taken off."""
    probes = np.array([(each["k"], each["in_halves"]) for each in outcomes if each["in_halves"]])
    if not len(probes):
        return np.zeros((2, len(grid.counts)))  # type: ignore[return-value]
    cuts = np.mean([1 - 1 / count for count in grid.counts if count > 1])
    level = probes.mean(axis=(0, 1))
    changes = (cuts * (probes[:, 1] - probes[:, 0]) / np.where(level > 0, level, np.inf))[:, grid.region.axes]
    own, scatter = changes.mean(axis=0), changes.var(axis=0).mean() / max(len(probes) - 1, 1)
    # The axes' biases are told apart only as far as they differ by more than their scatter.
    apart = max(1 - 2 * scatter / own.var(ddof=1), 0) if np.ptp(own) else 0
    bias = np.zeros(len(grid.counts))
    bias[list(grid.region.axes)] = (own.mean() + apart * (own - own.mean())).clip(-0.5, 0.5)
    return bias, np.full(len(bias), math.hypot(0.5 * np.abs(bias).max(), 2.5 * math.sqrt(scatter)))


def _between_tiles(grid: Tiling, k: np.ndarray, volumes: np.ndarray) -> np.ndarray:
    """(d,): the relative sampling error that the tiles' scatter shows. It sees what varies over more than a tile."""
    if len(k) < 16:
        return np.zeros(k.shape[1])
    places, sums, blocks = (
        tuple(np.transpose(list(grid.tiles()))),
        np.zeros((k.shape[1], *grid.counts)),
        np.zeros(grid.counts),
    )
    mean = volumes @ k / volumes.sum()
    blocks[places], sums[:, *places] = volumes, (k / np.where(mean > 0, mean, np.inf)).T * volumes
    return sampling_error(sums, blocks)
