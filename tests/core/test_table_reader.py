import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kappafold import InputError
from kappafold._core.table_reader import read_table


def header_row(head):
    return next((row for row, cells in enumerate(head) if "a" in cells), None)


def read(path, text=()):
    table = read_table(path, header_row)
    return table.body(0 if table.header is None else table.header + 1, text)


@given(
    st.sampled_from([(",", "."), (";", "."), (";", ","), ("\t", ","), ("|", "."), ("  ", "."), (" ", ",")]),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["", "A title, with commas\n\n", '"Two\nlines"\n', '5" sheet\n']),
    st.integers(0, 99),
)
def test_any_separator_line_end_and_title(tmp_path_factory, marks, end, title, seed):
    values = np.random.default_rng(seed).normal(0, 2000, (70, 3)).round(2)
    lines = ["a b c", *(" ".join(map(str, row)) for row in values)]
    text = "\ufeff" + title + "\n".join(lines).replace(".", marks[1]).replace(" ", marks[0]) + "\n\n"
    (path := tmp_path_factory.mktemp("table") / "a.csv").write_bytes(text.replace("\n", end).encode())
    cells = read(path)
    np.testing.assert_array_equal([cells.values(at, "") for at in range(3)], values.T)
    assert cells.rows[0] == 2 + title.count("\n")


@pytest.mark.parametrize(
    ("separator", "texts", "values"),
    [
        (";", ["1,234", "2"], [1.234, 2]),
        ("\t", ["1,234", "2,5"], [1.234, 2.5]),
        ("\t", ["1,234.5", "1 234.5", "\N{MINUS SIGN}2", "N/A"], [1234.5, 1234.5, -2, np.nan]),
        (";", ["1.234,5", "3 g"], [1234.5, 3]),
        ("\t", ["1,234", "2"], None),
        (";", ["1.234", "2,5"], None),
    ],
)
def test_a_mark_is_decimal_for_thousands_or_refused(tmp_path, separator, texts, values):
    (tmp_path / "a.csv").write_text(f"a{separator}b\n" + "".join(f"{text}{separator}1\n" for text in texts))
    if values is None:
        with pytest.raises(InputError, match=r"Row 2 .* decimal or for thousands"):
            read(tmp_path / "a.csv").values(0, "a")
    else:
        np.testing.assert_array_equal(read(tmp_path / "a.csv").values(0, "a", "g"), values)


def test_points_for_thousands_are_not_decimal_beside_decimal_commas(tmp_path):
    (tmp_path / "a.csv").write_text("a;b\n960;0,5\n1.000;0,7\n")
    with pytest.raises(InputError, match="Row 3"):
        read(tmp_path / "a.csv").values(0, "a")


def test_names_stay_text_and_a_workbooks_numbers_stay_numbers(tmp_path):
    (tmp_path / "a.csv").write_text("a,b\n01,1.234\nNA,2.5\n")
    book = openpyxl.Workbook()
    for row in ["a", "b"], ["01", 1.234], ["NA", "2,5"]:
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    for name in "a.csv", "a.xlsx":
        cells = read(tmp_path / name, [0])
        assert (cells.columns[0].tolist(), cells.values(1, "b").tolist()) == (["01", "NA"], [1.234, 2.5])


def test_a_table_without_a_header(real_data):
    path = real_data / "origami/beam/128g.txt"
    np.testing.assert_allclose(np.transpose(read(path).columns[:4]), np.loadtxt(path), rtol=1e-15)
