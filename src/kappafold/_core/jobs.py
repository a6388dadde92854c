"""Running many jobs, on this machine's cores or on a Dask cluster."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextvars import ContextVar, copy_context
from functools import cache, partial
from itertools import pairwise
from typing import Any, TypeVar

from kappafold._core.errors import InputError, require_extra

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

Scheduler = Any
"""None for this machine, or a Dask scheduler's address, or a `distributed.Client`."""

_share: ContextVar[int | None] = ContextVar("share", default=None)
_cancellations: ContextVar[tuple[threading.Event, ...]] = ContextVar("cancellations", default=())


class Cancelled(BaseException):
    """Ends a job whose caller has gone, as after Ctrl-C."""


def cores() -> int:
    """The cores that the calling code may use: all of them, or its share inside a job."""
    return _share.get() or _machine_cores()


def stop_if_cancelled() -> None:
    """Long jobs call this between steps, because only the main thread hears Ctrl-C."""
    if any(flag.is_set() for flag in _cancellations.get()):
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
    it and the items must pickle, and must not name files that only this machine has. Each item is then a task
    that costs some milliseconds, so give quick work in groups.
    """
    if workers is not None and workers < 1:
        raise InputError(f"workers is {workers}, and must be at least 1.")
    if scheduler is not None:
        require_extra("cluster", "distributed", "Running on a cluster")
        from kappafold._core.cluster import cluster_executor

        with cluster_executor(scheduler) as (submit, window):
            yield from _in_order(partial(submit, on_one_core, function), items, window)
        return
    workers = workers or cores()
    if workers == 1:
        yield from map(function, items)
        return
    cancelled = threading.Event()
    job = partial(_run_job, max(1, cores() // workers), (*_cancellations.get(), cancelled), function)
    pool = ThreadPoolExecutor(workers)
    try:
        yield from _in_order(
            lambda item: pool.submit(copy_context().run, job, item), items, lambda: 2 * workers
        )
    finally:
        cancelled.set()
        pool.shutdown(cancel_futures=True)


def on_one_core(function: Callable[[Item], Outcome], item: Item) -> Outcome:
    """`function(item)`, during which `cores()` is 1."""
    return on_cores(1, function, item)


def on_cores(share: int, function: Callable[..., Outcome], *arguments: Any) -> Outcome:
    """`function(*arguments)`, during which `cores()` is `share`."""
    return copy_context().run(_run_job, share, _cancellations.get(), function, *arguments)


def _run_job(
    share: int, cancellations: tuple[threading.Event, ...], function: Callable[..., Outcome], *arguments: Any
) -> Outcome:
    _share.set(share)
    _cancellations.set(cancellations)
    return function(*arguments)


def _in_order(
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

    It costs some 50 microseconds. Up to twice as many `parts` as cores may each split once more.
    """
    parts = max(1, min(count, parts or cores()))
    if parts == 1:
        function(0, count)
        return
    first, *others = pairwise(count * part // parts for part in range(parts + 1))
    futures: list[Future[object]] = [
        _helpers(os.getpid()).submit(copy_context().run, partial(function, *piece)) for piece in others
    ]
    try:
        function(*first)
    finally:
        wait(futures)
    for future in futures:
        future.result()


@cache
def _helpers(process: int) -> ThreadPoolExecutor:
    """One pool for each process, since threads don't survive a fork. Some stay free for pieces that split again."""
    return ThreadPoolExecutor(3 * _machine_cores())


@cache
def _machine_cores() -> int:
    if threads := os.environ.get("KAPPAFOLD_THREADS"):
        if not threads.isdecimal() or int(threads) < 1:
            raise InputError(f"KAPPAFOLD_THREADS is {threads!r}, and must be a whole number from 1 up.")
        return int(threads)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
