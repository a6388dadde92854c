import itertools
import os
import socket
import sys
import time

import numpy as np
import psutil
import pytest

from kappafold import ComputationError, InputError
from kappafold._core.jobs import cores, run_jobs

pytest_plugins = ["tests.cluster"]
pytest.importorskip("distributed")
remote = pytest.importorskip("kappafold._core.cluster")


def test_results_equal_a_local_run_in_order(cluster):
    def job(seed):
        return np.random.default_rng(seed).random(3).tolist()

    assert list(run_jobs(job, range(60), scheduler=cluster.address)) == list(run_jobs(job, range(60)))


def test_a_callers_client_is_used_and_left_open(cluster):
    with cluster.client() as client:
        processes = set(run_jobs(lambda _: os.getpid(), range(8), scheduler=client))
        assert client.status == "running"
    assert processes and processes <= {worker.pid for worker in cluster.workers}


def test_items_that_look_like_dask_tasks_stay_data(cluster):
    items = [(len, "abc"), {"a": (sum, [1, 2])}]
    assert list(run_jobs(lambda item: item, items, scheduler=cluster.address)) == items


def test_a_job_has_one_thread_and_leaves_the_workers_limits_alone(cluster):
    def limits():
        import threadpoolctl

        return {pool["num_threads"] for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "blas"}

    def allow_two():
        import numpy  # noqa: F401
        import threadpoolctl

        threadpoolctl.threadpool_limits(2)

    with cluster.client() as client:
        client.run(allow_two)
        assert list(run_jobs(lambda _: (cores(), limits()), range(8), scheduler=client)) == [(1, {1})] * 8
        assert list(client.run(limits).values()) == [{2}, {2}]


@pytest.mark.parametrize(("room", "ahead"), [(2**31, 3 * 2), (3 * 2**20, 2)])
def test_work_in_flight_is_bounded_by_threads_and_by_bytes(cluster, monkeypatch, room, ahead):
    monkeypatch.setattr(remote, "_FLIGHT_BYTES", room)
    taken = itertools.count()
    results = run_jobs(len, (bytes(2**20) for _ in taken), scheduler=cluster.address)
    assert list(itertools.islice(results, 20)) == [2**20] * 20
    results.close()
    assert next(taken) == 20 + ahead - 1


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


@pytest.mark.parametrize("more_items", [True, False])
def test_waiting_for_workers_is_announced_and_a_lost_scheduler_is_an_error(
    cluster, caplog, monkeypatch, more_items
):
    monkeypatch.setattr(remote, "_CONNECT_S", 2)
    empty = type(cluster)(workers=0)

    def items():
        yield 1
        empty.close()
        yield from [2] * more_items

    try:
        with pytest.raises(ComputationError, match="scheduler went away"):
            list(run_jobs(abs, items(), scheduler=empty.address))
    finally:
        empty.close()
    assert "no workers yet" in caplog.text
