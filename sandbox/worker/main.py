"""The one process inside a sandbox: it takes an order, carries it out and answers."""

import os
import pickle
import re
import resource
import selectors
import signal
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import suppress

import msgspec

from ..protocol import (
    LONGEST_POLL_SECONDS,
    Abort,
    CheckIdle,
    FileOrder,
    IdleChecked,
    InspectJob,
    JobStarted,
    ListJobs,
    MountLost,
    OrderDone,
    OrderFailed,
    RunCommand,
    StopProcesses,
    Waited,
    WorkerAnswer,
    WorkerOrder,
    WorkerSetup,
    framed,
    take_frame,
    without_surrogates,
)
from ..requests import Edit, StopJob, Wait, Write
from . import files
from .commands import Commands, StartedCommand

_THREADS_PER_PROCESS = 4
_SPARE_THREADS = 4000  # for what else the user starts meanwhile
_JobOrder = Wait | StopJob | ListJobs | CheckIdle | InspectJob | StopProcesses


class OrderLoop:
    def __init__(self, channel: socket.socket) -> None:
        self._channel = channel
        self._received = bytearray()
        self._selector = selectors.DefaultSelector()
        self._selector.register(channel, selectors.EVENT_READ, self._receive)
        self._setup: WorkerSetup = pickle.loads(self._next_frame())
        self._commands = Commands(self._setup, self._selector)
        self._jobs: dict[int, StartedCommand] = {}
        self._unreported: dict[int, StartedCommand] = {}
        self._mounts = _mount_lines(self._setup.required_mounts)

    def serve(self) -> None:
        _cap_forks(self._setup.limits.processes)
        if self._setup.restrict:
            self._setup.restrict()
        os.chdir(self._setup.workspace)
        self._wake_on_child_exit()
        self._report_ready()
        try:
            while True:
                self._until(lambda: False, None)
                order: WorkerOrder = pickle.loads(self._next_frame())
                if not isinstance(order, Abort | WorkerSetup):
                    self._answer(self._carry_out(order))
        finally:
            self._commands.end_all()  # the reaper would too, but it may have been killed

    def _report_ready(self) -> None:
        """A socket stays in the network where it was made, so the proxy can accept from outside."""
        listeners = [each for port in self._setup.forwarded_ports for each in _listen(port)]
        ready = framed(msgspec.msgpack.encode(OrderDone()))
        if listeners:
            socket.send_fds(self._channel, [ready], [each.fileno() for each in listeners])
        else:
            self._channel.sendall(ready)
        for listener in listeners:
            listener.close()

    def _carry_out(self, order: RunCommand | _JobOrder | FileOrder) -> WorkerAnswer:
        if isinstance(order, RunCommand | Write | Edit) and self._lost_a_mount():
            return MountLost()
        try:
            match order:
                case RunCommand():
                    return self._run(order)
                case Wait():
                    return self._wait(order)
                case StopJob(job):
                    self._commands.reap()
                    if job in self._jobs:
                        self._commands.end_with_leftovers(self._jobs[job])
                    return self._wait(Wait(job, seconds=0))
                case ListJobs():
                    self._commands.reap()
                    return Waited(None, self._running_jobs())
                case CheckIdle():
                    has_results = self._unreported or os.listdir("/dev/shm")
                    return IdleChecked(self._commands.is_idle() and not has_results)
                case InspectJob(job):
                    return self._commands.inspect(self._jobs.get(job or 0))
                case StopProcesses():
                    self._commands.end_all()
                    return OrderDone()
                case _:
                    os.chdir(self._setup.workspace)
                    return files.carry_out(order)
        except OSError as error:
            name = error.filename2 or error.filename or getattr(order, "path", None)
            cause = error.strerror or str(error)
            return OrderFailed(without_surrogates(f"{name}: {cause}" if name else cause))
        except UnicodeEncodeError:
            return OrderFailed("The text holds a lone surrogate, which is not valid Unicode.")
        except ValueError as error:
            return OrderFailed(without_surrogates(str(error)))

    def _run(self, order: RunCommand) -> WorkerAnswer:
        command = self._commands.start(order)
        if order.job is not None:
            self._jobs[order.job] = self._unreported[order.job] = command
            return JobStarted(command.process.pid)
        self._until(lambda: command.state != "running", None)
        self._commands.end(command, "stopped")
        return self._commands.report(command)

    def _wait(self, order: Wait) -> Waited:
        if order.job is None:
            watched = list(self._unreported.values())
        elif order.job in self._jobs:
            watched = [self._jobs[order.job]]
        else:
            return Waited(None, self._running_jobs())

        def ended() -> list[StartedCommand]:
            return [job for job in watched if job.state != "running"]

        if watched or order.seconds is not None:
            deadline = None if order.seconds is None else time.monotonic() + order.seconds
            self._until(lambda: bool(ended()), deadline)
        if job := next(iter(ended()), None):
            self._unreported.pop(job.job or 0, None)
        elif len(watched) == 1:
            job = watched[0]
        return Waited(self._commands.report(job) if job else None, self._running_jobs())

    def _running_jobs(self) -> tuple[int, ...]:
        return tuple(n for n, job in self._unreported.items() if job.state == "running")

    def _until(self, done: Callable[[], bool], deadline: float | None) -> None:
        """Collect output and exits until `done`, the deadline, or the start of the next order."""
        while not done() and not self._received:
            now = time.monotonic()
            if deadline is not None and deadline <= now:
                return
            deadlines = (deadline, self._commands.next_deadline(), now + LONGEST_POLL_SECONDS)
            for key, _ in self._selector.select(min(t for t in deadlines if t is not None) - now):
                key.data()
            self._commands.end_overdue()
            self._commands.end_excessive()

    def _wake_on_child_exit(self) -> None:
        reader, writer = os.pipe()
        os.set_blocking(writer, False)
        signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda _number, _frame: None)

        def reap() -> None:
            os.read(reader, 4096)
            self._commands.reap()

        self._selector.register(reader, selectors.EVENT_READ, reap)

    def _lost_a_mount(self) -> bool:
        return bool(self._mounts) and not self._mounts <= set(_mount_table())

    def _receive(self) -> None:
        chunk = self._channel.recv(1 << 16)
        if not chunk:
            raise SystemExit
        self._received += chunk

    def _next_frame(self) -> bytes:
        while (frame := take_frame(self._received)) is None:
            self._receive()
        return frame

    def _answer(self, answer: WorkerAnswer) -> None:
        self._channel.sendall(framed(msgspec.msgpack.encode(answer)))


