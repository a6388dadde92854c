"""The descriptors as a scikit-learn transformer."""

from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from kappafold._core.errors import InputError
from kappafold._core.jobs import run_jobs
from kappafold.micro.descriptors.describe import Describer
from kappafold.micro.descriptors.phases import PhaseChoice, as_images, labels_of
from kappafold.micro.descriptors.two_point import default_basis, fit_basis


class DescriptorTransformer(TransformerMixin, BaseEstimator):
    """`describe` for a pipeline. X is a list of 2D images, or an (n, y, x) array.

    `fit` learns the two-point basis from the training images alone, or with `refit_basis=False` takes the
    shipped one. The other parameters are those of `describe`.
    """

    def __init__(
        self,
        modes: int = 13,
        directions: int = 8,
        half_width_px: float = 4.0,
        cells: int = 8,
        refit_basis: bool = True,
    ) -> None:
        self.modes = modes
        self.directions = directions
        self.half_width_px = half_width_px
        self.cells = cells
        self.refit_basis = refit_basis

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fix the basis and the phases."""
        images = as_images(X)
        self.phases_ = PhaseChoice.for_batch(map(labels_of, images))
        phases = (phase for image in images for phase in self.phases_.indicators(image))
        self.basis_ = fit_basis(phases, self.modes) if self.refit_basis else default_basis()
        settings = {name: value for name, value in self.get_params().items() if name != "refit_basis"}
        self.describer_ = Describer.with_modes(basis=self.basis_, **settings)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """(images, descriptors)."""
        check_is_fitted(self)
        images = as_images(X)
        for labels in map(labels_of, images):
            if not set(labels) <= set(self.phases_.every if self.phases_.multi_phase else labels[:2]):
                raise InputError(f"An image has the labels {labels}, which are more phases than `fit` saw.")
        return np.array(list(run_jobs(partial(self.describer_.of_phases, self.phases_), images)))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The name of each column."""
        check_is_fitted(self)
        return np.array(self.describer_.names_of_phases(self.phases_), object)
