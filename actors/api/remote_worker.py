"""A worker: a process on another machine that runs one goal, with a runtime's own actors.

It works in a temporary folder, and all that matters goes back to its coordinator.
"""

import os
import socket
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from ...sandbox.temporary_folder import temporary_folder
from ...storage.checkpoints.trees import Trees
from ...storage.disk.jsonl import lines_forward
from ...storage.errors import UsageError
from ...storage.git import branches, bundles
from ...storage.git.bundles import PackedRepository
from ...storage.git.repository import Repository
from ...storage.goals.files import GoalFiles
from ...storage.goals.ledger import LedgerFile
from ...storage.settings.layers import Remembered, load_layers
from ...storage.state.mirror import GoalMirror
from ...storage.state.orders import Pause
from ...storage.state.sessions import Proposal
from ..events import Event, Outcome
from ..messages.commands import Deliver, Tweak
from ..messages.extensions import Extensions
from ..messages.run_config import RunConfig, SharedBudget
from ..remote.accounts import WorkerAccount, WorkerLimits
from ..remote.messages import (
    FromWorker,
    GoalTransfer,
    RemoteAnswer,
    RemoteQuestion,
    SavedProgress,
    ToWorker,
    WorkerReady,
    WorkerRefusal,
    WorkerSettings,
)
from ..remote.transfer import unpack_untracked
from ..rules.settle import failure_from
from ..services.services import Services, services_for
from ..system import ActorSystem
from .futures import start_run
from .local_runner import within_total
from .preflight import Preflight

_LONGEST_SILENCE = 1.0  # which is also how soon the worker hears of an order
_PROGRESS_EVERY = 3.0


def problem_here(settings: WorkerSettings) -> str | None:
    """What keeps this machine from running goals, such as a missing key or sandbox."""
    with temporary_folder() as folder, ExitStack() as held:
        try:
            _set_up(settings, folder, folder, held)
        except UsageError as error:
            return str(error)
    return None


class RemoteWorker:
    def __init__(
        self, repository: PackedRepository, name: Callable[[], str] = socket.gethostname
    ) -> None:
        self._repository: PackedRepository | None = repository
        self._name = name()
        self._held = ExitStack()
        self._goal: _GoalOnWorker | None = None
        self._lease: _WorkerLease | None = None

    def answer(self, question: RemoteQuestion) -> RemoteAnswer:
        try:
            if isinstance(question, GoalTransfer):
                return self._get_ready(question)
            assert self._goal is not None
            assert self._lease is not None
            self._lease.renew()
            answer = self._goal.exchange(question)
            if answer.outcome:
                self._held.close()
            self._lease.note_answer()
        except (UsageError, OSError) as error:
            return WorkerRefusal(f"{self._name}: {failure_from(error).reason}")
        return answer

    def _get_ready(self, transfer: GoalTransfer) -> WorkerReady:
        packed, self._repository = self._repository, None
        assert packed is not None
        folder = self._held.enter_context(temporary_folder())
        (folder / "checkout").mkdir()
        repository = bundles.unpack_repository(packed, folder / "checkout")
        self._goal = _GoalOnWorker(transfer, repository, folder, self._held)
        self._lease = _WorkerLease(transfer.lease_seconds)
        return WorkerReady(self._name)


class _WorkerLease:
    """Ends the process, and so its commands, before the coordinator may give the goal to another.

    It counts from the last answer that the coordinator is known to have got, so a question that was
    held up on its way does not stretch it.
    """

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._answered = self._confirmed = _both_clocks()
        threading.Thread(target=self._watch, name="pigoal-lease", daemon=True).start()

    def note_answer(self) -> None:
        self._answered = _both_clocks()

    def renew(self) -> None:
        self._confirmed = self._answered

    def _watch(self) -> None:
        while True:
            since = zip(self._confirmed, _both_clocks(), strict=True)
            if any(now - then > self._seconds for then, now in since):
                os._exit(1)
            time.sleep(0.2)


def _both_clocks() -> tuple[float, float]:
    """The wall clock can be set back, and the monotonic one stands still in a sleep."""
    return time.time(), time.monotonic()


def _set_up(
    settings: WorkerSettings, workspace: Path, folder: Path, held: ExitStack
) -> tuple[Services, RunConfig]:
    if (installed := version("pigoal")) != settings.version:
        raise UsageError(f"it needs pigoal {settings.version}, but has pigoal {installed}")
    own = {"state_dir": folder / "state", "goals_dir": workspace / ".pi/goals"}
    flags = settings.flags | own | {"notify_command": "none"}
    layers = load_layers(workspace, flags, os.environ)
    services = services_for(workspace, layers.resolve())
    preflight = Preflight(services, flags, layers, Extensions(), lambda _question: False)
    config = held.enter_context(closing(preflight)).config()
    limit = settings.total_cost_budget
    total = None if limit is None else SharedBudget("coordinator", limit, {})
    return services, within_total(config, total)


