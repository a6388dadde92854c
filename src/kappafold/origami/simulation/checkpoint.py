"""Keeping a batch's finished runs on disk, so that an interrupted batch carries on where it stopped."""

import time
from typing import Any

from kappafold._core.files import PathLike
from kappafold._core.resume import Store
from kappafold.origami.campaign import Campaign, load_campaign
from kappafold.origami.recording import Recording

SAVE_EVERY_S = 10.0


class Checkpoint:
    """The finished runs of one batch, by number. With a `folder`, they are stored there as campaigns."""

    def __init__(self, folder: PathLike | None, settings: Any) -> None:
        self.runs: dict[int, Recording] = {}
        self._store = None if folder is None else Store(folder, settings)
        if self._store:
            for part in filter(
                None, [self._store.read(name, load_campaign) for name in self._store.names("*.h5")]
            ):
                self.runs.update(zip(map(int, part.labels["run"]), part, strict=True))
        self._saved, self._saved_at = len(self.runs), time.monotonic()

    def add(self, runs: dict[int, Recording]) -> None:
        """Take finished runs, and store those that are new if it is time to."""
        self.runs.update(runs)
        if self._store and time.monotonic() - self._saved_at >= SAVE_EVERY_S:
            new = list(self.runs)[self._saved :]
            self._store.write(
                f"{new[0]}.h5", Campaign([self.runs[number] for number in new], {"run": new}).save
            )
            self._saved, self._saved_at = len(self.runs), time.monotonic()
