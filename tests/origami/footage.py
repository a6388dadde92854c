"""Motions with known truth, and a way to film them that shares no code with `origami.render`."""

from fractions import Fraction

import av.filter
import numpy as np

from kappafold import origami

SIZE = (320, 240)


def grid(rows=3, columns=4, spacing=44.0, corner=(90.3, 75.6)):
    return (
        np.stack(np.meshgrid(np.arange(columns), np.arange(rows)), axis=2).reshape(-1, 2) * spacing + corner
    )


def shaken(shape=None, *, frames=30, frequency_hz=3.0, amplitude=6.0):
    """A sheet that goes up and down, and sways more the higher a marker is."""
    shape = grid() if shape is None else shape
    time_s = np.arange(frames) / 25
    phase = 2 * np.pi * frequency_hz * time_s[:, None]
    height = (shape[:, 1].max() - shape[:, 1]) / (np.ptp(shape[:, 1]) or 1)
    moves = np.stack([0.2 * height * np.sin(phase + 1), (1 + 0.1 * height) * np.sin(phase)], axis=2)
    return origami.Recording(time_s, shape + amplitude * moves, unit="px")


def small_video(recording, path, **options):
    return origami.render(recording, path, **{"size": SIZE, "radius_px": 5} | options)


def errors(tracked, truth):
    return np.linalg.norm(tracked.positions - truth.positions, axis=2)


def rms(values):
    return np.sqrt(np.nanmean(np.square(values)))


def film(
    recording, path, *, scene=(200, 200, 200), ink=(40, 170, 60), radius=6, turn=0, mirror=False, **video
):
    """Draw supersampled discs in RGB over `scene`, and store them so that the rotation tag puts them right."""
    width, height = SIZE
    fine = (np.arange(4) - 1.5) / 4
    with av.open(str(path), "w", options=video.get("container", {})) as container:
        stream = container.add_stream(video.get("codec", "libx264"), 25, options=video.get("options", {}))
        codec = stream.codec_context
        codec.width, codec.height = SIZE[::-1] if turn % 180 else SIZE
        codec.pix_fmt = video.get("pixels", "yuv420p")
        tick = video.get("tick", Fraction(1, 1000))
        stream.time_base = codec.time_base = tick
        codec.colorspace = video.get("matrix", 2)
        container.metadata["title"] = video.get("title", "")
        if turn or mirror:
            stream.set_display_rotation(turn, hflip=mirror)
        for time_s, points in zip(recording.time_s, recording.positions, strict=True):
            picture = np.broadcast_to(scene, (height, width, 3)).astype(float)
            seen = np.isfinite(points[:, 0])
            for (x, y), own in zip(points[seen], np.broadcast_to(ink, (len(points), 3))[seen], strict=True):
                columns, rows = (np.arange(int(at) - radius - 1, int(at) + radius + 3) for at in (x, y))
                across, down = (columns[:, None] + fine).ravel() - x, (rows[:, None] + fine).ravel() - y
                inside = np.hypot(across, down[:, None]) < radius
                cover = inside.reshape(len(rows), 4, len(columns), 4).mean(axis=(1, 3))[:, :, None]
                picture[np.ix_(rows, columns)] += cover * (own - picture[np.ix_(rows, columns)])
            stored = np.rot90(picture[:, ::-1] if mirror else picture, -turn // 90)
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(stored.round(), np.uint8), "rgb24")
            if "matrix" in video:
                frame = frame.reformat(format=codec.pix_fmt)
                frame.colorspace = video["matrix"]
            frame.pts, frame.time_base = round(time_s / tick), tick
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def interlaced(progressive, path, pixels, first_field, codec):
    """Weave each two frames of a video into one. `first_field` is "tff" for the top one, or "bff"."""
    with av.open(str(progressive)) as source:
        pictures = np.array([frame.to_ndarray(format="rgb24") for frame in source.decode(video=0)])
    later_rows = slice(first_field == "tff", None, 2)
    pictures[::2, later_rows] = pictures[1::2, later_rows]
    graph, tick = av.filter.Graph(), Fraction(1, 25)
    steps = ("setfield", first_field), ("scale", "interl=1"), ("format", pixels), ("buffersink",)
    start = graph.add_buffer(width=SIZE[0], height=SIZE[1], format="rgb24", time_base=tick)
    graph.link_nodes(start, *(graph.add(*step) for step in steps)).configure()
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, 25, options={"flags": "+ildct+ilme", "b": "8M"})
        encoder = stream.codec_context
        encoder.width, encoder.height, encoder.pix_fmt = *SIZE, pixels
        for number, picture in enumerate(pictures[::2]):
            frame = av.VideoFrame.from_ndarray(picture, "rgb24")
            frame.pts, frame.time_base = number, tick
            graph.push(frame)
            container.mux(stream.encode(graph.pull()))
        container.mux(stream.encode())
    return path
