"""`mine`: one round of the paper's loop."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

import numpy as np

from kappafold._core.errors import InputError
from kappafold._core.files import PathLike, claim
from kappafold._core.progress import Progress, silent
from kappafold.micro.dataset.dataset import Dataset
from kappafold.micro.dataset.open import open_dataset
from kappafold.micro.dataset.scores import to_mandel
from kappafold.micro.dataset.splits import unseen_rows
from kappafold.micro.descriptors.describe import Describer
from kappafold.micro.learn.inputs import TrainingData, prepare, read_inputs
from kappafold.micro.learn.mining.custom_descriptors import CustomDescriptor, describe_with
from kappafold.micro.learn.mining.result import Change, Mining
from kappafold.micro.learn.mining.selection import select_features
from kappafold.micro.learn.mining.trial import FEATURE_SETS, Experiment
from kappafold.micro.learn.train import SPLIT

MAX_SEEDS = 100
_SPLIT_WITHOUT_TEST = (0.64, 0.16, 0.2)


def mine(
    dataset: PathLike,
    *,
    test: PathLike | None = None,
    features: str = "all",
    descriptors: Sequence[CustomDescriptor] = (),
    rank: bool = False,
    contrast: float = 5,
    seeds: int = 5,
    steps: int = 3000,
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
    with claim(report, inputs=[dataset, test], force=force), ExitStack() as stack:
        sets = [stack.enter_context(open_dataset(dataset, group=group))]
        if test or test_group:
            sets.append(stack.enter_context(open_dataset(test or dataset, group=test_group)))
        for each in sets:
            each.require_planar()
            each.require_boundary(sets[0].boundary, str(dataset))
            each.tensors(contrast)
        custom = [describe_with(function, sets, progress) for function in descriptors]
        data = prepare(sets[0], SPLIT if sets[1:] else _SPLIT_WITHOUT_TEST, None, seed, progress)
        experiment = make_experiment(data, sets[-1], contrast, seeds, steps, seed, progress)
        columns = list(range(FEATURE_SETS[features]))
        baseline, extended, change = experiment.trial(columns, progress), None, None
        if custom:
            names = (*experiment.names, *(name for each in custom for name in each.names))
            columns += range(len(experiment.names), len(names))
            experiment = replace(
                experiment,
                names=names,
                values=np.hstack([experiment.values, *(each.values for each in custom)]),
            )
            extended = experiment.trial(columns, progress)
            change = Change.between(baseline, extended)
        selection = select_features(experiment, columns, progress) if rank else None
        rows = experiment.unseen - (len(experiment.values) - len(sets[-1]))
        images = tuple(sets[-1].names[row] for row in rows)
        mining = Mining(contrast, len(experiment.training), baseline, extended, change, selection, images)
        if report:
            from kappafold.micro.learn.mining.report import write_mining_report

            write_mining_report(report, mining, sets[-1], rows, force=force)
        return mining


def make_experiment(
    data: TrainingData, test: Dataset, contrast: float, seeds: int, steps: int, seed: int, progress: Progress
) -> Experiment:
    """The rows of `data`, followed by those of `test` unless that is its own dataset, which has three parts."""
    values, tensors, parts = data.inputs.descriptors, data.dataset.tensors(contrast), data.parts
    if test is not data.dataset:
        parts = [*parts, len(values) + unseen_rows(test, data.keys)]
        values = np.vstack([values, read_inputs(test, data.basis, None, progress).descriptors])
        tensors = np.vstack([tensors, test.tensors(contrast)])
    training, validation, unseen = parts
    targets = to_mandel(tensors)[:, : 3 if test.boundary == "periodic" else 2]
    return Experiment(Describer().names, values, targets, training, validation, unseen, seeds, steps, seed)
