"""Many image files, taken in two passes so that memory does not grow with their number.

The first pass finds the labels and the boundary that the whole batch shares. The second does the work.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from kappafold._core.errors import KappafoldError
from kappafold._core.jobs import Scheduler, cores, run_jobs
from kappafold._core.progress import Progress
from kappafold.micro.boundary import choose_boundary, seam_evidence
from kappafold.micro.colours import darkest_first
from kappafold.micro.conduction.material import Conductivities, phase_tensors
from kappafold.micro.labels import count_labels, match_conductivities

Read = Callable[[Path], np.ndarray]
Work = Callable[[list[np.ndarray]], Sequence[Any]]
"""Gives an outcome for each image of a list."""

_FAILURES = (KappafoldError, MemoryError)
_KEPT_BYTES = 2**27
_GROUP_PIXELS = {False: 2**21, True: 2**28}
_GROUP_FILES = {False: 256, True: 4096}
# An image of this size keeps every core busy by itself, and several at once would only cost memory.
_LARGE_PIXELS = 2**22


@dataclass
class Batch:
    """Files, and what they share. `conductivity` is by label, and `dimensions` is the most of any image."""

    paths: Sequence[Path]
    read: Read
    boundary: str
    labels: list[int] = field(default_factory=list)
    conductivity: dict[Any, Any] = field(default_factory=dict)
    dimensions: int = 2
    failures: dict[int, BaseException] = field(default_factory=dict)
    _kept: dict[int, np.ndarray] = field(default_factory=dict)
    _pixels: list[int] = field(default_factory=list)

    def image(self, index: int) -> np.ndarray:
        """The image of one of the files."""
        return self._kept[index] if index in self._kept else self.read(self.paths[index])

    def run(
        self,
        work: Work,
        progress: Progress,
        *,
        stage: str = "Solving",
        workers: int | None = None,
        scheduler: Scheduler = None,
        device: str = "cpu",
    ) -> Iterator[tuple[Path, Any]]:
        """Yield each path, in order, with its outcome or with the exception that it failed with."""
        on_gpu = device != "cpu"
        if workers is None:
            alone = on_gpu or max(self._pixels, default=0) >= _LARGE_PIXELS
            workers = 1 if alone else max(1, min(cores(), len(self._pixels)))
        # A cluster groups its tasks by what they cost, and local threads each need several to end together.
        share = 1 if scheduler is not None else sum(self._pixels) // (4 * workers)
        groups = self._groups(_GROUP_PIXELS[on_gpu] if on_gpu else min(share, _GROUP_PIXELS[on_gpu]), on_gpu)
        paths = enumerate(self.paths, 1)
        for outcomes in run_jobs(partial(_each_alone, work), groups, workers=workers, scheduler=scheduler):
            for outcome, (done, path) in zip(outcomes, paths, strict=False):
                if len(self.paths) > 1:
                    progress(stage, done / len(self.paths))
                yield path, _named(outcome, path) if isinstance(outcome, BaseException) else outcome

    def _groups(self, most_pixels: int, on_gpu: bool) -> Iterator[list[Any]]:
        group: list[Any] = []
        pixels = 0
        for index in range(len(self.paths)):
            group.append(self.failures.get(index) or _attempt(self.image, index))
            pixels += getattr(group[-1], "size", 0)
            if pixels >= most_pixels or len(group) >= _GROUP_FILES[on_gpu]:
                yield group
                group, pixels = [], 0
        if group:
            yield group


def survey(
    paths: Sequence[Path], read: Read, conductivity: Conductivities | None, boundary: str, progress: Progress
) -> Batch:
    """Read every file once. A file that can't be used is recorded, and has no say in what is shared."""

    def examine(path: Path) -> tuple[np.ndarray, dict[int, int], Any]:
        image = read(path)
        counts = count_labels(image)
        if isinstance(conductivity, Mapping):
            phase_tensors(match_conductivities(conductivity, counts), image.ndim)
        return image, counts, seam_evidence(image) if boundary == "auto" else None

    batch, evidence, kept_bytes = Batch(paths, read, boundary), [], 0
    total: Counter[int] = Counter()
    for index, found in enumerate(_examined(partial(_attempt, examine), paths)):
        progress("Reading", (index + 1) / len(paths))
        if isinstance(found, BaseException):
            batch.failures[index] = _named(found, paths[index])
            continue
        image, counts, seams = found
        total.update(counts)
        evidence.append(seams)
        batch._pixels.append(image.size)
        batch.dimensions = max(batch.dimensions, image.ndim)
        if len(paths) == 1 or (kept_bytes := kept_bytes + image.nbytes) <= _KEPT_BYTES:
            batch._kept[index] = image
    batch.labels = darkest_first(total)
    if boundary == "auto":
        batch.boundary = choose_boundary(evidence)
    if conductivity is not None and total:
        batch.conductivity = match_conductivities(conductivity, total)
    return batch


def _examined(examine: Callable[[Path], Any], paths: Sequence[Path]) -> Iterator[Any]:
    """Several files at once, unless the first shows that they are large."""
    first = examine(paths[0])
    large = isinstance(first, BaseException) or first[0].size >= _LARGE_PIXELS
    yield first
    del first
    yield from run_jobs(examine, paths[1:], workers=1 if large or len(paths) < 3 else None)


def _each_alone(work: Work, group: list[Any]) -> list[Any]:
    """The outcome of each image of a group, which is split up if it fails. Exceptions pass through."""
    images = [item for item in group if not isinstance(item, BaseException)]
    together = _attempt(work, images) if images else []
    if isinstance(together, BaseException):
        together = [together] if len(images) == 1 else [_each_alone(work, [image])[0] for image in images]
    outcomes = iter(together)
    return [item if isinstance(item, BaseException) else next(outcomes) for item in group]


def _attempt(function: Callable[[Any], Any], argument: Any) -> Any:
    try:
        return function(argument)
    except _FAILURES as error:
        # A new one, because a traceback would keep the image alive.
        kind = type(error) if isinstance(error, KappafoldError) else MemoryError
        return kind(str(error) or "Out of memory. Take a part with --crop.")


def _named(error: BaseException, path: Path) -> BaseException:
    return error if str(error).startswith(f"{path.expanduser()}: ") else type(error)(f"{path}: {error}")
