"""How the shipped weights are made: `kappafold micro rebuild-surrogate -o FILE`."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache, partial

from kappafold._core.files import PathLike, claim
from kappafold._core.jobs import Scheduler
from kappafold._core.progress import Progress, silent
from kappafold.micro.learn.surrogate.calibrate import UNCALIBRATED, calibrated, residuals_of
from kappafold.micro.learn.surrogate.examples import Examples, ImageSet, generated_examples
from kappafold.micro.learn.surrogate.fit import fit
from kappafold.micro.learn.surrogate.textures import SMOOTH, VARIED
from kappafold.micro.surrogate.geometry import Geometry
from kappafold.micro.surrogate.model import Network, save_surrogate
from kappafold.micro.surrogate.network import new_weights

# Small images teach most for their cost, and large ones expose a bias.
IMAGE_SETS = {
    "smooth crops": ImageSet(70_000, (48, 48), SMOOTH, (30, 220), periodic=False, scene=(400, 400)),
    "smooth cells": ImageSet(25_000, (64, 64), SMOOTH, (12, 64)),
    "smooth large": ImageSet(2_500, (160, 160), SMOOTH, (30, 130)),
    "varied cells": ImageSet(15_000, (56, 56), VARIED, (4, 56)),
    "varied uneven": ImageSet(8_000, (54, 61), (*SMOOTH, *VARIED), (4, 60)),
    "fine cells": ImageSet(30_000, (32, 32), VARIED, (1, 20)),
    "fine uneven": ImageSet(12_000, (26, 31), VARIED, (1, 20)),
    "fine crops": ImageSet(12_000, (32, 32), VARIED, (1, 30), periodic=False, scene=(128, 128)),
    "check mixed": ImageSet(1_000, (400, 400), ("mixed",), (70, 220), for_calibration=True),
    "check varied": ImageSet(600, (256, 256), VARIED, (1, 100), for_calibration=True),
    "check crops": ImageSet(
        600, (150, 171), VARIED, (1, 100), periodic=False, scene=(300, 342), for_calibration=True
    ),
    "3D cells": ImageSet(30_000, (16, 16, 16), VARIED, (1.5, 16)),
    "3D smooth": ImageSet(5_000, (24, 24, 24), SMOOTH, (6, 24)),
    "3D uneven": ImageSet(8_000, (14, 16, 19), VARIED, (1, 16)),
    "3D crops": ImageSet(
        8_000, (16, 16, 16), (*SMOOTH, *VARIED), (4, 40), periodic=False, scene=(48, 48, 48)
    ),
    "3D check mixed": ImageSet(300, (48, 48, 48), ("mixed",), (8, 30), for_calibration=True),
    "3D check varied": ImageSet(500, (40, 40, 40), VARIED, (1, 24), for_calibration=True),
    "3D check crops": ImageSet(
        300, (30, 37, 40), VARIED, (1, 24), periodic=False, scene=(60, 74, 40), for_calibration=True
    ),
}

RATE = 1e-2


@dataclass(frozen=True)
class TrainingPlan:
    """One network's training: the share of its steps on each image set, and the sets that calibrate it."""

    geometry: Geometry
    widths: tuple[int, ...]
    steps: int
    shares: Mapping[str, float]
    calibration_sets: tuple[str, ...]

    def untrained(self, seed: int = 0) -> Network:
        return Network(self.geometry, new_weights(self.geometry, self.widths, seed), UNCALIBRATED, 0.0)


_CALIBRATION_SETS = ("check mixed", "check varied", "check crops")
PLANS = (
    TrainingPlan(
        Geometry(2, 8, 2),
        (48, 48, 48),
        12_000,
        {
            "smooth crops": 35,
            "smooth cells": 25,
            "smooth large": 13,
            "varied cells": 13,
            "varied uneven": 12,
            "fine cells": 2,
        },
        _CALIBRATION_SETS,
    ),
    TrainingPlan(
        Geometry(2, 4, 2),
        (64, 64, 64),
        8_000,
        {
            "fine cells": 35,
            "fine uneven": 15,
            "fine crops": 12,
            "varied cells": 18,
            "varied uneven": 10,
            "smooth crops": 10,
        },
        _CALIBRATION_SETS,
    ),
    TrainingPlan(
        Geometry(3, 4, 1),
        (64, 64, 64),
        6_500,
        {"3D cells": 55, "3D smooth": 17, "3D uneven": 16, "3D crops": 12},
        tuple(f"3D {name}" for name in _CALIBRATION_SETS),
    ),
)


def rebuild_surrogate(
    output: PathLike,
    *,
    quick: bool = False,
    device: str = "cpu",
    scheduler: Scheduler = None,
    force: bool = False,
    progress: Progress = silent,
) -> None:
    """Generate and solve the images, then train and calibrate every network. `quick` does a thousandth of it."""
    share = 1e-3 if quick else 1

    @cache
    def examples(name: str) -> Examples:
        progress("Solving images", examples.cache_info().currsize / len(IMAGE_SETS))
        image_set = replace(IMAGE_SETS[name], count=max(1, round(share * IMAGE_SETS[name].count)))
        return generated_examples(image_set, (zlib.crc32(name.encode()),), scheduler)

    def trained(number: int, plan: TrainingPlan) -> Network:
        sets = [(examples(name), weight) for name, weight in plan.shares.items()]
        stage = partial(progress, f"Training network {number} of {len(PLANS)}")
        network = fit(plan.untrained(), sets, round(share * plan.steps), RATE, device=device, progress=stage)
        residuals = residuals_of(network, list(map(examples, plan.calibration_sets)), device)
        cells = [each.geometry.cell for each in PLANS if each.geometry.dimensions == plan.geometry.dimensions]
        return calibrated(network, residuals.in_scope(plan.geometry.cell == min(cells)))

    with claim(output, force=force):
        networks = [trained(number, plan) for number, plan in enumerate(PLANS, 1)]
        save_surrogate(
            output, networks, {"image_sets": IMAGE_SETS, "plans": PLANS, "quick": quick}, force=force
        )
