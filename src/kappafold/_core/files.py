"""The one guard of output files: an output is never an input, has one writer, and appears whole or not at all.

Write every file through `atomic_path` (or `write_csv`, `write_stored`, `write_report`, which use it). A
function that works for long before it writes, or that knows its inputs, wraps the work in a claim:

    with claim(output, report, inputs=[dataset], force=force):
        ...
        add_inputs(files_that_the_dataset_names)
        ...
        with atomic_path(output, force=force) as temporary: ...

The command line does that for every command (`cli/guard.py`), so a reader only has to pass the files that it
finds by itself, in a folder or a sheet, to `add_inputs`. Claims nest, and they reach into `run_jobs`' threads.
"""

import errno
import glob
import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

from kappafold._core.errors import InputError

PathLike = str | os.PathLike[str]
_Identity = tuple[int, int]


@dataclass
class _Claim:
    outputs: list[Path] = field(default_factory=list)
    locks: ExitStack = field(default_factory=ExitStack)
    inputs: list[PathLike] = field(default_factory=list)
    _identities: dict[_Identity | None, PathLike] = field(default_factory=dict)
    _identified: int = 0

    def input_at(self, target: Path) -> PathLike | None:
        """The input that is the file `target`. A million inputs cost nothing unless an output exists."""
        if (identity := _identity(target)) is None:
            return None
        count = len(self.inputs)
        self._identities.update({_identity(path): path for path in self.inputs[self._identified : count]})
        self._identified = count
        return self._identities.get(identity)


_claims: ContextVar[tuple[_Claim, ...]] = ContextVar("claims", default=())


@contextmanager
def claim(*outputs: PathLike | None, inputs: Iterable[object] = (), force: bool) -> Iterator[None]:
    """Reserve `outputs` for this block, and keep everything that is written in it away from `inputs`.

    Raises an `InputError` at once if an output is an input (under any name), is another of `outputs`, is being
    written by another process or thread, or fails `check_writable`. None among the outputs is skipped, and so
    is any input that is no path. An output of an enclosing claim may be claimed again.
    """
    current = _Claim()
    token = _claims.set((*_claims.get(), current))
    try:
        with current.locks:
            add_inputs(inputs)
            for output in outputs:
                add_output(output, force=force)
            yield
    finally:
        _claims.reset(token)


def add_inputs(paths: Iterable[object]) -> None:
    """Tell the open claim of files that are about to be read. Outside a claim this does nothing.

    Raises an `InputError` if one of them is a claimed output. Items that are no paths are skipped.
    """
    if claims := _claims.get():
        claims[-1].inputs += [path for path in paths if isinstance(path, str | os.PathLike)]
        for output in (output for each in claims for output in each.outputs):
            _refuse_input(output)


def add_output(path: PathLike | None, *, force: bool) -> None:
    """Add an output that no option names, such as the .json beside a report, to the open claim."""
    if path is None:
        return
    *enclosing, current = _claims.get()
    target = check_writable(path, force=force)
    for other in current.outputs:
        if _same_name(target, other) or _same_file(target, other):
            raise InputError(f"Two outputs have the same name: {other} and {target}. Give each its own.")
    if not any(_same_name(target, other) for each in enclosing for other in each.outputs):
        current.locks.enter_context(_locked(target))
        # Another writer may have finished between the first check and the lock.
        check_writable(target, force=force)
    current.outputs.append(target)


def check_writable(path: PathLike, *, force: bool) -> Path:
    """Raise unless `path` may be written now. Unlike a claim, this reserves nothing."""
    target = Path(path)
    if target.exists():
        if not target.is_file():
            what = "a folder" if target.is_dir() else "a device or a pipe"
            raise InputError(f"{target} is {what}. Give the name of a file to write.")
        _refuse_input(target)
        if not force:
            raise InputError(
                f"{target} already exists. Choose another name, or replace it with --force (force=True)."
            )
    elif not target.parent.is_dir():
        raise InputError(f"The folder {target.parent} does not exist. Create it, or write elsewhere.")
    return target


