"""The one way in which many samples are run: on this machine's cores, in batches on a GPU, or on a cluster.

A first pass counts the labels, to which a list of phase values is matched. The second does the work. Files are read
in both, so that memory does not grow with their number.
"""

import math
import os
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from kappafold._core.errors import InputError, KappafoldError
from kappafold._core.jobs import Scheduler, cores, run_jobs
from kappafold._core.memory import require_memory
from kappafold._core.progress import Progress, silent
from kappafold.micro.boundary import checked_boundary, is_periodic
from kappafold.micro.images.masks import is_auto, masked
from kappafold.micro.labels import count_labels, darkest_first, match_phases
from kappafold.micro.orientation.given import Grains, LabelRotations, texture
from kappafold.micro.sample import Sample, as_sample
from kappafold.micro.solver.backends import room_for, torch_device
from kappafold.micro.stack import Stack, fractions_of

Image = np.ndarray | Sample | str | os.PathLike[str]
"""An array of labels, a `Sample`, or a file to read as one."""

_KEPT_BYTES = 2**27
_GPU_PIXELS, _CLUSTER_PIXELS, _MOST_IMAGES = 2**27, 2**21, 1024
# An image of this size keeps every core busy by itself, and several at once would only cost memory.
_LARGE_PIXELS = 2**22


@dataclass(frozen=True)
class Task:
    """What to do with each sample. It must pickle, to reach a cluster.

    Attributes:
        stage: its name in a progress bar.
        run: gives an outcome for each sample of a stack.
        bytes_needed: the peak memory for one sample of a stack.
        stack_pixels: how many pixels a CPU takes at once: enough to hide the interpreter, and few for the cache.
        takes_masks: whether `run` heeds `Stack.mask`. If not, it is given the largest box inside the mask, and
            a core, which is more than a box, is refused.
    """

    stage: str
    run: Callable[[Stack, Progress], Sequence[Any]]
    bytes_needed: Callable[[Stack], float]
    device: str = "cpu"
    stack_pixels: int = 2**18
    takes_masks: bool = False


@dataclass(frozen=True)
class _Counted:
    sample: Sample
    counts: dict[Any, int]
    outside: Collection[Any] = ()


