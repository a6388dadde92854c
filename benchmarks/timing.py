"""Timing and tables that the benchmarks share."""

import subprocess
import tempfile
import time
from contextlib import contextmanager

RELEASE = "9184391"


def best_time(function, *, repeats=5, budget_s=10.0):
    """The shortest of several calls, in seconds, and what the last one returned."""
    times = []
    while len(times) < repeats and sum(times) < budget_s:
        start = time.perf_counter()
        outcome = function()
        times.append(time.perf_counter() - start)
    return min(times), outcome


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*cells):
    print()
    print_row(*cells)
    print("|" + "---|" * len(cells))


@contextmanager
def released_source():
    """A folder for PYTHONPATH that holds release 0.1."""
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", RELEASE, "src"])
        subprocess.run(["tar", "-xC", folder], input=archive, check=True)
        yield f"{folder}/src"
