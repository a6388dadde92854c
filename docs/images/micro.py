"""Draw micro.png from the scan of the tutorial. In the repository's root: python -m docs.images.micro"""

import contextlib
import tempfile
from pathlib import Path

from matplotlib.figure import Figure

from tests.pages import STEP, printed

HERE, names = Path(__file__).parent, {}
with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
    for step in list(STEP.finditer((HERE.parent / "tutorial-scan.md").read_text()))[:3]:
        printed(step, names)

figure = Figure(figsize=(11, 3.2), dpi=100, layout="constrained")
scan, labels, result = figure.subplots(1, 3, width_ratios=[1, 1, 1.3])
scan.imshow(names["sample"].segmentation.picture, cmap="gray")
scan.set_title("The scan", fontsize="medium")
names["sample"].plot(labels).set_title("What was found in it", fontsize="medium")
for picture in scan, labels:
    picture.axis("off")
names["result"].plot(result).set_ylabel("conductivity, W/(m K)")
figure.savefig(HERE / "micro.png")
