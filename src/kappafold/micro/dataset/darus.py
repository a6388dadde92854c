"""The public files of the paper's authors, DaRUS 3366 and 5120, read as their own loaders read them.

Each set has `image_data`, and Mandel vectors (k11, k22, sqrt(2) k12) for a matrix of 1 and inclusions of 1 / R.
"""

import re
from functools import cached_property
from pathlib import Path

import h5py
import numpy as np
from numpy.typing import ArrayLike

from kappafold._core.errors import InputError
from kappafold._core.jobs import run_jobs
from kappafold._core.stored import open_checked, reporting_damage
from kappafold.micro.conduction.solve import solve_many
from kappafold.micro.dataset.dataset import Dataset
from kappafold.micro.dataset.scores import errors_of, from_mandel, to_mandel
from kappafold.micro.descriptors.describe import Describer, Descriptors

# contrast_5 and contrast_R_5 are R = 5. contrast_5_inv and contrast_invR_5 are R = 1/5.
_LABEL_NAME = re.compile(r"contrast_(?:R_|invR_)?(\d+(?:\.\d+)?)(?:_inv)?$")
_AGREEMENT = 0.02


def darus_groups(path: Path) -> list[str]:
    """The groups of a file that hold a set of images, if it is in one of these layouts."""
    if not h5py.is_hdf5(path):
        return []
    with h5py.File(path, "r") as file:
        return [name for name, item in file.items() if isinstance(item, h5py.Group) and "image_data" in item]


class DarusDataset(Dataset):
    """One set of such a file."""

    def __init__(self, path: Path, group: str | None) -> None:
        super().__init__(path, [])
        groups = darus_groups(path)
        group = group or (groups[0] if len(groups) == 1 else "train_set")
        if group not in groups:
            raise InputError(
                f"{path} has no group {group!r}. Choose one of {', '.join(groups)} with --group."
            )
        self.settings = {"group": group, "boundary": "periodic"}
        self._group = self._open.enter_context(open_checked(path))[group]
        self._images = self._group["image_data"]
        count, *sides = self._images.shape
        self.shape = tuple(side for side in sides if side > 1)
        self.names = [f"{group}-{index}" for index in range(count)]
        if len(self.shape) != 2 or not count:
            raise InputError(
                f"{path} has image_data of shape {(count, *sides)}, and must have (n, rows, columns)."
            )

    def image(self, index: int) -> np.ndarray:
        index = range(len(self))[index]
        with reporting_damage(self.path):
            return np.asarray(self._images[index] > 0.5).reshape(self.shape).view(np.uint8)

    def tensors(self, contrast: ArrayLike) -> np.ndarray:
        if np.ndim(contrast):
            return np.stack([self.tensors(each) for each in np.asarray(contrast)], 1)
        for stored, name in self._label_names.items():
            if np.isclose(stored, contrast, rtol=1e-6, atol=0):
                return from_mandel(self._group[name][...] @ self._to_array_axes)
        held = ", ".join(f"{stored:g}" for stored in sorted(self._label_names))
        raise InputError(f"{self.path} has no labels at contrast {contrast!s}. It has: {held or 'none'}.")

    @cached_property
    def descriptors(self) -> Descriptors:
        """Computed anew, since the file's own are on another two-point basis."""
        return Descriptors(np.array(list(run_jobs(Describer(), self))), Describer().names)

    @cached_property
    def _label_names(self) -> dict[float, str]:
        names: list[str] = []
        self._group.visit(names.append)
        return {
            float(match[1]) ** (-1 if "inv" in match[0] else 1): name
            for name in names
            if (match := _LABEL_NAME.search(name))
            and getattr(self._group[name], "shape", ()) == (len(self), 3)
        }

    @cached_property
    def _to_array_axes(self) -> np.ndarray:
        """The (3, 3) matrix that puts a stored vector in array-axis order.

        The authors do not say how directions 1 and 2 lie in the array, so four anisotropic images are solved.
        """
        contrast = min(self._label_names, key=lambda each: abs(np.log(each / 5)))
        stored = self._group[self._label_names[contrast]][...]
        anisotropy = np.abs([stored[:, 0] - stored[:, 1], stored[:, 2]]) / stored[:, :2].sum(1)
        rows = np.unique(np.argsort(anisotropy)[:, -2:])
        results = solve_many(
            map(self.image, rows), {0: 1, 1: 1 / contrast}, boundary="periodic", scheme="element"
        )
        solved = to_mandel(np.array([result.tensor for result in results]))
        frames = [np.eye(3)[order] * (1, 1, sign) for order in ([0, 1, 2], [1, 0, 2]) for sign in (1, -1)]
        errors = [errors_of(stored[rows] @ frame, solved).worst for frame in frames]
        if not min(errors) <= _AGREEMENT:
            raise InputError(
                f"The labels of {self.path} at contrast {contrast:g} differ from the solver's by {min(errors):.1%} "
                "in every axis order. They must be (k11, k22, sqrt(2) k12) for a matrix of 1."
            )
        return np.asarray(frames[np.argmin(errors)])
