"""The study's datasets and models, kept in a folder so that a second run makes none of them again."""

import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from kappafold._core.errors import InputError
from kappafold._core.progress import Progress
from kappafold._core.tables import to_json
from kappafold.micro.dataset.dataset import Dataset
from kappafold.micro.dataset.make import make_dataset
from kappafold.micro.dataset.open import open_dataset
from kappafold.micro.images.generate import Recipe
from kappafold.micro.learn.model import Design, Model, load_model
from kappafold.micro.learn.samples import Prepared
from kappafold.micro.learn.train import PAPER_CONTRASTS, RANGE_FACTOR, train_prepared

VARIABLE = "variable contrast"


@dataclass(frozen=True)
class Size:
    """How much a study does. `images` are for training and validation, and `test_images` are unseen."""

    images: int = 7500
    test_images: int = 1500
    side: int = 400
    steps: int = Design.steps
    mining_steps: int = 3000
    seeds: int = 5


FULL = Size()
QUICK = Size(images=100, test_images=20, side=80, steps=8, mining_steps=60, seeds=2)


def designs(size: Size, network: str, seed: int) -> dict[str, Design]:
    """The models to compare. Those at R = 5 get equal steps, and the harder job gets more."""
    hybrid = Design(network=network, steps=size.steps, seed=seed)
    convolution = replace(hybrid, model="convolution")
    return {
        "fraction only": replace(hybrid, model="fraction"),
        "features only": replace(hybrid, model="features"),
        "convolution only, no augmentation": replace(convolution, augment=False),
        "convolution only": convolution,
        "hybrid, no augmentation": replace(hybrid, augment=False),
        "hybrid": hybrid,
        VARIABLE: replace(hybrid, contrasts=PAPER_CONTRASTS, steps=RANGE_FACTOR * size.steps),
    }


def kept_dataset(
    path: Path, recipe: Recipe, count: int, device: str, force: bool, progress: Progress
) -> Dataset:
    """The dataset at `path`, which is made first unless it is there."""
    if path.exists():
        with open_dataset(path) as found:
            same = json.loads(to_json({**asdict(recipe), "count": count})).items() <= found.settings.items()
        _check_replaceable(path, same or force)
    if not (path.exists() and same):
        make_dataset(path, recipe, count, device=device, force=force, progress=progress)
    return open_dataset(path)


def kept_model(
    folder: Path, name: str, design: Design, data: Prepared, device: str, force: bool, progress: Progress
) -> Model:
    """The model called `name`, which is trained first unless `folder` has it."""
    path = folder / f"{name.replace(',', '').replace(' ', '-')}.h5"
    if path.exists():
        found = load_model(path, device=device)
        if found.design == design and found.seen.tolist() == data.keys[data.parts[0]].tolist():
            return found
        _check_replaceable(path, force)
    return train_prepared(
        design, data, path, device, force, lambda stage, done: progress(f"{stage} ({name})", done)
    )


def _check_replaceable(path: Path, allowed: bool) -> None:
    if not allowed:
        raise InputError(
            f"{path} is from a study with other settings. Choose another --folder, or replace it with --force."
        )
