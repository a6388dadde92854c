"""Running jobs on a Dask cluster. Functions and items travel by value, so workers need no shared disk."""

import asyncio
import logging
import pickle
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from threadpoolctl import threadpool_limits

from kappafold import __version__
from kappafold._core.errors import ComputationError, InputError, require_extra
from kappafold._core.jobs import Item, Outcome, Scheduler, enter_job, in_order

_CONNECT_S = 4
_RECOUNT_S = 2.0
_TASKS_PER_THREAD = 3
_TASK_S = 0.3
# The scheduler and this process handle tasks one at a time, so more threads need longer tasks.
_TASK_S_PER_THREAD = 0.01
_TASK_BYTES = 2**23
_FLIGHT_BYTES = 2**31
_LOST = "The Dask scheduler went away, or cancelled the work. Check it, and run again."


@dataclass(frozen=True)
class _Finished:
    """A task's pickled outcomes, up to the first item that raised."""

    outcomes: list[bytes]
    error: Exception | None
    seconds: float


def run_on_cluster(
    function: Callable[[Item], Outcome], items: Iterable[Item], scheduler: Scheduler
) -> Iterator[Outcome]:
    """Yield `function(item)` in the order of `items`. Quick items are sent several to a task."""
    require_extra("cluster", "distributed", "Running on a cluster")
    from distributed import KilledWorker

    with _connected(scheduler) as client:
        feeder = _Feeder(client, function)
        try:
            for finished in in_order(feeder.submit, feeder.batches(items), feeder.window):
                feeder.learn(finished)
                yield from map(pickle.loads, finished.outcomes)
                if finished.error:
                    raise finished.error
        except KilledWorker as error:
            raise ComputationError(
                "One job ended every worker that tried it, which usually means that it ran out of memory. "
                "Give each worker more memory or fewer threads."
            ) from error
        except CancelledError as error:
            raise ComputationError(_LOST) from error


class _Feeder:
    """Sizes tasks and the number in flight from the cluster's threads and the cost of earlier items."""

    def __init__(self, client: Any, function: Callable[[Any], Any]) -> None:
        self.client, self.function = client, _pickled(function)
        self.batch_size, self.task_bytes = 1, 1
        self.threads, self.counted_at = -1, -_RECOUNT_S

    def batches(self, items: Iterable[Any]) -> Iterator[list[bytes]]:
        batch, size = [], 0
        for item in items:
            batch.append(_pickled(item))
            size += len(batch[-1])
            if len(batch) >= self.batch_size or size >= _TASK_BYTES:
                yield batch
                batch, size = [], 0
        if batch:
            yield batch

    def submit(self, batch: list[bytes]) -> Any:
        import dask

        if self.client.status != "running":
            raise ComputationError(_LOST)
        self.task_bytes = len(self.function) + sum(map(len, batch))
        # Dask advises scattering large items, but scattered data is lost with the worker that holds it.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}):
            return self.client.submit(_run_batch, __version__, self.function, batch, pure=False)

    def window(self) -> int:
        if time.monotonic() > self.counted_at + _RECOUNT_S:
            try:
                threads = sum(self.client.nthreads().values())
            except OSError as error:
                raise ComputationError(_LOST) from error
            if threads == 0 and self.threads != 0:
                logging.getLogger("kappafold").warning("The cluster has no workers yet. Waiting for one.")
            self.threads, self.counted_at = threads, time.monotonic()
        return max(2, min(_TASKS_PER_THREAD * self.threads, _FLIGHT_BYTES // self.task_bytes))

    def learn(self, finished: _Finished) -> None:
        target_s = max(_TASK_S, _TASK_S_PER_THREAD * self.threads)
        room = min(
            target_s / max(finished.seconds, 1e-6), _TASK_BYTES / max(1, sum(map(len, finished.outcomes)))
        )
        # Growth is gradual, so that a few quick items at the start don't put all the rest in one task.
        self.batch_size = max(1, int(len(finished.outcomes) * min(room, 4)))


def _run_batch(version: str, function: bytes, items: list[bytes]) -> _Finished:
    """Runs on a worker's thread, which stands for one core."""
    enter_job(1)
    threadpool_limits(1)
    start, outcomes = time.perf_counter(), []
    try:
        if version != __version__:
            raise InputError(
                f"A worker has kappafold {__version__}, and this machine has {version}. "
                "Install one version on both."
            )
        run = pickle.loads(function)
        for item in items:
            outcomes.append(_pickled(run(pickle.loads(item))))
    except Exception as error:
        return _Finished(outcomes, error, 0.0)
    return _Finished(outcomes, None, time.perf_counter() - start)


def _pickled(value: Any) -> bytes:
    import cloudpickle

    return cloudpickle.dumps(value)


@contextmanager
def _connected(scheduler: Scheduler) -> Iterator[Any]:
    """The caller's own client, left open, or a new one."""
    from distributed import Client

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
    from distributed.comm import connect
    from distributed.security import Security

    credentials = Security().get_connection_args("client")
    channel = await asyncio.wait_for(connect(address, **credentials), _CONNECT_S)
    await channel.close()
