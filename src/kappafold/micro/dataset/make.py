"""Making a dataset: generate or read, label, describe, and resume after a break."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from kappafold._core.errors import ComputationError, InputError
from kappafold._core.files import PathLike, atomic_path, check_writable
from kappafold._core.jobs import Scheduler, run_jobs
from kappafold._core.progress import Progress, silent
from kappafold._core.stored import made_with, open_stored
from kappafold._core.tables import to_json
from kappafold.micro.conduction.response import response_many
from kappafold.micro.dataset import layout
from kappafold.micro.dataset.sources import Generated, Packed, Reader, generated_source, own_source
from kappafold.micro.descriptors.describe import Describer
from kappafold.micro.images.generate import Recipe
from kappafold.micro.images.load import load

_PART_PIXELS = 2**22
_PART_IMAGES = 256


def make_dataset(
    path: PathLike,
    images: Any,
    count: int | None = None,
    *,
    read: Reader = load,
    max_contrast: float = 100,
    tol: float = 1e-4,
    device: str = "cpu",
    workers: int | None = None,
    scheduler: Scheduler = None,
    force: bool = False,
    progress: Progress = silent,
) -> Path:
    """Write two-phase images with their descriptors and their periodic element tensors at every contrast.

    After a break, the same call carries on from the folder `path`.parts, and ends with the same contents.

    Args:
        images: a `Recipe`, or your own: a folder, a list of files or a list of arrays, all of one 2D or 3D
            shape. The brighter phase is the inclusion.
        count: how many images. The default for your own is all.
        read: turns a file into labels, such as `functools.partial(micro.load, threshold=90)`.
        max_contrast, tol: the labels are within `tol` while either phase conducts up to `max_contrast`
            times the other.
        scheduler: a Dask scheduler's address or client, in place of this machine's `workers`.
    """
    folder = layout.parts_folder(path)
    # A run that was killed while it tidied up has both its file and some parts.
    check_writable(path, force=force or folder.is_dir())
    if count is not None and count < 1:
        raise InputError(f"The number of images is {count}, and must be at least 1.")
    source = (
        generated_source(images, count)
        if isinstance(images, Recipe)
        else own_source(images, count, read, progress)
    )
    settings = json.loads(to_json({**source.settings, "max_contrast": max_contrast, "tol": tol}))
    if Path(path).exists() and not force:
        check_writable(path, force=_settings_of(path) == settings)
        _remove_parts(folder)
        return Path(path)
    # A power cut can leave a part unreadable, and such a part is made again.
    earlier = {part: found == settings for part in layout.list_parts(folder) if (found := _settings_of(part))}
    if not all(earlier.values()):
        if not force:
            raise InputError(
                f"{folder} holds an unfinished dataset of other images or settings. Repeat the command that "
                "began it, or start again with --force (force=True)."
            )
        _remove_parts(folder)

    indices, size = (
        range(settings["count"]),
        max(1, min(_PART_IMAGES, _PART_PIXELS // prod(settings["shape"]))),
    )
    runs = [indices[start : start + size] for start in indices[::size]]
    parts = [layout.part_path(folder, run.start) for run in runs]
    missing = [at for at, part in enumerate(parts) if not earlier.get(part)]
    jobs = (source.run(runs[at]) for at in missing)
    labelled = run_jobs(partial(_label, settings, device), jobs, workers=workers, scheduler=scheduler)
    for done, (at, content) in enumerate(zip(missing, labelled, strict=True), len(parts) - len(missing) + 1):
        with _keeping_parts(folder):
            folder.mkdir(exist_ok=True)
            with atomic_path(parts[at], force=True) as temporary:
                temporary.write_bytes(content)
        progress("Labelling", done / len(parts))
    with _keeping_parts(folder):
        layout.join_parts(parts, folder / "joined.h5", settings)
    (folder / "joined.h5").replace(path)
    _remove_parts(folder)
    return Path(path)


def _label(settings: dict[str, Any], device: str, run: Generated | Packed) -> bytes:
    """One part's file."""
    images, names = run.unpack()
    options = {name: settings[name] for name in ("max_contrast", "tol")}
    responses = response_many(images, boundary="periodic", labels=(0, 1), device=device, **options)
    descriptors = np.array(list(map(Describer(), images))) if images.ndim == 3 else None
    return layout.encode_part(settings, images, names, [each.spectrum for each in responses], descriptors)


@contextmanager
def _keeping_parts(folder: Path) -> Iterator[None]:
    try:
        yield
    except PermissionError:
        raise
    except OSError as error:
        raise ComputationError(
            f"Writing to {folder} failed: {error}. The images labelled so far are kept there, and can be "
            "read. Make room, and repeat the command to carry on."
        ) from error


def _settings_of(path: PathLike) -> dict[str, Any] | None:
    with suppress(InputError), open_stored(path, layout.KIND, layout.VERSION) as file:
        return made_with(file)
    return None


def _remove_parts(folder: Path) -> None:
    for file in (*layout.list_parts(folder), *folder.glob(".kappafold-*"), folder / "joined.h5"):
        file.unlink(missing_ok=True)
    with suppress(OSError):
        folder.rmdir()
