"""Figures and states, in the same words wherever they are shown."""

from datetime import UTC, datetime

from ..actors.frontend import format_duration, format_tokens
from .text import counted

STATUS_STYLES = {
    "active": "cyan",
    "paused": "yellow",
    "blocked": "red",
    "budget_limited": "yellow",
    "complete": "green",
    "cancelled": "dim",
}


def dotted(*parts: str | None) -> str:
    return " · ".join(part for part in parts if part)


def dollars(amount: float) -> str:
    return f"${amount:,.2f}" if amount == 0 or amount >= 0.01 else f"${amount:.4f}"


def spending(tokens: int, cost_usd: float | None) -> str:
    return dotted(
        f"{format_tokens(tokens)} tokens", None if cost_usd is None else dollars(cost_usd)
    )


def cached(hit_rate: float) -> str:
    return f"{hit_rate:.0%} cached"


def loops(number: int) -> str | None:
    return counted(number, "loop") if number else None


def countdown(until: datetime) -> str:
    return format_duration(max((until - datetime.now(UTC)).total_seconds() + 0.999, 0))


def local_time(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M:%S}"


def next_command(
    status: str, goal_id: str, *, sign_off: bool = False, in_shell: bool = False
) -> str:
    if status in ("complete", "cancelled"):
        return f"pigoal diff {goal_id}"
    if sign_off:
        return f"pigoal resume {goal_id} --tests-may-change"
    return "/goal-resume" if in_shell else f"pigoal resume {goal_id}"


def budget_flag(reason: str) -> str:
    """The flag that raises the budget which a reason names."""
    flags = {"token": "--token-budget TOKENS", "time": "--time-budget TIME"}
    return next((flag for word, flag in flags.items() if word in reason), "--cost-budget DOLLARS")
