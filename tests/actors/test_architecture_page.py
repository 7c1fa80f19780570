import re
from pathlib import Path

from pigoal.actors.rules.lifecycle import MOVES


def test_the_lifecycle_in_the_manual_is_the_one_in_the_code():
    page = (Path(__file__).parents[2] / "docs/architecture.md").read_text()
    rows = re.findall(r"^\| ([a-z_]+) \| ([a-z_]+) \| ([a-z, ]+) \|$", page, re.MULTILINE)
    assert {(old, new): set(by.split(", ")) for old, new, by in rows} == MOVES
