"""What subscribers hear. `run --json` prints these, one a line, with the tag as `type`."""

import re
from datetime import datetime
from typing import Literal

from msgspec import Struct

from ..storage.established import Established
from ..storage.evidence import CheckResult, CheckStage, Finding, Verdict
from ..storage.measures import Experiment, MeasureSummary
from ..storage.progress import DiffSize, Trend
from ..storage.records import GoalSpec, Phase, Status, TaskList, Terms
from ..storage.spec.terms import terms_diff
from ..storage.spend import Role
from ..storage.state.sessions import Proposal

__all__ = [
    "BatchOutcome",
    "CheckFinished",
    "CheckStarted",
    "Compacted",
    "CompletionClaimed",
    "DraftProposed",
    "Event",
    "ExperimentRecorded",
    "FindingRecorded",
    "Idle",
    "MergeChanged",
    "Notice",
    "Outcome",
    "PhaseChanged",
    "ProgressChanged",
    "QuestionAsked",
    "Replied",
    "RunStarted",
    "SpecTaken",
    "Spent",
    "TasksChanged",
    "TasksProposed",
    "TextStreamed",
    "ToolFinished",
    "ToolStarted",
    "TurnStarted",
    "VerdictReached",
]


def _snake_case(name: str) -> str:
    return re.sub(r"(?<!^)(?=[A-Z])", "_", name).lower()


class _Event(Struct, frozen=True, kw_only=True, tag=_snake_case):
    goal_id: str | None = None
    session_id: str | None = None


class RunStarted(_Event, frozen=True):
    objective: str
    model: str
    auditor_model: str | None  # None when the audit is off
    sandbox: str
    token_budget: int | None
    cost_budget: float | None
    time_budget: float | None
    fallback_models: tuple[str, ...] = ()
    spec: GoalSpec | None = None  # as it was understood; None in the events of older runs

    @property
    def is_isolated(self) -> bool:
        """False at a sandbox level that lets commands write anywhere."""
        from ..sandbox.levels import BACKENDS  # too slow an import for the quick commands

        backend = BACKENDS.get(self.sandbox)  # a newer pigoal may have recorded another level
        return backend is None or backend.CAPABILITIES.confines_writes


class PhaseChanged(_Event, frozen=True):
    phase: Phase
    reason: str = ""
    until: datetime | None = None


class TurnStarted(_Event, frozen=True):
    loop: int
    turn: int


class TextStreamed(_Event, frozen=True):
    """A piece of a reply. If `Replied` does not follow, the reply was lost and starts again."""

    role: Role
    text: str


class Replied(_Event, frozen=True):
    role: Role
    text: str


class ToolStarted(_Event, frozen=True):
    role: Role
    tool: str
    subject: str  # the command, path or pattern


class ToolFinished(_Event, frozen=True):
    role: Role
    tool: str
    subject: str
    output: str
    is_error: bool
    diff: str | None = None
    images: int = 0  # how many the result holds; `output` has a line for each


class Spent(_Event, frozen=True):
    """The totals so far."""

    tokens_used: int
    cost_usd: float | None
    active_seconds: float
    cache_hit_rate: float


class Compacted(_Event, frozen=True):
    role: Role
    method: Literal["masked", "summarised"]
    tokens_before: int
    tokens_after: int


class CompletionClaimed(_Event, frozen=True):
    summary: str
    by_runtime: bool = False  # which ends a measured goal when the gains stop or the budget is low


class CheckStarted(_Event, frozen=True):
    stage: CheckStage
    command: str


class CheckFinished(_Event, frozen=True):
    stage: CheckStage
    result: CheckResult


class ExperimentRecorded(_Event, frozen=True):
    experiment: Experiment
    measure: MeasureSummary  # with this experiment


class ProgressChanged(_Event, frozen=True):
    """The same as the fields of `GoalStatus` with these names."""

    trend: Trend | None
    diff_size: DiffSize | None
    questions: tuple[str, ...]


class FindingRecorded(_Event, frozen=True):
    finding: Finding
    criterion_text: str


class VerdictReached(_Event, frozen=True):
    loop: int
    verdict: Verdict


class TasksChanged(_Event, frozen=True):
    tasks: TaskList | None


class TasksProposed(_Event, frozen=True):
    """Answer with `Session.answer_tasks`. The work goes on meanwhile."""

    id: int
    tasks: TaskList


class QuestionAsked(_Event, frozen=True):
    """Answer with `Session.answer`. With no `id`, nobody is there and the agent has gone on."""

    id: int | None
    question: str
    options: tuple[str, ...] = ()


class DraftProposed(_Event, frozen=True):
    """Answer with `Session.confirm`, `Session.say` or `Session.cancel_draft`."""

    proposal: Proposal
    replaces: Terms | None = None

    @property
    def diff(self) -> str:
        """A unified diff from the terms that it replaces. It is empty for a new goal."""
        return terms_diff(self.replaces, self.proposal.terms) if self.replaces else ""


class Notice(_Event, frozen=True):
    text: str
    warning: bool = False


class Idle(_Event, frozen=True):
    """The session has nothing in flight. A question that was open is void."""


class Outcome(_Event, frozen=True):
    """How a run ended. The status stays `active` only when its session turned to another goal."""

    status: Status
    reason: str
    result: str
    loops: int
    tokens_used: int
    cost_usd: float | None
    audited: bool = False  # an auditor approved it
    suggested_action: str = ""
    best_checkpoint: int | None = None  # of an unfinished goal: the one that passed most checks
    crashed: bool = False
    branch: str | None = None  # of a goal that has a worktree
    established: Established | None = None  # of work that is complete, or waits for a sign-off
    measure: MeasureSummary | None = None
    in_repository: bool = False  # the workspace is in one, to land the goal in


class SpecTaken(_Event, frozen=True):
    """A batch has come to this spec. With an `outcome`, no run follows."""

    name: str
    outcome: Outcome | None = None


MergeState = Literal["merging", "merged", "sent_back", "not_merged"]


class MergeChanged(_Event, frozen=True):
    """What a batch's merge queue does with a complete goal. After `sent_back`, it runs again."""

    name: str
    state: MergeState
    branch: str
    reason: str = ""
    commit: str | None = None  # to which the branch has moved


class BatchOutcome(_Event, frozen=True):
    outcomes: dict[str, Outcome]  # by each spec's name
    batch_id: str
    into: str | None


Event = (
    RunStarted
    | PhaseChanged
    | TurnStarted
    | TextStreamed
    | Replied
    | ToolStarted
    | ToolFinished
    | Spent
    | Compacted
    | CompletionClaimed
    | CheckStarted
    | CheckFinished
    | ExperimentRecorded
    | ProgressChanged
    | FindingRecorded
    | VerdictReached
    | TasksChanged
    | TasksProposed
    | QuestionAsked
    | DraftProposed
    | Notice
    | Idle
    | Outcome
    | SpecTaken
    | MergeChanged
    | BatchOutcome
)
