"""Settings of the whole process, changed for a while and then put back, also when threads overlap."""

import sys
import threading
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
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


@lru_cache(maxsize=1)
def _blas_libraries(modules: int) -> Any:
    """The search takes milliseconds, and is repeated only when an import may have loaded another library."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


one_blas_thread = Shared(lambda: _blas_libraries(len(sys.modules)).limit(limits=1))
"""`with one_blas_thread:` keeps numpy's and scipy's matrix products from competing with our own threads."""

no_warnings = Shared(lambda: warnings.catch_warnings(action="ignore"))
"""`with no_warnings:` silences a library that warns about harmless details of a user's file."""
