"""A goal, as every layer sees it."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import force_setattr

from .errors import UsageError
from .measures import Measure

FILE_DELETED = "the goal file was deleted"  # a reason for a goal's status
MARKED_COMPLETE = "the goal file was marked complete without a verdict"  # another
PROJECT_FOLDER = ".pi"  # in a workspace, for the goals and the project's settings
MEASURE_PARTS = ("minimise", "maximise", "target")

Json = dict[str, Any]
Status = Literal["active", "paused", "blocked", "budget_limited", "complete", "cancelled"]
Phase = Literal["working", "waiting", "verifying"]
TaskStatus = Literal["pending", "complete", "skipped"]
Party = Literal["user", "agent", "runtime"]


class GoalSpec(Struct, frozen=True):
    """What the user wants. Only the objective is required."""

    objective: str
    criteria: Sequence[str] = ()
    details: Sequence[str] = ()
    checks: Sequence[str] = ()
    protect: Sequence[str] = ()
    may_change: Sequence[str] = ()
    setup: Sequence[str] = ()
    suggestions: Sequence[str] = ()
    services: Sequence[str] = ()  # commands of servers that run during the checks and the audit
    # Each of these takes one text, which needs no list around it.
    minimise: Sequence[str] = ()  # the command of the measure
    maximise: Sequence[str] = ()
    target: Sequence[str] = ()  # a value, or a gain on the baseline such as 2x or 30%
    depends_on: Sequence[str] = ()  # other specs of its batch

    def __post_init__(self) -> None:
        force_setattr(self, "objective", _tidy("objective", self.objective))
        for part in self.__struct_fields__[1:]:
            items = getattr(self, part)
            if part in MEASURE_PARTS and isinstance(items, str | int | float):
                items = [str(items)] if str(items).strip() else []
            if isinstance(items, str | bytes) or not hasattr(items, "__iter__"):
                raise UsageError(f'{part} must be a list of texts; write {part}=["…"].')
            force_setattr(self, part, tuple(_tidy(part, item) for item in items))

    @property
    def measure(self) -> Measure | None:
        target = self.target[0] if self.target else None
        if self.minimise:
            return Measure(self.minimise[0], "minimise", target)
        return Measure(self.maximise[0], "maximise", target) if self.maximise else None


def _tidy(part: str, text: object) -> str:
    if not isinstance(text, str):
        raise UsageError(f"{part} holds a {type(text).__name__}; give it as text.")
    return text.replace("\ufeff", "").replace("\r\n", "\n").replace("\r", "\n").strip()


class Task(Struct, frozen=True):
    id: str
    title: str
    status: TaskStatus = "pending"
    contract: str | None = None
    lightweight: bool = False
    evidence: str | None = None
    skip_reason: str | None = None
    settled_at: datetime | None = None
    subtasks: tuple["Task", ...] = ()
    foreign: dict[str, Any] = {}  # keys that another program wrote


class TaskList(Struct, frozen=True):
    tasks: tuple[Task, ...]
    block_completion: bool
    proposed_at: datetime
    foreign: dict[str, Any] = {}

    def flattened(self) -> list[Task]:
        """Every task, each followed by its subtasks."""
        return list(walk(self.tasks))


class Active(Struct, frozen=True):
    phase: Phase = "working"

    @property
    def status(self) -> Status:
        return "active"


class Stopped(Struct, frozen=True):
    """Open, and only the user sets it going again."""

    status: Literal["paused", "blocked", "budget_limited"]
    by: Party
    reason: str = ""
    suggested_action: str = ""


class Closed(Struct, frozen=True):
    status: Literal["complete", "cancelled"]


State = Active | Stopped | Closed


class Terms(Struct, frozen=True):
    """The part of a goal that only the user may change."""

    spec: GoalSpec
    sisyphus: bool = False
    contract: str | None = None
    skip_auditor: bool = False
    token_budget: int | None = None


class Goal(Struct, frozen=True):
    id: str
    terms: Terms
    state: State
    created_at: datetime
    updated_at: datetime
    revision: int = 0
    auto_continue: bool = True
    tokens_used: int = 0
    active_seconds: int = 0
    cost_usd: float | None = None  # None while no price is known
    tasks: TaskList | None = None
    branch: str | None = None  # set when it is worked on in a worktree of its own
    foreign: dict[str, Any] = {}


def walk(tasks: Iterable[Task]) -> Iterator[Task]:
    for task in tasks:
        yield task
        yield from walk(task.subtasks)
