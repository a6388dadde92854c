"""One training run of the hybrid network, with checkpoints."""

import json
import math
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from kappafold._core.errors import InputError
from kappafold._core.progress import Progress
from kappafold._core.stored import made_with, open_stored, write_stored
from kappafold._core.tables import to_json
from kappafold.micro.dataset.scores import errors_by_contrast, to_mandel
from kappafold.micro.descriptors.describe import Describer
from kappafold.micro.learn.augment import augmented
from kappafold.micro.learn.hybrid import BRANCHES, relative_loss
from kappafold.micro.learn.inputs import Inputs, TrainingData, scaling
from kappafold.micro.learn.loop import Schedule, TrainingState, minimise
from kappafold.micro.learn.model import (
    HybridDesign,
    HybridModel,
    as_tensors,
    new_network,
    read_tensors,
    run_network,
    write_tensors,
)
from kappafold.micro.learn.optimisers import muon
from kappafold.micro.learn.stages import stages_of
from kappafold.micro.learn.symmetry import descriptor_symmetries, symmetries_of

CHECKPOINT_KIND = "training checkpoint"
CHECKPOINT_VERSION = 1
_IMAGE_BATCH, _FEATURE_BATCH = 32, 256
_MOST_STEPS_UNSAVED = 500
_OPTIMISER = partial(muon, weight_decay=0.02)


class TrainingRun:
    """One run. Its batches depend on the seed, stage and step alone, so a resumed run ends as an unbroken one."""

    def __init__(
        self, design: HybridDesign, data: TrainingData, device: torch.device, checkpoint: Path
    ) -> None:
        self.design, self.data, self.checkpoint = design, data, checkpoint
        self.stages = stages_of(design.model, design.network)
        self.targets = to_mandel(data.dataset.tensors(design.contrasts)).astype(np.float32)
        self.symmetries = descriptor_symmetries(Describer(data.basis))[symmetries_of(data.dataset.shape)]
        self.identity = json.loads(to_json({**asdict(design), "data": data.fingerprint}))
        self.network = new_network(design, data.dataset.boundary, device)
        described = np.vstack(data.inputs.descriptors[data.parts[0]] @ self.symmetries)
        self.limits = np.stack([described.min(0), described.max(0)])
        for buffer, values in zip((self.network.offset, self.network.scale), scaling(described), strict=True):
            buffer.copy_(torch.from_numpy(values))

    def run(self, progress: Progress, *, force: bool) -> HybridModel:
        """Train, from the checkpoint if it is this run's. `force` allows another run's to be replaced."""
        try:
            first, state = self._read_checkpoint() if self.checkpoint.exists() else (0, None)
        except InputError:
            if not force:
                raise
            first, state = 0, None
        for number in range(first, len(self.stages)):
            self._run_stage(number, state if number == first else None, progress)
        design, data, (training, validation) = self.design, self.data, self.data.parts
        seen = data.keys[training]
        model = HybridModel(design, data.dataset.shape, (), data.basis, self.limits, seen, self.network)
        predicted = model.targets(self._inputs(BRANCHES[design.model])[validation], design.contrasts)
        return replace(model, errors=errors_by_contrast(predicted, self.targets[validation]))

    def _run_stage(self, number: int, resume: TrainingState | None, progress: Progress) -> None:
        """Leave the network with the weights that did best on the validation images."""
        design, network, stage = self.design, self.network, self.stages[number]
        (training, validation), inputs = self.data.parts, self._inputs(stage.active)
        device = network.offset.device

        def batch_loss(step: int) -> Tensor:
            random = np.random.default_rng([design.seed, number, step])
            rows = random.choice(training, _FEATURE_BATCH if inputs.pooled is None else _IMAGE_BATCH)
            batch, targets = inputs[rows], self.targets[rows]
            if design.augment:
                batch, targets = augmented(random, batch, targets, self.symmetries, network.boundary)
            predicted = network(*as_tensors(network, batch, design.contrasts), stage.active)
            return relative_loss(predicted, torch.from_numpy(targets).to(device))

        def validation_loss() -> Tensor:
            predicted = run_network(network, inputs[validation], design.contrasts, stage.active)
            return relative_loss(torch.from_numpy(predicted), torch.from_numpy(self.targets[validation]))

        if stage.shrinkage != 1 and resume is None:
            for parameter in network.get_submodule("branches.features.output").parameters():
                parameter.detach().mul_(stage.shrinkage)
        for name, branch in network.branches.items():
            branch.requires_grad_(name in stage.trained)
        steps = math.ceil(stage.share * design.steps)
        minimise(
            network.state_dict(keep_vars=True),
            batch_loss,
            Schedule(steps, stage.rate, _OPTIMISER, min(_MOST_STEPS_UNSAVED, max(20, steps // 4))),
            partial(progress, f"Training: {stage.name}"),
            validation_loss,
            resume=resume,
            checkpoint=partial(self._write_checkpoint, number),
        )

    def _inputs(self, active: tuple[str, ...]) -> Inputs:
        return self.data.inputs if "image" in active else Inputs(self.data.inputs.descriptors, None)

    def _write_checkpoint(self, stage: int, state: TrainingState) -> None:
        facts = {"run": self.identity, "stage": stage, "step": state.step, "best_loss": state.best_loss}
        with write_stored(self.checkpoint, CHECKPOINT_KIND, CHECKPOINT_VERSION, facts, force=True) as file:
            write_tensors(file, weights=self.network.state_dict(), best=state.best, optimiser=state.moments)

    def _read_checkpoint(self) -> tuple[int, TrainingState]:
        """The stage to start with, and how far it has come. The network gets the saved weights."""
        with open_stored(self.checkpoint, CHECKPOINT_KIND, CHECKPOINT_VERSION) as file:
            facts = made_with(file)
            if facts["run"] != self.identity:
                raise InputError(
                    f"{self.checkpoint} is from a run on other data or settings. Repeat the command that "
                    "began it, or start again with --force (force=True)."
                )
            saved = {name: read_tensors(file[name], self.network.offset.device) for name in file}
            self.network.load_state_dict(saved["weights"])
            best_loss = torch.tensor(facts["best_loss"])
            return facts["stage"], TrainingState(facts["step"], saved["optimiser"], saved["best"], best_loss)
