"""What pigoal needs to know of an agent program: how to start it, and how to read its reports."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Protocol

from msgspec import Struct

from ....storage.conversation import ToolCall
from ....storage.records import Json
from ...models import ModelError, Usage

SERVER_NAME = "pigoal"
TOOL_PREFIX = f"mcp__{SERVER_NAME}"
TOKEN_VARIABLE = "PIGOAL_TOOLS_TOKEN"
LONGEST_CALL = 20 * 24 * 3600  # seconds. pigoal ends its own calls, and a wait may take days


class Launch(Struct, frozen=True):
    """One start of a program."""

    system: str
    tools_url: str | None
    conversation: str | None  # the program's id of the one to take up
    model: str | None
    thinking: str | None
    compact_at: int | None


class ConversationOpened(Struct, frozen=True):
    id: str


class TextWritten(Struct, frozen=True):
    text: str


class ReplyEnded(Struct, frozen=True):
    model: str
    usage: Usage
    calls: tuple[ToolCall, ...] = ()  # one that is not for pigoal is named `PROGRAM:TOOL`
    cut_off: bool = False


class ConversationCompacted(Struct, frozen=True):
    tokens_before: int
    tokens_after: int


class TurnOver(Struct, frozen=True):
    """The program has no more to say, and is about to exit."""

    total_cost_usd: float | None = None  # of the whole conversation


ProgramReport = ConversationOpened | TextWritten | ReplyEnded | ConversationCompacted | TurnOver


class ConversationLostError(ModelError):
    """The program cannot take up its conversation, so a new one has to be begun."""

    def __init__(self, text: str) -> None:
        super().__init__("refused", text, cure="resume to try again")


class ReportReader(Protocol):
    """Reads one start of a program. It raises `ModelError` at what must stop the program."""

    def read(self, line: Json) -> Iterator[ProgramReport]:
        """A line of its stdout."""
        ...

    def poll(self) -> Iterator[ProgramReport]:
        """What it has reported elsewhere since the last call."""
        ...

    def fault(self, stderr: str) -> ModelError | None:
        """Once it has exited: the error that it reported, if any."""
        ...


class ProgramKind(Protocol):
    """The members of `claude.py` and of `codex.py`."""

    NAME: str
    TITLE: str
    PROVIDER: str  # as `--model` names its maker
    PACKAGE: str
    OLDEST: tuple[int, ...]  # the version with which the flags and reports were tried
    SIGN_IN: str
    LOGIN_STATUS: tuple[str, ...]

    def home(self, environ: Mapping[str, str]) -> Path:
        """Where it keeps its login, its settings and its conversations."""
        ...

    def environment(self, environ: Mapping[str, str]) -> dict[str, str]: ...

    def is_on_plan(self, status: str, environ: Mapping[str, str]) -> bool:
        """`status` is what `LOGIN_STATUS` printed, when it exited 0."""
        ...

    def arguments(self, launch: Launch) -> Sequence[str]: ...

    def reader(self, launch: Launch, environ: Mapping[str, str], on_plan: bool) -> ReportReader: ...
