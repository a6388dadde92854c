"""Making a dataset: generate or read, label, describe, and resume after a break."""

import json
from functools import partial
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from kappafold._core.errors import InputError
from kappafold._core.files import PathLike, claim
from kappafold._core.jobs import Scheduler, run_jobs
from kappafold._core.notices import notices
from kappafold._core.progress import Progress, silent
from kappafold._core.resume import Store
from kappafold._core.stored import open_stored
from kappafold._core.tables import to_json
from kappafold.micro.boundary import checked_boundary
from kappafold.micro.conduction.response import response_many
from kappafold.micro.dataset import layout
from kappafold.micro.dataset.sources import Part, Reader, from_images, from_recipe
from kappafold.micro.descriptors.describe import Describer
from kappafold.micro.images.generate import Recipe
from kappafold.micro.images.load import load

_PART_PIXELS = 2**22
_PART_IMAGES = 256

Parts = dict[str, dict[str, Any]]
"""The settings of each part, by its file's name."""


def make_dataset(
    path: PathLike,
    images: Any,
    count: int | None = None,
    *,
    read: Reader = load,
    boundary: str = "auto",
    max_contrast: float = 100,
    tol: float = 1e-4,
    device: str = "cpu",
    workers: int | None = None,
    scheduler: Scheduler = None,
    force: bool = False,
    progress: Progress = silent,
) -> Path:
    """Write two-phase images with their descriptors and their element tensors at every contrast.

    After a break, the same call carries on from the folder `path`.parts, and ends with the same contents.

    Args:
        images: a `Recipe`, or your own: a folder, a list of files or a list of arrays, all of one 2D or 3D
            shape. The brighter phase is the inclusion.
        count: how many images. The default for your own is all.
        read: turns a file into labels, such as `functools.partial(micro.load, threshold=90)`.
        boundary: "periodic" or "plates" for all the labels, or "auto" for what `solve` would choose for most images.
        max_contrast, tol: the labels are within `tol` while either phase conducts up to `max_contrast`
            times the other.
        scheduler: a Dask scheduler's address or client, in place of this machine's `workers`.
    """
    if count is not None and count < 1:
        raise InputError(f"The number of images is {count}, and must be at least 1.")
    checked_boundary(boundary)
    with claim(path, force=force):
        source = (
            from_recipe(images, count)
            if isinstance(images, Recipe)
            else from_images(images, count, read, progress)
        )
        store = Store(layout.parts_folder(path), None)
        begun = _begun_parts(store)
        if boundary == "auto":
            boundary = source.boundary if force else _boundary_to_carry_on(begun, source.boundary, store)
        labelling = {"boundary": boundary, "max_contrast": max_contrast, "tol": tol}
        settings = json.loads(to_json(source.settings | labelling))
        indices = range(settings["count"])
        size = max(1, min(_PART_IMAGES, _PART_PIXELS // prod(settings["shape"])))
        parts = {f"{start:09d}.h5": indices[start : start + size] for start in indices[::size]}
        finished = _finished_parts(store, begun, settings, force)
        missing = [name for name in parts if name not in finished]
        jobs = (source.part(parts[name]) for name in missing)
        labelled = run_jobs(partial(_label, settings, device), jobs, workers=workers, scheduler=scheduler)
        for done, (name, content) in enumerate(zip(missing, labelled, strict=True), len(finished) + 1):
            store.write(name, partial(Path.write_bytes, data=content))
            progress("Labelling", done / len(parts))
        layout.join_parts([store.path(name) for name in parts], path, settings, force=force)
        store.discard(path)
    return Path(path)


def _begun_parts(store: Store) -> Parts:
    """The parts that an earlier run left, without any that are damaged."""

    def settings_of(part: Path) -> dict[str, Any]:
        with open_stored(part, layout.KIND, layout.VERSION) as file:
            return layout.settings_of(file)

    return {name: each for name in store.names(layout.PART_NAMES) if (each := store.read(name, settings_of))}


def _boundary_to_carry_on(begun: Parts, suited: str, store: Store) -> str:
    """An unfinished dataset keeps its boundary. Format 1 wrapped every image round."""
    boundary = next((str(each["boundary"]) for each in begun.values()), suited)
    if boundary != suited:
        notices.warning(
            "%s was begun with the boundary %s, and keeps it. To start again with %s, which suits these images, "
            "add --force (force=True).",
            store.folder,
            boundary,
            suited,
        )
    return boundary


def _finished_parts(store: Store, begun: Parts, settings: dict[str, Any], force: bool) -> set[str]:
    """The names of the `begun` parts if they have these settings. Others are refused, or by `force` discarded."""
    if all(each == settings for each in begun.values()):
        return set(begun)
    if not force:
        raise InputError(
            f"{store.folder} holds an unfinished dataset of other images or settings. Repeat the command that "
            "began it, or start again with --force (force=True)."
        )
    store.discard()
    return set()


def _label(settings: dict[str, Any], device: str, part: Part) -> bytes:
    """One part's file."""
    images, names = np.stack(list(part[0])), part[1]
    options = {name: settings[name] for name in ("boundary", "max_contrast", "tol")}
    responses = response_many(images, scheme="element", labels=(0, 1), device=device, **options)
    descriptors = np.array(list(map(Describer(), images))) if images.ndim == 3 else None
    return layout.encode_part(
        settings, images, names, [each.spectra["element"] for each in responses], descriptors
    )
