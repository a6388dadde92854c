"""Numba kernels: cached on disk, free of the GIL, and announced when they have to be compiled."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

import numba
from numba.core.compiler import Compiler

from kappafold._core.notices import notices

# Reordering lets sums vectorise. Infinities and NaN keep their meaning, unlike under fastmath=True.
_REORDER = {"reassoc", "contract", "nsz"}


def kernel(function: Callable[..., Any], *, nogil: bool = True, reorder: bool = True) -> Any:
    """Compile `function` at its first call. Split its work over cores with `jobs.split`, not `prange`."""
    compiled: Any = numba.njit(
        function,
        nogil=nogil,
        error_model="numpy",
        fastmath=_REORDER if reorder else {"contract"},
        pipeline_class=_Announced,
    )
    # numba raises this if no folder for its cache can be written. Then every run compiles.
    with suppress(RuntimeError):
        compiled.enable_caching()
    return compiled


def ordered(function: Callable[..., Any]) -> Any:
    """A kernel whose sums keep their order, as where large values must first cancel in differences."""
    return kernel(function, reorder=False)


def brief(function: Callable[..., Any]) -> Any:
    """A kernel of a microsecond or so. It keeps the GIL, since getting that back can take far longer."""
    return kernel(function, nogil=False)


def inlined(function: Callable[..., Any]) -> Any:
    """A helper that is pasted into the kernels that call it, so that their loops still vectorise."""
    return numba.njit(inline="always", error_model="numpy", fastmath=_REORDER)(function)


class _Announced(Compiler):
    """numba's usual compiler, with a notice, since the pause would otherwise look like a hang."""

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        _announce_once()
        return super().compile_extra(function)


@cache
def _announce_once() -> None:
    notices.info(
        "Compiling kernels for this machine. If every run does, set NUMBA_CACHE_DIR to a writable folder."
    )
