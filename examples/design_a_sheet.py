"""Choose a paper for a sheet that must weigh 3 to 12 g at its far corner, then shake it."""

import numpy as np

from kappafold import origami

light, heavy = origami.Payload(3, at="h"), origami.Payload(12, at="h")

print("thickness (mm)  sag under 12 g (mm)  mm per gram  first mode with 3 g and 12 g (Hz)")
usable = []
for thickness_mm in (0.12, 0.16, 0.2, 0.25, 0.3):
    sheet = origami.miura(paper=origami.Paper(thickness_mm=thickness_mm))
    low, high = origami.sag(sheet, light), origami.sag(sheet, heavy)
    if high.buckled:
        print(f"{thickness_mm:14}  buckles")
        continue
    usable.append(sheet)
    per_gram = (high.largest_mm - low.largest_mm) / (heavy.mass_g - light.mass_g)
    modes = [origami.natural_frequencies(sheet, load)[0] for load in (light, heavy)]
    print(f"{thickness_mm:14}  {high.largest_mm:19.1f}  {per_gram:11.2f}  {modes[0]:.2f} and {modes[1]:.2f}")

# The thinnest paper that stands moves most for each gram.
sheet = usable[0]
drive = origami.Sine(frequency_hz=3, amplitude_mm=4)
run = origami.simulate(sheet, drive, payload=heavy, camera=origami.Camera(noise_mm=0.1)).between(5)
swing = np.ptp(run.vertical, axis=0) / 2
print(
    f"\n{sheet.paper.thickness_mm} mm paper at 3 Hz and 4 mm: {run.markers[swing.argmax()]} swings most, ",
    end="",
)
print(f"by {swing.max():.1f} mm")
