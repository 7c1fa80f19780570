"""What a run learns from its files: a vanished workspace, an edited goal, orders in its inbox."""

import os
from collections.abc import Callable
from contextlib import suppress

from msgspec.structs import replace

from ...storage.errors import UsageError
from ...storage.goals import ledger
from ...storage.goals.files import DamagedGoalError
from ...storage.records import MARKED_COMPLETE, Active, Closed, Goal, Stopped
from ...storage.state.orders import Clear, NewSpec, Order, Pause, Steer
from ...storage.state.sessions import Proposal
from ..rules import run_events as on
from ..rules.approval import with_spec
from ..rules.run_events import RunEvent
from ..rules.run_state import DELETED, Ending, RunState, ending_of
from .goal_writer import GoalWriter

Apply = Callable[[RunEvent], RunState]

_UNCONFIRMED = Stopped(
    "paused",
    "runtime",
    "the goal file changed during the run, and this sandbox cannot tell who changed it",
    "`pigoal resume` shows the change, for you to confirm",
)
_NO_VERDICT = replace(_UNCONFIRMED, reason=MARKED_COMPLETE)


def event_for(order: Order, inbox_name: str | None = None) -> RunEvent:
    match order:
        case Steer(text, answers):
            return on.Steered(text, inbox_name, answers)
        case Pause(reason):
            return on.StopOrdered(Stopped("paused", "user", reason))
        case Clear():
            return on.Cleared()


class GoalSync:
    """The file wins over memory. `goal` is what it held at the last read or write."""

    def __init__(self, writer: GoalWriter, goal: Goal) -> None:
        self.goal = goal
        self.folder = writer.services.state.goal(goal.id)
        self._writer = writer

    def take_in(self, state: RunState, apply: Apply) -> None:
        # While a workspace is being deleted, its goal file can be the first to go.
        if state.ending in (None, DELETED) and (gone := self._missing_workspace(state)):
            stop = Stopped(
                "paused",
                "runtime",
                f"the workspace {gone} has vanished",
                "put it back, then resume",
            )
            with suppress(OSError, UsageError):  # the goal file is left only if kept elsewhere
                apply(on.StopOrdered(stop))
            apply(on.Vanished(ending_of(stop)))
        elif state.ending is None:
            state = self._read_goal_file(state, apply)
            for path, order in self.folder.orders():
                if state.ending:
                    return
                if not isinstance(order, NewSpec):
                    state = apply(event_for(order, path.name))
                    path.unlink(missing_ok=True)
                elif self.folder.take_order(path):
                    terms = with_spec(state.record.terms, order.spec, state.record)
                    state = self.tweak(Proposal(terms), apply)

    def tweak(self, proposal: Proposal, apply: Apply) -> RunState:
        with self._writer.tweaking(self.goal.id, proposal) as summary:
            self.goal = self._writer.read(self.goal.id)
            return apply(on.TermsChanged(proposal.terms, summary, "tweak"))

    def take_in_steering(self, apply: Apply) -> None:
        """At a resume. Other orders were meant for a run that is over."""
        for path, order in self.folder.orders():
            if isinstance(order, Steer):
                apply(event_for(order, path.name))
            path.unlink(missing_ok=True)

    def _read_goal_file(self, state: RunState, apply: Apply) -> RunState:
        try:
            goal = self._writer.files.read(self.goal.id)
        except DamagedGoalError as error:
            return apply(on.GaveUp(Ending("paused", str(error), "mend the file, then resume")))
        if goal is None:
            return apply(on.GaveUp(DELETED))
        self.goal = goal
        if goal.state == Closed("complete"):
            state = apply(on.GaveUp(Ending("paused", _NO_VERDICT.reason)))
            self._undo_completion()
            return state
        if not isinstance(goal.state, Active):
            return apply(on.GaveUp(ending_of(goal.state)))
        if goal.terms == state.record.terms:
            return state
        if state.record.exposed:
            return apply(on.StopOrdered(_UNCONFIRMED))
        return apply(on.TermsChanged(goal.terms, "the goal file was edited", "file"))

    def _undo_completion(self) -> None:
        writer, goal_id = self._writer, self.goal.id
        with suppress(UsageError):  # it may have been moved to the archive too
            writer.change(goal_id, lambda goal: replace(goal, state=_NO_VERDICT))
            reason = _NO_VERDICT.reason
            writer.log(
                ledger.GoalPaused(at=writer.now(), goal_id=goal_id, reason=reason, status="paused")
            )

    def _missing_workspace(self, state: RunState) -> os.PathLike[str] | None:
        worktree, folders = state.record.worktree, [self._writer.services.workspace]
        if worktree and worktree.stage != "planned":
            folders.append(worktree.workspace)
        return next((folder for folder in folders if not os.path.isdir(folder)), None)
