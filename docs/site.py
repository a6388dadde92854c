"""MkDocs hooks: the README is the site's first page, and the changelog and the example scripts are part of it."""

import re
from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).parent.parent
README = (ROOT / "README.md").read_text()


def on_config(config):
    """The navigation is the README's tables of pages."""
    manual = README.split("## Manual")[1]
    config.nav = [{"Start": "index.md"}]
    for title, rows in re.findall(r"^\| (.*?) \| Topic \|\n((?:\|.*\n)+)", manual, re.MULTILINE):
        links = re.findall(r"\[([^\]]*)\]\(docs/([\w-]+\.md)\)", rows)
        config.nav.append({title.strip("`"): [{name[0].upper() + name[1:]: page} for name, page in links]})
    config.nav += ["examples.md", "CHANGELOG.md"]


def on_files(files, config):
    scripts = sorted((ROOT / "examples").glob("*.py"))
    listings = (f"## {path.name}\n\n```python\n{path.read_text()}```" for path in scripts)
    pages = {
        "index.md": README.replace("](examples)", "](examples.md)"),
        "CHANGELOG.md": (ROOT / "CHANGELOG.md").read_text(),
        "examples.md": "\n\n".join(["# Example scripts", *listings]),
    }
    for name, text in pages.items():
        files.append(File.generated(config, name, content=text.replace("](docs/", "](")))
    return files


def on_page_markdown(markdown, **_):
    """Links that leave docs/ lead to those pages."""
    markdown = re.sub(r"\]\(\.\./examples/(\w+)\.py\)", r"](examples.md#\1py)", markdown)
    return markdown.replace("](../README.md", "](index.md").replace("](../CHANGELOG.md", "](CHANGELOG.md")
