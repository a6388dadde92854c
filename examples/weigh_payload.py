"""Teach a simulated sheet to weigh and locate its payload, and try it on loads that it has not seen."""

from kappafold import origami

sheet = origami.miura()
drive = origami.Sine(frequency_hz=2.5, amplitude_mm=4)
filmed = {"camera": origami.Camera(noise_mm=0.1), "duration_s": 8}

runs = origami.simulate_campaign(sheet, masses_g=[3, 7, 11, 15], positions="adh", drives=[drive], **filmed)
readout = origami.fit(runs, {name: runs.labels[name] for name in ("mass_g", "position")}, trim_s=(3, 0))

for mass_g, at in [(5.5, "a"), (9.0, "d"), (13.2, "h"), (9.0, "f")]:
    run = origami.simulate(sheet, drive, payload=origami.Payload(mass_g, at), seed=1, **filmed)
    found = readout.predict(run)
    estimate = f"{found.values['mass_g']:.2f} +/- {found.std['mass_g']:.2f} g at {found.values['position']}"
    print(f"{mass_g:4.1f} g at {at}: {estimate}", *found.unfamiliar, sep="\n  Doubtful: ")
