"""A process that learns of the runtime's end, even of a crash, because its input ends then."""

import subprocess
from pathlib import Path

from .cleanup import SYSTEM_PATH


def start_end_watcher(*command: str | Path) -> subprocess.Popen[bytes]:
    """No signal of the terminal reaches it. Leaving its `with` ends its input, and waits for it."""
    return subprocess.Popen(
        command,
        env={"PATH": SYSTEM_PATH},
        cwd="/",
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
