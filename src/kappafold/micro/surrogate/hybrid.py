"""Answers from a model of the paper's kind, in place of the surrogate's. These do need torch."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from kappafold._core.errors import InputError, require_extra
from kappafold._core.files import PathLike
from kappafold.micro.solver.devices import torch_device
from kappafold.micro.solver.pictures import Stack
from kappafold.micro.surrogate.ladder import Answer
from kappafold.micro.surrogate.prediction import predictions


def hybrid_answerer(path: PathLike) -> "partial[list[Answer]]":
    require_extra("learn", "torch", "A hybrid model")
    from kappafold.micro.learn.model import load_model

    return partial(_answers, load_model(path))


def _answers(
    model: Any, stack: Stack, phases: Mapping[Any, np.ndarray], periodic: bool, max_error: float, device: str
) -> list[Answer]:
    if not periodic:
        raise InputError(
            "A hybrid model knows periodic images only, and the boundary is plates. "
            "Use the shipped model, or boundary periodic."
        )
    if device != "cpu":
        model = replace(model, network=deepcopy(model.network).to(torch_device(device)))
    found = model.predict(stack.images, phases)
    return [*predictions(found.tensor, found.std, "hybrid", periodic)]
