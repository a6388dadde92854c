"""Answers from a model of the paper's kind, in place of the surrogate's. These do need torch."""

from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any

from kappafold._core.errors import InputError, require_extra
from kappafold._core.files import PathLike
from kappafold.micro.solver.backends import torch_device
from kappafold.micro.surrogate.prediction import Answer, Question, predictions


def hybrid_answerer(path: PathLike) -> "partial[list[Answer]]":
    require_extra("learn", "torch", "A hybrid model")
    from kappafold.micro.learn.model import load_model

    return partial(_answers, load_model(path))


def _answers(model: Any, question: Question) -> list[Answer]:
    if not question.periodic:
        raise InputError(
            "A hybrid model knows periodic images only, and the boundary is plates. "
            "Use the shipped model, or boundary periodic."
        )
    if question.device != "cpu":
        model = replace(model, network=deepcopy(model.network).to(torch_device(question.device)))
    found = model.predict(question.stack.images, question.phases)
    return [*predictions(found.tensor, found.std, "hybrid", periodic=True)]
