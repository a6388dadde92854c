"""How far does the choice of threshold move a scan's conductivity, beside the bracket of its pixels?

Run it as it is on a simulated micrograph, or give it your own: python grey_scan.py scan.tif 110 128 146
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter

from kappafold import micro

EPOXY, ALUMINA = 0.2, 30.0  # W/(m K), the darker phase first


def simulated_micrograph(path):
    """A cut-out of a filled polymer, with a microscope's blur and noise."""
    [filler] = micro.generate(kind="packing", shape=(400, 400), feature_px=24, fraction=0.4)
    grey = gaussian_filter(60 + 136.0 * filler, 1.2) + np.random.default_rng(0).normal(0, 4, filler.shape)
    Image.fromarray(grey[:240, :320].astype(np.uint8)).save(path)
    return path


with tempfile.TemporaryDirectory() as folder:
    scan = sys.argv[1] if len(sys.argv) > 1 else simulated_micrograph(Path(folder, "scan.png"))
    thresholds = sys.argv[2:] or ["110", "otsu", "146"]
    images = [micro.load(scan, threshold=threshold) for threshold in thresholds]

print("threshold  filler  conductivity along x, W/(m K)")
for threshold, result in zip(thresholds, micro.solve_many(images, [EPOXY, ALUMINA]), strict=True):
    estimate, lower, upper = (end[-1, -1] for end in (result.tensor, result.lower, result.upper))
    print(
        f"{threshold:>9}  {result.fractions.get(1, 0):6.1%}  {estimate:.3f}, between {lower:.3f} and "
        f"{upper:.3f}"
    )
