"""Numba kernels: cached on disk, free of the GIL, and announced when they have to be compiled."""

import logging
from collections.abc import Callable
from typing import Any

import numba
from numba.core import event

# Reordering lets sums vectorise. Infinities and NaN keep their meaning, unlike under fastmath=True.
_REORDER = {"reassoc", "contract", "nsz"}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile `function` at its first call. Split its work over cores with `jobs.split`, not `prange`."""
    return numba.njit(cache=True, nogil=True, error_model="numpy", fastmath=_REORDER)(function)


def inlined(function: Callable[..., Any]) -> Any:
    """A helper that is pasted into the kernels that call it, so that their loops still vectorise."""
    return numba.njit(inline="always", error_model="numpy", fastmath=_REORDER)(function)


class _CompileNotice(event.Listener):
    """Logs once that kernels are compiling, since the pause would otherwise look like a hang."""

    announced = False

    def on_start(self, started: event.Event) -> None:
        if not self.announced and started.data["dispatcher"].py_func.__module__.startswith("kappafold"):
            self.announced = True
            logging.getLogger("kappafold").info("Compiling kernels for this machine; later runs skip this.")

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _CompileNotice())
