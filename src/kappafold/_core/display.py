"""How results show themselves in a terminal or a notebook: as text, HTML, a plot and a table.

A class only names its view, such as "micro.sample". That is the function `sample` in each of the modules
`summaries`, `frames` and `plots` of `micro/notebook`, which are imported at first use. So the code that computes
depends on no wording, and loads neither pandas nor matplotlib.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from typing import TYPE_CHECKING, Any, ClassVar

from kappafold._core.errors import InputError

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from pandas import DataFrame

Rows = list[dict[str, Any]]


@dataclass(frozen=True)
class Table:
    """Cells of text. The first cell of `header` is the table's title."""

    header: list[str]
    rows: list[list[str]]

    def shortened(self, most: int = 12) -> "Table":
        """Its first rows, and a line that counts the others."""
        if (more := len(self.rows) - most) <= 1:
            return self
        return Table(self.header, [*self.rows[:most], [f"and {more} more", *[""] * len(self.header[1:])]])


@dataclass(frozen=True)
class Summary:
    """What a reader needs first. Empty facts and notes are left out.

    Attributes:
        headline: the result in one line.
        facts: what it was made from, by title.
        details: tables that the text leaves out, and that the HTML folds away.
        pictured: whether the HTML includes the plot.
    """

    headline: str
    facts: Mapping[str, object] = field(default_factory=dict)
    tables: Sequence[Table] = ()
    notes: Sequence[str] = ()
    details: Sequence[Table] = ()
    pictured: bool = False


class Displayed:
    """`repr` is one line. `print` and a notebook's cell show a short summary."""

    _VIEW: ClassVar[str]

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self._view('summaries')(self).headline}>"

    def __str__(self) -> str:
        summary = self._view("summaries")(self)
        facts = (f"{title}: {fact}" for title, fact in summary.facts.items() if fact)
        parts = [
            "\n".join([f"{type(self).__name__}: {summary.headline}", *facts]),
            *(table_text(table.header, table.shortened().rows) for table in summary.tables),
            "\n".join(filter(None, summary.notes)),
        ]
        return "\n\n".join(filter(None, parts))

    def _repr_html_(self) -> str:
        from kappafold._core import report

        summary, figure = self._view("summaries")(self), None
        if summary.pictured:
            figure = report.new_figure(5.2, 3.4)
            self._view("plots")(self, figure.subplots())
        values = {"title": type(self).__name__, "summary": summary, "figure": figure}
        return report.render("kappafold._core", "summary.html", **values)

    def to_frame(self) -> "DataFrame":
        """Its numbers as a pandas table, unrounded. The manual's page on notebooks lists the columns."""
        import pandas as pd

        return pd.DataFrame(self._view("frames")(self))

    def _view(self, part: str) -> Callable[..., Any]:
        instrument, name = self._VIEW.split(".")
        return getattr(import_module(f"kappafold.{instrument}.notebook.{part}"), name)


class Plotted(Displayed):
    """What can also be drawn."""

    def plot(self, ax: "Axes | None" = None, **options: Any) -> "Axes":
        """Draw on the matplotlib axes `ax`, or in a new figure, and return the axes.

        The manual's page on notebooks says what is drawn, and lists the `options`.
        """
        from matplotlib import pyplot

        figure = None if ax else pyplot.figure(layout="constrained")
        ax = figure.subplots() if figure else ax
        try:
            self._view("plots")(self, ax, **options)
        except Exception:
            if figure:  # a notebook would show it empty, under the error
                pyplot.close(figure)
            raise
        assert ax
        return ax


def to_frame(results: Iterable[Displayed] | Mapping[Any, Displayed], **columns: Iterable[Any]) -> "DataFrame":
    """Many results as one pandas table: the rows of each one's own `to_frame`, one under the other.

    Args:
        results: a list, or a dict by name. The first column, `result`, holds the index or the name.
        columns: further columns, each with a value for each result, such as `temperature_k=[280, 300]`.
    """
    import pandas as pd

    if isinstance(results, Displayed) and not isinstance(results, Iterable):
        results = [results]
    named = dict(results.items() if isinstance(results, Mapping) else enumerate(results))
    if strangers := {type(each).__name__ for each in named.values() if not isinstance(each, Displayed)}:
        raise InputError(f"to_frame takes kappafold's results, not {', '.join(sorted(strangers))}.")
    keys = {"result": list(named)}
    for name, values in columns.items():
        keys[name] = list(values) if pd.api.types.is_list_like(values) else [values] * len(named)
        if len(keys[name]) != len(named):
            raise InputError(
                f"{name} has {len(keys[name])} values, and needs one for each of {len(named)} results."
            )
    parts = [each._view("frames")(each) for each in named.values()]
    # One table from all rows is far quicker than joining many small ones.
    if all(isinstance(part, list) for part in parts):
        table = pd.DataFrame([row for part in parts for row in part])
    else:
        parts = list(map(pd.DataFrame, parts))
        table = pd.concat(parts, ignore_index=True)
    if taken := [name for name in keys if name in table]:
        raise InputError(f"The results have a column {taken[0]} of their own. Give yours another name.")
    first = pd.DataFrame(keys)
    return first.loc[first.index.repeat(list(map(len, parts)))].reset_index(drop=True).join(table)


def table_text(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Aligned columns. Lines never wrap, so that no digit is cut off."""
    lines = [list(header), *([str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    aligned = ([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])] for first, *rest in lines)
    return "\n".join("  ".join(cells).rstrip() for cells in aligned)
