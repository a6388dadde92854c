"""Every command and public function at three sizes: `python -m benchmarks.everything [WORD ...]`.

A command runs in a new process, and its figures include start-up. A function runs warm in this one, and its memory
is what it adds. Inputs are made from seeds that nothing was tuned on. Memory is read from /proc, so it needs Linux.
"""

import ctypes
import gc
import re
import subprocess
import sys
import tempfile
import time
import warnings
from contextlib import chdir
from pathlib import Path

from benchmarks.everything_cases import COMMANDS, FUNCTIONS
from benchmarks.timing import print_header, print_row

_CHILD = """
import atexit, pathlib
atexit.register(lambda: pathlib.Path("status").write_text(pathlib.Path("/proc/self/status").read_text()))
from kappafold.cli import main
main()
"""


def megabytes(key, status="/proc/self/status"):
    return int(re.search(rf"{key}:\s*(\d+)", Path(status).read_text())[1]) / 1024


def run_command(line):
    start = time.perf_counter()
    finished = subprocess.run([sys.executable, "-c", _CHILD, *line.split()], capture_output=True, text=True)
    if finished.returncode:
        sys.exit(f"kappafold {line[:200]}\n{finished.stderr}")
    return time.perf_counter() - start, megabytes("VmHWM", "status")


def run_function(call):
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)  # or memory freed earlier would be reused unseen
    Path("/proc/self/clear_refs").write_text("5")  # forgets the earlier peak
    before, start = megabytes("VmRSS"), time.perf_counter()
    call()
    return time.perf_counter() - start, max(0, megabytes("VmHWM") - before)


def table(title, cases, run, words):
    print_header(title, "Size", "Small", "Usual", "Ten times", "Growth of time")
    for name, unit, sizes, make in cases:
        if any(word in name for word in words):
            run(make(sizes[0]))
            found = [run(make(size)) for size in sizes]
            cells = [f"{seconds:.3g} s, {peak:.0f} MB" for seconds, peak in found]
            rest = [*cells, f"{found[2][0] / found[1][0]:.1f}x"] if len(found) == 3 else [*cells, "", "", ""]
            print_row(name, f"{', '.join(map(str, sizes))} {unit}", *rest)


def main():
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        table("Command", COMMANDS, run_command, sys.argv[1:] or [""])
        table("Function", FUNCTIONS, run_function, sys.argv[1:] or [""])


if __name__ == "__main__":
    main()
