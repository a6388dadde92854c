"""The shell of every HTML report: one file that opens offline, with users' text escaped."""

import base64
import io
from typing import Any

import jinja2
from matplotlib.figure import Figure

from kappafold import __version__
from kappafold._core.files import PathLike, atomic_path


def write_report(path: PathLike, package: str, template: str, *, force: bool, **values: Any) -> None:
    """Write `template`, which extends `page.html`, as `render` fills it."""
    page = render(package, template, **values)
    with atomic_path(path, force=force) as temporary:
        temporary.write_text(page, encoding="utf-8")


def render(package: str, template: str, **values: Any) -> str:
    """Fill `template`, which lies in `package`'s `templates` folder."""
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader([jinja2.PackageLoader(package), jinja2.PackageLoader("kappafold._core")]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["picture"] = picture_uri
    environment.filters["number"] = number
    return environment.get_template(template).render(version=__version__, **values)


def new_figure(width_in: float = 6.4, height_in: float = 4.0) -> Figure:
    """A figure that needs no screen and leaves pyplot's state alone."""
    return Figure(figsize=(width_in, height_in), dpi=110, layout="constrained")


def literal(text: object) -> str:
    """Users' text for a plot, where a pair of dollar signs would otherwise start mathematics."""
    return str(text).replace("$", r"\$")


def picture_uri(figure: Figure) -> str:
    """A figure as the `src` of an image."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png")
    return data_uri(buffer.getvalue(), "image/png")


def data_uri(content: bytes, media_type: str) -> str:
    """Bytes as an address that needs no other file."""
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def number(value: float | None, spec: str = ".4g") -> str:
    """A number for a table, or a dash where it is not defined."""
    return "\N{EM DASH}" if value is None or value != value else format(value, spec)
