"""The goal runner: how a batch has whole goals run, wherever that happens.

A batch decides what runs when, and merges the results. It knows goals only through the user's own
folders, so a runner owes it these things:

- The goal's events go to the runtime's bus, with the `Outcome` last.
- Before it reports an outcome, the goal's file, its record, its checkpoints and its branch are in
  the user's workspace and state folder, and the goal's lock is free.
- `resume` goes on from what is stored there, which the batch may have changed by sending the goal
  back. The record's `worktree` then names a new `base`, and the branch holds the earlier work.
- A goal that stops for the batch's total budget has `OUT_OF_MONEY` as its reason.
"""

from collections.abc import Callable
from typing import Protocol

from msgspec import Struct

from ...storage.records import GoalSpec
from ..events import Outcome
from ..messages.run_config import SharedBudget
from ..rules.settle import used_up

OUT_OF_MONEY = used_up("total-cost")


class NewGoal(Struct, frozen=True):
    spec: GoalSpec
    batch_key: str  # goes in the goal's record, by which the next run of the batch finds it


class StoppedGoal(Struct, frozen=True):
    goal_id: str


class RunningGoal(Protocol):
    goal_id: str

    def when_done(self, callback: Callable[[Outcome], object]) -> None:
        """It is called once, on any thread, however the run ends."""


class GoalRunner(Protocol):
    """`check` runs on the caller's thread, and the rest on the batch's. Each returns promptly."""

    def check(self, goal: NewGoal | StoppedGoal) -> None:
        """Raises `UsageError` for what would keep it from running, and changes nothing."""

    def start(self, goal: NewGoal, base: str) -> RunningGoal:
        """In a worktree at the commit `base`, which may be on no branch. May raise `UsageError`."""
        ...

    def resume(self, goal: StoppedGoal) -> RunningGoal:
        """One that was sent back comes here unchecked. May raise `UsageError`."""
        ...

    def pause(self, goal_id: str) -> None:
        """Its outcome follows. A goal that has ended meanwhile is no error."""

    def close(self) -> None:
        """Called once, when the batch has ended or was refused."""


OpenRunner = Callable[[SharedBudget | None], GoalRunner]  # given the batch's total budget
