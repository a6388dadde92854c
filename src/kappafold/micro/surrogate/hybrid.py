"""Predictions from a model of the paper's kind, in place of the surrogate's. These do need torch."""

from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any

from kappafold._core.errors import InputError, require_extra
from kappafold._core.files import PathLike
from kappafold.micro.solver.backends import torch_device
from kappafold.micro.surrogate.prediction import Prediction, Refusal, Request, predictions


def hybrid_predictor(path: PathLike) -> "partial[list[Prediction | Refusal]]":
    require_extra("learn", "torch", "A hybrid model")
    from kappafold.micro.learn.model import load_model

    return partial(_predict, load_model(path))


def _predict(model: Any, request: Request) -> list[Prediction | Refusal]:
    if not request.stack.periodic:
        raise InputError(
            "A hybrid model knows periodic images only, and the boundary is plates. "
            "Use the shipped model, or boundary periodic."
        )
    if request.device != "cpu":
        model = replace(model, network=deepcopy(model.network).to(torch_device(request.device)))
    found = model.predict(request.stack.images, request.stack.values)
    return [*predictions(found.tensor, found.std, "hybrid", periodic=True)]
