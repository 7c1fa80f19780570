"""What the runtime keeps about a goal where the agent cannot reach it."""

from datetime import datetime
from pathlib import Path
from typing import Literal

from msgspec import Struct

from .evidence import Baseline, Examination, Finding
from .records import Terms
from .settings_files import Remembered

Role = Literal["executor", "auditor", "summariser"]
SkipReason = Literal["disabled", "user_aborted"]


class Tally(Struct, frozen=True):
    input: int = 0  # cache reads included
    cache_read: int = 0
    output: int = 0
    cost_usd: float | None = None  # None while no price is known

    @property
    def tokens(self) -> int:
        return self.input - self.cache_read + self.output

    @property
    def cache_hit_rate(self) -> float:
        return self.cache_read / self.input if self.input else 0.0

    def __add__(self, other: "Tally") -> "Tally":
        costs = [cost for cost in (self.cost_usd, other.cost_usd) if cost is not None]
        return Tally(
            self.input + other.input,
            self.cache_read + other.cache_read,
            self.output + other.output,
            sum(costs) if costs else None,
        )


class Spend(Struct, frozen=True):
    roles: dict[Role, Tally] = {}
    seconds: float = 0.0

    @property
    def total(self) -> Tally:
        return sum(self.roles.values(), Tally())

    def plus(self, role: Role, tally: Tally) -> "Spend":
        return Spend({**self.roles, role: self.roles.get(role, Tally()) + tally}, self.seconds)


class Budgets(Struct, frozen=True):
    tokens: int | None = None
    cost_usd: float | None = None
    seconds: float | None = None
    total_cost_usd: float | None = None  # of the batch that the goal is in


class Verdict(Struct, frozen=True):
    """The end of one loop."""

    decision: Literal["approved", "disapproved", "unaudited"]  # unaudited: the checks alone passed
    claim: str
    examination: Examination
    findings: tuple[Finding, ...] = ()
    remarks: str = ""  # the auditor's own words


class Claim(Struct, frozen=True):
    """A completion that waits for its verdict."""

    summary: str
    steering_seen: int
    unsigned: Verdict | None = None  # an approval that holds only with the changed harness


class Hold(Struct, frozen=True):
    """No request goes to this endpoint before `until`."""

    endpoint: str
    until: datetime
    reason: str


class Worktree(Struct, frozen=True):
    top: str
    folder: str  # the workspace's place below the top
    branch: str
    base: str  # the commit that it branches from
    stage: Literal["planned", "checked_out", "ready"] = "planned"
    copied: tuple[str, ...] = ()  # by copy_ignored

    @property
    def workspace(self) -> Path:
        return Path(self.top, self.folder)


class Dossier(Struct, frozen=True, kw_only=True):
    version: int = 1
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
    last_letter: str = ""  # from the inbox, so that a crash does not repeat it
    questions: tuple[str, ...] = ()  # asked while nobody was there
    reached: tuple[str, ...] = ()  # endpoints that have answered this goal
    hold: Hold | None = None
    result: str = ""  # the accepted summary, or the wrap-up when the budget ran out
    completed: bool = False  # by this runtime's own verdict

    @property
    def awaits_sign_off(self) -> bool:
        return self.claim is not None and self.claim.unsigned is not None


class Pause(Struct, frozen=True, tag="pause"):
    reason: str = ""


class Clear(Struct, frozen=True, tag="clear"):
    pass


class Steer(Struct, frozen=True, tag="steer"):
    text: str


Order = Pause | Clear | Steer
