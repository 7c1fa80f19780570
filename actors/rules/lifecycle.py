"""Every move that a goal's status can make, and who may make it."""

from collections.abc import Mapping
from datetime import datetime

from msgspec.structs import replace

from ...storage.errors import UsageError
from ...storage.records import Active, Goal, Party, State, Status, Stopped

MOVES: Mapping[tuple[Status, Status], set[Party]] = {
    ("active", "active"): {"user", "runtime"},  # a new runner, or a new phase
    ("active", "paused"): {"user", "agent", "runtime"},
    ("active", "blocked"): {"agent"},
    ("active", "budget_limited"): {"runtime"},
    ("active", "complete"): {"runtime"},
    ("active", "cancelled"): {"user"},
    ("paused", "active"): {"user"},
    ("paused", "cancelled"): {"user"},
    ("blocked", "active"): {"user"},
    ("blocked", "cancelled"): {"user"},
    ("budget_limited", "active"): {"user"},
    ("budget_limited", "cancelled"): {"user"},
}


class IllegalMoveError(UsageError):
    pass


def reopened(goal: Goal, to: Stopped, now: datetime) -> Goal:
    """The one way out of `complete`: a merge queue has sent it back, or it had no verdict."""
    if goal.state.status != "complete":
        raise IllegalMoveError(f"goal {goal.id} is {goal.state.status}, so it cannot be sent back")
    return replace(goal, state=to, auto_continue=False, updated_at=now)


def move(goal: Goal, to: State, by: Party, now: datetime) -> Goal:
    if by not in MOVES.get((goal.state.status, to.status), ()):
        raise IllegalMoveError(
            f"goal {goal.id} is {goal.state.status}, so it cannot become {to.status}: "
            "`pigoal list` shows the open goals"
        )
    match to:
        case Active():
            auto_continue = True
        case Stopped(status="paused"):
            auto_continue = False
        case _:
            auto_continue = goal.auto_continue
    return replace(goal, state=to, auto_continue=auto_continue, updated_at=now)
