"""The caller's process is left as it was found."""

import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from threadpoolctl import threadpool_info, threadpool_limits

from kappafold._core.process import no_warnings, one_blas_thread


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_a_setting_holds_until_the_last_thread_leaves():
    entered, left = threading.Event(), threading.Event()

    def outlast():
        with one_blas_thread(), no_warnings:
            entered.set()
            left.wait()
            return blas_threads(), warnings.filters[0][0]

    np.eye(2) @ np.eye(2)
    with threadpool_limits(2), ThreadPoolExecutor(1) as other:
        filters = list(warnings.filters)
        with one_blas_thread(), no_warnings:
            seen = other.submit(outlast)
            entered.wait()
        left.set()
        assert seen.result() == ({1}, "ignore")
        assert (blas_threads(), warnings.filters) == ({2}, filters)
