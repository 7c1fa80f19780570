"""What the actors say to each other. Asks go down (runtime, workers, pool, ledger); tells go up."""

from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from ..sandbox.policy import Policy
from ..storage.conversation import UserMessage
from ..storage.dossier import Budgets, Claim, Hold, Role, Spend, Tally, Verdict, Worktree
from ..storage.evidence import Baseline, FileChange
from ..storage.records import Goal, GoalSpec, Terms
from ..storage.sessions import Draft, Proposal
from ..storage.settings import Settings
from ..storage.settings_files import Remembered
from .agent.model import Model, ModelInfo
from .hooks import Hooks
from .rules.settle import AgentStop, Claimed, Halt
from .rules.tasks import PlannedTask, TaskMove

ASK_TIMEOUT = 90.0


class Message(Struct, frozen=True, tag=True):
    pass


class Ticket(Struct, frozen=True):
    """Goes out with each piece of work, and comes back with everything that it says."""

    session_id: str
    goal_id: str | None
    focus_revision: int


class Voice(Struct, frozen=True):
    model: Model
    endpoint: str  # names the model at its server
    server: str


class SharedBudget(Struct, frozen=True):
    id: str
    limit: float
    earlier: dict[str, float]  # what each of its goals had cost before


class Rig(Struct, frozen=True):
    """What work is done with. It is checked before anything changes on disk."""

    settings: Settings
    remembered: Remembered
    executor: Voice
    auditor: Voice
    budgets: Budgets
    policy: Policy
    goals_dir: Path
    state_dir: Path
    hooks: Hooks
    shared: SharedBudget | None = None
    branch: str | None = None  # when the policy's workspace is a goal's worktree

    @property
    def own_folders(self) -> tuple[Path, ...]:
        return self.goals_dir, self.state_dir

    @property
    def guarded(self) -> bool:
        """Whether the sandbox keeps tools out of the goal files."""
        from ..sandbox.places import in_writable_place  # only a run pays for this import

        policy = self.policy
        return policy.level == "bubblewrap" or not in_writable_place(self.goals_dir, policy)

    def budgets_for(self, terms: Terms) -> Budgets:
        return replace(self.budgets, tokens=terms.token_budget or self.budgets.tokens)


class Subject(Struct, frozen=True):
    """What is worked on or verified, and where its checkpoints are."""

    terms: Terms
    folder: Path


# Work, which the pool hands to the crew


Opening = Literal["start", "resume", "continue", "rejected", "withdrawn"]


class Turn(Message, frozen=True):
    opening: Opening


class StopJobs(Message, frozen=True):
    pass


class WrapUp(Message, frozen=True):
    goal: Goal


class Rest(Message, frozen=True):
    """End the sandbox, after adding any last word to the conversation."""

    note: str = ""


class AdvanceWorktree(Message, frozen=True):
    worktree: Worktree


class CommitResult(Message, frozen=True):
    worktree: Worktree
    paths: tuple[str, ...]  # changed since approval
    message: str


class TakeBaseline(Message, frozen=True):
    ref: str | None = None


class Verify(Message, frozen=True):
    baseline: Baseline
    claim: Claim
    audit: bool


ExecutorWork = Turn | StopJobs | WrapUp | Rest | AdvanceWorktree | CommitResult
AuditorWork = TakeBaseline | Verify
Work = ExecutorWork | AuditorWork


class Assignment(Message, frozen=True):
    ticket: Ticket
    rig: Rig
    subject: Subject | None  # None in a chat or a draft
    work: Work


class CallOff(Message, frozen=True):
    session_id: str


class Dismiss(Message, frozen=True):
    session_id: str


# Results. Each assignment gets exactly one


class TurnEnded(Message, frozen=True):
    worked: bool
    stop: AgentStop | Claimed | None = None


class WrappedUp(Message, frozen=True):
    text: str


class Rested(Message, frozen=True):
    best_checkpoint: int | None = None


class WorktreeAdvanced(Message, frozen=True):
    worktree: Worktree


class BaselineTaken(Message, frozen=True):
    baseline: Baseline


class Verified(Message, frozen=True):
    verdict: Verdict
    changes: tuple[FileChange, ...]


class Done(Message, frozen=True):
    """Nothing to report: it was called off, or had no result to give."""


Result = TurnEnded | WrappedUp | Rested | WorktreeAdvanced | BaselineTaken | Verified | Halt | Done


class Settled(Message, frozen=True):
    ticket: Ticket
    result: Result


class Crashed(Message, frozen=True):
    session_id: str
    worker: str  # the actor's URN
    cause: str


# What work in flight asks of the pool


class Brief(Message, frozen=True):
    take_notes: bool = False


class GoalBriefing(Struct, frozen=True):
    goal: Goal  # with the approved terms
    spend: Spend
    budgets: Budgets
    baseline: Baseline | None
    rejection: str | None
    steering: tuple[str, ...]
    audited: bool


class DraftBriefing(Struct, frozen=True):
    draft: Draft
    current: Goal | None  # the goal that a tweak would change


class ChatBriefing(Struct, frozen=True):
    focus: Goal | None


class Briefing(Struct, frozen=True):
    mode: GoalBriefing | DraftBriefing | ChatBriefing
    notes: tuple[UserMessage, ...]


class Reserve(Message, frozen=True):
    role: Role
    model: ModelInfo
    endpoint: str
    server: str
    input_tokens: int
    room: int  # for the reply


class Permit(Struct, frozen=True):
    max_output: int
    reached: bool  # the server has answered this goal before


class Charge(Message, frozen=True):
    role: Role
    tally: Tally
    answered_by: str | None


class Postpone(Message, frozen=True):
    hold: Hold


class Park(Message, frozen=True):
    reason: str
    seconds: float | None


class AuditBegins(Message, frozen=True):
    pass


class ClaimCompletion(Message, frozen=True):
    claim: Claim


class SetTasks(Message, frozen=True):
    plan: tuple[PlannedTask, ...]
    block_completion: bool
    seen: Goal  # as it was when the model was asked


class MoveTask(Message, frozen=True):
    move: TaskMove
    seen: Goal


class ProposeDraft(Message, frozen=True):
    spec: GoalSpec
    plan: tuple[PlannedTask, ...]


class ProposeGoal(Message, frozen=True):
    proposal: Proposal


class AskUser(Message, frozen=True):
    question: str
    options: tuple[str, ...]


ToolPetition = ClaimCompletion | SetTasks | MoveTask | ProposeDraft | ProposeGoal | AskUser
Petition = Brief | Reserve | Charge | Postpone | Park | AuditBegins | ToolPetition


class FromWork(Message, frozen=True):
    ticket: Ticket
    petition: Petition


class Tick(Message, frozen=True):
    pass
