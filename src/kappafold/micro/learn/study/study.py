"""`study`: from nothing to the paper's every result."""

from dataclasses import dataclass, field
from pathlib import Path

from kappafold._core.errors import InputError
from kappafold._core.files import PathLike, check_writable
from kappafold._core.progress import Progress, silent
from kappafold.micro.dataset.scores import Errors, errors_by_contrast, errors_of, to_mandel
from kappafold.micro.images.generate import Recipe
from kappafold.micro.learn.inception import INCEPTIONS
from kappafold.micro.learn.mining.mine import make_bench
from kappafold.micro.learn.mining.trial import FEATURE_SETS, Trial
from kappafold.micro.learn.samples import prepare, read_samples
from kappafold.micro.learn.study.consistency import Consistency, consistencies
from kappafold.micro.learn.study.models import FULL, QUICK, VARIABLE, Size, designs, kept_dataset, kept_model
from kappafold.micro.learn.study.tradeoff import Tradeoff, tradeoffs
from kappafold.micro.learn.train import PAPER_CONTRASTS, SHARES
from kappafold.micro.solver.backends import torch_device

CONTRAST = 5.0
SWEEP = tuple(range(2, 101))
_SUBSET = 100


@dataclass(frozen=True)
class Study:
    """All errors are on the unseen mixed-shape images.

    Attributes:
        mining: the three iterations, by feature set.
        models: each model's errors at R = 5. `single_view` has them without the mean over turns.
        by_contrast: the variable-contrast model's errors at the paper's six contrasts.
        sweep: the same at each whole R from 2 to 100.
        consistency, tradeoffs: shifts and timings use the first `subset` images.
    """

    size: Size
    network: str
    training_images: int
    subset: int
    mining: dict[str, Trial]
    models: dict[str, Errors]
    single_view: dict[str, Errors]
    consistency: dict[str, Consistency]
    by_contrast: dict[float, Errors]
    tradeoffs: list[Tradeoff]
    sweep: dict[int, Errors] = field(repr=False)

    @property
    def removed_by_features(self) -> float:
        """The share of the Bayesian network's pooled error that the 37 new descriptors remove."""
        return float(1 - self.mining["all"].pooled.mean() / self.mining["two-point"].pooled.mean())


def study(
    folder: PathLike,
    *,
    quick: bool = False,
    size: Size | None = None,
    network: str = "compact",
    seed: int = 0,
    device: str = "cpu",
    report: PathLike | None = None,
    force: bool = False,
    progress: Progress = silent,
) -> Study:
    """Make the data, mine it, train every model, and score them.

    `folder` keeps the datasets and models, so a second call resumes or reuses them. `force` replaces the
    report, and kept files that were made with other settings. `size` overrides the full or `quick` size.
    """
    size, folder = size or (QUICK if quick else FULL), Path(folder)
    if network not in INCEPTIONS:
        raise InputError(f"The network {network!r} is not known. Choose one of {', '.join(INCEPTIONS)}.")
    torch_device(device)
    folder.mkdir(exist_ok=True)
    if report:
        check_writable(report, force=force)
    shape, keeping = (size.side, size.side), (device, force, progress)
    with (
        kept_dataset(
            folder / "train.h5", Recipe("paper", shape, seed + 1), size.images, *keeping
        ) as training,
        kept_dataset(
            folder / "test.h5", Recipe("mixed", shape, seed + 2), size.test_images, *keeping
        ) as test,
    ):
        side = INCEPTIONS[network].side
        data = prepare(training, SHARES, side, seed, progress)
        models = {
            name: kept_model(folder, name, design, data, *keeping)
            for name, design in designs(size, network, seed).items()
        }
        bench = make_bench(data, test, CONTRAST, size.seeds, size.mining_steps, seed, progress)
        samples, swept = read_samples(test, data.basis, side, progress), to_mandel(test.tensors(SWEEP))
        images = [test.image(index) for index in range(min(_SUBSET, len(test)))]

    true = swept[:, SWEEP.index(CONTRAST)]
    fixed = {name: model for name, model in models.items() if name != VARIABLE}
    framed = {name: model for name, model in fixed.items() if model.design.model != "fraction"}
    timed = {name: model for name, model in models.items() if model.design.augment}
    sweep = dict(zip(SWEEP, errors_by_contrast(models[VARIABLE].targets(samples, SWEEP), swept), strict=True))

    def scores(turns: list[int] | None) -> dict[str, Errors]:
        progress("Scoring", 0)
        predicted = {name: model.targets(samples, [CONTRAST], turns) for name, model in fixed.items()}
        return {name: errors_of(targets[:, 0], true) for name, targets in predicted.items()}

    result = Study(
        size=size,
        network=network,
        training_images=len(data.parts[0]),
        subset=len(images),
        mining={name: bench.trial(list(range(count)), progress) for name, count in FEATURE_SETS.items()},
        models=scores(None),
        single_view=scores([0]),
        consistency=consistencies(framed, images, samples, true, seed),
        by_contrast={contrast: sweep[int(contrast)] for contrast in PAPER_CONTRASTS},
        tradeoffs=tradeoffs(timed, images, progress),
        sweep=sweep,
    )
    if report:
        from kappafold.micro.learn.study.report import write_study_report

        write_study_report(report, result, force=force)
    return result