class Batch:
    """Images, with the labels that they hold between them.

    Args:
        images: each may also be a function that reads one, as for the tiles of a scan.
        values: a value for each phase, by label or darkest first, or None for a task that needs none.
        mask: "auto" looks for an outside in every image whose mask is not settled, unless the boundary is periodic.
            See `images.masks` for the other values.
        reading: further options of `load_sample`, for files.
        read: turns a file into a `Sample`, in place of `load_sample`.
        keep_going: give a failed image's exception as its outcome, rather than raise it.

    Attributes:
        values: by label.
        labels: darkest first.
        counts: the voxels of each label, in all images.
        dimensions: the most of any image.
    """

    def __init__(
        self,
        images: Iterable[Image | Callable[[], Sample]],
        values: Any = None,
        *,
        boundary: str = "auto",
        spacing: Any = None,
        mask: Any = "auto",
        reading: Mapping[str, Any] | None = None,
        read: Callable[[Path], Sample] | None = None,
        keep_going: bool = False,
        progress: Progress = silent,
    ) -> None:
        self.images: list[Any] = list(images)
        self.boundary, self._spacing = checked_boundary(boundary), spacing
        self._read, self._given, self._keep_going = read, values, keep_going and len(self.images) > 1
        self._mask, self._reading = mask, {"spacing": spacing, "mask": mask, **(reading or {})}
        self._kept: dict[int, _Counted | BaseException] = {}
        self._largest: _Counted | None = None
        self._pixels, self.dimensions, kept_bytes, counts = 0, 2, 0, Counter[Any]()
        outside = set[Any]()
        for index, found in enumerate(self._survey(progress)):
            if isinstance(found, _Counted):
                labels = found.sample.labels
                counts.update(found.counts)
                outside.update(found.outside)
                self._pixels, self.dimensions = self._pixels + labels.size, max(self.dimensions, labels.ndim)
                grey = found.sample.segmentation.grey.nbytes if found.sample.segmentation else 0
                kept_bytes += (labels.nbytes + grey) * _is_read(self.images[index])
                if self._largest is None or labels.size > self._largest.sample.labels.size:
                    self._largest = found
            if not isinstance(found, _Counted) or kept_bytes <= _KEPT_BYTES or len(self.images) == 1:
                self._kept[index] = found
        self.labels = darkest_first(counts)
        self.counts = dict(counts)
        self.values = {}
        if values is not None and counts:
            values = _for_every_grain(values, self._largest, self.labels)
            self.values = match_phases(values, counts, outside, _are_grains(self._largest))

    def sample(self, index: int) -> Sample:
        found = self._counted(index)
        if isinstance(found, BaseException):
            raise found
        return found.sample

    def run(
        self,
        task: Task,
        *,
        progress: Progress = silent,
        workers: int | None = None,
        scheduler: Scheduler = None,
        skip: Collection[int] = (),
    ) -> Iterator[Any]:
        """Yield the outcome of each image in order, but for those whose index is in `skip`."""
        indices = [index for index in range(len(self.images)) if index not in skip]
        if task.device != "cpu" and scheduler is None:
            torch_device(task.device)
        alone = len(indices) == 1 and scheduler is None
        workers = 1 if alone else workers or self._workers(task)
        most = _GPU_PIXELS if task.device != "cpu" else _CLUSTER_PIXELS if scheduler else task.stack_pixels
        # Groups of one size, and as many for each worker.
        size = self._pixels / workers / max(1, math.ceil(self._pixels / workers / most))
        work = partial(
            _run_group, task, self.boundary, self.values, self._keep_going, progress if alone else silent
        )
        done = iter(indices)
        for outcomes in run_jobs(work, self._groups(indices, size), workers=workers, scheduler=scheduler):
            for outcome, index in zip(outcomes, done, strict=False):
                if not alone:
                    progress(task.stage, (index + 1) / len(self.images))
                yield _named(outcome, self.images[index]) if isinstance(outcome, BaseException) else outcome

    def _survey(self, progress: Progress) -> Iterator[_Counted | BaseException]:
        """Several files at once, unless the first shows that they are large."""
        workers = 1
        for part in (range(len(self.images))[:1], range(1, len(self.images))):
            for index, found in zip(part, run_jobs(self._counted, part, workers=workers), strict=True):
                if _is_read(self.images[index]):
                    progress("Reading", (index + 1) / len(self.images))
                    small = isinstance(found, _Counted) and found.sample.labels.size < _LARGE_PIXELS
                    workers = cores() if small else 1
                yield found

    def _counted(self, index: int) -> _Counted | BaseException:
        if index in self._kept:
            return self._kept[index]
        found = _attempt(self._count, self.images[index], self._keep_going)
        return _named(found, self.images[index]) if isinstance(found, BaseException) else found

    def _count(self, image: Any) -> _Counted:
        if is_file(image):
            from kappafold.micro.images.load import load_sample

            read: Any = self._read or partial(
                load_sample, **reading_options(self._reading, self._given, self.boundary)
            )
            sample = read(Path(image))
        elif callable(image):
            sample = image()
        else:
            sample = as_sample(image, self._spacing)
        require_memory(
            2 * sample.labels.size,
            f"Reading the labels of {sample.shape} pixels",
            "Crop the image, or solve it with --tile (tile=).",
        )
        if not (_is_read(image) or (sample.outside_known and is_auto(self._mask))):
            sample = masked(sample, self._mask, search=self.boundary != "periodic")
        counts = count_labels(sample.labels, sample.mask)
        if isinstance(self._given, Mapping):
            match_phases(
                self._given, counts, grains=_are_grains(_Counted(sample, counts))
            )  # so that a missing label fails this image alone
        return _Counted(
            sample, counts, () if sample.mask is None else count_labels(sample.labels, ~sample.mask)
        )

    def _workers(self, task: Task) -> int:
        if task.device != "cpu" or self._largest is None or self._largest.sample.labels.size >= _LARGE_PIXELS:
            return 1
        [largest] = _stacks([self._largest], "periodic", self.values)
        return min(cores(), len(self.images), room_for("cpu", task.bytes_needed(largest)))

    def _groups(self, indices: Iterable[int], most_pixels: float) -> Iterator[list[Any]]:
        group, pixels = [], 0
        for found in map(self._counted, indices):
            group.append(found)
            pixels += found.sample.labels.size if isinstance(found, _Counted) else 0
            if pixels >= most_pixels or len(group) >= _MOST_IMAGES:
                yield group
                group, pixels = [], 0
        if group:
            yield group


def check_reading(image: Any, reading: Mapping[str, Any]) -> None:
    """Raise if options of `load_sample` come with what is no file."""
    if reading and not is_file(image):
        raise InputError(
            f"{', '.join(reading)} applies to a file. For an array, use micro.segment or micro.Sample."
        )


