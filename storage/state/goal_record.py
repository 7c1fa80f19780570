"""What the runtime keeps about a goal where the agent cannot reach it."""

from datetime import datetime
from pathlib import Path
from typing import Literal

from msgspec import Struct, field

from ..disk.versioned import VERSION
from ..evidence import Baseline, CheckedTree, CheckResult, HiddenChecks, Verdict, check_name
from ..measures import Experiment
from ..records import Terms
from ..settings.layers import Remembered
from ..spend import Budgets
from ..text import listed


class Claim(Struct, frozen=True):
    """A completion that waits for its verdict."""

    summary: str
    steering_seen: int
    unsigned: Verdict | None = None  # an approval that waits for the user's sign-off
    by_runtime: bool = False  # which ends a measured goal when the gains stop or the budget is low


class Backoff(Struct, frozen=True):
    """No request goes to this endpoint before `until`."""

    endpoint: str
    until: datetime
    reason: str
    since: datetime | None = None  # when the faults began


def goal_branch(goal_id: str) -> str:
    return f"pigoal/{goal_id}"


class Worktree(Struct, frozen=True):
    top: str
    folder: str  # the workspace's place below the top
    branch: str
    base: str  # the commit that it branches from
    stage: Literal["planned", "checked_out", "ready"] = "planned"
    copied: tuple[str, ...] = ()  # by copy_ignored
    earlier_work: str | None = None  # a commit to merge into the files, once there is a baseline
    saved_tree: str | None = None  # the checkpoint with its files, after work on another machine

    @property
    def workspace(self) -> Path:
        return Path(self.top, self.folder)


class SentBack(Struct, frozen=True):
    """Why approved work could not be merged into a batch's branch, and went back to work."""

    branch: str
    conflicts: tuple[str, ...] = ()
    failures: tuple[CheckResult, ...] = ()  # on the merge
    other_goal: str | None = None  # the objective of the goal whose checks those are

    @property
    def text(self) -> str:
        if self.conflicts:
            return f"it conflicts with {self.branch} in {listed(self.conflicts)}"
        whose = f', of the goal "{self.other_goal}",' if self.other_goal else ""
        return f"{check_name(self.failures[0])}{whose} fails on its merge with {self.branch}"


class GoalRecord(Struct, frozen=True, kw_only=True):
    version: int = VERSION
    terms: Terms  # as the user approved them
    session_id: str
    settings: Remembered
    audit_off: bool = False  # the user's own word, where `terms` has only the file's
    exhausted: Budgets | None = None  # the budgets that stopped it last
    runner_pid: int | None = None  # cleared by a run that ends in order
    exposed: bool = False  # tools could write the goal file since it last matched `terms`
    worktree: Worktree | None = None
    batch_key: str | None = None  # by which a batch knows its goals again
    baseline: Baseline | None = None
    claim: Claim | None = None
    verdicts: tuple[Verdict, ...] = ()
    steering: tuple[str, ...] = ()
    # The last steering taken from the inbox, so that a crash does not repeat it.
    last_order: str = field(default="", name="last_letter")
    questions: tuple[str, ...] = ()  # asked while nobody was there
    reached: tuple[str, ...] = ()  # endpoints that have answered this goal
    backoff: Backoff | None = field(default=None, name="hold")  # the one that it waits for
    backoffs: tuple[Backoff, ...] = ()  # the latest of each endpoint
    result: str = ""  # the accepted summary, or the wrap-up when the budget ran out
    completed: bool = False  # by this runtime's own verdict
    hidden: HiddenChecks | None = None
    at_stop: CheckedTree | None = None  # when a run last stopped, unless a verdict came after
    experiments: tuple[Experiment, ...] = ()  # since the baseline was last taken
    sent_back: tuple[SentBack, ...] = ()

    @property
    def awaits_sign_off(self) -> bool:
        return self.claim is not None and self.claim.unsigned is not None
