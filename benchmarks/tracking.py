"""Tracking beside decoding alone, a plain OpenCV loop and trackpy: speed, error and memory.

python -m benchmarks.tracking [FOLDER]    keeps the rendered clips in FOLDER for the next run
"""

import logging
import subprocess
import sys
import tempfile
from fractions import Fraction
from functools import partial
from pathlib import Path

import av
import cv2
import numpy as np
import pandas as pd
import trackpy

from benchmarks.timing import best_time, print_header, print_row
from kappafold import origami

QUIET_HEVC = {"preset": "ultrafast", "x265-params": "log-level=none"}
ENCODINGS = {
    "x264.mp4": ("libx264", "yuv420p", {"preset": "medium"}),
    "slices.mp4": ("libx264", "yuv420p", {"preset": "superfast", "bf": "0", "slices": "4"}),
    "ultrafast.mp4": ("libx264", "yuv420p", {"preset": "ultrafast", "slices": "2"}),
    "422p10.mov": ("libx264", "yuv422p10le", {"preset": "veryfast"}),
    "444.mkv": ("libx264", "yuv444p", {"preset": "veryfast"}),
    "rgb.mkv": ("libx264rgb", "rgb24", {"preset": "ultrafast"}),
    "hevc.mp4": ("libx265", "yuv420p", QUIET_HEVC),
    "hevc10.mp4": ("libx265", "yuv420p10le", QUIET_HEVC),
    "vp9.webm": ("libvpx-vp9", "yuv420p", {"deadline": "realtime", "cpu-used": "8", "b": "2M"}),
    "av1.mp4": ("libsvtav1", "yuv420p", {"preset": "12"}),
    "mjpeg.avi": ("mjpeg", "yuvj422p", {"b": "20M"}),
    "prores.mov": ("prores", "yuv422p10le", {"profile": "0"}),
    "mpeg4.avi": ("mpeg4", "yuv420p", {"b": "4M"}),
    "mpeg2.ts": ("mpeg2video", "yuv420p", {"b": "6M"}),
}
MEASURE = """
import sys, time
from kappafold import origami
origami.track(sys.argv[2])
start = time.perf_counter()
origami.track(sys.argv[1], markers=28)
print(time.perf_counter() - start, open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


def clip(folder, name, frequency_hz, duration_s, lift_mm=0, **options):
    """A simulated run on film, and its truth. `lift_mm` shakes the whole picture further."""
    video, truth = folder / f"{name}.mp4", folder / f"{name}.h5"
    if not truth.exists():
        drive, payload = origami.Sine(frequency_hz, 4), origami.Payload(9, "c")
        run = origami.simulate(origami.miura(), drive, payload=payload, duration_s=duration_s)
        lift = lift_mm * np.sin(2 * np.pi * frequency_hz * run.time_s)[:, None, None] * [0, 0, 1]
        run = origami.Recording(run.time_s, run.positions + lift)
        origami.render(run, video, view_mm=(-40, -70, 240, 190), force=True, **options).save(truth)
    return video, origami.load(truth)


def repeated(video, times):
    """A long clip without a long wait: the packets of a short one, over and over."""
    path = video.with_stem(f"{video.stem}-{times}")
    if not path.exists():
        with av.open(str(video)) as source, av.open(str(path), "w") as target:
            stream = target.add_stream_from_template(source.streams.video[0])
            for turn in range(times):
                source.seek(0)
                for packet in source.demux(video=0):
                    if packet.size:
                        packet.pts = packet.dts = packet.pts + turn * round(15 / packet.time_base)
                        packet.stream = stream
                        target.mux(packet)
    return path


def decode(video, threads):
    with av.open(str(video)) as container:
        container.streams.video[0].codec_context.thread_type = threads
        for _ in container.decode(video=0):
            pass


def decoding_s(video, repeats=7):
    return min(
        best_time(lambda t=t: decode(video, t), repeats=repeats, budget_s=4)[0] for t in ("SLICE", "AUTO")
    )


def with_opencv(video):
    """Threshold in HSV and take the centroids of the components. It does not link them."""
    capture, found = cv2.VideoCapture(str(video)), []
    while (frame := capture.read()[1]) is not None:
        mask = cv2.inRange(cv2.cvtColor(frame, cv2.COLOR_BGR2HSV), (40, 80, 40), (80, 255, 255))
        _, _, stats, centres = cv2.connectedComponentsWithStats(mask)
        found.append(centres[1:][stats[1:, cv2.CC_STAT_AREA] > 20])
    return found


def with_trackpy(video):
    """Locate on the green excess, without preprocessing, and link."""
    tables = []
    with av.open(str(video)) as container:
        for number, frame in enumerate(container.decode(video=0)):
            red, green, _ = cv2.split(frame.to_ndarray(format="rgb24"))
            located = trackpy.locate(
                cv2.subtract(green, red), 19, minmass=2000, preprocess=False, characterize=False
            )
            tables.append(located.assign(frame=number))
    return trackpy.link(pd.concat(tables), 60, memory=25, adaptive_stop=5, adaptive_step=0.9)


def nearest_rms(found, truth):
    """The error of unlinked positions, each against the closest true one."""
    pairs = zip(found, truth.positions, strict=True)
    return np.sqrt(np.mean(np.concatenate([((at[:, None] - true) ** 2).sum(2).min(1) for at, true in pairs])))


def identities(table, truth):
    """The number of tracks, and of sightings in which a track is on another marker than it usually is."""
    apart = np.linalg.norm(truth.positions[table["frame"]] - table[["x", "y"]].to_numpy()[:, None], axis=2)
    marker = pd.Series(apart.argmin(axis=1)).groupby(table["particle"].to_numpy())
    return marker.ngroups, int(marker.agg(lambda taken: len(taken) - taken.value_counts().max()).sum())


def as_table(recording):
    frame, marker = np.nonzero(np.isfinite(recording.vertical))
    x, y = recording.positions[frame, marker].T
    return pd.DataFrame({"frame": frame, "particle": marker, "x": x, "y": y})


def print_encodings(video):
    """The same clip as other cameras and programs would store it."""
    print_header("720p as", "Decoding alone (s)", "Tracking (s)", "Ratio")
    for name, (codec, pixels, options) in ENCODINGS.items():
        if not (path := video.with_name(name)).exists():
            with av.open(str(video)) as source, av.open(str(path), "w") as target:
                stream = target.add_stream(codec, 25, options=options)
                encoder = stream.codec_context
                encoder.width, encoder.height, encoder.pix_fmt = 1280, 720, pixels
                encoder.thread_type = "FRAME"
                for number, frame in enumerate(source.decode(video=0)):
                    frame.pts, frame.time_base, frame.pict_type = number, Fraction(1, 25), 0
                    target.mux(stream.encode(frame))
                target.mux(stream.encode())
        alone_s, ours_s = decoding_s(path, repeats=4), best_time(partial(origami.track, path), repeats=4)[0]
        print_row(name, f"{alone_s:.2f}", f"{ours_s:.2f}", f"{ours_s / alone_s:.2f}")


def main(folder):
    folder.mkdir(exist_ok=True)
    logging.disable(logging.WARNING)
    clean, truth = clip(folder, "clean", 3, 15)
    hard, hard_truth = clip(
        folder, "hard", 6, 15, lift_mm=20, blur=0.3, occlusion=0.08, noise=2, lighting=0.4
    )
    large = clip(folder, "4k", 3, 3, size=(3840, 2160), radius_px=21)[0]
    lengths = {"720p, 15 s": clean, "720p, 1 min": repeated(clean, 4), "720p, 10 min": repeated(clean, 40)}
    origami.track(clean)
    if "--render-only" in sys.argv:
        return

    alone_s = decoding_s(clean)
    ours_s, ours = best_time(lambda: origami.track(clean, markers=28), repeats=7)
    opencv_s, centres = best_time(lambda: with_opencv(clean), repeats=3)
    trackpy_s, table = best_time(lambda: with_trackpy(clean), repeats=1)
    located = [part[["x", "y"]].to_numpy() for _, part in table.groupby("frame")]
    print_header("720p, 28 markers, 15 s", "Seconds", "Against kappafold", "RMS error (px)")
    print_row("decoding alone", f"{alone_s:.3f}", f"{alone_s / ours_s:.2f}", "")
    for name, seconds, found in (
        ("kappafold", ours_s, ours.positions),
        ("OpenCV loop", opencv_s, centres),
        ("trackpy", trackpy_s, located),
    ):
        print_row(name, f"{seconds:.3f}", f"{seconds / ours_s:.2f}", f"{nearest_rms(found, truth):.3f}")

    print_header("6 Hz, blur, occlusion, noise", "Tracks", "Sightings on a wrong marker")
    print_row("kappafold", *identities(as_table(origami.track(hard, markers=28)), hard_truth))
    print_row("trackpy", *identities(with_trackpy(hard), hard_truth))

    print_encodings(clean)

    print_header("Clip", "Decoding alone (s)", "Tracking (s)", "Peak memory (MB)")
    for name, video in {**lengths, "4K, 3 s": large, "720p, 15 s, 6 Hz with noise": hard}.items():
        seconds, peak_kb = subprocess.check_output([sys.executable, "-c", MEASURE, video, clean]).split()
        print_row(name, f"{decoding_s(video, repeats=1):.2f}", f"{float(seconds):.2f}", int(peak_kb) // 1024)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if len(sys.argv) > 1 else scratch))
