"""Memory for middling fields, on huge pages that are used again. To get it anew can take a third of such a solve."""

import math
import weakref
from collections import deque
from itertools import cycle

import numpy as np

_HUGE_PAGE = 2**21

REUSED_BYTES = range(_HUGE_PAGE // 4, 2 * _HUGE_PAGE - 2**16)
"""For larger arrays numpy asks for huge pages itself."""

_spare_blocks: deque[np.ndarray] = deque(maxlen=16)
_staggers = cycle(range(0, 2**16, 69 * 64))
"""So that fields do not share their place in the cache."""


def empty(shape: tuple[int, ...], dtype: type[np.generic]) -> np.ndarray:
    """As `np.empty`. An array of `REUSED_BYTES` begins at a cache line."""
    count = int(math.prod(shape))
    if count * np.dtype(dtype).itemsize not in REUSED_BYTES:
        return np.empty(shape, dtype)
    try:
        block = _spare_blocks.pop()
    except IndexError:
        block = np.empty(3 * _HUGE_PAGE, np.uint8)
    # Every view of `own` keeps it alive, as its base is no array.
    own = np.frombuffer(block.data, dtype, count, -block.ctypes.data % _HUGE_PAGE + next(_staggers))
    weakref.finalize(own, _spare_blocks.append, block)
    return own.reshape(shape)
