"""Changing a goal's spec on the user's word, in whichever process the goal runs."""

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from ...storage.errors import UsageError
from ...storage.goals.locks import is_running
from ...storage.records import Goal, GoalSpec, Terms
from ...storage.spec.markdown import check_spec
from ...storage.state.goal_record import GoalRecord
from ...storage.state.orders import NewSpec
from ...storage.state.sessions import Proposal
from ..messages.commands import RunsElsewhereError, Tweak
from ..rules.approval import with_spec
from ..rules.tasks import check_steps
from ..services.services import Services
from ..system import ActorSystem
from .arguments import as_spec
from .patterns import with_plain_patterns

SpecChange = GoalSpec | str | Callable[[GoalSpec], GoalSpec]

_RUNNER_PATIENCE = 10.0


def tweak(services: Services, actors: ActorSystem, goal: Goal, change: SpecChange) -> None:
    terms = _new_terms(goal, services.state.goal(goal.id).read_record(), change, services.workspace)
    check_spec(terms.spec)
    check_steps(terms)
    while True:
        with suppress(RunsElsewhereError):
            return actors.ask(Tweak(goal.id, Proposal(terms)))
        if _hand_to_runner(services, goal.id, terms.spec):
            return None


def _new_terms(goal: Goal, record: GoalRecord | None, change: SpecChange, workspace: Path) -> Terms:
    """A tweak approves all the terms, so none may come from an edit that could be the agent's."""
    is_unconfirmed = record is not None and record.exposed and record.terms != goal.terms
    if callable(change) and is_unconfirmed:
        raise UsageError(
            f"the file of goal {goal.id} changed while the agent could write it: "
            "confirm that with `pigoal resume` first, or give the whole spec"
        )
    spec = as_spec(change(goal.terms.spec) if callable(change) else change)
    spec = with_plain_patterns(spec, workspace, (record or goal).terms.spec)
    if record is None:
        return replace(goal.terms, spec=spec)
    return with_spec(record.terms if is_unconfirmed else goal.terms, spec, record)


def _hand_to_runner(services: Services, goal_id: str, spec: GoalSpec) -> bool:
    """False if the run ended first. The order is never left behind to take effect later."""
    folder, deadline = services.state.goal(goal_id), time.monotonic() + _RUNNER_PATIENCE

    def is_taken() -> bool:
        record = None if order.exists() else folder.read_record()
        return record is not None and record.terms.spec == spec

    order = folder.post(NewSpec(spec))
    try:
        while not is_taken():
            if not is_running(services.goals_dir, goal_id):
                return is_taken()
            if time.monotonic() > deadline:
                raise UsageError(_not_taken(goal_id, was_read=not folder.take_order(order)))
            time.sleep(0.02)
    finally:
        folder.take_order(order)
    return True


def _not_taken(goal_id: str, *, was_read: bool) -> str:
    if was_read:
        return (
            f"the runner of goal {goal_id} has read the tweak but not confirmed it: "
            "`pigoal status --verbose` shows the spec that holds"
        )
    return (
        f"the runner of goal {goal_id} did not take the tweak, so nothing has changed. It may be "
        "suspended, or an older pigoal: pause the goal, tweak it, then resume"
    )
