"""`study`: from nothing to the paper's every result."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from kappafold._core.errors import InputError
from kappafold._core.files import PathLike, claim
from kappafold._core.progress import Progress, silent
from kappafold.micro.dataset.scores import errors_by_contrast, to_mandel
from kappafold.micro.images.generate import Recipe
from kappafold.micro.learn.inception import INCEPTIONS
from kappafold.micro.learn.inputs import Inputs, prepare, read_inputs
from kappafold.micro.learn.mining.mine import make_experiment
from kappafold.micro.learn.mining.trial import FEATURE_SETS
from kappafold.micro.learn.model import HybridDesign, HybridModel
from kappafold.micro.learn.study.cache import cached_dataset, cached_model
from kappafold.micro.learn.study.consistency import consistencies
from kappafold.micro.learn.study.result import TITLES, NetworkScores, Scores, Study, StudySize
from kappafold.micro.learn.study.tradeoff import tradeoffs
from kappafold.micro.learn.train import PAPER_CONTRASTS, RANGE_FACTOR, SPLIT
from kappafold.micro.solver.backends import torch_device

CONTRAST = 5.0
SWEEP = tuple(range(2, 101))
STEPS = {"paper": 20_000, "compact": HybridDesign.steps}
_SUBSET = 100
_VARIABLE = "variable contrast"
_QUICK = StudySize(images=100, test_images=20, side=80, mining_steps=60, seeds=2)
_QUICK_STEPS = 8


def study(
    folder: PathLike,
    *,
    quick: bool = False,
    images: int | None = None,
    steps: int | None = None,
    network: str = "compact",
    seed: int = 0,
    device: str = "cpu",
    report: PathLike | None = None,
    force: bool = False,
    progress: Progress = silent,
) -> Study:
    """Make the data, mine it, train every model, and score them.

    `network="paper"` trains the paper's own image branch too, which takes hours, and reports it beside the compact one.
    `folder` keeps the datasets and models, so a second call resumes or reuses them. `force` replaces the
    report, and kept files that were made with other settings. `images` (for training and validation) and
    `steps` (of each model at R = 5) replace those of the full or `quick` study.
    """
    size, folder = _QUICK if quick else StudySize(), Path(folder)
    size = replace(size, images=images or size.images)
    if network not in INCEPTIONS:
        raise InputError(f"The network {network!r} is not known. Choose one of {', '.join(INCEPTIONS)}.")
    steps_of = {name: steps or (_QUICK_STEPS if quick else STEPS[name]) for name in (network, "compact")}
    torch_device(device)
    folder.mkdir(exist_ok=True)
    with claim(report, force=force):
        result = _run(folder, size, steps_of, seed, device, force, progress)
        if report:
            from kappafold.micro.learn.study.report import write_study_report

            write_study_report(report, result, force=force)
    return result


def _designs(network: str, steps: int, seed: int) -> dict[str, HybridDesign]:
    """The models to compare. Those at R = 5 get equal steps, and the harder job gets more."""
    hybrid = HybridDesign(network=network, steps=steps, seed=seed)
    convolution = replace(hybrid, model="convolution")
    return {
        "fraction only": replace(hybrid, model="fraction"),
        "features only": replace(hybrid, model="features"),
        "hybrid": hybrid,
        "convolution only": convolution,
        "hybrid, no augmentation": replace(hybrid, augment=False),
        "convolution only, no augmentation": replace(convolution, augment=False),
        _VARIABLE: replace(hybrid, contrasts=PAPER_CONTRASTS, steps=RANGE_FACTOR * steps),
    }


def _run(
    folder: Path,
    size: StudySize,
    steps: dict[str, int],
    seed: int,
    device: str,
    force: bool,
    progress: Progress,
) -> Study:
    """`steps` has those of each network to train."""
    shape, options = (size.side, size.side), (device, force, progress)
    recipes = Recipe("paper", shape, seed + 1), Recipe("mixed", shape, seed + 2)
    networks = {}
    timed: dict[str, HybridModel] = {}
    with (
        cached_dataset(folder / "train.h5", recipes[0], size.images, *options) as train,
        cached_dataset(folder / "test.h5", recipes[1], size.test_images, *options) as test,
    ):
        images = [test.image(index) for index in range(min(_SUBSET, len(test)))]
        for network in steps:
            side = INCEPTIONS[network].side
            data = prepare(train, SPLIT, side, seed, progress)
            models = {
                name: cached_model(folder, name, design, data, *options)
                for name, design in _designs(network, steps[network], seed).items()
            }
            inputs = read_inputs(test, data.basis, side, progress)
            networks[network] = _score(models, inputs, to_mandel(test.tensors(SWEEP)), images, progress)
            timed |= {
                f"{name} ({TITLES[network]})" if model.design.side else name: model
                for name, model in models.items()
                if model.design.augment
            }
        experiment = make_experiment(data, test, CONTRAST, size.seeds, size.mining_steps, seed, progress)
    return Study(
        size=size,
        training_images=len(data.parts[0]),
        subset=len(images),
        mining={name: experiment.trial(list(range(count)), progress) for name, count in FEATURE_SETS.items()},
        networks=networks,
        tradeoffs=tradeoffs(timed, images, progress),
    )


def _score(
    models: dict[str, HybridModel],
    inputs: Inputs,
    true: np.ndarray,
    images: list[np.ndarray],
    progress: Progress,
) -> NetworkScores:
    """`true` has the targets of `inputs` at each contrast of the sweep, and `images` are the first of them."""

    def scores(name: str, contrasts: Sequence[float]) -> list[Scores]:
        progress("Scoring", list(models).index(name) / len(models))
        wanted = true[:, np.searchsorted(SWEEP, contrasts)]
        found = (models[name].targets(inputs, contrasts, symmetries) for symmetries in (None, [0]))
        return list(map(Scores, *(errors_by_contrast(each, wanted) for each in found)))

    design = models["hybrid"].design
    fixed = {name: scores(name, [CONTRAST])[0] for name in models if name != _VARIABLE}
    framed = {name: models[name] for name in fixed if name != "fraction only"}
    sweep = dict(zip(SWEEP, scores(_VARIABLE, SWEEP), strict=True))
    return NetworkScores(
        steps=design.steps,
        models=fixed,
        consistency=consistencies(framed, images, inputs, true[:, SWEEP.index(CONTRAST)], design.seed),
        by_contrast={contrast: sweep[int(contrast)] for contrast in PAPER_CONTRASTS},
        sweep=sweep,
    )