def _cap_forks(processes: int) -> None:
    """Forks can outrun `LimitWatch`. This cap counts all the user's threads, and spares root."""
    with suppress(OSError):  # only Linux has the file, and macOS has a low cap already
        with open("/proc/loadavg") as load:
            threads_now = int(load.read().split()[3].partition("/")[2])
        cap = threads_now + _THREADS_PER_PROCESS * processes + _SPARE_THREADS
        soft, hard = resource.getrlimit(resource.RLIMIT_NPROC)
        if soft == resource.RLIM_INFINITY or cap < soft:
            resource.setrlimit(resource.RLIMIT_NPROC, (cap, hard))


def _listen(port: int) -> Iterator[socket.socket]:
    yield socket.create_server(("127.0.0.1", port), backlog=socket.SOMAXCONN)
    with suppress(OSError):  # the kernel may have no IPv6
        yield socket.create_server(("::1", port), family=socket.AF_INET6, backlog=socket.SOMAXCONN)


def _mount_table() -> list[bytes]:
    with open("/proc/self/mountinfo", "rb") as table:
        return table.readlines()


def _mount_lines(points: frozenset[str]) -> set[bytes]:
    """Their lines in the mount table, which change or go when the host replaces such a path."""

    def point(line: bytes) -> str:
        escaped = line.split(b" ")[4]
        return os.fsdecode(re.sub(rb"\\(\d{3})", lambda code: bytes([int(code[1], 8)]), escaped))

    return {line for line in _mount_table() if point(line) in points} if points else set()


def main(descriptor: str) -> None:
    # Commands inherit these. Under bubblewrap the worker is process 1, and so ignores them all.
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    # A socket, unlike a pipe, cannot be opened again through /proc.
    channel = socket.socket(fileno=int(descriptor))
    channel.set_inheritable(False)
    OrderLoop(channel).serve()
