"""Finding the files that a sheet names, though it was typed on Windows or on another machine."""

import unicodedata
from pathlib import Path, PureWindowsPath


class Locator:
    """Looks for files from a folder, with either slash and in any letter case."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._listings: dict[Path, dict[str, list[str]]] = {}

    def find(self, name: str) -> Path | None:
        """The file that `name` means, or None."""
        written = PureWindowsPath(name.strip('"'))
        try:
            if (direct := self._folder / written.as_posix()).is_file():
                return direct.resolve()
            # An absolute path from another machine is tried from each of its folders on, the longest first.
            for first in range(1, len(written.parts)) if written.anchor else [0]:
                place = self._folder
                for part in written.parts[first:]:
                    matches = self._listing(place).get(_folded(part), [])
                    place = place / (matches[0] if len(matches) == 1 else part)
                if place.is_file():
                    return place.resolve()
        except OSError:  # As for a name that is too long.
            pass
        return None

    def _listing(self, folder: Path) -> dict[str, list[str]]:
        if folder not in self._listings:
            names = self._listings[folder] = {}
            for entry in folder.iterdir() if folder.is_dir() else ():
                names.setdefault(_folded(entry.name), []).append(entry.name)
        return self._listings[folder]


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()
