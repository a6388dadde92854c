"""A stand-in for a cantilever whose right answers are known: a few modes, of which a tip mass lowers the first most."""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from kappafold.origami import Signals


@dataclass(frozen=True)
class Beam:
    """`order` is 0 for a displacement or strain, and 2 for an acceleration. Faults are shares of the peak."""

    hz: float = 20.0
    own_g: float = 300.0
    zeta: float = 0.01
    ratios: tuple = (6.3, 17.5)
    order: int = 2
    fps: float = 1000.0
    duration_s: float = 3.0
    noise: float = 0.002
    hum: float = 0.0
    drift: float = 0.0
    sag: float = 0.0

    def natural_hz(self, mass):
        return self.hz / np.sqrt(1 + mass / self.own_g)

    def response(self, mass, force, random):
        frames, first = len(force), self.natural_hz(mass)
        padded = fft.next_fast_len(frames + round(2 * self.fps / (self.zeta * first)))
        f = fft.rfftfreq(padded, 1 / self.fps)
        modes = [first, *(ratio * self.hz * (first / self.hz) ** 0.3 for ratio in self.ratios)]
        gain = sum((1j * f) ** self.order / (each**2 - f**2 + 2j * self.zeta * each * f) for each in modes)
        y, time_s = fft.irfft(gain * fft.rfft(force, padded), padded)[:frames], np.arange(frames) / self.fps
        faults = self.hum * np.sin(2 * np.pi * 50 * time_s + random.uniform(0, 7))
        faults += self.drift * random.normal(size=frames).cumsum() / frames**0.5
        return y + abs(y).max() * (faults + random.normal(0, self.noise, frames))

    def run(self, mass, force, random, drive):
        y = self.response(mass, force, random) * (self.hz ** (2 - self.order)) + self.sag * mass
        return Signals(np.arange(len(y)) / self.fps, y[:, None], drive=force if drive else None)

    def struck(self, mass, seed=0, *, start_s=0.02, bounce=0.4, drive=False):
        """One blow of any strength, and a second as the hammer bounces."""
        random = np.random.default_rng([seed, round(mass)])
        time_s = np.arange(round(self.duration_s * self.fps)) / self.fps - start_s
        width_s = max(1.5 / self.fps, 0.02 / self.hz)
        blows = [(1, 0), (bounce * random.random(), random.uniform(0.2, 0.8) / self.hz)]
        force = sum(size * np.exp(-(((time_s - at_s) / width_s) ** 2)) for size, at_s in blows)
        return self.run(mass, random.uniform(1, 4) * force, random, drive)

    def shaken(self, mass, seed=0, *, drive=False):
        """White noise of any strength."""
        random = np.random.default_rng([seed, round(mass)])
        force = random.normal(0, random.uniform(1, 2), round(self.duration_s * self.fps))
        return self.run(mass, force, random, drive)
