"""A camera that is plugged in, as a video."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from kappafold._core.errors import InputError

if TYPE_CHECKING:
    from kappafold.origami.video.decode import Video


def is_camera(source: str) -> bool:
    """Whether `source` is a camera's number, a Linux device such as /dev/video0, or "video=NAME" as on Windows."""
    return re.fullmatch(r"\d{1,2}|/dev/video\d+|/dev/v4l/.+|video=.+", source) is not None


@contextmanager
def open_camera(source: str, fps: float, size: str | None) -> Iterator["Video"]:
    """Ask a camera for `fps` frames a second, and for a `size` such as "1280x720" if one is given."""
    import av

    from kappafold.origami.video.decode import Video

    if size is not None and not re.fullmatch(r"\d{2,5}x\d{2,5}", size):
        raise InputError(
            f"The camera's size is {size!r}, and must be its width and height, such as 1280x720."
        )
    driver = {"win32": "dshow", "darwin": "avfoundation"}.get(sys.platform, "v4l2")
    if driver == "dshow" and source.isdigit():
        raise InputError('Windows knows cameras by name. Give it as in "video=Integrated Camera".')
    name = source if driver == "dshow" else source.removeprefix("video=")
    name = f"/dev/video{name}" if driver == "v4l2" and name.isdigit() else name
    options = {"framerate": str(round(fps))} | ({"video_size": size} if size else {})
    try:
        container = av.open(name, "r", format=driver, options=options)
    except (av.FFmpegError, ValueError) as error:
        raise InputError(
            f"The camera {name} cannot be opened at {round(fps)} frames a second ({error}). "
            "Check that it is plugged in, that no other program uses it, and that it offers this rate and size."
        ) from error
    with container:
        yield Video(container, Path("camera"))
