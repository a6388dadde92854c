"""The mining page: error against uncertainty, with the microstructures of any selected region."""

import fnmatch
import io
from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure
from PIL import Image
from plotly.offline import get_plotlyjs

from kappafold._core.display import Table
from kappafold._core.files import PathLike
from kappafold._core.report import data_uri, new_figure, write_report
from kappafold.micro.dataset.dataset import Dataset
from kappafold.micro.descriptors.describe import MEANINGS
from kappafold.micro.learn.mining.result import Mining
from kappafold.micro.learn.mining.selection import Selection
from kappafold.micro.learn.mining.trial import Trial
from kappafold.micro.learn.tables import percent

_MOST_POINTS = 5000
_THUMBNAIL_PX = 128


def findings(mining: Mining) -> list[str]:
    """The round's outcome in sentences."""
    before = mining.baseline
    sentences = [
        f"With {len(before.features)} descriptors the pooled error on {len(mining.images):,} unseen images is "
        f"{percent(before.pooled.mean())} (sd {percent(before.spread)} over {len(before.pooled)} seeds)."
    ]
    if mining.extended and mining.change:
        sentences.append(
            f"With yours it is {percent(mining.extended.pooled.mean())}, a change of "
            f"{100 * mining.change.pooled:+.3f} +/- {100 * mining.change.margin:.3f} points: {mining.change.verdict}."
        )
    if mining.selection:
        chosen = mining.selection.selected
        sentences.append(
            f"The best {len(chosen)} come within 5% of the lowest validation error: {', '.join(chosen)}."
        )
    return sentences


def trial_table(trials: Mapping[str, Trial]) -> Table:
    """A row for each trial, with the means over its seeds."""
    header = [
        "descriptors",
        "count",
        "pooled error",
        "sd over seeds",
        "per-sample RMS",
        "worst sample",
        "within 1.96 sigma",
    ]
    rows = []
    for name, trial in trials.items():
        shares = (trial.pooled.mean(), trial.spread, trial.rms.mean(), trial.worst.mean(), trial.coverage)
        rows.append([name, str(len(trial.features)), *map(percent, shares)])
    return Table(header, rows)


def mining_table(mining: Mining) -> Table:
    """The trials with and without the custom descriptors, and those on the best few."""
    trials = {"built in": mining.baseline} | ({"with yours": mining.extended} if mining.extended else {})
    fewer = mining.selection.trials[1:] if mining.selection else ()
    return trial_table(trials | {f"best {len(trial.features)}": trial for trial in fewer})


def write_mining_report(
    path: PathLike, mining: Mining, dataset: Dataset, rows: np.ndarray, *, force: bool
) -> None:
    """`rows` are the places of the unseen images in `dataset`."""
    trial = mining.extended or mining.baseline
    shown = np.arange(len(rows))[:_MOST_POINTS]
    points = {
        "names": [mining.images[at] for at in shown],
        "errors": (100 * trial.errors[shown]).tolist(),
        "uncertainties": (100 * trial.uncertainties[shown]).tolist(),
        "pictures": [_thumbnail(dataset.image(row)) for row in rows[shown]],
    }
    write_report(
        path,
        "kappafold.micro.learn",
        "mining.html",
        force=force,
        mining=mining,
        name=dataset.path.name,
        findings=findings(mining),
        table=mining_table(mining),
        points=points,
        key=_key(mining),
        plotly=get_plotlyjs(),
        curve=mining.selection and _curve(mining.selection),
    )


def _key(mining: Mining) -> Table:
    """What the names of this round's built-in descriptors mean."""
    rows = [
        [pattern, meaning]
        for pattern, meaning in MEANINGS.items()
        if fnmatch.filter(mining.baseline.features, pattern)
    ]
    return Table(["name", "meaning"], rows)


def _thumbnail(image: np.ndarray) -> str:
    picture, buffer = Image.fromarray(image * 255), io.BytesIO()
    picture.thumbnail((_THUMBNAIL_PX, _THUMBNAIL_PX), Image.Resampling.BOX)
    picture.save(buffer, "png")
    return data_uri(buffer.getvalue(), "image/png")


def _curve(selection: Selection) -> Figure:
    figure = new_figure()
    axes = figure.subplots()
    counts = [len(trial.features) for trial in selection.trials]
    means, spreads = 100 * np.array([(trial.pooled.mean(), trial.spread) for trial in selection.trials]).T
    axes.errorbar(counts, means, spreads, marker="o", capsize=3)
    axes.set(
        xscale="log", ylim=(0, None), xlabel="number of descriptors, best first", ylabel="pooled error (%)"
    )
    axes.set_xticks(counts, map(str, counts))
    axes.minorticks_off()
    axes.grid(alpha=0.3)
    return figure
