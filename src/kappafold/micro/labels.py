"""An image's labels, and the value that belongs to each."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from kappafold._core.errors import InputError
from kappafold.micro.colours import darkest_first, label_name, label_of

_SHOWN_LABELS = 12
_SHARED = "Grains with an orientation (--orientation) may share one, which in Python is a list of one."
_CHUNK = 2**20
_WORDS = ("conductivity", "conductivities", "-k")


def as_labels(image: Any) -> np.ndarray:
    """`image` as an array of phase labels, without a copy where it is one already."""
    if np.ma.is_masked(image):
        raise InputError(
            "The image has masked pixels. If they lie outside the sample, give "
            "micro.Sample(image.data, mask=~image.mask). Else fill them with a label."
        )
    try:
        labels = np.asarray(image)
    except ValueError as error:
        raise InputError(f"The image is not a rectangular array: {error}") from error
    if labels.dtype.kind not in "biuf":
        raise InputError(
            f"The image holds {labels.dtype}, and must hold numbers. Read a file with micro.load."
        )
    if labels.ndim not in (2, 3) or not labels.size:
        raise InputError(f"The image has shape {labels.shape}, and must be 2D or 3D with at least one pixel.")
    if (
        labels.ndim == 3
        and labels.shape[2] in (3, 4)
        and min(labels.shape[:2]) >= 32
        and labels.dtype == np.uint8
    ):
        raise InputError(
            f"An array of bytes with shape {labels.shape} looks like a colour picture. Read the file with "
            "micro.load, or, if it is a thin volume, put its short axis first."
        )
    return labels.view(np.uint8) if labels.dtype == bool else labels


def count_labels(image: Any, mask: np.ndarray | None = None) -> dict[Any, int]:
    """How many pixels have each label, darkest first. With a `mask`, only those where it is True."""
    labels = as_labels(image) if mask is None else image[mask]
    darkest, brightest = labels.min(), labels.max()
    if not (np.isfinite(darkest) and np.isfinite(brightest)):
        raise InputError("The image holds NaN or infinite values. Every pixel needs a phase label.")
    counts = {value.item(): int(np.count_nonzero(labels == value)) for value in (darkest, brightest)}
    if sum(counts.values()) == labels.size:
        return _ordered(counts)
    counts = {}
    for slab in slabs(labels.shape):
        if labels.dtype == np.uint8:
            tally = np.bincount(labels[slab].ravel())
            values, numbers = np.flatnonzero(tally), tally[tally > 0]
        else:
            values, numbers = np.unique(labels[slab], return_counts=True)
        for value, number in zip(values.tolist(), numbers.tolist(), strict=True):
            counts[value] = counts.get(value, 0) + number
        if len(counts) > 2**20:
            raise InputError(
                "The image has over a million levels. Segment it first, for example with a threshold."
            )
    return _ordered(counts)


def total_counts(each: Sequence[Mapping[Any, int]]) -> dict[Any, int]:
    """The label counts of a whole batch."""
    total: dict[Any, int] = {}
    for counts in each:
        for label, count in counts.items():
            total[label] = total.get(label, 0) + count
    return _ordered(total)


def encode(labels: np.ndarray, present: Sequence[Any]) -> np.ndarray:
    """Each pixel's place among the labels `present`, in the smallest type that holds it. Others get any place."""
    values = np.array(present, labels.dtype)
    if len(present) <= 2:
        return np.ascontiguousarray(labels != values[0]).view(np.uint8)
    codes = np.empty(labels.shape, np.min_scalar_type(len(present) - 1))
    ascending = np.argsort(values)
    if labels.dtype == np.uint8:
        places = np.zeros(256, codes.dtype)
        places[values] = np.arange(len(values))
    for slab in slabs(labels.shape):
        if labels.dtype == np.uint8:
            codes[slab] = places.take(labels[slab])
        else:
            codes[slab] = ascending.take(np.searchsorted(values[ascending], labels[slab]), mode="clip")
    return codes


def match_phases(
    conductivity: Any, counts: Mapping[Any, int], outside: Collection[Any] = (), grains: bool = False
) -> dict[Any, Any]:
    """The value for each label in `counts`, darkest first. A list may also have values for the labels `outside`.

    `grains` says that the labels are known to be no grey levels. Values that are no conductivities have `WORDS` for
    the errors: what one of them is called, what several are, and their option.
    """
    labels = darkest_first(counts)
    listed = isinstance(conductivity, list | tuple) or np.ndim(conductivity) > 0
    values = list(conductivity) if listed else [conductivity]
    examples = conductivity.values() if isinstance(conductivity, Mapping) else values
    one, several, option = getattr(next(iter(examples), None), "WORDS", _WORDS)
    if isinstance(conductivity, Mapping):
        given = {
            key if isinstance(key, Real) else label_of(key): value for key, value in conductivity.items()
        }
        if len(given) < len(conductivity):
            raise InputError(f"The {several} {list(conductivity)} name one phase twice.")
        if missing := [label for label in labels if label not in given]:
            raise InputError(f"No {one} is given for {_names(missing)}. {_inventory(counts, grains, option)}")
        return {label: given[label] for label in labels}
    if len(values) > len(labels) and len(values) == len(every := darkest_first({*labels, *outside})):
        return {label: value for label, value in zip(every, values, strict=True) if label in counts}
    if len(values) != len(labels):
        raise InputError(
            f"The list has {len(values)} {several} for {len(labels)} phases. {_inventory(counts, grains, option)}"
        )
    return dict(zip(labels, values, strict=True))


def _ordered(counts: Mapping[Any, int]) -> dict[Any, int]:
    return {label: counts[label] for label in darkest_first(counts)}


def slabs(shape: tuple[int, ...]) -> Iterator[slice]:
    """Pieces along axis 0, small enough that numpy's 8-byte temporaries don't matter."""
    thickness = max(1, _CHUNK * shape[0] // int(np.prod(shape)))
    return (slice(start, start + thickness) for start in range(0, shape[0], thickness))


def _names(labels: Sequence[Any]) -> str:
    more = f" and {len(labels) - _SHOWN_LABELS} more" if len(labels) > _SHOWN_LABELS else ""
    return f"label{'s' * (len(labels) > 1)} " + ", ".join(map(label_name, labels[:_SHOWN_LABELS])) + more


def label_shares(counts: Mapping[Any, int]) -> str:
    """The first labels with their shares, such as "0 (45%), 255 (55%)"."""
    shown, pixels = darkest_first(counts)[:_SHOWN_LABELS], sum(counts.values())
    return ", ".join(f"{label_name(label)} ({100 * counts[label] / pixels:.3g}%)" for label in shown)


def _inventory(counts: Mapping[Any, int], grains: bool, option: str) -> str:
    labels, pixels = darkest_first(counts), sum(counts.values())
    shares = label_shares(counts)
    if len(labels) > _SHOWN_LABELS:
        listed = f"There are {len(labels)} labels: {shares} and more."
        numbered = labels[0] <= 1 and labels[-1] - labels[0] + 1 == len(labels) != 256
        if grains or (numbered and pixels > 8 * len(labels)):
            return f"{listed} Give each a value. {_SHARED}"
        return f"{listed} If these are grey levels, segment the image with --threshold auto (threshold=)."
    example = ",".join(f"{label_name(label)}=..." for label in labels)
    return (
        f"The labels are {shares}. Give each a value as label=value: {option} {example} (a dict in Python)."
        + f" {_SHARED}" * grains
    )
