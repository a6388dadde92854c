"""From a folder of videos and a sheet of labels to a payload's mass. Rendered videos stand in for a camera's."""

import tempfile
from pathlib import Path

from kappafold import origami

sheet, drive = origami.miura(), origami.Sine(frequency_hz=3, amplitude_mm=4)
camera = {"size": (480, 360), "radius_px": 4, "blur": 0.3}

with tempfile.TemporaryDirectory() as scratch:
    folder = Path(scratch)
    for name, mass_g in ("light", 3), ("heavy", 12), ("unknown", 7):
        run = origami.simulate(sheet, drive, payload=origami.Payload(mass_g=mass_g, at="a"), duration_s=5)
        origami.render(run.between(2, 5), folder / f"{name}.mp4", **camera)
    (folder / "runs.csv").write_text("file,mass_g\nlight.mp4,3\nheavy.mp4,12\n")

    # On the real sheet, one would measure this distance with a ruler.
    width_mm = abs(run.positions[0, 22, 0] - run.positions[0, 21, 0])
    campaign = origami.read_sheet(folder / "runs.csv", markers=28, scale=("m22", "m23", width_mm))
    readout = origami.fit(campaign, {"mass_g": campaign.labels["mass_g"]})

    # The new video gets the campaign's marker names and scale.
    unknown = origami.read_run(folder / "unknown.mp4", **origami.settings_of(campaign[0]))
    print(f"{unknown!r} with markers seen {origami.quality(unknown).seen.mean():.0%} of the time")
    print(f"Simulated with 7 g, estimated at {readout.estimate(unknown)['mass_g']:.1f} g")
