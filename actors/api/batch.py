"""Finding all that can be wrong with a batch, and then starting it."""

import secrets
from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import ExitStack

from msgspec import Struct
from msgspec.structs import replace

from ...sandbox.cancel import Cancel
from ...storage.errors import UsageError
from ...storage.git import worktrees
from ...storage.git.repository import Repository
from ...storage.records import Closed, Goal, GoalSpec
from ...storage.settings.definitions import SETTINGS
from ...storage.state.goal_record import GoalRecord, Worktree
from ..batch.driver import BatchDriver, BatchPlan, FinishedGoal, PlannedSpec
from ..batch.own_branches import OwnBranches
from ..batch.record import BatchFolder, BatchRecord, batch_id
from ..batch.runner import GoalRunner, NewGoal, OpenRunner, StoppedGoal
from ..batch.spec_states import SpecStates
from ..events import BatchOutcome, Notice, Outcome
from ..messages.run_config import SharedBudget
from ..records import BatchItem
from ..rules.dependencies import dependencies
from ..services.services import Services
from ..system import ActorSystem
from .arguments import as_spec
from .batch_branch import IntoBranch
from .batch_keys import batch_key, earlier_keys, spec_identity
from .futures import BatchFuture
from .preflight import UNCOMMITTED, Preflight

_NEVER_STARTED = Outcome("paused", "not started", "", 0, 0, None)


class BatchRequest(Struct, frozen=True):
    specs: Mapping[str, GoalSpec | str]
    jobs: int
    total_cost_budget: float | str | None
    into: str | None
    is_default: bool


