"""A real Dask scheduler and real worker processes, on loopback only.

A test module gets the `cluster` fixture with `pytest_plugins = ["tests.cluster"]`.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

_LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


class Cluster:
    """`address` is the scheduler's. The processes start in an empty folder, so relative paths fail there."""

    def __init__(self, workers=2):
        self._folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        self._file = Path(self._folder.name, "scheduler.json")
        # The timeouts end processes that a killed test run leaves behind.
        self.scheduler = self._start("scheduler", "--port", "0", "--idle-timeout", "1800s")
        self.workers = [self._start_worker() for _ in range(workers)]
        try:
            self.address = self._wait_for_address()
            self._wait_for_workers()
        except BaseException:
            self.close()
            raise

    def kill_worker(self):
        """Kill a worker outright. Another takes its place after a few seconds."""
        worker = self.workers.pop(0)
        worker.kill()
        worker.wait()
        self.workers.append(self._start_worker())

    @contextmanager
    def client(self):
        from distributed import Client

        with Client(self.address, set_as_default=False) as client:
            yield client

    def close(self):
        for process in (*self.workers, self.scheduler):
            process.kill()
            process.wait()
        self._folder.cleanup()

    def _start_worker(self):
        return self._start(
            "worker", "--nthreads", "1", "--no-nanny", "--memory-limit", "0", "--death-timeout", "120"
        )

    def _start(self, role, *options):
        command = [sys.executable, "-m", f"distributed.cli.dask_{role}", "--scheduler-file", self._file]
        # An idle cluster should cost the other tests nothing.
        quiet = {
            "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
            "DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL": "1s",
        }
        return subprocess.Popen(
            [*command, *_LOOPBACK, *options],
            cwd=self._folder.name,
            env=os.environ | quiet,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )

    def _wait_for_address(self):
        while self.scheduler.poll() is None:
            try:
                return json.loads(self._file.read_text())["address"]
            except (FileNotFoundError, json.JSONDecodeError):
                time.sleep(0.05)
        raise RuntimeError("The Dask scheduler did not start.")

    def _wait_for_workers(self):
        if self.workers:
            with self.client() as client:
                client.wait_for_workers(len(self.workers), timeout=180)


@pytest.fixture(scope="session")
def cluster():
    """One scheduler with two one-thread workers, shared by every test of the run."""
    pytest.importorskip("distributed")
    with closing(Cluster()) as started:
        yield started
