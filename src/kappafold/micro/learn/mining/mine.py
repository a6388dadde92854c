"""`mine`: one round of the paper's loop."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import stats

from kappafold._core.errors import InputError
from kappafold._core.files import PathLike, check_writable
from kappafold._core.progress import Progress, silent
from kappafold.micro.dataset.dataset import Dataset
from kappafold.micro.dataset.open import open_dataset
from kappafold.micro.dataset.scores import to_mandel
from kappafold.micro.dataset.splits import unseen_rows
from kappafold.micro.descriptors.describe import Describer
from kappafold.micro.learn.mining.own import OwnDescriptor, describe_with
from kappafold.micro.learn.mining.selection import Selection, select_features
from kappafold.micro.learn.mining.trial import FEATURE_SETS, Bench, Trial
from kappafold.micro.learn.samples import Prepared, prepare, read_samples
from kappafold.micro.learn.train import SHARES

STEPS = 3000
MAX_SEEDS = 100
_SHARES_WITHOUT_TEST = (0.64, 0.16, 0.2)


@dataclass(frozen=True)
class Change:
    """The own descriptors' effect on the pooled error, with the half-width of its 95% interval over seeds."""

    pooled: float
    margin: float

    @property
    def verdict(self) -> str:
        """What the change amounts to, in words."""
        if abs(self.pooled) <= self.margin:
            return "within the spread over seeds"
        return f"{'better' if self.pooled < 0 else 'worse'}, beyond the spread over seeds"


@dataclass(frozen=True)
class Mining:
    """`baseline` is without the own descriptors and `extended` with them. `images` names the unseen images."""

    contrast: float
    training_images: int
    baseline: Trial
    extended: Trial | None
    change: Change | None
    selection: Selection | None
    images: tuple[str, ...] = field(repr=False)


def mine(
    dataset: PathLike,
    *,
    test: PathLike | None = None,
    features: str = "all",
    descriptors: Sequence[OwnDescriptor] = (),
    rank: bool = False,
    contrast: float = 5,
    seeds: int = 5,
    steps: int = STEPS,
    seed: int = 0,
    group: str | None = None,
    test_group: str | None = None,
    report: PathLike | None = None,
    force: bool = False,
    progress: Progress = silent,
) -> Mining:
    """Train Bayesian networks on descriptors, and find the unseen images that those don't explain.

    Args:
        test: a dataset of unseen images. By default a fifth of `dataset` is held back.
        features: "two-point" (with the fraction), "bands" (those and the bands) or "all".
        descriptors: your own functions, each from a 0/1 image to a number, several, or a dict of them.
        rank: also rank the descriptors, and measure the error against their number.
        seeds: how many networks give the spread of each error.
        group, test_group: the sets to read from files in the DaRUS layouts.
        report: an HTML page to write, in which selecting a region shows its microstructures.
    """
    if features not in FEATURE_SETS:
        raise InputError(f"features is {features!r}, and must be one of {', '.join(FEATURE_SETS)}.")
    if not (2 <= seeds <= MAX_SEEDS and steps >= 1 and seed >= 0):
        raise InputError(
            f"seeds, steps and seed are {seeds}, {steps} and {seed}, and must be 2 to {MAX_SEEDS}, from 1, and from 0."
        )
    if contrast == 1:
        raise InputError("At contrast 1 every image has the same tensor, and there is nothing to learn.")
    if report:
        check_writable(report, force=force)
    with ExitStack() as stack:
        sets = [stack.enter_context(open_dataset(dataset, group=group))]
        if test or test_group:
            sets.append(stack.enter_context(open_dataset(test or dataset, group=test_group)))
        for each in sets:
            each.require_planar()
            each.tensors(contrast)
        own = [describe_with(function, sets, progress) for function in descriptors]
        data = prepare(sets[0], SHARES if sets[1:] else _SHARES_WITHOUT_TEST, None, seed, progress)
        bench = make_bench(data, sets[-1], contrast, seeds, steps, seed, progress)
        columns = list(range(FEATURE_SETS[features]))
        baseline, extended, change = bench.trial(columns, progress), None, None
        if own:
            names = (*bench.names, *(name for each in own for name in each.names))
            columns += range(len(bench.names), len(names))
            bench = replace(
                bench, names=names, values=np.hstack([bench.values, *(each.values for each in own)])
            )
            extended = bench.trial(columns, progress)
            change = _change(baseline, extended)
        selection = select_features(bench, columns, progress) if rank else None
        rows = bench.unseen - (len(bench.values) - len(sets[-1]))
        images = tuple(sets[-1].names[row] for row in rows)
        mining = Mining(contrast, len(bench.training), baseline, extended, change, selection, images)
        if report:
            from kappafold.micro.learn.mining.report import write_mining_report

            write_mining_report(report, mining, sets[-1], rows, force=force)
        return mining


def make_bench(
    data: Prepared, test: Dataset, contrast: float, seeds: int, steps: int, seed: int, progress: Progress
) -> Bench:
    """The rows of `data`, followed by those of `test` unless that is its own dataset, which has three parts."""
    values, tensors, parts = data.samples.descriptors, data.dataset.tensors(contrast), data.parts
    if test is not data.dataset:
        parts = [*parts, len(values) + unseen_rows(test, data.keys)]
        values = np.vstack([values, read_samples(test, data.basis, None, progress).descriptors])
        tensors = np.vstack([tensors, test.tensors(contrast)])
    training, validation, unseen = parts
    return Bench(
        Describer().names, values, to_mandel(tensors), training, validation, unseen, seeds, steps, seed
    )


def _change(before: Trial, after: Trial) -> Change:
    seeds = len(before.pooled)
    margin = stats.t.ppf(0.975, 2 * seeds - 2) * np.hypot(before.spread, after.spread) / np.sqrt(seeds)
    return Change(float(after.pooled.mean() - before.pooled.mean()), float(margin))
