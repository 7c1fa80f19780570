"""Exit codes."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..actors import Outcome

OK = 0
FAILED = 1
USAGE = 2
BLOCKED = 3
PAUSED = 4
BUDGET_LIMITED = 5
DISAPPROVED = 6
INTERRUPTED = 130


def exit_code(outcome: Outcome, *, interrupted: bool = False) -> int:
    if outcome.status == "complete":
        return OK
    if interrupted:
        return INTERRUPTED
    if outcome.crashed:
        return FAILED
    return {"blocked": BLOCKED, "budget_limited": BUDGET_LIMITED}.get(outcome.status, PAUSED)


def batch_exit_code(outcomes: Iterable[Outcome], *, interrupted: bool = False) -> int:
    codes = {exit_code(outcome, interrupted=interrupted) for outcome in outcomes}
    gravest_first = (INTERRUPTED, FAILED, BUDGET_LIMITED, BLOCKED, PAUSED)
    return next((code for code in gravest_first if code in codes), OK)
