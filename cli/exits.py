"""Exit codes."""

from __future__ import annotations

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
