"""The processes that the worker started, and their output."""

import os
import re
import selectors
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from msgspec.structs import replace

from ..protocol import (
    KEPT_BYTES,
    MARK,
    MAX_TEXT_BYTES,
    CommandReport,
    CommandState,
    JobInspected,
    RunCommand,
    WorkerSetup,
)

if TYPE_CHECKING:
    from .limits import LimitWatch

_CHUNK_BYTES = 64 * 1024
_INSPECTED_BYTES = 2000  # few enough lines that none are saved to a file
_LARGEST_PIPE_BYTES = 1024 * 1024
_LONGEST_ARGUMENT_BYTES = 100_000  # Linux refuses one of 128 KiB
_WATCH_SECONDS = 0.25
_LISTS_PROCESSES = re.compile(r"\b(pgrep|pkill|ps)\b")


class Capture:
    """The two ends of a stream."""

    def __init__(self) -> None:
        self.head = bytearray()
        self.tail = bytearray()
        self.skipped = 0
        self._room = KEPT_BYTES

    def add(self, chunk: bytes) -> None:
        free = self._room - len(self.head)
        self.head += chunk[:free]
        self.tail += chunk[free:]
        self._trim()

    def shrink(self, room: int) -> None:
        self._room = room
        if self.skipped:
            self.skipped += len(self.head[room:])
        else:
            self.tail[:0] = self.head[room:]
        self.head = self.head[:room]
        self._trim()

    def _trim(self) -> None:
        excess = max(0, len(self.tail) - self._room)
        del self.tail[:excess]
        self.skipped += excess


