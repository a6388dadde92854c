"""Where the library says what a user should know. The command line prints it, and a program may listen."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

notices = logging.getLogger("kappafold")


@contextmanager
def unprinted(*loggers: str) -> Iterator[None]:
    """Keep Python from printing other libraries' log records. A program's own handlers still get them."""
    handler = logging.NullHandler()
    for name in loggers:
        logging.getLogger(name).addHandler(handler)
    try:
        yield
    finally:
        for name in loggers:
            logging.getLogger(name).removeHandler(handler)
