"""A goal's files on the coordinator, while a worker runs it.

The user's commands read and write these as for any goal. Its status and its terms are decided
here, and the rest is a copy of the worker's.
"""

import os
from contextlib import ExitStack

from msgspec.structs import replace

from ...storage.checkpoints.trees import Trees
from ...storage.disk.jsonl import AppendLog
from ...storage.errors import UsageError
from ...storage.git import branches, bundles
from ...storage.git.repository import Repository
from ...storage.goals import ledger, locks
from ...storage.records import Active, Closed, Goal, Stopped, Terms
from ...storage.settings.layers import Remembered
from ...storage.spend import Spend
from ...storage.state.mirror import GoalMirror, MirroredFile
from ...storage.state.orders import Clear, NewSpec, Pause, Steer
from ...storage.state.sessions import Proposal, SessionLog
from ..pool.goal_writer import GoalWriter
from ..rules.approval import total_spend, with_spec
from ..verify.goal_checkpoints import GoalCheckpoints
from .messages import SavedProgress
from .transfer import without_worktree

# The coordinator writes these itself, as it changes the goal's status.
_OF_THE_STATUS = frozenset({
    "goal_resumed", "goal_paused", "goal_blocked", "goal_budget_limited", "goal_completed",
    "goal_aborted",
})  # fmt: skip


