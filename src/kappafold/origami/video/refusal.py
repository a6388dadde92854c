"""The error for a video whose markers are not found, with a numbered picture of what could be followed."""

import tempfile
from pathlib import Path

import numpy as np

from kappafold._core.errors import InputError
from kappafold._core.files import PathLike
from kappafold.origami.video.decode import Video
from kappafold.origami.video.overlay import found_picture
from kappafold.origami.video.planes import PlaneReader, Planes
from kappafold.origami.video.search import Search
from kappafold.origami.video.spots import clearest_spots

_MOST_SPOTS, _MOST_LISTED = 16, 32


class MarkerCountError(InputError):
    """The video does not show the markers that were asked for.

    Attributes:
        candidates: The (x, y) of things in the first frame, any of which can be given as `points`.
        png: That frame with the candidates numbered, and `picture` is its file.
    """

    def __init__(
        self,
        message: str,
        png: bytes = b"",
        picture: Path | None = None,
        candidates: tuple[tuple[int, ...], ...] = (),
    ) -> None:
        super().__init__(message)
        self.png, self.picture, self.candidates = png, picture, candidates

    def saved(self, video: Path, folder: PathLike | None) -> "MarkerCountError":
        """This error, with its picture written to a new file in `folder` and named in the message."""
        if folder is not None:
            Path(folder).mkdir(parents=True, exist_ok=True)
        prefix = f"{video.stem[:60]}-found-"
        with tempfile.NamedTemporaryFile(prefix=prefix, suffix=".png", dir=folder, delete=False) as file:
            file.write(self.png)
        message = f"{self} See what was found in {file.name}"
        return MarkerCountError(message, self.png, Path(file.name), self.candidates)


def refusal(
    video: Video, search: Search, message: str, found: np.ndarray | None = None, later: Planes | None = None
) -> MarkerCountError:
    """An error whose `message` goes on from the video's name.

    Its candidates are the markers `found` (n, 2) in the first frame. If those are few, the clearest spots of any
    colour follow, above all those that have moved by the frame `later`.
    """
    points = np.empty((0, 2)) if found is None else found[np.isfinite(found[:, 0])]
    if len(points) < 4 or not search.markers:
        planes = PlaneReader(video.view, search)(video.first_frame)
        for spot in clearest_spots(planes, later or planes, _MOST_SPOTS):
            point = video.view.to_shown(np.array([spot["place"].real, spot["place"].imag]))
            if not (np.hypot(*(points - point).T) < spot["extent"]).any():
                points = np.vstack([points, point])
    candidates = tuple(map(tuple, np.rint(points).astype(int).tolist()))
    if candidates:
        listed = "; ".join(f"{n} at {x},{y}" for n, (x, y) in enumerate(candidates[:_MOST_LISTED], 1))
        example = ";".join(f"{x},{y}" for x, y in candidates[:2])
        message += (
            f' To follow things of any colour, give their places, as in --points "{example}" (points=). '
            f"Candidates: {listed}{'; ...' if len(candidates) > _MOST_LISTED else '.'}"
        )
    png = found_picture(video.view, video.first_frame, points, search=search)
    return MarkerCountError(f"{video.path} {message}", png, None, candidates)
