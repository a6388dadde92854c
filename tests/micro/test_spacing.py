"""A voxel's size as users state it."""

import numpy as np
import pytest

from kappafold import micro
from kappafold._core.errors import InputError

VOLUME = np.arange(60).reshape(3, 4, 5) % 2


@pytest.mark.parametrize(
    ("text", "sizes", "unit"),
    [
        ("1.3um", [1.3e-6] * 3, "m"),
        (" 1.3 \N{MICRO SIGN}m ", [1.3e-6] * 3, "m"),
        ("1.3E-6M", [1.3e-6] * 3, "m"),
        ("2,1,1 mm", [2e-3, 1e-3, 1e-3], "m"),
        ("2x1x1 microns", [2e-6, 1e-6, 1e-6], "m"),
        ("1um, 250nm, 250nm,", [1e-6, 25e-8, 25e-8], "m"),
        ("1.3e-6", [1.3e-6] * 3, None),
        ("2, 1, 1", [2, 1, 1], None),
    ],
)
def test_text_gives_the_same_size_everywhere(tmp_path, text, sizes, unit):
    np.save(tmp_path / "scan.npy", VOLUME)
    for sample in (
        micro.Sample(VOLUME, text),
        micro.load_sample(tmp_path / "scan.npy", spacing=text),
        micro.load_sample(tmp_path / "scan.npy", spacing=text, threshold=0.5),
        micro.segment(VOLUME, threshold=0.5, spacing=text),
    ):
        assert (sample.spacing, sample.unit) == (pytest.approx(sizes, rel=1e-12), unit)


def test_a_unit_beside_the_numbers_is_turned_into_metres():
    sample = micro.Sample(VOLUME, 2, unit="um")
    assert (sample.spacing, sample.unit) == ((2e-6,) * 3, "m")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1,3um", "decimal comma"),
        ("1um,2", "unit after each"),
        ("2 furlongs", "must be a length"),
        ("-1um", "positive"),
        ("1mm,1nm", "factor"),
        ("1,2,3", "each of 2 axes"),
        ("um", "one size"),
        ("", "one size"),
    ],
)
def test_unclear_text_is_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        micro.Sample(VOLUME[0], text)
