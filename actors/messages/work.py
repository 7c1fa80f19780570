"""The pieces of work that a session hands out, through the supervisor."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from ...storage.evidence import Baseline, CheckedTree, HiddenChecks
from ...storage.measures import Experiment
from ...storage.records import Terms
from ...storage.state.goal_record import Claim, Worktree
from .audience import ExecutorGoal
from .run_config import RunConfig

if TYPE_CHECKING:
    from pykka import ActorRef


class Ticket(Struct, frozen=True):
    """Goes out with each piece of work, and comes back with everything that it says."""

    session_id: str
    goal_id: str | None
    focus_revision: int = 0  # rises whenever the work in flight is overtaken
    number: int = 0  # rises with each piece of work

    def next(self) -> "Ticket":
        return replace(self, number=self.number + 1)

    def overtaken(self) -> "Ticket":
        return replace(self, focus_revision=self.focus_revision + 1)


class Subject(Struct, frozen=True):
    """What is worked on or verified, and where its checkpoints are."""

    terms: Terms
    folder: Path


Opening = Literal["start", "resume", "continue", "rejected", "withdrawn", "steered"]


class Turn(Struct, frozen=True):
    opening: Opening


class StopJobs(Struct, frozen=True):
    pass


class WrapUp(Struct, frozen=True):
    goal: ExecutorGoal


class RecordApproval(Struct, frozen=True):
    """Add the approval to the conversation, which has to hold it before the goal is archived."""

    text: str


class CheckAtStop(Struct, frozen=True):
    baseline: Baseline
    earlier: tuple[CheckedTree, ...]
    experiments: tuple[Experiment, ...] = ()


class CloseSandbox(Struct, frozen=True):
    unfinished: bool = True  # so the present tree is saved
    experiments: tuple[Experiment, ...] = ()


class AdvanceWorktree(Struct, frozen=True):
    worktree: Worktree


class CommitResult(Struct, frozen=True):
    worktree: Worktree
    baseline_tree: str
    tree: str  # the one that was verified
    message: str


class TakeBaseline(Struct, frozen=True):
    ref: str | None = None
    hidden: HiddenChecks | None = None


class Verify(Struct, frozen=True):
    baseline: Baseline
    claim: Claim
    audit: bool
    hidden: HiddenChecks | None = None
    steering: tuple[str, ...] = ()
    experiments: tuple[Experiment, ...] = ()


ExecutorWork = (
    Turn
    | StopJobs
    | WrapUp
    | RecordApproval
    | CheckAtStop
    | CloseSandbox
    | AdvanceWorktree
    | CommitResult
)
AuditorWork = TakeBaseline | Verify
Work = ExecutorWork | AuditorWork


class Assignment(Struct, frozen=True):
    ticket: Ticket
    config: RunConfig
    subject: Subject | None  # None in a chat or a draft
    work: Work
    session: "ActorRef[Any]"  # takes the work's requests, and its result


class CancelWork(Struct, frozen=True):
    session_id: str


class StopWorkActors(Struct, frozen=True):
    """The session has closed."""

    session_id: str
