import itertools
import os
import socket
import sys
import time

import numpy as np
import psutil
import pytest

from kappafold import ComputationError, InputError
from kappafold._core import cluster as remote
from kappafold._core.jobs import cores, run_jobs

pytest_plugins = ["tests.cluster"]
pytest.importorskip("distributed")


def test_results_equal_a_local_run_in_order(cluster):
    def job(seed):
        return np.random.default_rng(seed).random(3).tolist()

    assert list(run_jobs(job, range(300), scheduler=cluster.address)) == list(run_jobs(job, range(300)))


def test_a_callers_client_is_used_and_left_open(cluster):
    with cluster.client() as client:
        processes = set(run_jobs(lambda _: os.getpid(), range(8), scheduler=client))
        assert client.status == "running"
    assert processes and processes <= {worker.pid for worker in cluster.workers}


def test_items_that_look_like_dask_tasks_stay_data(cluster):
    items = [(len, "abc"), {"a": (sum, [1, 2])}]
    assert list(run_jobs(lambda item: item, items, scheduler=cluster.address)) == items


def test_a_job_has_one_thread(cluster):
    def threads(_):
        import numpy  # noqa: F401
        import threadpoolctl

        return cores(), {pool["num_threads"] for pool in threadpoolctl.threadpool_info()}

    assert list(run_jobs(threads, range(4), scheduler=cluster.address)) == [(1, {1})] * 4


def test_work_in_flight_is_bounded(cluster):
    taken = itertools.count()
    megabytes = (bytes(2**20) for _ in taken)
    results = run_jobs(len, megabytes, scheduler=cluster.address)
    assert list(itertools.islice(results, 100)) == [2**20] * 100
    results.close()
    # Three tasks for each of two threads, and eight megabytes to a task.
    assert next(taken) <= 100 + 3 * 2 * 8


def test_an_error_arrives_after_the_results_before_it(cluster):
    def job(number):
        if number == 70:
            raise InputError("seventy")
        return number

    results = []
    with pytest.raises(InputError, match="seventy"):
        results.extend(run_jobs(job, range(100), scheduler=cluster.address))
    assert results == list(range(70))


def test_a_killed_worker_loses_nothing(cluster):
    results = []
    for result in run_jobs(lambda n: time.sleep(0.02) or n * n, range(40), scheduler=cluster.address):
        results.append(result)
        if len(results) == 3:
            cluster.kill_worker()
    assert results == [n * n for n in range(40)]


def test_workers_of_another_version_are_refused(cluster, monkeypatch):
    monkeypatch.setattr(remote, "__version__", "99.0")
    with pytest.raises(InputError, match=r"this machine has 99\.0"):
        list(run_jobs(abs, [1], scheduler=cluster.address))


@pytest.mark.skipif(sys.platform != "linux", reason="listing a process's sockets needs no rights on Linux")
def test_the_cluster_listens_on_loopback_only(cluster):
    processes = [psutil.Process(process.pid) for process in (cluster.scheduler, *cluster.workers)]
    listening = {c.laddr.ip for p in processes for c in p.net_connections() if c.status == psutil.CONN_LISTEN}
    assert listening == {"127.0.0.1"}


@pytest.mark.parametrize("listens", [False, True])
def test_a_scheduler_that_does_not_answer(listens, monkeypatch):
    monkeypatch.setattr(remote, "_CONNECT_S", 0.3)
    with socket.socket() as mute:
        mute.bind(("127.0.0.1", 0))
        if listens:
            mute.listen()
        with pytest.raises(InputError, match="No Dask scheduler answered"):
            list(run_jobs(abs, [1], scheduler=f"tcp://127.0.0.1:{mute.getsockname()[1]}"))


def test_a_blank_address_starts_and_contacts_nothing():
    with pytest.raises(InputError, match="address is empty"):
        list(run_jobs(abs, [1], scheduler=" "))


def test_waiting_for_workers_is_announced_and_a_lost_scheduler_is_an_error(cluster, caplog, monkeypatch):
    monkeypatch.setattr(remote, "_CONNECT_S", 2)
    empty = type(cluster)(workers=0)

    def items():
        yield 1
        empty.close()
        yield 2

    try:
        with pytest.raises(ComputationError, match="scheduler went away"):
            list(run_jobs(abs, items(), scheduler=empty.address))
    finally:
        empty.close()
    assert "no workers yet" in caplog.text
