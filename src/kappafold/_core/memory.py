"""Refusing work that cannot fit, before anything is allocated."""

import psutil

from kappafold._core.errors import InputError


def available_bytes() -> int:
    """Memory that can be taken without swapping."""
    return int(psutil.virtual_memory().available)


def require_memory(needed_bytes: float, purpose: str, remedy: str) -> None:
    """Raise if `purpose` needs more memory than is free."""
    # Asking the system costs more than a small job does.
    if needed_bytes > 2**26 and needed_bytes > (free := available_bytes()):
        raise InputError(
            f"{purpose} needs about {needed_bytes / 1e9:,.1f} GB of memory, "
            f"and {free / 1e9:,.1f} GB is free. {remedy}"
        )
