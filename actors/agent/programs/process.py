"""An agent program's process, which ends when pigoal does, however pigoal ends."""

import os
import signal
import subprocess
import threading
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

from ....sandbox.cleanup import SYSTEM_PATH, descendants, kill_all

# It leads the program's process group, and so cannot have a session of its own, as one from
# `start_end_watcher` has. Its stdin closes when pigoal dies.
_WATCHER = "trap '' HUP TERM; read -r _; kill -TERM 0; sleep 1; kill -KILL 0"
_SECONDS_TO_SAVE = 0.6  # between SIGTERM and SIGKILL, so that a pause takes under a second
_STDERR_LINES = 5


class ProgramProcess:
    def __init__(
        self,
        command: Sequence[str],
        environ: Mapping[str, str],
        folder: Path,
        prompt: str,
        on_line: Callable[[bytes], None],
    ) -> None:
        """`on_line` gets each line of stdout, and then b"". It runs on another thread."""
        self._watcher = subprocess.Popen(
            ["/bin/sh", "-c", _WATCHER],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env={"PATH": SYSTEM_PATH},
            cwd="/",
            process_group=0,
        )
        try:
            self._process = process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env=environ,
                cwd=folder,
                process_group=self._watcher.pid,
            )
        except BaseException:
            self._end_group()
            raise
        stdin, stdout, stderr = process.stdin, process.stdout, process.stderr
        assert stdin is not None and stdout is not None and stderr is not None  # noqa: PT018
        self._stderr: deque[bytes] = deque(maxlen=_STDERR_LINES)
        self._threads = [
            threading.Thread(target=job, args=arguments, name="pigoal-program", daemon=True)
            for job, *arguments in (
                (_write, stdin, prompt),
                (_read, stdout, on_line),
                (_read, stderr, self._stderr.append),
            )
        ]
        for thread in self._threads:
            thread.start()

    @property
    def exit_code(self) -> int | None:
        return self._process.poll()

    @property
    def stderr(self) -> str:
        """Its last lines."""
        return b"".join(tuple(self._stderr)).decode(errors="replace")

    def stop(self) -> None:
        """Both programs save their conversation at SIGTERM.

        At SIGINT, Claude Code would record that the user refused the call in progress.
        """
        if self._watcher.returncode is not None:
            return
        children = descendants(self._process.pid) if self.exit_code is None else []
        self._signal_group(signal.SIGTERM)
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_SECONDS_TO_SAVE)
        self._end_group()
        kill_all(lambda: children)  # those that have left the group
        self._process.wait()
        for thread in self._threads:
            thread.join(_SECONDS_TO_SAVE)

    def _end_group(self) -> None:
        self._signal_group(signal.SIGKILL)
        self._watcher.communicate()

    def _signal_group(self, number: int) -> None:
        with suppress(ProcessLookupError, PermissionError):  # macOS, if only zombies are left
            os.killpg(self._watcher.pid, number)


def _write(stdin: IO[bytes], text: str) -> None:
    with suppress(OSError), stdin:
        stdin.write(text.encode(errors="replace"))


def _read(stream: IO[bytes], on_line: Callable[[bytes], None]) -> None:
    with stream:
        for line in stream:
            on_line(line)
    on_line(b"")
