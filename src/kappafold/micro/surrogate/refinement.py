"""The surrogate's best answer for each image of a stack: from coarse cells if they will do, else from finer ones."""

import math

import numpy as np

from kappafold.micro.conduction.bounds import wiener
from kappafold.micro.conduction.material import stack_tensors
from kappafold.micro.solver.backends import device_memory
from kappafold.micro.stack import Stack
from kappafold.micro.surrogate.estimate import bytes_needed, estimate, is_crowded, windows_of
from kappafold.micro.surrogate.model import MAX_CONTRAST, Network, Surrogate
from kappafold.micro.surrogate.prediction import Prediction, Refusal, Request, predictions, term_sizes
from kappafold.micro.surrogate.uncertainty import deviations

_ROUND_OFF = 3e-7


def surrogate_predictions(model: Surrogate, request: Request) -> list[Prediction | Refusal]:
    """An answer for each image. Its interval is wider than `max_error` only if no finer cell is left."""
    stack, count, d = request.stack, len(request.stack.samples), len(request.stack.shape)
    tensors = stack_tensors(stack)
    if (tensors == tensors[0] * (1 if stack.periodic else np.eye(d))).all():
        return [*predictions(tensors[[0] * count], np.zeros((count, d, d)), "surrogate", stack.periodic)]
    networks = [network for network in model if network.geometry.dimensions == d]
    if obstacle := _obstacle(tensors) if networks else f"the model has no network for {d}D images":
        return [obstacle] * count

    answers: dict[int, Prediction | Refusal] = {}
    pending, purpose = list(range(count)), f"Predicting for {' x '.join(map(str, stack.shape))} pixels"
    for network in networks:
        needed = len(pending) * bytes_needed(network.geometry, stack.shape)
        with device_memory(request.device, needed, purpose, "Crop the image."):
            answers |= _predict_with(
                network, request, tensors, np.array(pending), finest=network is networks[-1]
            )
        pending = [at for at in pending if not is_sure(answers.get(at, ""), request.max_error)]
        if not pending:
            break
    return [
        answers.get(at, "the image is rougher than any that the model was checked on") for at in range(count)
    ]


def is_sure(answer: Prediction | Refusal, max_error: float) -> bool:
    """Whether `answer` will do. Without a limit even an interval of NaN does, which the unlearned model gives."""
    return not isinstance(answer, str) and (answer.interval <= max_error or max_error == math.inf)


def _predict_with(
    network: Network, request: Request, tensors: np.ndarray, asked: np.ndarray, finest: bool
) -> dict[int, Prediction | Refusal]:
    """One network's predictions for the images at `asked`, but for those that are too crowded or rough for it."""
    stack, geometry, values = request.stack, network.geometry, tensors[:, 0, 0]
    good, periodic = values.max(), stack.periodic
    images = _poor_phase(stack, asked, values < good)
    windows = windows_of(images, geometry, periodic)
    if not finest and (crowded := is_crowded(windows)).any():
        if crowded.all():
            return {}
        asked, windows = asked[~crowded], windows_of(images[~crowded], geometry, periodic)
    log_contrast = np.full(len(asked), math.log(good / values.min()))
    found = estimate(network, windows, log_contrast, request.device, request.progress)
    tensor = _within(found.tensor, wiener(tensors / good, stack.fractions[asked])[:, :, 0, 0])
    std = np.hypot(
        deviations(found.propagated, network.calibration, log_contrast), _ROUND_OFF * term_sizes(tensor)
    )
    answers = predictions(good * tensor, good * std, "surrogate", periodic, geometry.cell)
    return {int(asked[at]): answers[at] for at in np.flatnonzero(found.roughness <= network.roughest)}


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


def _poor_phase(stack: Stack, asked: np.ndarray, is_poor: np.ndarray) -> np.ndarray:
    """The images at `asked` as (images, *shape), with 1 wherever the label `is_poor`."""
    first, *others = (label for label, poor in zip(stack.labels, is_poor, strict=True) if poor)
    marks = np.empty((len(asked), *stack.shape), bool)
    for at, mark in zip(asked, marks, strict=True):
        np.equal(stack.samples[at].labels, first, out=mark)
        for label in others:
            mark |= stack.samples[at].labels == label
    return marks.view(np.uint8)


def _within(tensors: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """The nearest symmetric tensors whose principal values lie within `limits` (batch, 2)."""
    values, axes = np.linalg.eigh(tensors)
    moved = axes * np.clip(values, limits[:, :1], limits[:, 1:])[:, None] @ axes.transpose(0, 2, 1)
    return (moved + moved.transpose(0, 2, 1)) / 2
