"""Running jobs on a Dask cluster. Functions and items travel by value, so workers need no shared disk."""

import asyncio
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import cloudpickle
import dask
from distributed import Client, KilledWorker
from distributed.comm import connect
from distributed.security import Security

from kappafold import __version__
from kappafold._core.errors import ComputationError, InputError
from kappafold._core.notices import notices
from kappafold._core.process import Shared, one_blas_thread

_CONNECT_S = 4
_RECOUNT_S = 2
_TASKS_PER_THREAD = 3
_FLIGHT_BYTES = 2**31
_LOST = "The Dask scheduler went away, or cancelled the work. Check it, and run again."
# Dask advises scattering large items, but scattered data is lost with the worker that holds it.
_large_items = Shared(lambda: dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}))


@contextmanager
def cluster_executor(scheduler: Any) -> Iterator[tuple[Callable[..., Future[Any]], Callable[[], int]]]:
    """Yield a function like `Executor.submit`, and one that says how many tasks should be in flight."""
    with _connected(scheduler) as client:
        executor, task_bytes = client.get_executor(pure=False), 1

        def submit(*call: Any) -> Future[Any]:
            nonlocal task_bytes
            # As bytes, because Dask would look inside tuples and lists for tasks of its own.
            job = cloudpickle.dumps(call)
            task_bytes = len(job)
            if client.status != "running":
                raise ComputationError(_LOST)
            with _large_items:
                return executor.submit(_run_job, __version__, job)

        @lru_cache(maxsize=1)
        def threads(period: int) -> int:
            try:
                return sum(client.nthreads().values())
            except OSError as error:
                raise ComputationError(_LOST) from error

        def window() -> int:
            tasks = _TASKS_PER_THREAD * threads(time.monotonic() // _RECOUNT_S)
            return max(2, min(tasks, _FLIGHT_BYTES // task_bytes))

        if not threads(time.monotonic() // _RECOUNT_S):
            notices.warning("The cluster has no workers yet. Waiting for one.")
        try:
            yield submit, window
        except KilledWorker as error:
            raise ComputationError(
                "One job ended every worker that tried it, which usually means that it ran out of memory. "
                "Give each worker more memory or fewer threads."
            ) from error
        except CancelledError as error:
            raise ComputationError(_LOST) from error
        finally:
            if client.status == "running":
                executor.shutdown(wait=False)


def _run_job(version: str, job: bytes) -> Any:
    """Runs on a worker's thread, which stands for one core."""
    if version != __version__:
        raise InputError(
            f"A worker has kappafold {__version__}, and this machine has {version}. Install one version on both."
        )
    function, *arguments = cloudpickle.loads(job)
    with one_blas_thread(openmp=True):
        return function(*arguments)


@contextmanager
def _connected(scheduler: Any) -> Iterator[Client]:
    """The caller's own client, left open, or a new one."""
    if isinstance(scheduler, Client):
        yield scheduler
        return
    if isinstance(scheduler, str) and not scheduler.strip():
        raise InputError("The scheduler's address is empty. Give one such as tcp://127.0.0.1:8786.")
    try:
        if isinstance(scheduler, str):
            # A notebook's thread already runs an event loop, so the probe gets its own.
            with ThreadPoolExecutor(1) as thread:
                thread.submit(asyncio.run, _probe(scheduler)).result()
        client = Client(scheduler, timeout=_CONNECT_S, set_as_default=False)
    except (OSError, ValueError, TypeError, AssertionError) as error:
        raise InputError(
            f"No Dask scheduler answered at {scheduler!r} within {_CONNECT_S} s. "
            "Give the address that `dask scheduler` prints, such as tcp://127.0.0.1:8786."
        ) from error
    with client:
        yield client


async def _probe(address: str) -> None:
    """Dask's own timeout misses a port that accepts and then says nothing, as its dashboard's does."""
    credentials = Security().get_connection_args("client")
    channel = await asyncio.wait_for(connect(address, **credentials), _CONNECT_S)
    await channel.close()
