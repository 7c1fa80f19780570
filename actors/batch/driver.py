"""One run of a batch: what starts when, and what becomes of each result.

Runs and merges report to one inbox, so that only the batch's own thread changes its state.
"""

from collections import Counter, deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from graphlib import TopologicalSorter
from heapq import heappop, heappush
from queue import Empty, SimpleQueue

from msgspec import Struct
from msgspec.structs import replace

from ...sandbox.cancel import Cancel, CancelledError
from ...storage.errors import UsageError
from ...storage.records import Status
from ..events import MergeChanged, MergeState, Outcome, SpecTaken
from ..messages.commands import SendBack
from ..records import BatchItemState
from ..rules.settle import failure_from
from ..services.services import Services
from .merge_queue import Accepted, MergeQueue, Refused
from .own_branches import OwnBranches
from .runner import OUT_OF_MONEY, GoalRunner, NewGoal, RunningGoal, StoppedGoal
from .spec_states import SpecStates

_POLL = 0.2
_TRIES_ON_ONE_BASE = 3
_PAUSED = "the batch was paused"


class FinishedGoal(Struct, frozen=True):
    """From an earlier run."""

    goal_id: str
    awaits_merge: bool


class PlannedSpec(Struct, frozen=True):
    goal: NewGoal | StoppedGoal | FinishedGoal
    depends_on: tuple[str, ...]
    so_far: Outcome  # what it reports if this run does nothing for it


class BatchPlan(Struct, frozen=True):
    specs: Mapping[str, PlannedSpec]
    jobs: int
    results: OwnBranches | MergeQueue
    stop: Cancel  # which git and the checks of `results` obey


class _OutOfMoneyError(UsageError):
    """The batch's total budget is used up, so no further goal may run."""


class _RunEnded(Struct, frozen=True):
    name: str
    outcome: Outcome


class _MergeEnded(Struct, frozen=True):
    name: str
    result: Accepted | Refused | Exception


