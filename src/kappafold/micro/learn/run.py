"""One training run of the hybrid network, with checkpoints."""

import json
import math
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from kappafold._core.errors import ComputationError, InputError
from kappafold._core.progress import Progress
from kappafold._core.stored import made_with, open_stored, write_stored
from kappafold._core.tables import to_json
from kappafold.micro.dataset.scores import errors_by_contrast, to_mandel
from kappafold.micro.descriptors.describe import Describer
from kappafold.micro.learn.augment import augmented
from kappafold.micro.learn.hybrid import BRANCHES, HybridNetwork, relative_loss
from kappafold.micro.learn.model import (
    Design,
    Model,
    network_inputs,
    new_network,
    read_tensors,
    run_network,
    write_tensors,
)
from kappafold.micro.learn.optimiser import Optimiser
from kappafold.micro.learn.samples import Prepared, Samples, scaling
from kappafold.micro.learn.stages import Stage, stages_of
from kappafold.micro.learn.turns import descriptor_turns, turns_of

CHECKPOINT_KIND = "training checkpoint"
CHECKPOINT_VERSION = 1
_IMAGE_BATCH, _FEATURE_BATCH = 32, 256
_STEPS_BETWEEN_CHECKS = 500
_DECAY = 0.02


class Training:
    """One run. Its batches depend on the seed, stage and step alone, so a resumed run ends as an unbroken one."""

    def __init__(self, design: Design, data: Prepared, device: torch.device, checkpoint: Path) -> None:
        self.design, self.data, self.checkpoint = design, data, checkpoint
        self.stages = stages_of(design.model, design.network)
        self.targets = to_mandel(data.dataset.tensors(design.contrasts)).astype(np.float32)
        self.turned = descriptor_turns(Describer(data.basis))[turns_of(data.dataset.shape)]
        self.identity = json.loads(to_json({**asdict(design), "data": data.fingerprint}))
        self.network = new_network(design, device)
        seen = (data.samples.descriptors[data.parts[0]] @ self.turned).reshape(-1, self.turned.shape[1])
        self.limits = np.stack([seen.min(0), seen.max(0)])
        for buffer, values in zip((self.network.offset, self.network.scale), scaling(seen), strict=True):
            buffer.copy_(torch.from_numpy(values))

    def run(self, progress: Progress, *, force: bool) -> Model:
        """Train, from the checkpoint if it is this run's. `force` allows another run's to be replaced."""
        saved = self._read_checkpoint(force)
        for number in range(saved.get("stage", 0), len(self.stages)):
            self._run_stage(number, saved if number == saved.get("stage") else {}, progress)
        training, validation = self.data.parts
        shape, seen = self.data.dataset.shape, self.data.keys[training]
        model = Model(self.design, shape, (), self.data.basis, self.limits, seen, self.network)
        predicted = model.targets(
            self._samples(BRANCHES[self.design.model])[validation], self.design.contrasts
        )
        return replace(model, errors=errors_by_contrast(predicted, self.targets[validation]))

    def _run_stage(self, number: int, saved: dict[str, Any], progress: Progress) -> None:
        """Leave the network with the weights that did best on the validation images."""
        design, network, stage = self.design, self.network, self.stages[number]
        steps = math.ceil(stage.share * design.steps)
        for name, branch in network.branches.items():
            branch.requires_grad_(name in stage.trained)
        trained = ((name, weights) for name, weights in network.named_parameters() if weights.requires_grad)
        optimiser = Optimiser(trained, steps, stage.rate, _DECAY)
        samples, interval = self._samples(stage.active), min(_STEPS_BETWEEN_CHECKS, max(20, steps // 4))
        if not saved:
            best, best_loss = _copied(network), self._validation_loss(samples, stage)
        else:
            best, best_loss = saved["best"], saved["best_loss"]
            network.load_state_dict(saved["weights"])
            for name, moment in optimiser.state.items():
                moment.copy_(saved["optimiser"][name])
        size = _FEATURE_BATCH if samples.pooled is None else _IMAGE_BATCH
        for step in range(saved.get("step", 0), steps):
            random = np.random.default_rng([design.seed, number, step])
            rows = random.choice(self.data.parts[0], size)
            batch, targets = samples[rows], self.targets[rows]
            if design.augment:
                batch, targets = augmented(random, batch, targets, self.turned)
            predicted = network(*network_inputs(network, batch, design.contrasts), stage.active)
            optimiser.step(relative_loss(predicted, torch.from_numpy(targets).to(predicted.device)), step)
            if (step + 1) % interval == 0 or step + 1 == steps:
                if (loss := self._validation_loss(samples, stage)) < best_loss:
                    best, best_loss = _copied(network), loss
                if not math.isfinite(loss):
                    raise ComputationError(
                        f"Training diverged in the stage '{stage.name}'. Try another --seed."
                    )
                position = {"stage": number, "step": step + 1, "best_loss": best_loss}
                self._write_checkpoint(
                    position, weights=network.state_dict(), best=best, optimiser=optimiser.state
                )
            progress(f"Training: {stage.name}", (step + 1) / steps)
        network.load_state_dict(best)

    def _samples(self, active: tuple[str, ...]) -> Samples:
        return self.data.samples if "image" in active else Samples(self.data.samples.descriptors, None)

    def _validation_loss(self, samples: Samples, stage: Stage) -> float:
        rows = self.data.parts[1]
        predicted = run_network(self.network, samples[rows], self.design.contrasts, stage.active)
        return float(relative_loss(torch.from_numpy(predicted), torch.from_numpy(self.targets[rows])))

    def _write_checkpoint(self, position: dict[str, Any], **groups: dict[str, Tensor]) -> None:
        facts = {"run": self.identity, **position}
        with write_stored(self.checkpoint, CHECKPOINT_KIND, CHECKPOINT_VERSION, facts, force=True) as file:
            for group, tensors in groups.items():
                write_tensors(file, group, tensors)

    def _read_checkpoint(self, force: bool) -> dict[str, Any]:
        if not self.checkpoint.exists():
            return {}
        try:
            with open_stored(self.checkpoint, CHECKPOINT_KIND, CHECKPOINT_VERSION) as file:
                if made_with(file)["run"] != self.identity:
                    raise InputError(
                        f"{self.checkpoint} is from a run on other data or settings. Repeat the command that "
                        "began it, or start again with --force (force=True)."
                    )
                return {**made_with(file), **{group: read_tensors(file, group) for group in file}}
        except InputError:
            if force:
                return {}
            raise


def _copied(network: HybridNetwork) -> dict[str, Tensor]:
    return {name: weights.clone() for name, weights in network.state_dict().items()}