class _GoalOnWorker:
    def __init__(
        self, transfer: GoalTransfer, repository: Repository, folder: Path, held: ExitStack
    ) -> None:
        record, goal_id = transfer.record, transfer.goal.id
        assert record.worktree is not None
        workspace = repository.top / record.worktree.folder
        workspace.mkdir(parents=True, exist_ok=True)
        services, self._config = _set_up(transfer.settings, workspace, folder, held)
        bundles.set_refs(repository, bundles.unbundle(repository, transfer.bundle))
        unpack_untracked(transfer.untracked, workspace)

        self._repository, self._resumption = repository, transfer.resumption
        self._worktree = replace(record.worktree, top=str(services.state.path / "worktrees/goal"))
        self._tip = branches.tip(repository, self._worktree.branch)
        self._folder = services.state.goal(goal_id)
        self._folder.write_record(replace(record, worktree=self._worktree, settings=Remembered()))
        self._folder.write_spend(transfer.spend, None, sync=False)
        Trees(self._folder.checkpoint_store).create()
        self._mirror = GoalMirror(services.state, goal_id, record.session_id)
        self._mirror.take(transfer.files)
        self._files = GoalFiles(workspace, services.goals_dir)
        self._goal = self._files.create(transfer.goal)
        self._ledger = LedgerFile(services.goals_dir)
        self._ledger.append(*filter(None, [transfer.last_verdict]))
        self._ledger_sent = max((end for end, _ in lines_forward(self._ledger.path)), default=0)

        self._has_news = threading.Event()
        self._events = deque[Event]()
        self._outcome: Outcome | None = None
        self._account = WorkerAccount(transfer.spend, self._has_news.set)
        self._actors = ActorSystem(services, WorkerLimits(services.clock, self._account))
        self._is_started, self._progress_due = False, 0.0
        services.bus.subscribe(self._hear)
        held.callback(services.bus.close)
        held.callback(self._actors.stop)

    def exchange(self, question: ToWorker) -> FromWorker:
        """Returns when a request waits for its grant, when the run has ended, or after a second."""
        self._obey(question)
        self._has_news.wait(_LONGEST_SILENCE)
        self._has_news.clear()
        outcome = self._outcome
        events = [self._events.popleft() for _ in range(len(self._events))]
        is_due = outcome or question.terms or time.monotonic() >= self._progress_due
        progress = self._progress() if is_due else None
        return FromWorker(events, self._account.statement(), progress, outcome)

    def _obey(self, question: ToWorker) -> None:
        if question.grant:
            self._account.receive(question.grant)
        for name, steer in question.steering.items():
            self._folder.post(steer, name)
        if not self._is_started:
            self._is_started = True
            start_run(self._actors, None, self._config, self._resumption)
        with suppress(UsageError):  # the run has just ended, and the coordinator will see to it
            if question.terms:
                self._actors.ask(Tweak(self._goal.id, Proposal(question.terms)))
            if question.pause:
                self._actors.ask(Deliver(self._goal.id, Pause()))

    def _hear(self, event: Event) -> None:
        if isinstance(event, Outcome):
            self._outcome = event
            self._has_news.set()
        else:
            self._events.append(event)

    def _progress(self) -> SavedProgress:
        """Each part is read before what it names, since the run goes on meanwhile."""
        self._progress_due = time.monotonic() + _PROGRESS_EVERY
        with suppress(UsageError):  # the run says so, if a command has damaged it
            self._goal = self._files.read(self._goal.id) or self._goal
        lines: list[dict[str, Any]] = []
        for end, line in lines_forward(self._ledger.path, self._ledger_sent):
            self._ledger_sent = end
            lines.append(msgspec.json.decode(line))
        record = self._folder.read_record()
        if record is None:
            raise UsageError("its temporary folder was deleted")
        return SavedProgress(self._goal, record, lines, self._mirror.changes(), self._new_commits())

    def _new_commits(self) -> bytes | None:
        branch, base = self._worktree.branch, self._worktree.base
        before, self._tip = self._tip, branches.tip(self._repository, branch)
        if self._tip is None or self._tip == before:
            return None
        return bundles.bundle(self._repository, {f"refs/heads/{branch}": self._tip}, base)