class BatchStarter(Struct, frozen=True):
    services: Services
    preflight: Preflight
    actors: ActorSystem
    closing: Cancel

    def start(self, request: BatchRequest, open_runner: OpenRunner) -> BatchFuture:
        """Nothing changes on disk until every spec has been checked."""
        if not request.specs or request.jobs < 1:
            raise UsageError("a batch needs at least one spec, and --jobs of 1 or more")
        services, limit = self.services, _read_total(request.total_cost_budget)
        head, _, uncommitted = worktrees.starting_point(services.workspace)
        repository, stop = Repository.around(services.workspace), Cancel()
        assert repository is not None
        into = None if request.into is None else IntoBranch(repository, request.into, head)
        identities = {name: spec_identity(name) for name in request.specs}
        folder = BatchFolder(services.state, batch_id(identities.values(), request.into))
        if folder.is_running:
            raise _running_already(folder)
        specs, before = self._plan(request.specs, into), folder.read()
        with ExitStack() as held:
            runner = open_runner(None if limit is None else _shared(limit, specs))
            held.callback(runner.close)
            _check_each(runner, specs)
            if (lock := folder.hold()) is None:
                raise _running_already(folder)
            held.callback(lock.release)
            held.callback(services.bus.subscribe(folder.journal))
            if uncommitted:
                services.bus.publish(Notice(UNCOMMITTED, warning=True))
            record = self._record(request, specs, limit, before)
            if into:
                given = {identities[name]: each.goal for name, each in specs.items()}
                results = into.open_queue(services, self.preflight, given, record.merged, stop)
            else:
                results = OwnBranches(repository, head, self._worktree_of, stop)
            states = SpecStates(folder, record, identities)
            plan = BatchPlan(specs, request.jobs, results, stop)
            driver = BatchDriver(services, plan, runner, states, self.actors.ask)
            return BatchFuture(self._drive(driver, states, record, held.pop_all()), folder.id)

    def _drive(
        self, driver: BatchDriver, states: SpecStates, record: BatchRecord, held: ExitStack
    ) -> Future[dict[str, Outcome]]:
        result, bus = Future[dict[str, Outcome]](), self.services.bus
        command = self.preflight.layers.resolve().notify_command

        def drive() -> None:
            try:
                with held:
                    ended = BatchOutcome(driver.drive(self.closing), states.folder.id, record.into)
                    states.end(self.services.clock.now())
                    bus.publish(ended)
                    if command and record.is_default:
                        bus.notify(command, ended, {"workspace": str(self.services.workspace)})
                result.set_result(ended.outcomes)
            except Exception as error:
                result.set_exception(error)

        self.services.threads.start("batch", drive)
        return result

    def _plan(
        self, given: Mapping[str, GoalSpec | str], into: IntoBranch | None
    ) -> dict[str, PlannedSpec]:
        read = {name: as_spec(spec) for name, spec in given.items()}
        depends_on = dependencies({name: spec.depends_on for name, spec in read.items()})
        earlier = self._earlier_goals()
        known = earlier_keys(given, read, {key: e[1].terms.spec for key, e in earlier.items()})
        planned: dict[str, PlannedSpec] = {}
        for name, spec in read.items():
            key = known.get(name) or batch_key(name, spec)
            new = NewGoal(spec, key), _NEVER_STARTED
            goal, so_far = self._take_up(*earlier[key], into) if key in earlier else new
            planned[name] = PlannedSpec(goal, depends_on[name], so_far)
        return planned

    def _earlier_goals(self) -> dict[str, tuple[Goal, GoalRecord]]:
        """A goal that the user cleared is forgotten, so that its spec starts again."""
        queries, found = self.preflight.queries, dict[str, tuple[Goal, GoalRecord]]()
        goals, damaged = queries.every_goal()
        if damaged:  # it may be one of this batch, which would then be done twice
            raise UsageError(f"{damaged[0].path} cannot be read: {damaged[0].cause}")
        for goal in goals:
            record = queries.record(goal)
            finished = record and record.completed and goal.state.status == "complete"
            if record and record.batch_key and (finished or not isinstance(goal.state, Closed)):
                found[record.batch_key] = (goal, record)
        return found

    def _take_up(
        self, goal: Goal, record: GoalRecord, into: IntoBranch | None
    ) -> tuple[StoppedGoal | FinishedGoal, Outcome]:
        status = self.preflight.queries.status(goal)
        so_far = replace(
            _NEVER_STARTED,
            loops=status.loops,
            tokens_used=status.tokens_used,
            cost_usd=status.cost_usd,
            branch=goal.branch,
            in_repository=status.in_repository,
            goal_id=goal.id,
        )
        if not isinstance(goal.state, Closed):
            return StoppedGoal(goal.id), so_far
        is_merged = into is not None and into.holds(goal)
        return FinishedGoal(goal.id, awaits_merge=into is not None and not is_merged), replace(
            so_far,
            status="complete",
            reason=f"completed {'and merged ' * is_merged}by an earlier run",
            result=record.result,
            audited=record.verdicts[-1].decision == "approved",
        )

    def _record(
        self,
        request: BatchRequest,
        specs: Mapping[str, PlannedSpec],
        limit: float | None,
        before: BatchRecord | None,
    ) -> BatchRecord:
        commits = {item.goal_id: item.commit for item in before.items} if before else {}

        def item(name: str, spec: PlannedSpec) -> BatchItem:
            waiting = BatchItem(name, "waiting", spec.depends_on, spec.so_far.goal_id)
            if not isinstance(spec.goal, FinishedGoal) or spec.goal.awaits_merge:
                return waiting
            state = "complete" if request.into is None else "merged"
            return replace(waiting, state=state, commit=commits.get(waiting.goal_id))

        return BatchRecord(
            into=request.into,
            is_default=request.is_default,
            total_cost_budget=limit,
            started_at=self.services.clock.now(),
            items=tuple(item(*each) for each in specs.items()),
            merged=before.merged if before else {},
        )

    def _worktree_of(self, goal_id: str) -> Worktree:
        record = self.services.state.goal(goal_id).read_record()
        if not (record and record.worktree):
            raise UsageError(f"the record of goal {goal_id} is gone")
        return record.worktree


def _check_each(runner: GoalRunner, specs: Mapping[str, PlannedSpec]) -> None:
    for name, spec in specs.items():
        try:
            if not isinstance(spec.goal, FinishedGoal):
                runner.check(spec.goal)
        except UsageError as error:
            raise UsageError(f"{name}: {error}") from None


def _shared(limit: float, specs: Mapping[str, PlannedSpec]) -> SharedBudget:
    earlier = (spec.so_far for spec in specs.values())
    costs = {each.goal_id: each.cost_usd or 0.0 for each in earlier if each.goal_id}
    return SharedBudget(secrets.token_hex(8), limit, costs)


def _running_already(folder: BatchFolder) -> UsageError:
    return UsageError(f"{folder.id} is running already: `pigoal watch {folder.id}` follows it")


def _read_total(total: float | str | None) -> float | None:
    limit = None if total is None else SETTINGS["cost_budget"].parse(total, "--total-cost-budget")
    return None if limit == "default" else limit
