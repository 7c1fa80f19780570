"""One Markdown file for each prompt, with `$name` where text is filled in."""

from functools import cache
from pathlib import Path
from string import Template


@cache
def _template(name: str) -> Template:
    return Template(Path(__file__).with_name(f"{name}.md").read_text(encoding="utf-8"))


def fill(name: str, /, **texts: str) -> str:
    return _template(name).substitute(texts).strip()