class StartedCommand:
    def __init__(
        self, order: RunCommand, process: subprocess.Popen[bytes], pipe: int, mark: str
    ) -> None:
        self.job = order.job
        self.head_only = order.head_only
        self.process = process
        self.pipe: int | None = pipe
        self.mark = mark
        self.output = Capture()
        self.state: CommandState = "running"
        self.started = time.monotonic()
        self.deadline = None if order.timeout is None else self.started + order.timeout
        self.ended: float | None = None
        self.over_limit: str | None = None

    def report(self) -> CommandReport:
        code = self.process.returncode if self.state == "exited" else None
        output = self.output
        report = CommandReport(
            state=self.state,
            exit_code=128 - code if code is not None and code < 0 else code,
            seconds=(self.ended or time.monotonic()) - self.started,
            head=bytes(output.head),
            skipped=output.skipped,
            tail=bytes(output.tail),
            job=self.job,
            over_limit=self.over_limit,
        )
        if self.state != "running":
            output.shrink(0 if self.job is None else MAX_TEXT_BYTES // 4)
        return report


class Commands:
    def __init__(self, setup: WorkerSetup, selector: selectors.BaseSelector) -> None:
        self._setup = setup
        self._selector = selector
        self._shell = shutil.which("bash", path=setup.env.get("PATH")) or "/bin/bash"
        self._running: dict[int, StartedCommand] = {}
        self._count = 0
        self._next_look: float | None = None  # at the limits; None while there is no process
        self._untold: str | None = None  # why the processes that a command left were ended

    def start(self, order: RunCommand) -> StartedCommand:
        self._count += 1
        mark = f"{self._setup.mark}:{self._count}:"
        argv = self._script(order.command) if isinstance(order.command, str) else order.command
        pipe, write_end = os.pipe()
        try:
            process = subprocess.Popen(
                argv,
                cwd=self._setup.workspace,
                env=self._setup.env | order.env | {MARK: mark},
                stdin=subprocess.DEVNULL,
                stdout=write_end,
                stderr=write_end,
                start_new_session=True,
            )
        except BaseException:
            os.close(pipe)
            raise
        finally:
            os.close(write_end)
        os.set_blocking(pipe, False)
        command = self._running[process.pid] = StartedCommand(order, process, pipe, mark)
        self._next_look = self._next_look or command.started + _WATCH_SECONDS
        # It stays registered after the command ends: a server that it left must not get SIGPIPE.
        self._selector.register(pipe, selectors.EVENT_READ, lambda: self._read(command))
        return command

    def _script(self, script: str) -> tuple[str, ...]:
        encoded = os.fsencode(script)
        # As the shell's argument, a script would be found by its own `pgrep -f`.
        if len(encoded) <= _LONGEST_ARGUMENT_BYTES and not _LISTS_PROCESSES.search(script):
            return (self._shell, "-c", "--", script)
        path = os.path.join(self._setup.env["TMPDIR"], f"{self._setup.mark}-{self._count}.sh")
        with open(path, "wb") as file:
            file.write(b'rm -f -- "$0"; ' + encoded)
        return (self._shell, path)

    def _read(self, command: StartedCommand) -> int:
        if command.pipe is None:
            return 0
        try:
            chunk = os.read(command.pipe, _CHUNK_BYTES)
        except BlockingIOError:
            return 0
        if not chunk:
            self._selector.unregister(command.pipe)
            os.close(command.pipe)
            command.pipe = None
        command.output.add(chunk)
        if command.head_only and command.output.tail:
            self.end(command, "stopped")
        return len(chunk)

    def reap(self) -> None:
        """Collect every child that has ended, adopted ones too."""
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if command := self._running.pop(ended[0], None):
                    self._finish(command, os.waitstatus_to_exitcode(ended[1]))

    def _finish(self, command: StartedCommand, exit_code: int) -> None:
        command.process.returncode = exit_code
        command.ended = time.monotonic()
        if command.state == "running":
            command.state = "exited"
        # What it wrote is in the pipe by now. More than a pipeful comes from something it left.
        unread = _LARGEST_PIPE_BYTES
        while unread > 0 and (count := self._read(command)):
            unread -= count

    def inspect(self, command: StartedCommand | None) -> JobInspected:
        from .. import cleanup
        from .usage import listening_ports, usage_of

        if command is None:
            return JobInspected(None, usage_of(()), listening_ports())
        leader = command.process.pid
        usage = usage_of(cleanup.tree_of(leader, command.mark, self._running.keys() - {leader}))
        listening = listening_ports()
        self.reap()  # last, so that the report knows of any exit that the usage shows
        self._read(command)
        whole = command.report()
        end = (whole.head[-_INSPECTED_BYTES:] + whole.tail)[-_INSPECTED_BYTES:]
        return JobInspected(replace(whole, head=end, skipped=0, tail=b""), usage, listening)

    def report(self, command: StartedCommand) -> CommandReport:
        """It also tells of an end that has no command of its own to be told with."""
        report = command.report()
        if self._untold and not report.over_limit:
            report, self._untold = replace(report, over_limit=self._untold), None
        return report

    def next_deadline(self) -> float | None:
        live = (command for command in self._running.values() if command.state == "running")
        deadlines = (self._next_look, *(command.deadline for command in live))
        return min((each for each in deadlines if each is not None), default=None)

    @cached_property
    def _watch(self) -> "LimitWatch":
        from .limits import LimitWatch  # which needs psutil

        return LimitWatch(self._setup.limits, self._setup.mark)

    def end_excessive(self) -> None:
        if self._next_look is None or time.monotonic() < self._next_look:
            return
        self._next_look = None
        if sys.platform == "linux" and not _has_children():
            return
        if excess := self._watch.excess({pid: c.mark for pid, c in self._running.items()}):
            command = next((c for c in self._running.values() if c.mark == excess.mark), None)
            if command:
                command.state = "stopped"
                command.over_limit = f"The sandbox ended this command, because {excess.reason}"
            else:
                self._untold = f"The sandbox ended what a command left running, as {excess.reason}"
            self._watch.end(excess.mark)
            self.reap()
        if self._watch.saw_processes:
            self._next_look = time.monotonic() + _WATCH_SECONDS

    def end_overdue(self) -> None:
        for command in list(self._running.values()):
            if command.deadline is not None and command.deadline <= time.monotonic():
                self.end(command, "timed out")

    def end(self, command: StartedCommand, state: CommandState) -> None:
        if command.state != "running":
            return
        command.state = state
        with suppress(OSError):  # freeze it, so that it neither forks nor reacts to the deaths
            os.killpg(command.process.pid, signal.SIGSTOP)
        self._kill_tree(command)

    def end_with_leftovers(self, command: StartedCommand) -> None:
        """A command that has exited may have left a server running."""
        if command.state == "running":
            self.end(command, "stopped")
        else:
            self._kill_tree(command)

    def _kill_tree(self, command: StartedCommand) -> None:
        from .. import cleanup  # psutil is a quarter of the worker's start, and seldom needed

        leader = command.process.pid
        others = self._running.keys() - {leader}
        cleanup.kill_all(lambda: cleanup.tree_of(leader, command.mark, others))
        self.reap()

    def is_idle(self) -> bool:
        self.reap()
        return not (_has_children() or self._untold)

    def end_all(self) -> None:
        self.reap()
        if sys.platform == "linux" and not _has_children():
            return
        from .. import cleanup

        for command in self._running.values():
            command.state = "stopped"
        cleanup.kill_all(lambda: cleanup.left_by(os.getpid(), self._setup.mark))
        self.reap()


def _has_children() -> bool:
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True
