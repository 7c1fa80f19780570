"""Which of the things that want to happen at the end of a turn or audit does happen."""

from collections.abc import Iterable

from msgspec import Struct

from ...storage.errors import UsageError
from ...storage.evidence import Verdict
from ...storage.records import Stopped
from ...storage.text import valid_unicode
from ..messages.results import AgentStop, BudgetSpent, Claimed, Failed, Halt, LimitReached


class Judged(Struct, frozen=True):
    verdict: Verdict


class Continue(Struct, frozen=True):
    pass


Intent = Claimed | Judged | Halt | Continue

# The user's actions come before all of these: each commits at once and makes the work stale.
_ORDER = (AgentStop, Claimed, Judged, BudgetSpent, Failed, LimitReached, Continue)


def failure_from(error: BaseException) -> Failed:
    """Its reason goes into files, and a file name in it need not be UTF-8."""
    if isinstance(error, OSError):
        where = f": {error.filename}" if error.filename else ""
        reason = f"{error.strerror or error}{where}"
        return Failed(valid_unicode(reason), "mend the cause, then resume")
    if isinstance(error, UsageError):
        return Failed(valid_unicode(str(error)))
    reason = f"pigoal failed unexpectedly: {type(error).__name__}: {error}"
    return Failed(valid_unicode(reason), "resume to try again", unexpected=True)


def first(intents: Iterable[Intent]) -> Intent:
    return min(intents, key=lambda intent: _ORDER.index(type(intent)), default=Continue())


def used_up(budget: str) -> str:
    return f"the {budget} budget is used up"


def stopped_by(halt: Halt) -> Stopped:
    match halt:
        case AgentStop(status, reason, action):
            return Stopped(status, "agent", reason, action)
        case BudgetSpent(budget):
            cure = f"resume with a higher --{budget}-budget"
            return Stopped("budget_limited", "runtime", used_up(budget), cure)
        case Failed() | LimitReached():
            return Stopped("paused", "runtime", halt.reason, halt.suggested_action)
