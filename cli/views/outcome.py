"""How a run ended, and what to do next."""

from ...actors import events
from ..console.text import Page
from . import wording
from .established import statements


def outcome_state(outcome: events.Outcome) -> tuple[str, str]:
    """A word or two, and their style."""
    if outcome.crashed:
        return "failed", "red"
    if outcome.status == "complete" and not outcome.audited:
        return "complete", "yellow"
    word = "set aside" if outcome.status == "active" else outcome.status.replace("_", " ")
    return word, wording.STATUS_STYLES[outcome.status]


def outcome_lines(outcome: events.Outcome, *, in_shell: bool = False, then: str = "") -> Page:
    """`then` takes the place of the usual next command."""
    status, goal_id = outcome.status, outcome.goal_id or ""
    word, colour = outcome_state(outcome)
    lead = ("✓ " if status == "complete" else "■ ", colour)
    page = Page().gap().add((word.capitalize(), f"bold {colour}"), f": {outcome.reason}", lead=lead)
    if outcome.result and status != "complete":  # a completion's was shown as its claim
        page.add(outcome.result, lead="  ", fit="markdown")
    spent = wording.spending(outcome.tokens_used, outcome.cost_usd)
    best = outcome.best_checkpoint
    if status == "complete" and in_shell:
        usual = "/diff, /report, /land"
    elif status == "complete":
        usual = f"pigoal report {goal_id}"
        usual += f"\npigoal land {goal_id}" if outcome.branch or outcome.in_repository else ""
    else:
        usual = (
            "/goal-resume"
            if in_shell
            else wording.resume_command(goal_id, outcome.suggested_action)
        )
    said = statements(outcome.established) if outcome.established else []
    fields = [
        *((subject, (text, "" if good else "yellow")) for subject, text, good in said),
        ("Spent", wording.dotted(spent, wording.loops(outcome.loops))),
        ("Branch", outcome.branch),
        ("Best", f"checkpoint {best}: pigoal restore {goal_id} --to {best}" if best else None),
        ("Advice", outcome.suggested_action),
        ("Next", None if status == "cancelled" else (then or usual, "bold")),
    ]
    return page.extend(Page().fields(fields), "  ")
