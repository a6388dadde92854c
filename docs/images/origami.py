"""Draw origami.png: the simulated sheet under a payload, and what two readouts make of unseen payloads."""

from pathlib import Path

import numpy as np
from matplotlib.colors import LightSource
from matplotlib.figure import Figure
from mpl_toolkits.mplot3d.art3d import Poly3DCollection

from kappafold import origami
from kappafold.origami.studies.report.plots import COLOURS, NAMES

sheet, taught_g = origami.miura(), [3, 8, 13, 18]
figure = Figure(figsize=(9.6, 4), dpi=110)

view = figure.add_axes((-0.02, -0.04, 0.58, 0.95), projection="3d", computed_zorder=False)
points = origami.sag(sheet, origami.Payload(9, "h")).positions_mm
faces = np.array(sheet.faces)
view.add_collection3d(
    Poly3DCollection(sheet.positions_mm[faces], facecolors="none", edgecolors="0.8", linewidths=0.7)
)
lit = {"shade": True, "lightsource": LightSource(195, 30)}
view.add_collection3d(
    Poly3DCollection(points[faces], facecolors="#fff1d6", edgecolors="#8a7a5c", linewidths=0.6, **lit)
)
view.plot(*points[sheet.free].T, "o", color=COLOURS["pose"], markersize=4.5, zorder=5)
view.plot(*points[~sheet.free].T, "s", color="#1c2430", markersize=6, zorder=5)
view.plot(*points[6], "o", color=COLOURS["default"], markersize=17, zorder=6)
view.text(*points[6], "9 g", color="white", ha="center", va="center", fontsize=8, zorder=7)
view.text(*(points[21] - [0, 0, 14]), "\N{UP DOWN ARROW} clamp on a shaker")
view.set(xlim=(0, 230), ylim=(-20, 50), zlim=(-30, 155))
view.set_box_aspect((230, 70, 185), zoom=1.35)
view.view_init(elev=10, azim=-100)
view.axis("off")
for artist in view.get_children():
    artist.set_clip_on(False)
figure.text(0.27, 0.93, "A folded sheet carries a payload", ha="center", fontsize=12)

drives, camera = [origami.Sine(hz, 4) for hz in (2, 4)], origami.Camera(noise_mm=0.1)
runs = origami.simulate_campaign(
    sheet, masses_g=range(3, 19), positions="abcdefgh", drives=drives, camera=camera
)
train, test = runs.where(mass_g=taught_g), runs[~np.isin(runs.labels["mass_g"], taught_g)]
axes = figure.add_axes((0.61, 0.13, 0.37, 0.76))
for method in ("linear", "default"):
    readout = origami.fit(
        train, {name: train.labels[name] for name in ("mass_g", "position")}, method=method, trim_s=5
    )
    estimates = [readout.predict(run).values["mass_g"] for run in test]
    axes.plot(test.labels["mass_g"], estimates, ".", color=COLOURS[method], alpha=0.6, label=NAMES[method])
axes.axline((10, 10), slope=1, color="0.8", linewidth=1, zorder=0)
axes.set(xlabel="true mass (g)", ylabel="estimate (g)", xticks=taught_g, yticks=taught_g)
axes.spines[["top", "right"]].set_visible(False)
axes.legend(frameon=False)
figure.text(0.79, 0.93, "and its markers weigh it (simulated)", ha="center", fontsize=12)
figure.savefig(Path(__file__).with_suffix(".png"))