class CoordinatedGoal:
    def __init__(
        self, writer: GoalWriter, repository: Repository, goal_id: str, held: ExitStack
    ) -> None:
        """The locks that it takes go into `held`."""
        services = writer.services
        self.id, self.folder = goal_id, services.state.goal(goal_id)
        self.ledger = ledger.LedgerFile(services.goals_dir)
        self._writer, self._repository = writer, repository
        if (lock := locks.hold_goal(services.goals_dir, goal_id)) is None:
            raise UsageError(f"goal {goal_id} is running already: `pigoal watch` follows it")
        held.callback(lock.release)
        record = self.folder.read_record()
        if not (record and record.worktree):
            raise UsageError(f"the record of goal {goal_id} is gone")
        log = SessionLog(services.state.sessions, record.session_id)
        if not log.hold(writer.now()):
            raise UsageError(f"session {log.id} is open elsewhere: close it there first")
        held.callback(log.release)
        self.record, self._worktree = record, record.worktree
        self._mirror = GoalMirror(services.state, goal_id, log.id)
        self._on_worker: Goal | None = None
        self._spent_budget = 0.0
        self._sent_steering: list[str] = []

    def read(self) -> Goal:
        return self._writer.read(self.id)

    def spend(self) -> Spend:
        return total_spend(self.read(), self.folder.read_spend(charge_in_flight=True))

    def activate(self, settings: Remembered, terms: Terms) -> None:
        """Orders other than steering were meant for a run that is over."""
        self.record = replace(self.record, settings=settings, runner_pid=os.getpid())
        self.folder.write_record(self.record)
        for path, order in self.folder.orders():
            if not isinstance(order, Steer):
                self.folder.take_order(path)

        def with_budget(goal: Goal) -> Goal:
            return replace(goal, terms=replace(goal.terms, token_budget=terms.token_budget))

        self._writer.activate(self.id, Active(), "user", with_budget)

    # To a worker

    def files_for_new_worker(self) -> list[MirroredFile]:
        """If it last ran on this machine, its worktree is read a last time, and then left alone."""
        services, store = self._writer.services, Trees(self.folder.checkpoint_store)
        worktree = self.record.worktree
        if worktree and worktree.stage == "ready" and worktree.workspace.is_dir():
            own, spec = (services.goals_dir, services.state.root), self.record.terms.spec
            checkpoints = GoalCheckpoints(worktree.workspace, self.folder.checkpoints, spec, own)
            checkpoints.recover()
            checkpoints.store.add(checkpoints.tree(), "before going to a worker")
        self.record = without_worktree(self.record, self.folder, self._worktree.top)
        self.folder.write_record(self.record)
        store.create()
        (store.store / "index").unlink(missing_ok=True)  # it may name what the worker thins out
        self._mirror = GoalMirror(services.state, self.id, self.record.session_id)
        self._sent_steering = []
        return self._mirror.changes()

    def bundle(self, since: str) -> bytes:
        worktree = self._worktree
        commits = {
            "refs/pigoal/base": worktree.base,
            "refs/pigoal/earlier-work": worktree.earlier_work,
            f"refs/heads/{worktree.branch}": branches.tip(self._repository, worktree.branch),
        }
        return bundles.bundle(self._repository, {n: c for n, c in commits.items() if c}, since)

    # From the user

    def take_orders(self) -> dict[str, Steer]:
        """Steering stays in the inbox until a worker's record has it. The rest changes the file."""
        last, sent = self.record.last_order, self._sent_steering
        heard = {last, *sent[: sent.index(last) if last in sent else 0]}
        steering: dict[str, Steer] = {}
        for path, order in self.folder.orders():
            if isinstance(order, Steer) and path.name not in heard:
                steering[path.name] = order
            elif self.folder.take_order(path):
                self._obey(order)
        return steering

    def not_yet_sent(self, steering: dict[str, Steer]) -> dict[str, Steer]:
        """To the present worker. From now on it counts as sent."""
        new = {name: each for name, each in steering.items() if name not in self._sent_steering}
        self._sent_steering += new
        return new

    def _obey(self, order: Pause | Clear | Steer | NewSpec) -> None:
        match order:
            case Pause(reason):
                self.stop(Stopped("paused", "user", reason))
            case Clear() if not isinstance(self.read().state, Closed):
                self._writer.move(self.id, Closed("cancelled"), "user")
            case NewSpec(spec):
                terms = with_spec(self.record.terms, spec, self.record)
                with self._writer.tweaking(self.id, Proposal(terms)):
                    pass  # the worker logs it, when it has taken the new terms
            case _:
                pass

    # From a worker

    def take(self, progress: SavedProgress) -> None:
        """Each part is written after what it names, so a kill leaves a goal that can go on."""
        self._mirror.take(progress.files)
        if progress.bundle:
            ref = f"refs/heads/{self._worktree.branch}"
            commit = bundles.unbundle(self._repository, progress.bundle)[ref]
            bundles.set_refs(self._repository, {ref: commit})
        record = replace(
            without_worktree(progress.record, self.folder, self._worktree.top),
            settings=self.record.settings,
            runner_pid=self.record.runner_pid,
        )
        if record != self.record:
            self.folder.write_record(record)
            self.record = record
        self.read()  # or the lines would bring a deleted folder back
        lines = [line for line in progress.ledger if line["type"] not in _OF_THE_STATUS]
        AppendLog(self.ledger.path).append(*lines)
        for line in progress.ledger:
            self._spent_budget = line.get("budget", self._spent_budget)
        if progress.goal != self._on_worker:
            self._on_worker = progress.goal
            self._writer.change(self.id, lambda goal: _with_progress(goal, progress.goal))

    def stop(self, to: Stopped) -> None:
        """Unless it has stopped already."""
        with self._writer.files.lock(self.id):
            if isinstance(self.read().state, Active):
                self._writer.move(self.id, to, to.by, budget=self._spent_budget)

    def complete(self) -> bool:
        """False if the user has paused, steered or changed it since the worker last heard."""
        with self._writer.files.lock(self.id):
            is_steered, goal = bool(self.take_orders()), self.read()
            is_as_audited = goal.terms.spec == self.record.terms.spec and not is_steered
            if not (is_as_audited and isinstance(goal.state, Active)):
                self.record = replace(self.record, completed=False)
                self.folder.write_record(self.record)
                return False
            self._writer.move(self.id, Closed("complete"), "runtime")
            return True

    def reopen(self, to: Stopped) -> None:
        self._writer.reopen(self.id, to)

    def put_away(self, spend: Spend) -> None:
        self.folder.write_record(replace(self.record, runner_pid=None))
        total = spend.total
        if self.read().tokens_used != total.tokens:
            usage = {"tokens_used": total.tokens, "cost_usd": total.cost_usd}
            self._writer.change(self.id, lambda goal: replace(goal, **usage))


def _with_progress(goal: Goal, on_worker: Goal) -> Goal:
    both_active = isinstance(goal.state, Active) and isinstance(on_worker.state, Active)
    return replace(
        goal,
        state=on_worker.state if both_active else goal.state,
        tasks=on_worker.tasks,
        tokens_used=on_worker.tokens_used,
        cost_usd=on_worker.cost_usd,
        active_seconds=on_worker.active_seconds,
    )
