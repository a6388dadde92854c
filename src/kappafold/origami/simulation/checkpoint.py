"""Keeping a batch's finished runs on disk, so that an interrupted batch carries on where it stopped."""

import hashlib
import time
from pathlib import Path
from typing import Any

from kappafold import __version__
from kappafold._core.files import PathLike
from kappafold._core.tables import to_json
from kappafold.origami.campaign import Campaign, load_campaign
from kappafold.origami.recording import Recording

SAVE_EVERY_S = 10.0


class Checkpoint:
    """The runs of one batch by number. Its files are campaigns, named after the settings that made them."""

    def __init__(self, folder: PathLike | None, settings: Any) -> None:
        self.runs: dict[int, Recording] = {}
        self._folder = None if folder is None else Path(folder)
        self._unsaved: list[int] = []
        self._saved_at = time.monotonic()
        if self._folder:
            self._key = hashlib.sha256(to_json([__version__, settings]).encode()).hexdigest()[:16]
            for part in map(load_campaign, self._folder.glob(f"{self._key}-*.h5")):
                self.runs.update(zip(map(int, part.labels["run"]), part, strict=True))

    def add(self, runs: dict[int, Recording]) -> None:
        """Take finished runs, and write those that are new if it is time to."""
        self.runs.update(runs)
        self._unsaved += runs
        if self._folder and time.monotonic() - self._saved_at >= SAVE_EVERY_S:
            self._folder.mkdir(exist_ok=True)
            part = Campaign([self.runs[number] for number in self._unsaved], {"run": self._unsaved})
            part.save(self._folder / f"{self._key}-{self._unsaved[0]}.h5", force=True)
            self._unsaved, self._saved_at = [], time.monotonic()


def discard(folder: Path) -> None:
    """Remove the checkpoints in `folder`, and the folder too if nothing else is in it."""
    for file in folder.glob(f"{'[0-9a-f]' * 16}-*.h5"):
        file.unlink()
    if folder.is_dir() and not any(folder.iterdir()):
        folder.rmdir()
