"""The surrogate's best answer for each image of a stack: from coarse cells if they will do, else from finer ones."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from kappafold.micro.solver.bounds import wiener
from kappafold.micro.solver.devices import device_memory
from kappafold.micro.solver.pictures import Stack
from kappafold.micro.surrogate.estimate import bytes_needed, estimate, is_crowded, windows_of
from kappafold.micro.surrogate.model import MAX_CONTRAST, Model
from kappafold.micro.surrogate.prediction import Prediction, predictions, term_sizes
from kappafold.micro.surrogate.uncertainty import deviations

Answer = Prediction | str
"""A prediction, or a clause that says why there can be none."""

_ROUND_OFF = 3e-7


def surrogate_answers(
    model: Model,
    stack: Stack,
    phases: Mapping[Any, np.ndarray],
    periodic: bool,
    max_error: float,
    device: str,
) -> list[Answer]:
    """An answer for each image. Its interval is wider than `max_error` only if no finer cell is left."""
    count, d = len(stack.images), len(stack.shape)
    tensors = np.array([phases[label] for label in stack.labels])
    if (tensors == tensors[0] * (1 if periodic else np.eye(d))).all():
        return [*predictions(tensors[[0] * count], np.zeros((count, d, d)), "surrogate", periodic)]
    networks = [network for network in model if network.geometry.dimensions == d]
    if obstacle := _obstacle(tensors) if networks else f"the model has no network for {d}D images":
        return [obstacle] * count

    values = tensors[:, 0, 0]
    good, log_contrast = values.max(), math.log(values.max() / values.min())
    means = wiener(tensors / good, stack.fractions)[:, :, 0, 0]
    answers: list[Answer] = ["the image is rougher than any that the model was checked on"] * count
    pending, images = np.arange(count), None
    for network in networks:
        geometry, purpose = network.geometry, f"Predicting for {' x '.join(map(str, stack.shape))} pixels"
        with device_memory(
            device, len(pending) * bytes_needed(geometry, stack.shape), purpose, "Crop the image."
        ):
            images = _poor_phase(stack, values < good) if images is None else images
            windows = windows_of(_some(images, pending), geometry, periodic)
            tried = pending if network is networks[-1] else pending[~is_crowded(windows)]
            if not len(tried):
                continue
            if len(tried) < len(pending):
                windows = windows_of(images[tried], geometry, periodic)
            contrasts = np.full(len(tried), log_contrast)
            found = estimate(network, windows, contrasts, device)
        tensor = _within(found.tensor, means[tried])
        std = np.hypot(
            deviations(found.exposure, network.calibration, contrasts), _ROUND_OFF * term_sizes(tensor)
        )
        settled = []
        for at, roughness, answer in zip(
            tried,
            found.roughness,
            predictions(good * tensor, good * std, "surrogate", periodic, geometry.cell),
            strict=True,
        ):
            if roughness <= network.roughest:
                answers[at] = answer
                settled += [] if answer.interval > max_error else [at]
        if not len(pending := np.setdiff1d(pending, settled, assume_unique=True)):
            break
    return answers


def _obstacle(tensors: np.ndarray) -> str | None:
    """What puts these (phases, d, d) conductivities outside the training, if anything."""
    values = np.unique(tensors[:, 0, 0])
    if (tensors != tensors[:, :1, :1] * np.eye(tensors.shape[1])).any():
        return "a phase is anisotropic, and the surrogate knows isotropic ones"
    if len(values) > 2:
        return f"there are {len(values)} conductivities, and the surrogate knows two"
    if values[0] == 0:
        return "a phase does not conduct, and the surrogate knows no pores"
    if values[1] > values[0] * MAX_CONTRAST * (1 + 1e-6):
        return f"the contrast is {values[1] / values[0]:.6g}, and the surrogate knows up to {MAX_CONTRAST}"
    return None


def _poor_phase(stack: Stack, is_poor: np.ndarray) -> np.ndarray:
    """(images, *shape) with 1 wherever the label `is_poor`."""
    first, *others = (label for label, poor in zip(stack.labels, is_poor, strict=True) if poor)
    marks = np.empty((len(stack.images), *stack.shape), bool)
    for image, mark in zip(stack.images, marks, strict=True):
        np.equal(image, first, out=mark)
        for label in others:
            mark |= image == label
    return marks.view(np.uint8)


def _some(images: np.ndarray, picked: np.ndarray) -> np.ndarray:
    return images if len(picked) == len(images) else images[picked]


def _within(tensors: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """The nearest symmetric tensors whose principal values lie within `limits` (batch, 2)."""
    values, axes = np.linalg.eigh(tensors)
    moved = axes * np.clip(values, limits[:, :1], limits[:, 1:])[:, None] @ axes.transpose(0, 2, 1)
    return (moved + moved.transpose(0, 2, 1)) / 2
