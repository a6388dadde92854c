"""Silencing a library's warnings without changing the caller's warning filters."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

_turn = threading.RLock()


@contextmanager
def without_warnings() -> Iterator[None]:
    """Ignore warnings in the block. Threads take turns, since overlapping ones would restore each other's filters.

    pandas swaps the filters too, so even a call that gives no warning belongs in such a block.
    """
    with _turn, warnings.catch_warnings(action="ignore"):
        yield
