"""Running many jobs, on this machine's cores or on a Dask cluster."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextvars import copy_context
from functools import cache
from itertools import pairwise
from typing import Any, TypeVar

from kappafold._core.errors import InputError

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

Scheduler = Any
"""None for this machine, or a Dask scheduler's address, or a `distributed.Client`."""

_job = threading.local()


class Cancelled(BaseException):
    """Ends a job whose caller has gone, as after Ctrl-C."""


def cores() -> int:
    """The cores that the calling code may use: all of them, or its share inside a job."""
    return getattr(_job, "cores", None) or _machine_cores()


def stop_if_cancelled() -> None:
    """Long jobs call this between steps, because only the main thread hears Ctrl-C."""
    if any(flag.is_set() for flag in getattr(_job, "cancelled", ())):
        raise Cancelled


def run_jobs(
    function: Callable[[Item], Outcome],
    items: Iterable[Item],
    *,
    workers: int | None = None,
    scheduler: Scheduler = None,
) -> Iterator[Outcome]:
    """Yield `function(item)` in the order of `items`, with a bounded number in flight.

    Local jobs are threads, so `function` should spend its time in kernels or array libraries. For a cluster,
    it and the items must pickle, and must not name files that only this machine has.
    """
    if workers is not None and workers < 1:
        raise InputError(f"workers is {workers}, and must be at least 1.")
    if scheduler is not None:
        from kappafold._core.cluster import run_on_cluster

        yield from run_on_cluster(function, items, scheduler)
        return
    workers = workers or cores()
    if workers == 1:
        yield from map(function, items)
        return
    cancelled = threading.Event()
    setup = (max(1, cores() // workers), (*getattr(_job, "cancelled", ()), cancelled))
    pool = ThreadPoolExecutor(workers, initializer=enter_job, initargs=setup)
    try:
        yield from in_order(
            lambda item: pool.submit(copy_context().run, function, item), items, lambda: 2 * workers
        )
    finally:
        cancelled.set()
        pool.shutdown(cancel_futures=True)


def enter_job(share: int, cancelled: tuple[threading.Event, ...] = ()) -> None:
    """Give the calling thread `share` cores, and the flags that cancel it."""
    _job.cores, _job.cancelled = share, cancelled


def in_order(
    submit: Callable[[Item], Any], items: Iterable[Item], window: Callable[[], int]
) -> Iterator[Any]:
    """Yield the results of the futures that `submit` makes, with at most `window()` of them pending."""
    pending: deque[Any] = deque()
    for item in items:
        pending.append(submit(item))
        while len(pending) >= window():
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


def split(function: Callable[[int, int], object], count: int, parts: int | None = None) -> None:
    """Run `function(start, stop)` over `range(count)`, cut into a piece for each core.

    It costs some 50 microseconds, and is meant for short steps that don't split again.
    """
    parts = max(1, min(count, parts or cores()))
    if parts == 1:
        function(0, count)
        return
    first, *others = pairwise(count * part // parts for part in range(parts + 1))
    futures: list[Future[object]] = [_helpers(os.getpid()).submit(function, *piece) for piece in others]
    try:
        function(*first)
    finally:
        wait(futures)
    for future in futures:
        future.result()


@cache
def _helpers(process: int) -> ThreadPoolExecutor:
    """One pool for each process, since threads don't survive a fork."""
    return ThreadPoolExecutor(_machine_cores())


@cache
def _machine_cores() -> int:
    if threads := os.environ.get("KAPPAFOLD_THREADS"):
        if not threads.isdecimal() or int(threads) < 1:
            raise InputError(f"KAPPAFOLD_THREADS is {threads!r}, and must be a whole number from 1 up.")
        return int(threads)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
