import csv
import itertools
import json
import threading

import numpy as np
import pytest

from kappafold import InputError
from kappafold._core import jobs
from kappafold._core.tables import to_json, write_csv


def test_text_stays_text_in_a_spreadsheet_and_numbers_stay_numbers(tmp_path):
    write_csv(tmp_path / "t.csv", ["=1+1", "b", "c", "d"], [["@x", -1.5, np.nan, "a,b"]], force=False)
    assert list(csv.reader((tmp_path / "t.csv").read_text().splitlines())) == [
        ["'=1+1", "b", "c", "d"],
        ["'@x", "-1.5", "", "a,b"],
    ]


def test_json_is_strict():
    assert json.loads(to_json({1: np.array([np.nan, np.inf, 2])})) == {"1": [None, None, 2]}


def test_jobs_come_in_order_and_take_only_a_few_items_ahead():
    numbers = itertools.count()
    squares = jobs.run_jobs(lambda number: number**2, numbers, workers=3)
    assert list(itertools.islice(squares, 20)) == [number**2 for number in range(20)]
    assert next(numbers) <= 26


def test_a_failure_cancels_the_jobs_that_are_running():
    started = threading.Event()

    def job(number):
        if number == 0:
            started.wait()
            raise InputError("first")
        started.set()
        while True:
            jobs.stop_if_cancelled()

    with pytest.raises(InputError, match="first"):
        list(jobs.run_jobs(job, range(2), workers=2))


@pytest.mark.parametrize(("count", "parts"), [(0, 2), (1, 4), (10, 3)])
def test_split_covers_its_range_once(count, parts):
    seen = []
    jobs.split(lambda first, last: seen.extend(range(first, last)), count, parts)
    assert sorted(seen) == list(range(count))
