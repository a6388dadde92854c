"""Running a task on the tiles of a large scan, as a batch that resumes. It knows no physics."""

import hashlib
import math
import os
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise, product
from pathlib import Path
from typing import Any

import numpy as np

from kappafold._core.errors import InputError
from kappafold._core.jobs import Scheduler
from kappafold._core.progress import Progress
from kappafold._core.resume import Store, digest, file_state
from kappafold.micro.batch import Batch, Task, is_file
from kappafold.micro.images.crop import box_shape
from kappafold.micro.images.large import LargeScan, from_file, from_sample
from kappafold.micro.images.masks import masked
from kappafold.micro.regions import Box, Region
from kappafold.micro.sample import Sample, as_sample

SMALLEST_TILE = 8
_MOST_TILES = 2**18


@dataclass(frozen=True)
class Tiling:
    """A region cut at `edges` along each axis, into tiles whose sides differ by a voxel at most."""

    region: Region
    edges: tuple[np.ndarray, ...]

    @classmethod
    def of(cls, region: Region, counts: Sequence[int]) -> "Tiling":
        sides = zip(region.box, counts, strict=True)
        return cls(region, tuple(s.start + np.arange(n + 1) * (s.stop - s.start) // n for s, n in sides))

    @property
    def counts(self) -> tuple[int, ...]:
        return tuple(len(edges) - 1 for edges in self.edges)

    def tiles(self) -> dict[tuple[int, ...], Region]:
        """By their place in the grid. Those that lie wholly outside the region's section are left out."""
        found, region = {}, self.region
        boxes = product(*([slice(*pair) for pair in pairwise(edges.tolist())] for edges in self.edges))
        for place, box in zip(np.ndindex(self.counts), boxes, strict=True):
            section = None if region.section is None else region.section[_within(box, region)]
            if section is None or section.any():
                found[place] = Region(region.axes, box, None if section is None or section.all() else section)
        return found


def open_large(image: Any, reading: Mapping[str, Any]) -> tuple[LargeScan, Any]:
    """An image as a `LargeScan`, with the options of `load_sample`, and a key that changes whenever its voxels do."""
    if is_file(image):
        scan, path = from_file(image, **reading), Path(image).expanduser()
        layout = {name: str(reading.get(name)) for name in ("shape", "dtype", "colour")}
        return scan, [path.resolve(), file_state(path), layout]
    sample = masked(as_sample(image, reading.get("spacing")), reading.get("mask"))
    return from_sample(sample), fingerprint(
        sample.segmentation.grey if sample.segmentation else sample.labels
    )


def tilings(scan: LargeScan, tile: int) -> list[Tiling]:
    """For each of the scan's regions, tiles of at most `tile` voxels a side."""
    if not isinstance(tile, int | np.integer) or tile < SMALLEST_TILE:
        raise InputError(
            f"tile is {tile!r}, and must be a side of at least {SMALLEST_TILE} voxels, such as 256."
        )
    found = [Tiling.of(each, [-(-size // tile) for size in box_shape(each.box)]) for each in scan.regions]
    if (count := sum(math.prod(each.counts) for each in found)) > _MOST_TILES:
        raise InputError(
            f"A tile of {tile} makes {count:,} tiles, and the limit is {_MOST_TILES:,}. Take larger ones."
        )
    return found


def tile_batch(
    scan: LargeScan, tiles: Sequence[tuple[Region, Any]], values: Any, progress: Progress
) -> Batch:
    """The tiles as samples between plates. Each has its section as its mask, and its orders as its `history`."""

    def read(tile: Region, orders: Any) -> Sample:
        sample = scan.cut(tile.box)
        return replace(sample, mask=tile.section, history=orders)

    return Batch([partial(read, *each) for each in tiles], values, boundary="plates", progress=progress)


def run_tiles(
    batch: Batch, task: Task, key: Any, progress: Progress, workers: int | None, scheduler: Scheduler
) -> list[Any]:
    """Each tile's outcome, which must be of JSON's types.

    Outcomes are kept in the user's cache folder until all are there. So a run that was stopped carries on, if it has
    the same `key`, which is all that decides them.
    """
    with Store(_cache_folder() / digest(key), key) as store:
        finished = {index for index in range(len(batch.images)) if str(index) in store}
        outcomes = {index: store[str(index)] for index in finished}
        fresh = batch.run(task, progress=progress, workers=workers, scheduler=scheduler, skip=finished)
        waiting = (index for index in range(len(batch.images)) if index not in finished)
        for outcome, index in zip(fresh, waiting, strict=True):
            store[str(index)] = outcomes[index] = outcome
        store.discard()
    return [outcomes[index] for index in range(len(batch.images))]


def fingerprint(*arrays: np.ndarray | None) -> str:
    """For a key: it changes with any voxel."""
    found = hashlib.blake2b()
    for layer in (layer for array in arrays if array is not None for layer in array):
        found.update(np.ascontiguousarray(layer).data)
    return found.hexdigest()


def _within(box: Box, region: Region) -> Box:
    """A tile's part of a region's section."""
    sides = zip(box, region.box, strict=True)
    own = [slice(a.start - b.start, a.stop - b.start) for a, b in sides]
    own[region.axes[0]] = slice(None)
    return tuple(own)


def _cache_folder() -> Path:
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    writable = os.access(next(folder for folder in (home, *home.parents) if folder.exists()), os.W_OK)
    return (home if writable else Path(tempfile.gettempdir())) / "kappafold-tiles"
