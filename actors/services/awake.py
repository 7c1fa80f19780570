"""Keeping the machine from idling to sleep."""

import os
from collections.abc import Generator
from contextlib import ExitStack, contextmanager, suppress

from ...sandbox.end_watcher import start_end_watcher

# By a path that shows that the system has it. Each holds for as long as the command after it runs.
INHIBITORS = {
    "/usr/bin/caffeinate": ("caffeinate", "-i"),
    "/run/systemd/system": (
        "systemd-inhibit",
        "--what=idle:sleep",
        "--who=pigoal",
        "--why=A goal is running",
    ),
}


@contextmanager
def staying_awake() -> Generator[None]:
    """It does nothing where the system has no way, or refuses, as systemd does over SSH."""
    inhibitor = next((each for sign, each in INHIBITORS.items() if os.path.exists(sign)), None)
    with ExitStack() as stack:
        if inhibitor:
            with suppress(OSError):
                holder = stack.enter_context(start_end_watcher(*inhibitor, "cat"))
                stack.callback(holder.terminate)
        yield
