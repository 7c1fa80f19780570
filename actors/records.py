"""The records that the API returns, and that its events carry."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from ..storage.established import Established
from ..storage.evidence import (
    Baseline,
    Checkpoint,
    CheckResult,
    CleanCheckout,
    CountedTests,
    Examination,
    FileChange,
    FileDiff,
    Finding,
    HarnessChange,
    HiddenChecks,
    LostTests,
    NoCleanCheckout,
    Restored,
    Score,
    SignOffCause,
    Verdict,
)
from ..storage.goals.files import Damaged
from ..storage.measures import Experiment, Measure, MeasureAtBaseline, MeasuredGain, MeasureSummary
from ..storage.progress import Action, DiffSize, Period, SpendSample, Timeline, Trend
from ..storage.records import GoalSpec, Phase, Status, Task, TaskList, Terms
from ..storage.settings.definitions import Setting
from ..storage.spend import ModelSpend, Spend, Tally
from ..storage.state.goal_record import SentBack
from ..storage.state.refused_hosts import RefusedHost
from ..storage.state.sessions import Draft, Proposal, SessionSummary

__all__ = [
    "Action",
    "AuditError",
    "Baseline",
    "BatchItem",
    "BatchStatus",
    "CheckResult",
    "Checkpoint",
    "CleanCheckout",
    "CountedTests",
    "Damaged",
    "DiffSize",
    "Draft",
    "Established",
    "Examination",
    "Experiment",
    "FileChange",
    "FileDiff",
    "Finding",
    "GoalSpec",
    "GoalStatus",
    "HarnessChange",
    "Health",
    "HiddenChecks",
    "Landing",
    "LostTests",
    "Measure",
    "MeasureAtBaseline",
    "MeasureSummary",
    "MeasuredGain",
    "ModelSpend",
    "NoCleanCheckout",
    "Period",
    "Proposal",
    "RefusedHost",
    "Report",
    "Restored",
    "Score",
    "SentBack",
    "SessionSummary",
    "Setting",
    "SettingValue",
    "SignOffCause",
    "Spend",
    "SpendSample",
    "Tally",
    "Task",
    "TaskList",
    "Terms",
    "Timeline",
    "Trend",
    "Verdict",
]

Runner = Literal["running", "died", "none"]


class GoalStatus(Struct, frozen=True, kw_only=True):
    id: str
    status: Status
    objective: str
    sisyphus: bool
    phase: Phase | None  # only while it runs
    runner: Runner
    reason: str
    suggested_action: str
    waiting_until: datetime | None
    loops: int
    tokens_used: int
    token_budget: int | None
    cost_usd: float | None
    active_seconds: int
    cache_hit_rate: float
    tasks_total: int
    tasks_complete: int
    tasks: TaskList | None
    spec: GoalSpec
    path: str
    branch: str | None = None
    worktree: str | None = None
    created_at: datetime
    updated_at: datetime
    measure: MeasureSummary | None = None  # without `spec.measure`, counts of passing tests
    trend: Trend | None = None
    last_action: Action | None = None
    diff_size: DiffSize | None = None  # at the last checkpoint
    questions: tuple[str, ...] = ()  # asked while nobody was there
    session_id: str | None = None  # that has its conversation
    in_repository: bool = False  # the workspace is in one, to land the goal in


class Report(Struct, frozen=True, kw_only=True):
    goal: GoalStatus | None  # None for an audit of work that was no goal
    spec: GoalSpec
    criteria: dict[str, str]
    baseline: Baseline | None
    verdicts: tuple[Verdict, ...]
    changes: tuple[FileChange, ...] | None  # None when no checkpoints are kept
    questions: tuple[str, ...] = ()
    spend: Spend
    result: str = ""
    best_checkpoint: int | None = None
    awaits_sign_off: bool = False
    hidden: HiddenChecks | None = None
    steering: tuple[str, ...] = ()
    established: Established | None = None  # by the last verdict
    checks_at_stop: tuple[CheckResult, ...] = ()  # if the run stopped after its last verdict
    experiments: tuple[Experiment, ...] = ()  # the baseline first
    refused_hosts: tuple[RefusedHost, ...] = ()
    sent_back: tuple[SentBack, ...] = ()  # by a batch's merge queue


BatchItemState = (
    Status | Literal["waiting", "running", "merging", "merged", "not_merged", "not_started"]
)


class BatchItem(Struct, frozen=True):
    """Where one spec of a batch stands."""

    name: str
    state: BatchItemState
    depends_on: tuple[str, ...]
    goal_id: str | None
    reason: str = ""
    commit: str | None = None  # with which it came onto the batch's branch
    goal: GoalStatus | None = None


class BatchStatus(Struct, frozen=True, kw_only=True, tag="batch_status"):
    id: str
    runner: Runner
    into: str | None
    items: tuple[BatchItem, ...]
    tokens_used: int
    cost_usd: float | None
    total_cost_budget: float | None
    started_at: datetime  # of its latest run
    ended_at: datetime | None


LandingStatus = Literal["landed", "pull_request", "already_landed", "conflict", "check_failed"]


class Landing(Struct, frozen=True, kw_only=True, tag="landing"):
    """How `land` ended. After a conflict or a failed check, nothing has changed."""

    goal_id: str
    status: LandingStatus
    branch: str  # the one to land on, or the one that was pushed
    commit: str | None = None
    subject: str = ""
    files: tuple[str, ...] = ()  # that changed, or that conflict
    url: str | None = None  # of the pull request
    failures: tuple[CheckResult, ...] = ()
    reason: str = ""
    suggested_action: str = ""


class Health(Struct, frozen=True):
    """One line of `pigoal doctor`."""

    subject: str
    level: Literal["ok", "warning", "problem"]
    text: str
    # Of a probe of `doctor --live`:
    model: str | None = None
    tokens_used: int = 0
    cost_usd: float | None = None


class SettingValue(Struct, frozen=True):
    name: str
    value: str
    origin: str
    help: str
    project_may_set: bool


class AuditError(Exception):
    """An audit that reached no verdict. `status` is what a goal would have become."""

    def __init__(self, reason: str, status: Status) -> None:
        super().__init__(reason)
        self.status: Status = status
