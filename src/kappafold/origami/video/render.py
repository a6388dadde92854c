"""Videos whose truth is known, for testing a tracker or planning an experiment."""

from collections.abc import Iterator, Sequence

import av
import numpy as np

from kappafold._core.errors import InputError
from kappafold._core.files import PathLike, claim
from kappafold._core.progress import Progress, silent
from kappafold.origami.recording import Recording
from kappafold.origami.video.colour import Colour, hue_of, to_yuv
from kappafold.origami.video.encode import check_video_path, write_video
from kappafold.origami.video.framing import projected

_PAPER, _BACKDROP, _BAR = 190, 45, 110
_SWEEP_S = 5.0


def render(
    recording: Recording,
    path: PathLike,
    *,
    size: Sequence[float] = (1280, 720),
    radius_px: float = 7.0,
    colour: Colour = "green",
    noise: float = 0.0,
    blur: float = 0.0,
    lighting: float = 0.0,
    occlusion: float = 0.0,
    strays: int = 0,
    view_mm: Sequence[float] | None = None,
    seed: int = 0,
    force: bool = False,
    progress: Progress = silent,
) -> Recording:
    """Film `recording` as discs on paper, a frame for each of its times, and return their true pixel positions.

    Args:
        size: Width and height in pixels, both even.
        noise: Standard deviation of the sensor's noise, in 8-bit levels.
        blur: The share of the time between frames for which the shutter is open. The truth is at its middle.
        lighting: The share of the light that is lost across the picture, and as the lamp dims.
        occlusion: The share of the width that a bar hides, as it crosses the picture every 5 s.
        strays: Discs of the markers' colour that drift across the picture.
        view_mm: (left, bottom, right, top) that the camera sees. By default, all simulated runs of one sheet
            share a view, pixels that fit the picture are drawn where they are, and anything else fills it.
    """
    with claim(path, force=force):
        check_video_path(path, force=force)
        width, height = _checked(
            size, radius_px, noise, strays, blur=blur, lighting=lighting, occlusion=occlusion
        )
        time_s, truth = recording.time_s - recording.time_s[0], projected(recording, width, height, view_mm)
        generator = np.random.default_rng(seed)
        discs = np.concatenate([truth, _drifting(time_s, strays, width, height, generator)], axis=1)
        ink = to_yuv(colour).astype(np.float32)
        paper = _BACKDROP if ink[0] > 140 and hue_of(colour) is None else _PAPER
        grain = noise * generator.standard_normal(3 * width * height, np.float32) if noise else None
        shadow = 1 - 0.7 * lighting * np.linspace(0, 1, width, dtype=np.float32)

        def frames() -> Iterator[av.VideoFrame]:
            for index, now_s in enumerate(time_s):
                progress("Rendering", index / len(time_s))
                flat = np.zeros(width * height * 3 // 2, np.float32)
                luma = flat[: width * height].reshape(height, width)
                chroma = flat[width * height :].reshape(2, height // 2, width // 2)
                luma += paper
                for path_px in _exposure(time_s, discs, index, blur).swapaxes(0, 1):
                    _paint(luma, chroma, path_px, radius_px, ink)
                if occlusion:
                    right = (now_s / _SWEEP_S % 1) * (1 + occlusion) * width / 2
                    first, last = max(0, int(right - occlusion * width / 2)), int(right)
                    luma[:, 2 * first : 2 * last], chroma[:, :, first:last] = _BAR, 0
                if lighting:
                    light = shadow * np.float32(1 - 0.3 * lighting * np.sin(2 * now_s) ** 2)
                    luma *= light
                    chroma *= light[::2]
                if grain is not None:
                    part = grain[generator.integers(flat.size) :]
                    luma += part[: luma.size].reshape(luma.shape)
                    # A chroma sample averages four pixels.
                    chroma += 0.5 * part[luma.size : flat.size].reshape(chroma.shape)
                luma += 16.5
                chroma += 128.5
                pixels = np.clip(flat, 0, 255, out=flat).astype(np.uint8)
                yield av.VideoFrame.from_ndarray(pixels.reshape(-1, width), "yuv420p")

        write_video(path, frames(), time_s, (width, height), force=force)
    settings = {
        "radius_px": radius_px,
        "noise": noise,
        "blur": blur,
        "lighting": lighting,
        "occlusion": occlusion,
    }
    step = {"step": "render", "size": [width, height], "strays": strays, "seed": seed, **settings}
    return recording.processed(step, time_s=time_s, positions=truth, unit="px", up="-y")


def _checked(
    size: Sequence[float], radius_px: float, noise: float, strays: int, **shares: float
) -> list[int]:
    if len(size) != 2 or any(side % 2 or not 16 <= side <= 8192 for side in size):
        raise InputError(f"size is {size}, and must be an even width and height from 16 to 8192 pixels.")
    ranges = {"radius_px": (radius_px, 1, 200), "noise": (noise, 0, 100), "strays": (strays, 0, 100)}
    for name, (value, low, high) in (
        ranges | {name: (share, 0, 1) for name, share in shares.items()}
    ).items():
        if not low <= value <= high:
            raise InputError(f"{name} is {value}, and must be from {low} to {high}.")
    return [int(side) for side in size]


def _drifting(
    time_s: np.ndarray, count: int, width: int, height: int, generator: np.random.Generator
) -> np.ndarray:
    """(frames, count, 2) strays, each of which crosses the picture once, in the middle half of the clip."""
    share = (time_s / (time_s[-1] or 1) * 2 - 0.5)[:, None] + generator.uniform(-0.2, 0.2, count)
    start, end = generator.uniform(0.2, 0.8, (2, count)) * height
    return np.stack([share * width, start + share * (end - start)], axis=2)


def _exposure(time_s: np.ndarray, points: np.ndarray, index: int, blur: float) -> np.ndarray:
    """(instants, discs, 2) while the shutter is open, on the parabola through three frames."""
    if not blur or len(time_s) < 3:
        return points[None, index]
    near = slice(first := min(max(index - 1, 0), len(time_s) - 3), first + 3)
    offsets_s = time_s[near] - time_s[index]
    known = np.where(np.isnan(points[near]), points[index], points[near])
    step_px = np.nan_to_num(abs(np.diff(known, axis=0))).max()
    instants = int(min(64, 3 + blur * step_px))
    open_s = blur * np.diff(offsets_s).min() * ((np.arange(instants) + 0.5) / instants - 0.5)
    return np.tensordot(np.vander(open_s, 3) @ np.linalg.inv(np.vander(offsets_s, 3)), known, 1)


def _paint(
    luma: np.ndarray, chroma: np.ndarray, path_px: np.ndarray, radius_px: float, ink: np.ndarray
) -> None:
    """Draw a disc with a smooth edge, averaged over its `path_px` (instants, 2)."""
    if np.isnan(path_px).any():
        return
    limits = luma.shape[::-1]
    left, top = np.clip(path_px.min(axis=0) - radius_px - 1, 0, limits).astype(int) // 2
    right, bottom = np.clip(path_px.max(axis=0) + radius_px + 3, 0, limits).astype(int) // 2
    x, y = np.arange(2 * left, 2 * right), np.arange(2 * top, 2 * bottom)[:, None]
    distance = np.sqrt((x - path_px[:, :1, None]) ** 2 + (y - path_px[:, 1:, None]) ** 2)
    cover = np.clip(radius_px + 0.5 - distance, 0, 1).mean(axis=0)
    fine, coarse = luma[2 * top : 2 * bottom, 2 * left : 2 * right], chroma[:, top:bottom, left:right]
    fine += cover * (ink[0] - fine)
    coarse += cover.reshape(bottom - top, 2, right - left, 2).mean(axis=(1, 3)) * (
        ink[1:, None, None] - coarse
    )
