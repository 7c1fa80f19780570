"""What a Sandbox and its worker say to each other. Each order but `Abort` gets one answer.

Orders are pickled, since paths and variables need not be UTF-8. Answers come from inside the
sandbox, so they are plain data, decoded against their types.
"""

from collections.abc import Callable
from typing import Literal

from msgspec import Struct

from .limits import Limits
from .requests import Edit, Ls, ProcessUsage, Read, StopJob, Wait, Write

LENGTH_BYTES = 4
MAX_TEXT_BYTES = 50 * 1024
MAX_TEXT_LINES = 2000
KEPT_BYTES = 2 * 1024 * 1024  # of each end of a long output
MAX_IMAGE_BYTES = 15 * 1024 * 1024  # it must fit in one answer
LONGEST_POLL_SECONDS = 3600.0  # select and poll refuse very long timeouts
MARK = "PIGOAL_COMMAND"  # in each command's environment, so that a daemon can be traced to it


class WorkerSetup(Struct, frozen=True):
    workspace: str
    env: dict[str, str]
    mark: str
    restrict: Callable[[], None] | None  # with which the worker confines itself
    required_mounts: frozenset[str]  # mount points that must not be lost
    # The worker listens on these, and sends the sockets out with its first answer.
    forwarded_ports: tuple[int, ...] = ()
    limits: Limits = Limits()


class RunCommand(Struct, frozen=True):
    command: str | tuple[str, ...]  # a script for the shell, or a program and its arguments
    timeout: float | None
    env: dict[str, str] = {}
    job: int | None = None
    head_only: bool = False  # end the command once the start of its output is all in


class Locate(Struct, frozen=True):
    path: str


class Overlay(Struct, frozen=True):
    copy: dict[str, str]
    remove: tuple[str, ...]


class StopProcesses(Struct, frozen=True):
    pass


class ListJobs(Struct, frozen=True):
    pass


class CheckIdle(Struct, frozen=True):
    pass


class InspectJob(Struct, frozen=True):
    job: int | None  # None asks only which ports are open


class Abort(Struct, frozen=True):
    """Cut short the order in hand, if there is one."""


FileOrder = Read | Write | Edit | Ls | Locate | Overlay
WorkerOrder = (
    WorkerSetup
    | RunCommand
    | Wait
    | StopJob
    | ListJobs
    | CheckIdle
    | InspectJob
    | StopProcesses
    | Abort
    | FileOrder
)


class OrderDone(Struct, frozen=True, tag=True):
    text: str = ""
    diff: str | None = None
    image_files: tuple[bytes, ...] = ()


class OrderFailed(Struct, frozen=True, tag=True):
    text: str


class Located(Struct, frozen=True, tag=True):
    path: bytes
    is_folder: bool


CommandState = Literal["running", "exited", "timed out", "stopped"]


class CommandReport(Struct, frozen=True, tag=True):
    state: CommandState
    exit_code: int | None
    seconds: float
    head: bytes
    skipped: int  # how many bytes of output between head and tail were dropped
    tail: bytes
    job: int | None
    over_limit: str | None = None  # why it was ended, or why another command's processes were


class JobStarted(Struct, frozen=True, tag=True):
    pid: int


class Waited(Struct, frozen=True, tag=True):
    report: CommandReport | None
    running: tuple[int, ...]


class JobInspected(Struct, frozen=True, tag=True):
    report: CommandReport | None  # with only the end of the output
    usage: ProcessUsage
    listening: frozenset[int]  # the TCP ports of every program


class IdleChecked(Struct, frozen=True, tag=True):
    is_idle: bool  # no process runs, every job's end has been reported, and /dev/shm is empty


class MountLost(Struct, frozen=True, tag=True):
    """The order was not carried out, because a mount has been lost."""


WorkerAnswer = (
    OrderDone
    | OrderFailed
    | Located
    | CommandReport
    | JobStarted
    | Waited
    | JobInspected
    | IdleChecked
    | MountLost
)


def framed(payload: bytes) -> bytes:
    return len(payload).to_bytes(LENGTH_BYTES) + payload


def take_frame(buffer: bytearray) -> bytes | None:
    """Remove and return the first message, if all of it has come."""
    end = LENGTH_BYTES + int.from_bytes(buffer[:LENGTH_BYTES])
    if len(buffer) < end:
        return None
    payload = bytes(buffer[LENGTH_BYTES:end])
    del buffer[:end]
    return payload


def without_surrogates(text: str) -> str:
    """Replace the lone surrogates that stand for bytes of a name that is not UTF-8."""
    return text.encode(errors="replace").decode()
