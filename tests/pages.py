"""Run a page of the manual as a reader would.

A `text` block after a `python` block is what that prints, and a picture that follows is what it draws. A `console`
block holds commands after "$ ", with their output. To write these afresh: python -m tests.pages docs/PAGE.md
"""

import contextlib
import io
import re
import shlex
import sys
import tempfile
from pathlib import Path

from matplotlib import pyplot

from kappafold.cli import main

pyplot.switch_backend("agg")

STEP = re.compile(
    r"^```(?P<language>python|console)\n(?P<code>.*?)^```\n"
    r"(?:\n```text\n(?P<output>.*?)^```\n)?(?:\n!\[[^\]]*\]\((?P<picture>[^)]*)\))?",
    re.DOTALL | re.MULTILINE,
)
NUMBER = re.compile(r"(?<![\w.])(?<!\d,)(-?\d[\d,]*(?<!,)(?:\.(\d+))?)(?:e([-+]?\d+))?")


def printed(step, names):
    """Run a match of `STEP` in the namespace `names`."""
    with contextlib.redirect_stdout(output := io.StringIO()):
        if step["language"] == "python":
            exec(step["code"], names)
        else:
            for command in re.findall(r"^\$ (.*)", step["code"], re.MULTILINE):
                output.write(f"$ {command}\n")
                try:
                    main(shlex.split(command)[1:])
                except SystemExit as ended:
                    assert not ended.code, command
    return output.getvalue()


def numbers(text):
    """Each number, with the worth of its last digit."""
    return [
        (float(f"{digits.replace(',', '')}e{power or 0}"), 10.0 ** (int(power or 0) - len(decimals)))
        for digits, decimals, power in NUMBER.findall(text)
    ]


def missing(stated, found, slack=0.0):
    """The first number of the text `stated` that `found` lacks in that order, within 3%, its last digit and `slack`."""
    rest = iter(numbers(found))
    for value, digit in numbers(stated):
        if not any(abs(own - value) <= 0.03 * abs(value) + 1.01 * digit + slack for own, _ in rest):
            return value
    return None


def refresh(page):
    def rewritten(step):
        output, part = printed(step, names), "code" if step["language"] == "console" else "output"
        if step["picture"] and pyplot.get_fignums():
            pyplot.savefig(page.parent / step["picture"], dpi=90, bbox_inches="tight")
        pyplot.close("all")
        if step[part] is None:
            return step[0]
        return (
            step.string[step.start() : step.start(part)] + output + step.string[step.end(part) : step.end()]
        )

    names = {}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        page.write_text(STEP.sub(rewritten, page.read_text()))


if __name__ == "__main__":
    for name in sys.argv[1:]:
        refresh(Path(name).resolve())
