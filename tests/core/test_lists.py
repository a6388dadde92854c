from collections.abc import Sequence
from typing import Annotated

import numpy as np
import pytest
import typer
from typer.testing import CliRunner

from kappafold import InputError
from kappafold.cli import lists


def test_items_and_ranges():
    assert lists.items(" 1, [[2,1],[1,2]],,(0,0,255)=3,") == ["1", "[[2,1],[1,2]]", "(0,0,255)=3"]
    assert lists.names("a..c, Top left,M9..m11,G..h") == [*"abc", "Top left", "M9", "M10", "M11", "G", "H"]
    assert lists.names(None) == []
    assert lists.numbers("3..5, 1e-3,-2,") == [3, 4, 5, 1e-3, -2]
    assert lists.sides("1280X720") == lists.sides("1280, 720") == [1280, 720]
    assert lists.records("4:2:5, 6:1.5:5", "HZ:MM:S") == [[4, 2, 5], [6, 1.5, 5]]
    assert lists.pairs(["mass = 3,4"], "--where", "A=B") == {"mass": "3,4"}


def test_a_sweep_is_logarithmic_with_exact_ends():
    assert lists.sweep("0,0.01:100:5,3..4") == [0, 0.01, 0.1, 1, 10, 100, 3, 4]
    assert lists.sweep("7:0.3:40") == pytest.approx(np.geomspace(7, 0.3, 40), rel=1e-14)


@pytest.mark.parametrize("text", ["", ",", "1;2", "5..3", "1..99999", "1:2", "0:1:5", "1:inf:3", "1:2:2.5"])
@pytest.mark.parametrize("parse", [lists.numbers, lists.sweep, lists.sides])
def test_what_is_no_list_is_refused(parse, text):
    with pytest.raises(InputError):
        parse(text)


def test_what_could_be_misread_is_refused():
    with pytest.raises(InputError, match="--mass"):
        lists.numbers("3:3:18", "--mass")
    with pytest.raises(InputError, match="HZ:MM:S"):
        lists.records("4:2:5,6:1", "HZ:MM:S")
    with pytest.raises(InputError, match="twice"):
        lists.pairs(["mass=3", "mass=4"], "--where", "A=B")


def test_an_option_arrives_parsed_and_its_error_names_it():
    app = typer.Typer()

    @app.command()
    def show(
        mass: Annotated[Sequence[float], lists.option(lists.numbers, "--mass")] = (0,),
        at: Annotated[Sequence[str] | None, lists.option(lists.names)] = None,
    ):
        typer.echo(f"{list(mass)} {at}")

    run = CliRunner().invoke
    assert run(app, []).output == "[0] None\n"
    assert run(app, ["--mass", "3..4", "--at", "a,b"]).output == "[3.0, 4.0] ['a', 'b']\n"
    refused = run(app, ["--mass", "heavy"])
    assert refused.exit_code == 2 and "--mass" in refused.output and "'heavy'" in refused.output
