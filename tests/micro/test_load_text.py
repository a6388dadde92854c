import numpy as np
import pandas as pd
import pytest

from kappafold import InputError, micro

MATRIX = np.random.default_rng(0).integers(0, 3, (6, 9))


def lines(separator, form="{}", end="\n"):
    return "".join(separator.join(map(form.format, row)) + end for row in MATRIX)


FORMS = {
    "spaces": lines(" "),
    "matlab": lines("", "   {:.7e}", "\r\n"),
    "commas": lines(", "),
    "tabs": lines("\t", end="\t\n"),
    "decimal commas": lines(";", "{},0"),
    "decimal commas between spaces": lines(" ", "{},0"),
    "quoted": lines(",", '"{}"'),
    "empty rows": "\ufeff\n" + lines(",", end="\n,,,,\n"),
    "titles": "Sample 12\nExported on 3 May\n# a comment\n" + lines(" "),
    "padded title": "Sample 12;;;;;;;;\n" + lines(";"),
    "data frame": pd.DataFrame(MATRIX).to_csv(),
    "data frame without index": pd.DataFrame(MATRIX).to_csv(index=False),
    "data frame without header": pd.DataFrame(MATRIX).to_csv(header=False, sep="\t"),
    "named columns": pd.DataFrame(MATRIX, range(1, 7), [f"V{n}" for n in range(9)]).to_csv(),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_matrix_as_people_save_it(form, tmp_path):
    (tmp_path / "a.csv").write_bytes(FORMS[form].encode())
    np.testing.assert_array_equal(micro.load(tmp_path / "a.csv"), MATRIX)


def test_a_first_row_of_real_labels_is_kept(tmp_path):
    (tmp_path / "a.txt").write_text("0 1 2 3\n3 2 1 0\n")
    assert micro.load(tmp_path / "a.txt").shape == (2, 4)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0 1 1\n0 1 1\n0 1", "Line 3 has 2 numbers, and line 1 has 3"),
        ("0 l 1\n0 1 1\n0 1 0", "Line 1 has 'l' in column 2"),
        ("0,1,1\n\n0,,1\n", "Line 3 has '' in column 2"),
        ("#N/A,1,1\n0,1,1\n", "Line 1 has '#N/A'"),
        ("NA,NA,NA,0\n1,1,0,0\n0,0,1,1\n", "Line 1 has 'NA'"),
        (";;;1\n1;1;0;0\n0;0;1;1\n", "Line 1 has ''"),
        ("#DIV/0!,#DIV/0!\n1,1\n0,1\n", "Line 1 has '#DIV/0!'"),
        ("# slice\n0 1\n1 1\n1 0\n" * 3, "3 blocks of 3 rows"),
        ("0 1\nnan 1\n", "NaN"),
        ("0101\n0110\n", "one number on each line"),
        ("only words\n", "no rows of numbers"),
    ],
)
def test_a_faulty_matrix_names_the_place(text, message, tmp_path):
    (tmp_path / "a.txt").write_text(text)
    with pytest.raises(InputError, match=message):
        micro.load(tmp_path / "a.txt")


@pytest.mark.parametrize("header", ["", "x,y,phase\n"])
@pytest.mark.parametrize("shape", [(40, 40), (5, 6, 7)])
@pytest.mark.parametrize("step", [1, 0.25])
def test_a_list_of_points_is_not_a_picture(header, shape, step, tmp_path):
    rows = "".join(
        f"{','.join(str(step * at) for at in place)},{sum(place) % 2}\n" for place in np.ndindex(shape)
    )
    (tmp_path / "a.csv").write_text(header + rows)
    with pytest.raises(InputError, match="list of points"):
        micro.load(tmp_path / "a.csv", threshold=1)


def test_a_narrow_strip_is_a_picture(tmp_path):
    np.savetxt(tmp_path / "a.txt", strip := np.random.default_rng(0).integers(0, 3, (64, 3)))
    np.testing.assert_array_equal(micro.load(tmp_path / "a.txt"), strip)
