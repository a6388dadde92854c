"""Settings of the whole process, changed for a while and then put back, also when threads overlap."""

import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import lru_cache
from typing import Any


class Shared:
    """A context for any number of threads at once: the first to enter applies `change`, and the last undoes it.

    If each thread saved and restored the setting itself, the last to leave could restore another's change.
    """

    def __init__(self, change: Callable[[], AbstractContextManager[Any]]) -> None:
        self._change, self._undo = change, ExitStack()
        self._lock, self._holders = threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if self._holders == 0:
                self._undo.enter_context(self._change())
            self._holders += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._holders -= 1
            if self._holders == 0:
                self._undo.close()


no_warnings = Shared(lambda: warnings.catch_warnings(action="ignore"))
"""`with no_warnings:` silences a library that warns about harmless details of a user's file."""


@contextmanager
def one_blas_thread(*, openmp: bool = False) -> Iterator[None]:
    """Keep numpy's and scipy's matrix products from competing with our own threads. Any thread may call it.

    `openmp` also holds torch and scikit-learn to one thread, for the work that the calling thread gives them.
    """
    _, per_thread = _libraries(len(sys.modules))
    with (
        _one_thread_in_process,
        _one_thread([each for each in per_thread if openmp or each.user_api == "blas"]),
    ):
        yield


@lru_cache(maxsize=1)
def _libraries(modules: int) -> tuple[list[Any], list[Any]]:
    """The loaded libraries whose thread limit holds for the whole process, and those with one for each thread.

    The search takes milliseconds, so it is repeated only when the number of imported `modules` has changed.
    """
    from threadpoolctl import ThreadpoolController

    found = ThreadpoolController().lib_controllers
    per_thread = [
        each
        for each in found
        if each.internal_api in ("mkl", "openmp") or getattr(each, "threading_layer", None) == "openmp"
    ]
    return [each for each in found if each not in per_thread], per_thread


@contextmanager
def _one_thread(libraries: list[Any]) -> Iterator[None]:
    before = {library: library.num_threads for library in libraries}
    _set_threads(dict.fromkeys(libraries, 1))
    try:
        yield
    finally:
        _set_threads(before)


def _set_threads(limits: dict[Any, int]) -> None:
    from threadpoolctl import OpenBLASController

    # threadpoolctl lets only one thread set OpenBLAS's limit, and here another may have to put it back.
    OpenBLASController.clear_controlling_thread(force=True)
    for library, limit in limits.items():
        library.set_num_threads(limit)
    OpenBLASController.clear_controlling_thread(force=True)


_one_thread_in_process = Shared(lambda: _one_thread(_libraries(len(sys.modules))[0]))
