"""Two one-thread Dask workers against two local threads: `python -m benchmarks.cluster [IMAGES]`.

The scheduler, the workers and this process share the same two cores, so their overhead counts in full.
"""

import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import psutil

from benchmarks.timing import best_time, print_header, print_row
from kappafold import micro
from kappafold.micro.images.generate import Recipe
from tests.cluster import Cluster


def cpu_seconds(process):
    return sum(process.cpu_times()[:2])


def seconds_a_task(client, scheduler):
    """CPU time of this process and of the scheduler for a task that does nothing."""
    start, count = (time.process_time(), cpu_seconds(scheduler)), 300
    for number in range(count):
        client.submit(abs, number, pure=False).result()
    return (time.process_time() - start[0]) / count, (cpu_seconds(scheduler) - start[1]) / count


def main(count=416):
    images = micro.generate(count)
    with tempfile.TemporaryDirectory() as folder, closing(Cluster()) as cluster, cluster.client() as client:
        scheduler, path = psutil.Process(cluster.scheduler.pid), Path(folder, "dataset.h5")
        works = {
            "`solve_many`": lambda n, **where: micro.solve_many(images[:n], [1, 0.2], **where),
            "`make_dataset`": lambda n, **where: micro.make_dataset(path, Recipe(), n, force=True, **where),
        }
        print_header(
            *(f"{count} images of 400 x 400", "Local, images/s", "Cluster, images/s", "Share of local"),
            *("Client CPU an image", "Scheduler CPU an image"),
        )
        for name, work in works.items():
            work(8, workers=2)
            work(min(count, 130), scheduler=client)
            local_s, _ = best_time(lambda work=work: work(count, workers=2), repeats=1)
            start = time.process_time(), cpu_seconds(scheduler)
            remote_s, _ = best_time(lambda work=work: work(count, scheduler=client), repeats=1)
            used = time.process_time() - start[0], cpu_seconds(scheduler) - start[1]
            print_row(
                *(name, f"{count / local_s:.1f}", f"{count / remote_s:.1f}", f"{local_s / remote_s:.0%}"),
                *(f"{1e3 * seconds / count:.2f} ms" for seconds in used),
            )
        print_header("An empty task", "Client CPU", "Scheduler CPU")
        print_row(
            "sent and fetched", *(f"{1e3 * seconds:.1f} ms" for seconds in seconds_a_task(client, scheduler))
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
