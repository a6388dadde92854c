"""Writing a file so that a failure never leaves half of it, nor harms the one that was there."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from kappafold._core.errors import InputError

PathLike = str | os.PathLike[str]


def check_writable(path: PathLike, *, force: bool) -> Path:
    """Raise unless `path` may be written. Call it before long work, so that the work isn't wasted."""
    target = Path(path)
    if target.is_dir():
        raise InputError(f"{target} is a folder. Give the name of a file to write.")
    if target.exists() and not force:
        raise InputError(
            f"{target} already exists. Choose another name, or replace it with --force (force=True)."
        )
    if not target.parent.is_dir():
        raise InputError(f"The folder {target.parent} does not exist. Create it, or write elsewhere.")
    return target


@contextmanager
def atomic_path(path: PathLike, *, force: bool) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, which becomes `path` if the block succeeds."""
    target = check_writable(path, force=force)
    temporary = target.with_name(f".kappafold-{uuid.uuid4().hex[:12]}{target.suffix}")
    try:
        yield temporary
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)
