"""The caller's process is left as it was found."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from kappafold._core.process import one_blas_thread


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_a_setting_holds_until_the_last_thread_leaves():
    entered, left = threading.Event(), threading.Event()

    def outlast():
        with one_blas_thread():
            entered.set()
            left.wait()
            return blas_threads()

    np.eye(2) @ np.eye(2)
    with threadpool_limits(2), ThreadPoolExecutor(1) as other:
        with one_blas_thread():
            seen = other.submit(outlast)
            entered.wait()
        left.set()
        assert seen.result() == {1}
        assert blas_threads() == {2}


def run_script(script, folder, **environment):
    done = subprocess.run(
        [sys.executable, "-c", script],
        cwd=folder,
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done


def test_commands_and_calls_change_no_setting_of_the_process(tmp_path):
    pytest.importorskip("torch")
    script = """
import atexit, contextlib, gc, logging, os, random, signal, sys, warnings
from concurrent.futures import ThreadPoolExecutor
import numba, numpy as np, threadpoolctl, torch
from kappafold import micro
from kappafold.cli import main

def command(line):
    try:
        main(line.split())
    except SystemExit as ended:
        assert not ended.code

def work(name):
    command(f"micro dataset -n 20 --shape 16,16 -o {name}.h5")
    command(f"micro train {name}.h5 --steps 3 -o {name}-model.h5")
    return micro.load_model(f"{name}-model.h5").network.state_dict()

def state():
    log = logging.getLogger("kappafold")
    return dict(
        gc=gc.get_threshold(), frozen=gc.get_freeze_count(), atexit=atexit._ncallbacks(),
        signals=[signal.getsignal(each) for each in (signal.SIGINT, signal.SIGTERM)],
        logging=(log.level, log.handlers[:], logging.root.level, logging.root.handlers[:]),
        warnings=warnings.filters[:], path=sys.path[:], environment=dict(os.environ), folder=os.getcwd(),
        listeners={kind: found[:] for kind, found in numba.core.event._registered.items() if found},
        threads=([pool["num_threads"] for pool in threadpoolctl.threadpool_info()], torch.get_num_threads()),
        random=(random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()),
    )

untouched = state()
alone = work("first")
# The libraries that were imported meanwhile have added filters, hooks and thread pools of their own.
before = state()
changed = {name for name in before if before[name] != untouched[name]}
assert changed <= {"atexit", "warnings", "threads", "environment"}, changed
with ThreadPoolExecutor(3) as pool:
    for weights in pool.map(work, "abc"):
        assert all(map(torch.equal, weights.values(), alone.values()))
assert not (changed := [name for name, now in state().items() if now != before[name]]), changed
"""
    run_script(script, tmp_path, OMP_NUM_THREADS="2", OPENBLAS_NUM_THREADS="2", OMP_WAIT_POLICY="passive")


def test_kernels_run_where_no_cache_folder_can_be_written(tmp_path):
    (tmp_path / "kernels.py").write_text(
        "from kappafold._core.compiled import kernel\n@kernel\ndef twice(x):\n    return 2 * x\n"
    )
    # Files in the folders' places stop root too.
    (blocked := tmp_path / "__pycache__").touch()
    script = "import logging; logging.basicConfig(level='INFO'); import kernels; print(kernels.twice(4))"
    places = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(blocked / "cache"))
    done = run_script(script, tmp_path, **places)
    assert done.stdout == "8\n" and "NUMBA_CACHE_DIR" in done.stderr
    blocked.unlink()
    assert ["Compiling" in run_script(script, tmp_path, **places).stderr for _ in range(2)] == [True, False]