def reading_options(options: Mapping[str, Any], values: Any, boundary: str) -> dict[str, Any]:
    """`load_sample`'s options, with what the phase `values` and the boundary say where they are silent."""
    from kappafold.micro.images.load import MAX_PHASES

    count = len(list(values)) if np.iterable(values) else 0
    found = {"max_phases": max(MAX_PHASES, count), **options}
    if found.get("phases") is None and count:
        found["phases"] = count
    if boundary == "periodic" and found.get("threshold") is None and is_auto(found.get("mask")):
        found["mask"] = "none"
    return found


def run_stack(task: Task, stack: Stack, progress: Progress, keep_going: bool = False) -> Iterator[Any]:
    """Each sample's outcome, from parts that suit the device. It sizes them where it runs, as a client has no GPU."""
    count, size = len(stack.samples), max(1, task.stack_pixels // math.prod(stack.shape))
    if count > 1 and task.device != "cpu":
        size = room_for(task.device, task.bytes_needed(stack))
    for start in range(0, count, size):
        part = stack.part(range(count)[start : start + size])
        found = _attempt(lambda each: task.run(_suited(each, task), progress), part, keep_going)
        if not isinstance(found, BaseException):
            yield from found
        elif len(part.samples) == 1:
            yield found
        else:
            for at in range(len(part.samples)):
                yield from run_stack(task, part.part([at]), progress, keep_going)


def _are_grains(found: _Counted | None) -> bool:
    """Whether the labels have rotations, or a file names its numbers as labels."""
    if found and isinstance(found.sample.orientation, LabelRotations):
        return True
    if found is None or "array" not in found.sample.history:
        return False
    from kappafold.micro.images.formats.arrays import names_labels

    return names_labels(found.sample.history["array"])


def _for_every_grain(values: Any, found: _Counted | None, labels: Sequence[Any]) -> Any:
    """A list of one value serves all labels, if each is a grain with a rotation."""
    orientation = found and found.sample.orientation
    alike = isinstance(orientation, LabelRotations) or (
        isinstance(orientation, Grains) and _are_grains(found)
    )
    listed = (
        list(values) if isinstance(values, list | tuple | np.ndarray) and np.iterable(values) else [values]
    )
    return listed * len(labels) if alike and len(listed) == 1 and not isinstance(values, Mapping) else values


def _suited(stack: Stack, task: Task) -> Stack:
    if task.takes_masks:
        return stack
    if (box := stack.as_box()) is None:
        raise InputError(
            "It has an outside, and this needs a box of material. Cut one out with --crop (crop=), "
            "or use micro solve, which takes the whole section."
        )
    return box


def _run_group(
    task: Task,
    boundary: str,
    values: Mapping[Any, Any],
    keep_going: bool,
    progress: Progress,
    group: list[Any],
) -> list[Any]:
    stacks = _stacks([item for item in group if isinstance(item, _Counted)], boundary, values)
    outcomes = (outcome for stack in stacks for outcome in run_stack(task, stack, progress, keep_going))
    return [next(outcomes) if isinstance(item, _Counted) else item for item in group]


def _stacks(images: Sequence[_Counted], boundary: str, values: Mapping[Any, Any]) -> Iterator[Stack]:
    """Runs of like images, in order."""

    def likeness(image: _Counted) -> tuple[Any, ...]:
        sample = image.sample
        periodic = is_periodic(texture(sample.labels, sample.orientation), boundary, sample.mask)
        plain = sample.mask is None and sample.orientation is None
        return tuple(image.counts), periodic, sample.shape, sample.spacing, plain or object()

    for (labels, periodic, *_), alike in groupby(images, likeness):
        run = list(alike)
        fractions = fractions_of([image.counts for image in run])
        yield Stack([image.sample for image in run], labels, fractions, periodic, values)


def _attempt(function: Callable[[Any], Any], argument: Any, keep_going: bool) -> Any:
    try:
        return function(argument)
    except (KappafoldError, MemoryError) as error:
        if not keep_going:
            raise
        # A new one, because a traceback would keep the image alive.
        kind = type(error) if isinstance(error, KappafoldError) else MemoryError
        return kind(str(error) or "Out of memory. Take a part with --crop.")


def is_file(image: Any) -> bool:
    return isinstance(image, str | os.PathLike)


def _is_read(image: Any) -> bool:
    return is_file(image) or callable(image)


def _named(error: BaseException, image: Any) -> BaseException:
    if not is_file(image) or str(error).startswith(f"{Path(image).expanduser()}: "):
        return error
    return type(error)(f"{image}: {error}")
