"""How a piece of work ends. Each gets exactly one result."""

from typing import Literal

from msgspec import Struct

from ...storage.evidence import Baseline, CheckedTree, FileChange, Verdict
from ...storage.measures import Experiment
from ...storage.state.goal_record import Worktree
from .work import Ticket


class AgentStop(Struct, frozen=True):
    status: Literal["blocked", "paused"]
    reason: str
    suggested_action: str = ""


class Claimed(Struct, frozen=True):
    pass


class BudgetSpent(Struct, frozen=True):
    budget: Literal["token", "cost", "time", "total-cost"]


class Failed(Struct, frozen=True):
    reason: str
    suggested_action: str = ""
    unexpected: bool = False  # a fault in pigoal itself


class LimitReached(Struct, frozen=True):
    reason: str
    suggested_action: str = ""


Halt = AgentStop | BudgetSpent | Failed | LimitReached


class TurnEnded(Struct, frozen=True):
    worked: bool
    stop: AgentStop | Claimed | LimitReached | None = None
    call_in_text: bool = False  # its last reply held a tool call that the server had not parsed


class WrappedUp(Struct, frozen=True):
    text: str


class ApprovalRecorded(Struct, frozen=True):
    pass


class CheckedAtStop(Struct, frozen=True):
    checked: CheckedTree


class SandboxClosed(Struct, frozen=True):
    best_checkpoint: int | None = None


class WorktreeAdvanced(Struct, frozen=True):
    worktree: Worktree


class BaselineTaken(Struct, frozen=True):
    baseline: Baseline
    experiment: Experiment | None = None  # if there is a measure, or tests were counted


class Verified(Struct, frozen=True):
    verdict: Verdict
    changes: tuple[FileChange, ...]


class NoResult(Struct, frozen=True):
    """Nothing to report: it was cancelled, or had no result to give."""


Result = (
    TurnEnded
    | WrappedUp
    | ApprovalRecorded
    | CheckedAtStop
    | SandboxClosed
    | WorktreeAdvanced
    | BaselineTaken
    | Verified
    | Halt
    | NoResult
)


class Settled(Struct, frozen=True):
    ticket: Ticket
    result: Result


class Crashed(Struct, frozen=True):
    session_id: str
    actor_urn: str
    cause: str
