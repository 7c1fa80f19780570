"""The user's own editor."""

import os
import subprocess
from pathlib import Path


def run_editor(path: Path, *, keyboard: bool) -> int:
    """The variable is a command line, as it is for git."""
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    command = ["sh", "-c", f'{editor} "$1"', "editor", path]
    return subprocess.call(command, stdin=None if keyboard else subprocess.DEVNULL)