@contextmanager
def atomic_path(path: PathLike, *, force: bool) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, which becomes `path` if the block succeeds.

    It respects claims and takes none, since a lock costs more than a small file does.
    """
    target = check_writable(path, force=force)
    with (
        claim(target, force=force) if _beside(target, "lock").exists() else nullcontext(),
        replacing(target, durable=force and target.exists(), force=force) as temporary,
    ):
        yield temporary


@contextmanager
def replacing(target: Path, *, durable: bool, force: bool = True) -> Iterator[Path]:
    """`atomic_path` without the guard. If `durable`, a power cut leaves the old file or the whole new one."""
    temporary = _beside(target, os.urandom(6).hex())
    try:
        with _naming(target):
            yield temporary
            if durable:
                flush(temporary)
            if not force:
                # Unlike renaming, linking fails if another writer was quicker. Some drives have no links.
                with suppress(OSError):
                    target.hardlink_to(temporary)
                    return
                check_writable(target, force=False)
            temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def flush(path: PathLike) -> None:
    """Wait until the file's contents are on the disk."""
    with Path(path).open("rb+") as file:
        os.fsync(file.fileno())


def _refuse_input(target: Path) -> None:
    for each in _claims.get():
        if (found := each.input_at(target)) is not None:
            alias = "" if Path(found) == target else f" (as {found})"
            raise InputError(f"{target} is an input{alias}, and would itself be lost. Write to another name.")


def _identity(path: PathLike) -> _Identity | None:
    """The same for all names of a file: links, `..`, and other letter case where the file system folds it."""
    try:
        about = Path(path).expanduser().stat()
    except (OSError, ValueError, RuntimeError):
        return None
    return about.st_dev, about.st_ino


def _same_file(one: Path, other: Path) -> bool:
    return (identity := _identity(one)) is not None and identity == _identity(other)


def _same_name(one: Path, locked: Path) -> bool:
    """Neither file need exist yet, so the file system is asked whether the two have one lock."""
    return one == locked or _same_file(_beside(one, "lock"), _beside(locked, "lock"))


def _beside(target: Path, tag: str) -> Path:
    """A hidden name that ends as `target` does, within the 255 bytes that file systems allow."""
    return target.with_name(f".kappafold-{tag}-{os.fsencode(target.name)[-200:].decode(errors='ignore')}")


@contextmanager
def _locked(target: Path) -> Iterator[None]:
    """The operating system frees the lock of a killed process, and the next writer removes what that one left."""
    from filelock import FileLock, Timeout

    file = _beside(target, "lock")
    lock, abandoned = FileLock(file, timeout=0), file.exists()
    with _naming(target):
        try:
            lock.acquire()
        except Timeout:
            raise InputError(
                f"{target} is being written by another command. Wait for that, or choose another name."
            ) from None
        except OSError as error:
            # Some network drives have no locks. Files still appear whole there.
            if error.errno not in (errno.ENOLCK, errno.ENOTSUP):
                raise
    try:
        if abandoned:
            for temporary in target.parent.glob(glob.escape(file.name).replace("lock", "[0-9a-f]" * 12, 1)):
                temporary.unlink(missing_ok=True)
        yield
    finally:
        # Before the release, so that the file is never taken from its next holder. Windows refuses, and
        # there filelock removes it.
        with suppress(OSError):
            file.unlink()
        lock.release()


@contextmanager
def _naming(target: Path) -> Iterator[None]:
    """Put the user's name for the file into errors that have none, or only a temporary one."""
    try:
        yield
    except OSError as error:
        if error.filename is not None and ".kappafold-" not in str(error.filename):
            raise
        if error.errno is None:
            raise OSError(f"Writing {target} failed: {error}") from error
        raise OSError(error.errno, os.strerror(error.errno), str(target)) from error
