"""The one store of finished work, from which an interrupted job carries on.

    with Store(f"{output}.partial", settings) as store:
        for path in paths:
            key = digest([path, file_state(path)])
            if key not in store:
                store[key] = work(path)
        write(output, (store[key] for ...))
        store.discard(output)

Small results are rows, as above. Large ones are files, which their own writers and readers handle:

    store.write("12.h5", lambda path: recording.save(path))
    recording = store.read("12.h5", load)
"""

import hashlib
import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from io import FileIO
from pathlib import Path
from typing import Any, Self, TypeVar

from kappafold import __version__
from kappafold._core.errors import ComputationError, InputError
from kappafold._core.files import PathLike, flush, replacing
from kappafold._core.tables import to_json

Entry = TypeVar("Entry")
_ROWS = "rows.jsonl"


def digest(value: Any) -> str:
    """Sixteen hexadecimal digits that stand for anything that `to_json` takes."""
    return hashlib.sha256(to_json(value).encode()).hexdigest()[:16]


def file_state(path: PathLike) -> list[Any]:
    """What changes when a file, or a file of a folder, is written again. It belongs in that input's key."""
    if Path(path).is_dir():
        return [[file.name, file_state(file)] for file in sorted(Path(path).glob("[!.]*")) if file.is_file()]
    about = Path(path).stat()
    return [about.st_size, about.st_mtime_ns]


class Store:
    """A folder of the results that were made with one set of `settings`. It is created by the first write.

    `settings` is all that decides the results, in any form that `to_json` takes. Entries from other settings
    or another release may share the folder, and are never seen. None is for numbered files that record their
    own settings, which the caller then checks.

    A kill loses nothing that was stored. A power cut may lose the last rows, and never yields a damaged entry.
    A full disk raises a `ComputationError`, and keeps what was stored before. Any number of threads and
    processes may write files. Rows are for one thread at a time, such as the one that has claimed the output.
    """

    def __init__(self, folder: PathLike, settings: Any) -> None:
        self.folder = Path(folder)
        self._prefix = "" if settings is None else f"{digest([__version__, settings])}-"
        self._log: FileIO | None = None

    def __contains__(self, key: str) -> bool:
        return key in self._rows

    def __getitem__(self, key: str) -> Any:
        """A row as JSON gives it back: with lists for tuples and arrays, and with every float exact."""
        start, length = self._rows[key]
        log = self._opened_log()
        log.seek(start)
        return json.loads(log.read(length))[1]

    def __setitem__(self, key: str, row: Any) -> None:
        """Append a row of JSON's types, NaN, infinities and numpy's values. It takes some microseconds."""
        # A row begins its own line, so one that was cut short harms no other.
        line = b"\n" + json.dumps([key, row], default=lambda value: value.tolist()).encode()
        rows, rest = self._rows, memoryview(line)
        with self._writing():
            log = self._opened_log()
            while rest:
                rest = rest[log.write(rest) :]
        rows[key] = log.tell() - len(line), len(line)

    def path(self, name: str) -> Path:
        """Where the file `name` lies, or will."""
        return self.folder / f"{self._prefix}{name}"

    def names(self, pattern: str) -> list[str]:
        """The sorted names of the stored files that match a pattern such as "*.h5"."""
        files = self.folder.glob(f"{self._prefix}{pattern}")
        return sorted(file.name.removeprefix(self._prefix) for file in files if not file.name.startswith("."))

    def write(self, name: str, save: Callable[[Path], object]) -> None:
        """Store the file that `save` writes to the path that it is given, which has `name`'s suffix."""
        with self._writing():
            self.folder.mkdir(parents=True, exist_ok=True)
            with replacing(self.path(name), durable=True) as temporary:
                save(temporary)

    def read(self, name: str, load: Callable[[Path], Entry]) -> Entry | None:
        """`load` of the stored file, or None if there is none or `load` refuses it with an `InputError`."""
        with suppress(InputError):
            return load(self.path(name)) if self.path(name).is_file() else None
        return None

    def discard(self, output: PathLike | None = None) -> None:
        """Remove the entries of all settings, once the finished `output` is safely on the disk.

        Other files stay, and the folder goes if it is then empty.
        """
        self.close()
        if not self.folder.is_dir():
            return
        if output is not None:
            flush(output)
        entries = "[0-9a-f]" * 16 + "-*" if self._prefix else "[0-9]*"
        for file in (*self.folder.glob(entries), *self.folder.glob(f".kappafold-*{entries}")):
            file.unlink()
        vars(self).pop("_rows", None)
        with suppress(OSError):
            self.folder.rmdir()

    def close(self) -> None:
        """Let go of the rows' file. A store that holds only files needs no closing."""
        if self._log:
            self._log.close()
            self._log = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @cached_property
    def _rows(self) -> dict[str, tuple[int, int]]:
        """Where each whole row starts in the file, and its length. The rows themselves stay on the disk."""
        rows, start = {}, 0
        with suppress(FileNotFoundError), self.path(_ROWS).open("rb") as log:
            for line in log:
                with suppress(ValueError, TypeError):
                    key, _ = json.loads(line)
                    rows[key] = start, len(line)
                start += len(line)
        return rows

    def _opened_log(self) -> FileIO:
        if self._log is None:
            self.folder.mkdir(parents=True, exist_ok=True)
            self._log = FileIO(self.path(_ROWS), "a+")
        return self._log

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except (PermissionError, FileExistsError, NotADirectoryError) as error:
            raise InputError(
                f"Finished work cannot be kept in {self.folder} ({error.strerror}). Choose another place."
            ) from error
        except OSError as error:
            raise ComputationError(
                f"Writing to {self.folder} failed: {os.strerror(error.errno) if error.errno else error}. What "
                "was finished is kept there. Make room, and repeat the command to carry on."
            ) from error
