"""What a Sandbox and its worker say to each other. Each order but `Abort` gets one answer.

Orders are pickled, since paths and variables need not be UTF-8. Answers come from inside the
sandbox, so they are plain data, decoded against their types.
"""

from typing import Literal

from msgspec import Struct

from .requests import Edit, Ls, Read, Wait, Write

LENGTH_BYTES = 4
MAX_TEXT_BYTES = 50 * 1024
MAX_TEXT_LINES = 2000
MARK = "PIGOAL_COMMAND"  # in each command's environment, so that a daemon can be traced to it


class Setup(Struct, frozen=True):
    workspace: str
    env: dict[str, str]
    mark: str
    landlock: tuple[str, ...] | None  # the only paths that stay writable
    mounts: frozenset[str]  # mount points that must not be lost


class Run(Struct, frozen=True):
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


class Abort(Struct, frozen=True):
    """Cut short the order in hand, if there is one."""


FileOrder = Read | Write | Edit | Ls | Locate | Overlay
Order = Setup | Run | Wait | ListJobs | StopProcesses | Abort | FileOrder


class Done(Struct, frozen=True, tag=True):
    text: str = ""
    diff: str | None = None


class Failed(Struct, frozen=True, tag=True):
    text: str


class Located(Struct, frozen=True, tag=True):
    path: bytes
    is_folder: bool


State = Literal["running", "exited", "timed out", "stopped"]


class Report(Struct, frozen=True, tag=True):
    state: State
    exit_code: int | None
    seconds: float
    head: bytes
    skipped: int  # how many bytes of output between head and tail were dropped
    tail: bytes
    job: int | None


class Waited(Struct, frozen=True, tag=True):
    report: Report | None
    running: tuple[int, ...]


class Stale(Struct, frozen=True, tag=True):
    """The order was not carried out, because a mount has been lost."""


Answer = Done | Failed | Located | Report | Waited | Stale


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


def printable(text: str) -> str:
    """Replace the lone surrogates that stand for bytes of a name that is not UTF-8."""
    return text.encode(errors="replace").decode()
