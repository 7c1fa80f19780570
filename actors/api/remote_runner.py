"""The goal runner that hands each goal to a worker on another machine."""

from contextlib import ExitStack
from importlib.metadata import version
from typing import Any

from pykka import ActorRef

from ...storage.errors import UsageError
from ...storage.git import worktrees
from ...storage.git.bundles import pack_repository
from ...storage.git.repository import Repository
from ...storage.goals import ledger
from ...storage.goals.files import new_goal_id
from ...storage.records import Active, Goal, Terms
from ...storage.settings.definitions import SETTINGS
from ...storage.settings.layers import Remembered
from ...storage.state.goal_record import GoalRecord
from ...storage.state.sessions import new_session_id
from ..batch.runner import NewGoal, RunningGoal, StoppedGoal
from ..ledger import Ledger
from ..messages.commands import Resumption
from ..messages.extensions import Extensions
from ..messages.run_config import SharedBudget
from ..pool.goal_start import planned_worktree
from ..pool.goal_writer import GoalWriter
from ..pool.shared_limits import BatchBudget
from ..remote.cluster import Cluster, LeaseTerms
from ..remote.coordinated_goal import CoordinatedGoal
from ..remote.messages import WorkerSettings
from ..remote.ray_cluster import RayCluster
from ..remote.run import Coordinator, RemotePlan, RemoteRun
from ..services.awake import staying_awake
from ..services.services import Services
from .preflight import Preflight
from .remote_worker import RemoteWorker, problem_here

_ONLY_FOR_THE_COORDINATOR = ("goals_dir", "state_dir", "notify_command")


def ray_runner(
    services: Services,
    preflight: Preflight,
    address: str,
    into: str | None,
    total: SharedBudget | None,
) -> "RemoteRunner":
    if preflight.extensions != Extensions():
        raise UsageError("a program's own models, tools and `answer` cannot go to a Ray worker")
    if into:  # the merge queue runs its checks here
        preflight.config_builder.level(preflight.layers.resolve())
    cluster = RayCluster(address, RemoteWorker, problem_here)
    return RemoteRunner(services, preflight, cluster, LeaseTerms(), total)


class RemoteRunner:
    """It needs no key, since it calls no model."""

    def __init__(
        self,
        services: Services,
        preflight: Preflight,
        cluster: Cluster,
        lease: LeaseTerms,
        total: SharedBudget | None,
    ) -> None:
        head, self._folder, _ = worktrees.starting_point(services.workspace)
        repository = Repository.around(services.workspace)
        assert repository is not None
        self._services, self._preflight, self._repository = services, preflight, repository
        self._limit, self._version = total and total.limit, version("pigoal")
        self._coordinator = Coordinator(
            services, cluster, head, total and BatchBudget(total), lease
        )
        self._held = ExitStack()
        self._held.callback(cluster.close)
        self._ledger: ActorRef[Any] | None = None
        self._workable: list[WorkerSettings] = []
        self._resumptions: dict[str, Resumption] = {}  # kept, since `check` may have asked the user
        self._runs: dict[str, RemoteRun] = {}

    def check(self, goal: NewGoal | StoppedGoal) -> None:
        if isinstance(goal, NewGoal):
            self._terms_of(goal)
            remembered = None
        else:
            remembered = self._prepare_again(goal.goal_id)
        self._check_nodes(self._for_worker(remembered))

    def start(self, goal: NewGoal, base: str) -> RunningGoal:
        writer, terms = self._new_writer(), self._terms_of(goal)
        goal_id = new_goal_id(now := writer.now())
        worktree = planned_worktree(self._services.state, goal_id, base, self._folder)
        record = GoalRecord(
            terms=terms,
            session_id=new_session_id(now),
            settings=self._preflight.layers.remember(),
            worktree=worktree,
            batch_key=goal.batch_key,
        )
        self._services.state.goal(goal_id).write_record(record)
        writer.create(Goal(goal_id, terms, Active(), now, now, branch=worktree.branch))
        return self._run(writer, Resumption(goal_id, terms, audit_off=False))

    def resume(self, goal: StoppedGoal) -> RunningGoal:
        writer, goal_id = self._new_writer(), goal.goal_id
        if goal_id not in self._resumptions:
            self._prepare_again(goal_id)
        resumed = ledger.GoalResumed(at=writer.now(), goal_id=goal_id, reason="user")
        return self._run(writer, self._resumptions.pop(goal_id), resumed)

    def pause(self, goal_id: str) -> None:
        if run := self._runs.get(goal_id):
            run.pause()

    def close(self) -> None:
        self._held.close()

    def _terms_of(self, goal: NewGoal) -> Terms:
        return self._preflight.checked_terms(Terms(goal.spec), self._preflight.layers)

    def _prepare_again(self, goal_id: str) -> Remembered | None:
        goal = self._preflight.queries.find(goal_id)
        record = self._preflight.record_to_resume(goal)
        self._resumptions[goal_id] = self._preflight.resumption(goal, record)
        return record and record.settings

    def _for_worker(self, remembered: Remembered | None) -> WorkerSettings:
        layers = self._preflight.layers
        settings = layers.resolve(remembered)
        flags = {
            name: SETTINGS[name].plain(getattr(settings, name))
            for name, origin in layers.origins(remembered).items()
            if origin != "default" and name not in _ONLY_FOR_THE_COORDINATOR
        }
        return WorkerSettings(flags, self._limit, self._version)

    def _check_nodes(self, settings: WorkerSettings) -> None:
        if settings in self._workable:
            return
        if problems := self._coordinator.cluster.problems(settings):
            lines = (f"\n  {node}: {problem}" for node, problem in problems.items())
            raise UsageError(f"not every worker can run it:{''.join(lines)}")
        self._workable.append(settings)

    def _new_writer(self) -> GoalWriter:
        self._ledger = self._ledger or self._begin()
        return GoalWriter(self._services, self._ledger)

    def _begin(self) -> ActorRef[Any]:
        """What a batch that is refused, or has nothing to run, does without. Returns the ledger."""
        coordinator = self._coordinator
        coordinator.cluster.share(pack_repository(self._repository, coordinator.head))
        if self._preflight.layers.resolve().keep_awake:
            self._held.enter_context(staying_awake())
        actor: ActorRef[Any] = Ledger.start(self._services)
        self._held.callback(actor.stop)
        return actor

    def _run(
        self, writer: GoalWriter, resumption: Resumption, *lines: ledger.LedgerEvent
    ) -> RemoteRun:
        layers, goal_id = self._preflight.layers, resumption.goal_id
        with ExitStack() as held:
            goal = CoordinatedGoal(writer, self._repository, goal_id, held)
            remembered = goal.record.settings
            plan = RemotePlan(
                layers.resolve(remembered), self._for_worker(remembered), resumption, goal.read()
            )
            goal.activate(layers.remember(remembered), resumption.terms)
            writer.log(*lines)
            run = self._runs[goal_id] = RemoteRun(self._coordinator, goal, plan)
            held.callback(self._runs.pop, goal_id)
            run.start(held.pop_all())
        return run
