"""Effective conductivity from pictures of materials (`micro`) and sensing with vibrating sheets (`origami`)."""

from kappafold._core.display import to_frame
from kappafold._core.errors import ComputationError, InputError, KappafoldError, TooLargeError

__all__ = ["ComputationError", "InputError", "KappafoldError", "TooLargeError", "to_frame"]
__version__ = "0.1.0"
