"""The layouts of the paper's authors' public files, DaRUS 3366 and 5120.

They record neither which array axis is direction 1 nor which phase a contrast's name refers to. The reader
settles both by solving a few of the images.
"""

import re
from functools import cached_property
from itertools import product
from pathlib import Path

import h5py
import numpy as np
from numpy.typing import ArrayLike

from kappafold._core.errors import InputError
from kappafold.micro.conduction.solve import solve_many
from kappafold.micro.dataset.open import Dataset
from kappafold.micro.dataset.scores import errors_of, from_mandel, to_mandel

_LABELS = re.compile(r"(?:^|/)contrast_((?:inv)?R_)?(\d+(?:\.\d+)?)$")
_PROBES = 4
_AGREEMENT = 0.02


def darus_groups(path: Path) -> list[str]:
    """The groups of a file that hold a set of images, if it is in one of these layouts."""
    if not h5py.is_hdf5(path):
        return []
    with h5py.File(path, "r") as file:
        return [name for name, item in file.items() if isinstance(item, h5py.Group) and "image_data" in item]


class DarusDataset(Dataset):
    """One group of such a file. Its descriptors are computed anew, since its own use another basis."""

    def __init__(self, path: Path, group: str | None) -> None:
        groups = darus_groups(path)
        group = group or (groups[0] if len(groups) == 1 else "train_set")
        if group not in groups:
            raise InputError(
                f"{path} has no group {group!r}. Choose one of {', '.join(groups)} with --group."
            )
        self.path, self.settings, self._group = path, {"group": group}, h5py.File(path, "r")[group]
        count, *sides = self._group["image_data"].shape
        self.shape = tuple(side for side in sides if side > 1)
        self.names = [f"{group}-{index}" for index in range(count)]
        if len(self.shape) != 2 or not count:
            raise InputError(
                f"{path} has image_data of shape {(count, *sides)}, and must have (n, rows, columns)."
            )

    def image(self, index: int) -> np.ndarray:
        return np.asarray(self._group["image_data"][index] > 0.5).reshape(self.shape).view(np.uint8)

    def tensors(self, contrast: ArrayLike) -> np.ndarray:
        if np.ndim(contrast):
            return np.stack([self.tensors(each) for each in np.asarray(contrast)], 1)
        for stored, targets in self._targets.items():
            if np.isclose(stored, contrast, rtol=1e-6, atol=0):
                return from_mandel(targets)
        held = ", ".join(f"{stored:g}" for stored in sorted(self._targets))
        raise InputError(f"{self.path} has no labels at contrast {contrast!s}. It has: {held or 'none'}.")

    def close(self) -> None:
        if self._group:
            self._group.file.close()

    @cached_property
    def _targets(self) -> dict[float, np.ndarray]:
        """(images, 3) targets in array-axis order, by contrast."""
        names: list[str] = []
        self._group.visit(names.append)
        families: dict[str | None, dict[float, np.ndarray]] = {}
        for name in names:
            if (match := _LABELS.search(name)) and getattr(self._group[name], "shape", ()) == (len(self), 3):
                families.setdefault(match[1], {})[float(match[2])] = self._group[name][...].astype(float)
        return {
            contrast: rows for family in families.values() for contrast, rows in self._settled(family).items()
        }

    def _settled(self, family: dict[float, np.ndarray]) -> dict[float, np.ndarray]:
        number = min(family, key=lambda number: abs(np.log(number / 5)))
        rows = family[number]
        # Images that are far from isotropic tell the conventions apart.
        telling = (np.abs(rows[:, 0] - rows[:, 1]), np.abs(rows[:, 2]))
        probes = np.unique([np.argsort(-score / rows[:, :2].sum(1))[: _PROBES // 2] for score in telling])
        images, misfits = [self.image(index) for index in probes], {}
        for power in (1, -1):
            results = solve_many(images, {0: 1, 1: number**-power}, boundary="periodic", scheme="element")
            solved = to_mandel(np.array([result.tensor for result in results]))
            for order, sign in product(((0, 1, 2), (1, 0, 2)), (1, -1)):
                misfits[power, order, sign] = errors_of(rows[probes][:, order] * (1, 1, sign), solved).worst
        power, order, sign = best = min(misfits, key=misfits.__getitem__)
        if not misfits[best] <= _AGREEMENT:
            raise InputError(
                f"The labels of {self.path} at contrast {number:g} differ from the solver's by "
                f"{misfits[best]:.1%} in every axis order. They must be (k11, k22, sqrt(2) k12) for a matrix of 1."
            )
        return {number**power: rows[:, order] * (1, 1, sign) for number, rows in family.items()}
