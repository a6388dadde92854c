"""How the shipped weights are made: `kappafold micro rebuild-surrogate -o FILE`."""

import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial

from kappafold._core.files import PathLike, check_writable
from kappafold._core.jobs import Scheduler
from kappafold._core.progress import Progress, silent
from kappafold.micro.learn.surrogate.calibrate import UNCALIBRATED, calibrated, try_network
from kappafold.micro.learn.surrogate.examples import Examples, Source, generated_examples
from kappafold.micro.learn.surrogate.fit import fit
from kappafold.micro.learn.surrogate.textures import SMOOTH, VARIED
from kappafold.micro.surrogate.geometry import Geometry
from kappafold.micro.surrogate.model import Network, save_surrogate
from kappafold.micro.surrogate.network import new_weights

# Small images teach most for their cost, and large ones expose a bias.
SOURCES = {
    "smooth crops": Source(70_000, (48, 48), SMOOTH, (30, 220), periodic=False, scene=(400, 400)),
    "smooth cells": Source(25_000, (64, 64), SMOOTH, (12, 64)),
    "smooth large": Source(2_500, (160, 160), SMOOTH, (30, 130)),
    "varied cells": Source(15_000, (56, 56), VARIED, (4, 56)),
    "varied uneven": Source(8_000, (54, 61), (*SMOOTH, *VARIED), (4, 60)),
    "fine cells": Source(30_000, (32, 32), VARIED, (1, 20)),
    "fine uneven": Source(12_000, (26, 31), VARIED, (1, 20)),
    "fine crops": Source(12_000, (32, 32), VARIED, (1, 30), periodic=False, scene=(128, 128)),
    "check mixed": Source(1_000, (400, 400), ("mixed",), (70, 220), for_checks=True),
    "check varied": Source(600, (256, 256), VARIED, (1, 100), for_checks=True),
    "check crops": Source(
        600, (150, 171), VARIED, (1, 100), periodic=False, scene=(300, 342), for_checks=True
    ),
    "3D cells": Source(30_000, (16, 16, 16), VARIED, (1.5, 16)),
    "3D smooth": Source(5_000, (24, 24, 24), SMOOTH, (6, 24)),
    "3D uneven": Source(8_000, (14, 16, 19), VARIED, (1, 16)),
    "3D crops": Source(8_000, (16, 16, 16), (*SMOOTH, *VARIED), (4, 40), periodic=False, scene=(48, 48, 48)),
    "3D check mixed": Source(300, (48, 48, 48), ("mixed",), (8, 30), for_checks=True),
    "3D check varied": Source(500, (40, 40, 40), VARIED, (1, 24), for_checks=True),
    "3D check crops": Source(
        300, (30, 37, 40), VARIED, (1, 24), periodic=False, scene=(60, 74, 40), for_checks=True
    ),
}

RATE = 1e-2


@dataclass(frozen=True)
class Course:
    """One network's training: the share of its steps on each source, and the sources that calibrate it."""

    geometry: Geometry
    widths: tuple[int, ...]
    steps: int
    shares: Mapping[str, float]
    checks: tuple[str, ...]

    def untrained(self, seed: int = 0) -> Network:
        return Network(self.geometry, new_weights(self.geometry, self.widths, seed), UNCALIBRATED, 0.0)


_CHECKS = ("check mixed", "check varied", "check crops")
COURSES = (
    Course(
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
        _CHECKS,
    ),
    Course(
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
        _CHECKS,
    ),
    Course(
        Geometry(3, 4, 1),
        (64, 64, 64),
        6_500,
        {"3D cells": 55, "3D smooth": 17, "3D uneven": 16, "3D crops": 12},
        tuple(f"3D {name}" for name in _CHECKS),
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
    check_writable(output, force=force)
    share = 1e-3 if quick else 1

    @cache
    def examples(name: str) -> Examples:
        progress("Solving images", examples.cache_info().currsize / len(SOURCES))
        source = replace(SOURCES[name], count=max(1, round(share * SOURCES[name].count)))
        return generated_examples(source, (zlib.crc32(name.encode()),), scheduler)

    networks = []
    for number, course in enumerate(COURSES, 1):
        lessons = [(examples(name), weight) for name, weight in course.shares.items()]
        report = partial(progress, f"Training network {number} of {len(COURSES)}")
        network = fit(
            course.untrained(), lessons, round(share * course.steps), RATE, device=device, report=report
        )
        networks.append(checked(network, course, examples, device))
    save_surrogate(output, networks, {"sources": SOURCES, "courses": COURSES, "quick": quick}, force=force)


def checked(
    network: Network, course: Course, examples: Callable[[str], Examples], device: str = "cpu"
) -> Network:
    """`network` calibrated on those images of the course's checks that it will be asked about."""
    trial = try_network(network, [examples(name) for name in course.checks], device)
    finest = min(
        each.geometry.cell for each in COURSES if each.geometry.dimensions == course.geometry.dimensions
    )
    return calibrated(network, trial.asked(course.geometry.cell == finest))
