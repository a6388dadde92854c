"""The study's datasets and models, kept in a folder so that a second run makes none of them again."""

import json
from dataclasses import asdict
from pathlib import Path

import numpy as np

from kappafold._core.errors import InputError
from kappafold._core.files import add_inputs
from kappafold._core.progress import Progress
from kappafold._core.stored import open_stored
from kappafold._core.tables import to_json
from kappafold.micro.dataset.dataset import Dataset
from kappafold.micro.dataset.layout import KIND, VERSION, settings_of
from kappafold.micro.dataset.make import make_dataset
from kappafold.micro.dataset.open import open_dataset
from kappafold.micro.images.generate import Recipe
from kappafold.micro.learn.inputs import TrainingData
from kappafold.micro.learn.model import HybridDesign, HybridModel, load_model
from kappafold.micro.learn.train import train_prepared


def cached_dataset(
    path: Path, recipe: Recipe, count: int, device: str, force: bool, progress: Progress
) -> Dataset:
    """The dataset at `path`, which is made first unless it is there."""
    if not (path.exists() and _is_reusable(path, _holds(path, recipe, count), force)):
        make_dataset(path, recipe, count, device=device, force=force, progress=progress)
    add_inputs([path])
    return open_dataset(path)


def cached_model(
    folder: Path,
    name: str,
    design: HybridDesign,
    data: TrainingData,
    device: str,
    force: bool,
    progress: Progress,
) -> HybridModel:
    """The model called `name`, which is trained first unless `folder` has it."""
    name = name if design.network == "compact" else f"{design.network} {name}"
    path = folder / f"{name.replace(',', '').replace(' ', '-')}.h5"
    model, keys = load_model(path, device=device) if path.exists() else None, data.keys[data.parts[0]]
    if not (model and _is_reusable(path, model.design == design and np.array_equal(model.seen, keys), force)):
        model = train_prepared(
            design, data, path, device, force, lambda stage, done: progress(f"{stage} ({name})", done)
        )
    add_inputs([path])
    return model


def _holds(path: Path, recipe: Recipe, count: int) -> bool:
    with open_stored(path, KIND, VERSION) as file:
        wanted = {**asdict(recipe), "count": count, "boundary": "periodic"}
        return json.loads(to_json(wanted)).items() <= settings_of(file).items()


def _is_reusable(path: Path, same: bool, force: bool) -> bool:
    if not (same or force):
        raise InputError(
            f"{path} is from a study with other settings. Choose another --folder, or replace it with --force."
        )
    return same
