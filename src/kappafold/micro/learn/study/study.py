"""`study`: from nothing to the paper's every result."""

from dataclasses import replace
from pathlib import Path

from kappafold._core.errors import InputError
from kappafold._core.files import PathLike, claim
from kappafold._core.progress import Progress, silent
from kappafold.micro.dataset.scores import Errors, errors_by_contrast, errors_of, to_mandel
from kappafold.micro.images.generate import Recipe
from kappafold.micro.learn.inception import INCEPTIONS
from kappafold.micro.learn.inputs import prepare, read_inputs
from kappafold.micro.learn.mining.mine import make_experiment
from kappafold.micro.learn.mining.trial import FEATURE_SETS
from kappafold.micro.learn.model import HybridDesign
from kappafold.micro.learn.study.cache import cached_dataset, cached_model
from kappafold.micro.learn.study.consistency import consistencies
from kappafold.micro.learn.study.result import Study, StudySize
from kappafold.micro.learn.study.tradeoff import tradeoffs
from kappafold.micro.learn.train import PAPER_CONTRASTS, RANGE_FACTOR, SPLIT
from kappafold.micro.solver.backends import torch_device

CONTRAST = 5.0
SWEEP = tuple(range(2, 101))
_SUBSET = 100
_VARIABLE = "variable contrast"
_QUICK = StudySize(images=100, test_images=20, side=80, steps=8, mining_steps=60, seeds=2)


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

    `folder` keeps the datasets and models, so a second call resumes or reuses them. `force` replaces the
    report, and kept files that were made with other settings. `images` (for training and validation) and
    `steps` (of each model at R = 5) replace those of the full or `quick` study.
    """
    size, folder = _QUICK if quick else StudySize(), Path(folder)
    size = replace(size, images=images or size.images, steps=steps or size.steps)
    if network not in INCEPTIONS:
        raise InputError(f"The network {network!r} is not known. Choose one of {', '.join(INCEPTIONS)}.")
    torch_device(device)
    folder.mkdir(exist_ok=True)
    with claim(report, force=force):
        result = _run(folder, size, network, seed, device, force, progress)
        if report:
            from kappafold.micro.learn.study.report import write_study_report

            write_study_report(report, result, force=force)
    return result


def _designs(size: StudySize, network: str, seed: int) -> dict[str, HybridDesign]:
    """The models to compare. Those at R = 5 get equal steps, and the harder job gets more."""
    hybrid = HybridDesign(network=network, steps=size.steps, seed=seed)
    convolution = replace(hybrid, model="convolution")
    return {
        "fraction only": replace(hybrid, model="fraction"),
        "features only": replace(hybrid, model="features"),
        "convolution only, no augmentation": replace(convolution, augment=False),
        "convolution only": convolution,
        "hybrid, no augmentation": replace(hybrid, augment=False),
        "hybrid": hybrid,
        _VARIABLE: replace(hybrid, contrasts=PAPER_CONTRASTS, steps=RANGE_FACTOR * size.steps),
    }


def _run(
    folder: Path, size: StudySize, network: str, seed: int, device: str, force: bool, progress: Progress
) -> Study:
    shape, options = (size.side, size.side), (device, force, progress)
    recipes = Recipe("paper", shape, seed + 1), Recipe("mixed", shape, seed + 2)
    with (
        cached_dataset(folder / "train.h5", recipes[0], size.images, *options) as train,
        cached_dataset(folder / "test.h5", recipes[1], size.test_images, *options) as test,
    ):
        side = INCEPTIONS[network].side
        data = prepare(train, SPLIT, side, seed, progress)
        models = {
            name: cached_model(folder, name, design, data, *options)
            for name, design in _designs(size, network, seed).items()
        }
        experiment = make_experiment(data, test, CONTRAST, size.seeds, size.mining_steps, seed, progress)
        inputs, swept = read_inputs(test, data.basis, side, progress), to_mandel(test.tensors(SWEEP))
        images = [test.image(index) for index in range(min(_SUBSET, len(test)))]

    true = swept[:, SWEEP.index(CONTRAST)]
    fixed = {name: model for name, model in models.items() if name != _VARIABLE}
    framed = {name: model for name, model in fixed.items() if model.design.model != "fraction"}
    timed = {name: model for name, model in models.items() if model.design.augment}
    sweep = dict(zip(SWEEP, errors_by_contrast(models[_VARIABLE].targets(inputs, SWEEP), swept), strict=True))

    def scores(symmetries: list[int] | None) -> dict[str, Errors]:
        progress("Scoring", 0)
        predicted = {name: model.targets(inputs, [CONTRAST], symmetries) for name, model in fixed.items()}
        return {name: errors_of(targets[:, 0], true) for name, targets in predicted.items()}

    return Study(
        size=size,
        network=network,
        training_images=len(data.parts[0]),
        subset=len(images),
        mining={name: experiment.trial(list(range(count)), progress) for name, count in FEATURE_SETS.items()},
        models=scores(None),
        single_view=scores([0]),
        consistency=consistencies(framed, images, inputs, true, seed),
        by_contrast={contrast: sweep[int(contrast)] for contrast in PAPER_CONTRASTS},
        tradeoffs=tradeoffs(timed, images, progress),
        sweep=sweep,
    )