class BatchDriver:
    """A goal keeps its place among the `jobs` until it is merged, so no backlog of merges grows."""

    def __init__(
        self,
        services: Services,
        plan: BatchPlan,
        runner: GoalRunner,
        states: SpecStates,
        send_back: Callable[[SendBack], object],
    ) -> None:
        self._services, self._plan, self._runner = services, plan, runner
        self._states, self._send_back = states, send_back
        self._inbox = SimpleQueue[_RunEnded | _MergeEnded]()
        self._order = TopologicalSorter({n: _awaited(each) for n, each in plan.specs.items()})
        self._places = {name: place for place, name in enumerate(plan.specs)}
        self._ready: list[tuple[int, str]] = []
        self._running: dict[str, str] = {}  # their goals' ids
        self._merging = deque[str]()  # the first is under way
        self._latest = {name: each.so_far for name, each in plan.specs.items()}
        self._ended: dict[str, Outcome] = {}
        self._refusals = Counter[tuple[str, str]]()  # by spec and base
        self._out_of_money = False

    def drive(self, closing: Cancel) -> dict[str, Outcome]:
        self._order.prepare()
        try:
            while len(self._ended) < len(self._plan.specs):
                if closing.is_set or self._states.folder.is_asked_to_pause:
                    self._stop()
                self._step()
        finally:
            self._stop()
        return {name: self._ended[name] for name in self._plan.specs}

    def _step(self) -> None:
        for name in self._order.get_ready():
            heappush(self._ready, (self._places[name], name))
        has_room = len(self._running) + len(self._merging) < self._plan.jobs
        if self._ready and has_room and self._inbox.empty():
            return self._take(heappop(self._ready)[1])
        self._states.save()
        with suppress(Empty):
            match self._inbox.get(timeout=_POLL):
                case _RunEnded(name, outcome):
                    self._after_run(name, outcome)
                case _MergeEnded(name, result):
                    self._after_merge(name, result)
        return None

    def _stop(self) -> None:
        if not self._plan.stop.is_set:
            self._plan.stop.set()
            for goal_id in self._running.values():
                self._runner.pause(goal_id)

    # Starting

    def _take(self, name: str) -> None:
        spec = self._plan.specs[name]
        try:
            match spec.goal:
                case FinishedGoal(awaits_merge=False):
                    self._settle(name, spec.so_far)
                case FinishedGoal(goal_id):
                    self._check_dependencies(spec)
                    self._services.bus.publish(SpecTaken(name, goal_id=goal_id))
                    self._queue(name)
                case StoppedGoal():
                    self._check_can_run(spec)
                    self._follow(name, self._runner.resume(spec.goal))
                case NewGoal():
                    self._check_can_run(spec)
                    results = {each: self._goal_id(each) for each in spec.depends_on}
                    base = self._plan.results.base_for(results)
                    self._follow(name, self._runner.start(spec.goal, base))
        except (UsageError, OSError, CancelledError) as error:
            what = "not merged" if isinstance(spec.goal, FinishedGoal) else "not started"
            self._settle(name, self._given_up(name, what, error), "not_started")

    def _check_can_run(self, spec: PlannedSpec) -> None:
        if self._out_of_money:
            raise _OutOfMoneyError(OUT_OF_MONEY)
        self._check_dependencies(spec)

    def _check_dependencies(self, spec: PlannedSpec) -> None:
        self._plan.stop.check()
        for name in spec.depends_on:
            if self._ended[name].status != "complete":
                state = self._states.state_of(name).replace("_", " ")
                raise UsageError(f"it depends on {name}, which is {state}")

    def _follow(self, name: str, run: RunningGoal) -> None:
        self._running[name] = run.goal_id
        self._states.change(name, "running", goal_id=run.goal_id)
        self._services.bus.publish(SpecTaken(name, goal_id=run.goal_id))
        run.when_done(lambda outcome: self._inbox.put(_RunEnded(name, outcome)))

    def _after_run(self, name: str, outcome: Outcome) -> None:
        del self._running[name]
        self._latest[name] = outcome
        self._out_of_money |= outcome.reason == OUT_OF_MONEY
        if outcome.status == "complete" and isinstance(self._plan.results, MergeQueue):
            self._queue(name)
        else:
            self._end(name, outcome)

    # Merging

    def _queue(self, name: str) -> None:
        self._merging.append(name)
        self._states.change(name, "merging")
        self._announce(name, "merging")
        if len(self._merging) == 1:
            self._merge_next()

    def _merge_next(self) -> None:
        name, queue = self._merging[0], self._merge_queue
        goal_id = self._goal_id(name)

        def merge() -> None:
            try:
                self._plan.stop.check()
                self._inbox.put(_MergeEnded(name, queue.merge(goal_id)))
            except Exception as error:
                self._inbox.put(_MergeEnded(name, error))

        self._services.threads.start("merge", merge)

    def _after_merge(self, name: str, result: Accepted | Refused | Exception) -> None:
        self._merging.popleft()
        match result:
            case Accepted(commit):
                outcome = self._latest[name]
                reason = f"{outcome.reason}; merged into {self._merge_queue.branch}"
                self._announce(name, "merged", commit=commit)
                self._end(name, replace(outcome, reason=reason), "merged", commit)
            case Refused():
                try:
                    self._work_again(name, result)
                except (UsageError, OSError, CancelledError) as error:
                    self._not_merged(name, self._given_up(name, "not merged", error))
            case _:
                self._not_merged(name, self._given_up(name, "not merged", result))
        if self._merging:
            self._merge_next()

    def _work_again(self, name: str, refused: Refused) -> None:
        """A branch that has moved is no fault of the executor's, so it begins a new count."""
        self._refusals[name, refused.base] += 1
        if self._refusals[name, refused.base] >= _TRIES_ON_ONE_BASE:
            reason = f"not merged after {_TRIES_ON_ONE_BASE} tries: {refused.why.text}"
            return self._not_merged(name, self._unfinished(name, "blocked", reason))
        self._check_can_run(self._plan.specs[name])
        goal_id = self._goal_id(name)
        self._send_back(SendBack(goal_id, refused.why, refused.base, refused.work))
        self._announce(name, "sent_back", refused.why.text)
        return self._follow(name, self._runner.resume(StoppedGoal(goal_id)))

    def _not_merged(self, name: str, outcome: Outcome) -> None:
        self._announce(name, "not_merged", outcome.reason)
        self._end(name, outcome, "not_merged")

    def _announce(
        self, name: str, state: MergeState, reason: str = "", commit: str | None = None
    ) -> None:
        branch, goal_id = self._merge_queue.branch, self._goal_id(name)
        event = MergeChanged(name, state, branch, reason, commit, goal_id=goal_id)
        self._services.bus.publish(event)

    @property
    def _merge_queue(self) -> MergeQueue:
        assert isinstance(self._plan.results, MergeQueue)
        return self._plan.results

    # Ending

    def _given_up(self, name: str, what: str, error: Exception) -> Outcome:
        if isinstance(error, CancelledError):
            return self._unfinished(name, "paused", f"{what}: {_PAUSED}")
        failure = failure_from(error)
        status = "budget_limited" if isinstance(error, _OutOfMoneyError) else "paused"
        outcome = self._unfinished(name, status, f"{what}: {failure.reason}")
        return replace(outcome, crashed=failure.unexpected)

    def _unfinished(self, name: str, status: Status, reason: str) -> Outcome:
        return replace(self._latest[name], status=status, reason=reason)

    def _settle(self, name: str, outcome: Outcome, state: BatchItemState | None = None) -> None:
        """With no run and no merge."""
        self._services.bus.publish(SpecTaken(name, outcome, goal_id=outcome.goal_id))
        self._end(name, outcome, state or self._states.state_of(name))

    def _end(
        self,
        name: str,
        outcome: Outcome,
        state: BatchItemState | None = None,
        commit: str | None = None,
    ) -> None:
        self._ended[name] = outcome
        self._states.change(name, state or outcome.status, reason=outcome.reason, commit=commit)
        self._order.done(name)

    def _goal_id(self, name: str) -> str:
        goal_id = self._latest[name].goal_id
        assert goal_id is not None
        return goal_id


def _awaited(spec: PlannedSpec) -> tuple[str, ...]:
    is_done = isinstance(spec.goal, FinishedGoal) and not spec.goal.awaits_merge
    return () if is_done else spec.depends_on
