"""The errors that kappafold raises on purpose. Each names the value, the requirement and the remedy."""

from importlib.util import find_spec


class KappafoldError(Exception):
    """Any failure that comes with a message for the user."""


class InputError(KappafoldError, ValueError):
    """The input cannot be used as it is. The command line exits with 2."""


class TooLargeError(InputError):
    """The input needs more memory than this process may take. Nothing has been allocated for it."""


class ComputationError(KappafoldError, RuntimeError):
    """A computation on valid input failed, for example by not converging. The command line exits with 1."""


def require_extra(extra: str, module: str, purpose: str) -> None:
    """Raise, with the install command, unless `module` from the optional `extra` is installed."""
    if find_spec(module) is None:
        raise InputError(
            f"{purpose} needs {module}, which is not installed. "
            f'In a clone of kappafold, run: pip install ".[{extra}]"'
        )
