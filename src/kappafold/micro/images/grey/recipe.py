"""All that turns a grey-scale scan into labels. It is found once, and serves the whole scan or any tile of it."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from kappafold._core.jobs import run_jobs
from kappafold.micro.images.crop import box_shape
from kappafold.micro.images.grey.shading import Shading
from kappafold.micro.images.grey.survey import TRUNCATE, Reader
from kappafold.micro.images.outside.outline import Outline
from kappafold.micro.regions import Box
from kappafold.micro.segmentation import Segmentation

_SLAB_VOXELS = 2**21


@dataclass(frozen=True)
class GreyRecipe:
    """Smooth by `sigmas`, remove `shading`, and cut at `thresholds`. See `Segmentation` for the rest.

    Attributes:
        shape: the scan's.
        outline: None if nothing was found outside the sample.
        noisy: False for a picture that was drawn, whose outside is best looked for in its labels.
        history: what a result should record of all this.
    """

    shape: tuple[int, ...]
    thresholds: tuple[float, ...]
    margins: tuple[float, ...]
    outline: Outline | None
    noisy: bool
    history: dict[str, Any]
    sigmas: tuple[float, ...] = ()
    shading: Shading | None = None
    edge_px: int = 0

    def segmentation(self, read: Reader, box: Box) -> Segmentation:
        """Of the voxels in `box`."""
        reach = [int(TRUNCATE * sigma + 0.5) for sigma in self.sigmas or [0] * len(box)]
        wider = tuple(
            slice(max(side.start - far, 0), min(side.stop + far, size))
            for side, far, size in zip(box, reach, self.shape, strict=True)
        )
        kept = tuple(slice(a.start - b.start, a.stop - b.start) for a, b in zip(box, wider, strict=True))
        values = read(wider)
        raw = values[kept]
        grey = self.cleaned(values, wider)[kept]
        picture = raw if raw.ndim == 2 else raw[len(raw) // 2].copy()
        return Segmentation(grey, self.thresholds, self.margins, picture, self.edge_px)

    def cleaned(self, values: np.ndarray, box: Box) -> np.ndarray:
        """The `values` of a box, denoised and flattened, a slab on each core."""
        if not (any(self.sigmas) or self.shading):
            return values
        from scipy import ndimage

        grey, reach = np.empty(values.shape, np.float32), int(TRUNCATE * self.sigmas[0] + 0.5)
        slabs = max(1, min(max(values.size // _SLAB_VOXELS, 2), len(values) // (8 * reach + 8)))
        thickness = math.ceil(len(values) / slabs)

        def clean(start: int) -> None:
            first, stop = max(start - reach, 0), min(start + thickness, len(values))
            slab = values[first : stop + reach].astype(np.float32)
            ndimage.gaussian_filter(slab, self.sigmas, output=slab, mode="nearest", truncate=TRUNCATE)
            slab = slab[start - first : stop - first]
            indices = [side.start + np.arange(size) for side, size in zip(box, box_shape(box), strict=True)]
            indices[0] = indices[0][start:stop]
            grey[start:stop] = self.shading.removed(slab, indices) if self.shading else slab

        list(run_jobs(clean, range(0, len(values), thickness), workers=None if values.size > 2**17 else 1))
        return grey
