"""What a coordinator and a worker say to each other. The worker only ever answers."""

from typing import Any

from msgspec import Struct

from ...storage.goals.ledger import AuditResult
from ...storage.records import Goal, Terms
from ...storage.spend import Spend, Tally
from ...storage.state.goal_record import GoalRecord
from ...storage.state.mirror import MirroredFile
from ...storage.state.orders import Steer
from ..events import Event, Outcome
from ..messages.commands import Resumption
from ..messages.requests import Reserve
from ..messages.results import BudgetSpent
from ..rules.measure.end import BatchShare


class WorkerSettings(Struct, frozen=True):
    flags: dict[str, Any]  # all that the user has set, by whatever means
    total_cost_budget: float | None
    version: str  # of pigoal, which a node that joins late has to have too


class GoalTransfer(Struct, frozen=True):
    """The first message. The worker gets ready, but starts nothing."""

    settings: WorkerSettings
    resumption: Resumption
    goal: Goal
    record: GoalRecord
    spend: Spend
    last_verdict: AuditResult | None
    files: list[MirroredFile]
    bundle: bytes  # its base and its branch, beyond the batch's first commit
    untracked: bytes  # a tar file of what `copy_ignored` names
    lease_seconds: float


class WorkerReady(Struct, frozen=True):
    node: str


class WorkerRefusal(Struct, frozen=True):
    reason: str


class Grant(Struct, frozen=True):
    request: Reserve
    answer: int | BudgetSpent  # the most that the reply may hold
    share: BatchShare | None = None  # of the total budget, by which a measured goal ends in time


class ToWorker(Struct, frozen=True):
    """Each renews the lease, and the first starts the run."""

    grant: Grant | None = None
    steering: dict[str, Steer] = {}  # by their names in the inbox
    terms: Terms | None = None  # if the user has changed them
    pause: bool = False


class AccountStatement(Struct, frozen=True):
    spend: Spend
    kept_back: Tally | None = None  # for the wrap-up
    asking: Reserve | None = None
    has_unbilled_grant: bool = False


class SavedProgress(Struct, frozen=True):
    goal: Goal
    record: GoalRecord
    ledger: list[dict[str, Any]]
    files: list[MirroredFile]
    bundle: bytes | None  # if the branch has moved


class FromWorker(Struct, frozen=True):
    events: list[Event]
    account: AccountStatement
    progress: SavedProgress | None
    outcome: Outcome | None  # with it, the progress is final and the worker has stopped


RemoteQuestion = GoalTransfer | ToWorker
RemoteAnswer = WorkerReady | WorkerRefusal | FromWorker
