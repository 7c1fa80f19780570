"""Makes docs/shell.svg from a real run of the shell in a pseudo-terminal.

Only the model is scripted: the sandbox, the edit and the checks are real. Run it with the
development environment's Python, from anywhere.
"""

import sys
import tempfile
from html import escape
from itertools import groupby
from pathlib import Path

import pyte

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "tests"))

from pigoal.sandbox.levels import strongest  # noqa: E402
from support.cli import Project, claim, finding  # noqa: E402
from support.model_server import Call, Held, ModelServer, Say  # noqa: E402
from support.terminal import Terminal  # noqa: E402

COLUMNS, CELL, LINE, MARGIN, TITLE_BAR = 92, 8, 17, 16, 34
TITLE = "pigoal: a real run, with a scripted model"
COLOURS = {
    "default": "#d8dee9",
    "dim": "#8891a0",
    "red": "#ef7f88",
    "green": "#98c379",
    "brown": "#e5c07b",
    "blue": "#61afef",
    "magenta": "#c678dd",
    "cyan": "#56b6c2",
}
SOURCE = 'def slug(title):\n    return "-".join(title.lower().split())\n'
CHECK = "python check.py"
CHECK_SOURCE = """from slug import slug
if (made := slug("Hello, World!")) != "hello-world":
    raise SystemExit(f"expected hello-world, got {made}")
"""


def script(server: ModelServer, audit: Held) -> None:
    change = {"old_text": "title.lower().split()", "new_text": 're.findall(r"\\w+", title.lower())'}
    imports = {"old_text": "def slug", "new_text": "import re\ndef slug"}
    server.script(
        "scripted",
        Call("read", path="slug.py"),
        Call("ask_user", question="Keep accented letters in slugs?", options=["Keep", "Strip"]),
        Call(
            "propose_goal_draft",
            objective="Make slug() drop punctuation.",
            criteria=["Slugs hold no punctuation but hyphens.", "Accented letters are kept."],
            checks=[CHECK],
        ),
        Say("", Call("edit", path="slug.py", edits=[imports, change])),
        claim("`slug()` now joins the words that it finds, so punctuation is gone."),
    )
    look = Call("bash", command="""python -c 'from slug import *; print(slug("Café, ok?"))'""")
    met = finding("c1", evidence="The comma and the question mark are gone.")
    server.script("scripted-auditor", look, met, audit)


def photograph() -> list[list[pyte.screens.Char]]:
    pyte.graphics.TEXT[2] = "+italics"  # pyte has no faint text, and the run has no italics
    with tempfile.TemporaryDirectory() as folder, ModelServer() as server:
        project, audit = Project(Path(folder), server), Held()
        project.write("slug.py", SOURCE)
        project.write("check.py", CHECK_SOURCE)
        script(server, audit)
        flags = server.flags(model="scripted", auditor="scripted-auditor")
        flags += ["--sandbox", strongest(), "--time-budget", "8h"]
        with Terminal(project, *flags, columns=COLUMNS) as shell:
            shell.enter("/goal slugs shouldn't contain punctuation")
            shell.answer("Keep accented letters", "1")
            shell.answer("Start this goal?", "y")
            shell.sees("the question mark are gone")
            shell.shows("Esc for choices")
            rows = range(len(shell.lines))
            return [[shell.screen.buffer[y][x] for x in range(COLUMNS)] for y in rows]


def drawn(row: list[pyte.screens.Char], y: int) -> str:
    """Each run of one style is pinned to its cells, so that any monospace font lines up."""
    spans, x = [], 0
    for (colour, bold, dim), cells in groupby(row, lambda c: (c.fg, c.bold, c.italics)):
        text = "".join(cell.data for cell in cells)
        if words := text.strip():
            left = MARGIN + CELL * (x + text.index(words))
            kind = ("dim" if dim else colour) + (" bold" if bold else "")
            place = f'x="{left}" y="{y}" textLength="{CELL * len(words)}"'
            spans.append(f'<text class="{kind}" {place}>{escape(words)}</text>')
        x += len(text)
    return "".join(spans)


def svg(rows: list[list[pyte.screens.Char]]) -> str:
    width, height = COLUMNS * CELL + 2 * MARGIN, TITLE_BAR + len(rows) * LINE + MARGIN
    colours = "".join(f".{name}{{fill:{value}}}" for name, value in COLOURS.items())
    lines = (drawn(row, TITLE_BAR + LINE * number) for number, row in enumerate(rows, 1))
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" '
            f'width="{width}" font-family="Menlo,Consolas,DejaVu Sans Mono,monospace" '
            'font-size="13.3" xml:space="preserve">',
            f"<title>{TITLE}</title>",
            f"<style>text{{white-space:pre}}.bold{{font-weight:bold}}{colours}</style>",
            f'<rect width="{width}" height="{height}" rx="8" fill="#1e222a"/>',
            f'<text class="dim" x="{width // 2}" y="22" text-anchor="middle">{TITLE}</text>',
            *filter(None, lines),
            "</svg>\n",
        ]
    )


if __name__ == "__main__":
    (ROOT / "docs/shell.svg").write_text(svg(photograph()), "utf-8")
