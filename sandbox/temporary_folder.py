"""A folder for a sandbox to work in, which is gone afterwards even if the runtime is killed."""

from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path

from .end_watcher import start_end_watcher
from .outside.scratch import Scratch

# Commands that are being killed may write for a moment more.
_REMOVE = """
read -r line
for _ in 1 2 3; do
    [ -e "$1" ] || exit 0
    sleep 1
    chmod -R u+rwx "$1"
    rm -rf -- "$1"
done
"""


@contextmanager
def temporary_folder() -> Generator[Path]:
    """After a power cut, the next sandbox removes it."""
    scratch = Scratch()
    with start_end_watcher("/bin/sh", "-c", _REMOVE, "sh", scratch.path):
        try:
            scratch.hold()
            yield scratch.path
        finally:
            scratch.remove()
