"""One run of a goal as its coordinator sees it: on one worker, and on another if that is lost."""

import logging
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import ExitStack, closing, suppress
from datetime import timedelta

from msgspec import Struct
from msgspec.structs import replace

from ...sandbox.cancel import Cancel
from ...storage.errors import UsageError
from ...storage.goals.files import GoalGoneError
from ...storage.records import MARKED_COMPLETE, Active, Goal, Stopped, Terms
from ...storage.settings.definitions import Settings
from ...storage.state.orders import Steer
from ..events import Event, Notice, Outcome, PhaseChanged, QuestionAsked
from ..messages.commands import Resumption
from ..pool.shared_limits import BatchBudget
from ..rules.approval import with_spec
from ..rules.run_state import DELETED, Ending, ending_of
from ..rules.settle import failure_from, stopped_by
from ..services.services import Services
from .accounts import CoordinatorAccount
from .cluster import Cluster, LeaseTerms, WorkerLink
from .coordinated_goal import CoordinatedGoal
from .messages import (
    FromWorker,
    GoalTransfer,
    Grant,
    RemoteAnswer,
    ToWorker,
    WorkerReady,
    WorkerRefusal,
    WorkerSettings,
)
from .transfer import pack_untracked

_LOG = logging.getLogger("pigoal")
_POLL = 0.5
_LOSSES_IN_A_ROW = 3
_AGAIN = "run its batch again"
_WORTH_A_NOTICE = 60.0  # seconds that a goal waits for a worker


class Coordinator(Struct, frozen=True):
    """What the runs of one batch share."""

    services: Services
    cluster: Cluster
    head: str  # the commit whose history each worker has
    total: BatchBudget | None
    lease: LeaseTerms


class RemotePlan(Struct, frozen=True):
    settings: Settings
    for_worker: WorkerSettings
    resumption: Resumption
    before: Goal  # as it was until this run


class _WorkerLostError(Exception):
    """The text says how."""


class _StoppedError(Exception):
    """The user stopped the goal while no worker was running it."""


class RemoteRun:
    def __init__(self, coordinator: Coordinator, goal: CoordinatedGoal, plan: RemotePlan) -> None:
        self.goal_id = goal.id
        self._coordinator, self._goal, self._plan = coordinator, goal, plan
        services = self._services = coordinator.services
        self._account = CoordinatorAccount(
            goal.folder, goal.spend(), coordinator.total, services.clock
        )
        self._terms, self._is_first_worker = plan.resumption.terms, True
        self._losses = 0  # since a model last answered
        self._last = Outcome("active", "", "", len(goal.record.verdicts), 0, None)
        self._pausing, self._outcome = Cancel(), Future[Outcome]()

    def start(self, held: ExitStack) -> None:
        """It lets go of `held` before it reports the outcome."""
        self._services.threads.start("remote", lambda: self._run(held))

    def when_done(self, callback: Callable[[Outcome], object]) -> None:
        self._outcome.add_done_callback(lambda outcome: callback(outcome.result()))

    def pause(self) -> None:
        self._pausing.set()

    def _run(self, held: ExitStack) -> None:
        try:
            while (ending := self._on_next_worker()) is None:
                self._is_first_worker = False
        except GoalGoneError:
            ending = DELETED
        except Exception as error:
            failure = failure_from(error)
            if failure.unexpected:
                _LOG.exception("a remote run failed")
            ending = replace(ending_of(stopped_by(failure)), crashed=failure.unexpected)
            with suppress(OSError, UsageError):
                self._goal.stop(stopped_by(failure))
        outcome = self._outcome_for(ending)
        try:
            with held:
                with suppress(OSError, UsageError):  # the outcome goes out whatever the disk does
                    self._goal.put_away(self._account.spend)
                self._emit(outcome)
        finally:
            self._outcome.set_result(outcome)

    def _on_next_worker(self) -> Ending | None:
        """None if the run goes on, on another."""
        try:
            self._wait_out_the_lease()
            with closing(self._account), closing(self._coordinator.cluster.new_worker()) as link:
                self._hand_over(link)
                return self._end(*self._follow(link))
        except _StoppedError:
            return self._ending_in_file()
        except _WorkerLostError as loss:
            self._losses += 1
            if self._losses < _LOSSES_IN_A_ROW:
                text = f"Its worker was lost ({loss}). Another goes on from what it had sent."
                self._emit(Notice(text, warning=True))
                return None
            reason = f"{_LOSSES_IN_A_ROW} workers in a row were lost, the last because {loss}"
            self._goal.stop(Stopped("paused", "runtime", reason, _AGAIN))
            return self._ending_in_file()

    def _wait_out_the_lease(self) -> None:
        """Also that of a worker whose coordinator was killed."""
        terms, lease = self._coordinator.lease, self._goal.folder.lease
        left = min(lease.seconds_left(), terms.seconds + terms.margin)  # the clock may be set back
        end = time.monotonic() + left
        if left:
            reason = "until its last worker is sure to have stopped"
            until = self._services.clock.now() + timedelta(seconds=left)
            self._emit(PhaseChanged("waiting", reason, until))
        self._check_not_stopped()
        while time.monotonic() < end:
            time.sleep(min(_POLL, left))
            self._check_not_stopped()
        lease.give_back()

    def _hand_over(self, link: WorkerLink) -> None:
        ready, began, has_told = link.ask(self._transfer()), time.monotonic(), False
        while not wait([ready], _POLL).done:
            self._check_not_stopped()
            if not has_told and time.monotonic() - began > _WORTH_A_NOTICE:
                has_told = True
                self._emit(Notice("Waiting for a worker: the cluster may have no free CPU."))
        answer = _answer_in(ready, 0)
        assert isinstance(answer, WorkerReady)
        self._check_not_stopped()
        self._emit(Notice(f"Running on {answer.node}."))

    def _transfer(self) -> GoalTransfer:
        goal, plan = self._goal, self._plan
        files, stored = goal.files_for_new_worker(), goal.read()
        if self._is_first_worker:  # the worker knows the prices, so it judges a spent budget
            stored = replace(stored, state=plan.before.state)
        return GoalTransfer(
            plan.for_worker,
            replace(plan.resumption, terms=self._terms),
            replace(stored, terms=self._terms),
            goal.record,
            self._account.spend,
            goal.ledger.last_verdict(goal.id),
            files,
            goal.bundle(self._coordinator.head),
            pack_untracked(self._services.workspace, plan.settings.copy_ignored),
            self._coordinator.lease.seconds,
        )

    def _follow(self, link: WorkerLink) -> tuple[Outcome, Goal]:
        """Until the worker has stopped. Returns its outcome, and the goal as it had it."""
        terms, lease = self._coordinator.lease, self._goal.folder.lease
        grant: Grant | None = None
        while True:
            steering = self._goal.not_yet_sent(self._take_orders())
            goal = self._goal.read()
            is_active = isinstance(goal.state, Active)
            question = ToWorker(grant, steering, self._new_terms(goal), pause=not is_active)
            lease.renew(terms.seconds + terms.margin)
            answer = _answer_in(link.ask(question), terms.seconds)
            assert isinstance(answer, FromWorker)
            if answer.outcome:
                lease.give_back()
            if answer.account.spend.total != self._account.spend.total:
                self._losses = 0
            grant = self._account.answer(answer.account)
            if answer.progress:
                self._goal.take(answer.progress)
            for event in answer.events:
                self._emit(event)
            if answer.outcome and answer.progress:
                return answer.outcome, answer.progress.goal

    def _new_terms(self, goal: Goal) -> Terms | None:
        if goal.terms == self._terms:
            return None
        self._terms = goal.terms
        return with_spec(goal.terms, goal.terms.spec, self._goal.record)

    def _end(self, outcome: Outcome, on_worker: Goal) -> Ending | None:
        self._last = outcome
        own = Ending(
            outcome.status,
            outcome.reason,
            outcome.suggested_action,
            outcome.audited,
            outcome.crashed,
        )
        if outcome.status == "complete":
            if self._goal.complete():
                return own
            self._new_terms(self._goal.read())
            return None
        if not isinstance(self._goal.read().state, Active):
            return self._ending_in_file()
        if isinstance(on_worker.state, Stopped):
            self._goal.stop(on_worker.state)
            return own
        self._goal.stop(Stopped("paused", "runtime", own.reason, own.suggested_action))
        return replace(own, status="paused")

    def _take_orders(self) -> dict[str, Steer]:
        if self._pausing.is_set:
            self._goal.stop(Stopped("paused", "user", "its batch was paused"))
        return self._goal.take_orders()

    def _check_not_stopped(self) -> None:
        self._take_orders()
        if not isinstance(self._goal.read().state, Active):
            raise _StoppedError

    def _ending_in_file(self) -> Ending | None:
        state = self._goal.read().state
        if isinstance(state, Active):
            return None
        if state.status == "complete":
            state = Stopped("paused", "runtime", MARKED_COMPLETE, _AGAIN)
            self._goal.reopen(state)
        return ending_of(state)

    def _outcome_for(self, ending: Ending) -> Outcome:
        total, record = self._account.spend.total, self._goal.record
        is_workers = ending.status == self._last.status
        return replace(
            self._last if is_workers else replace(self._last, result="", established=None),
            status=ending.status,
            reason=ending.reason,
            suggested_action=ending.suggested_action,
            audited=ending.audited,
            crashed=ending.crashed,
            loops=len(record.verdicts),
            tokens_used=total.tokens,
            cost_usd=total.cost_usd,
            branch=self._plan.before.branch,
            goal_id=self.goal_id,
            session_id=record.session_id,
        )

    def _emit(self, event: Event) -> None:
        bus, command = self._services.bus, self._plan.settings.notify_command
        event = replace(event, goal_id=self.goal_id, session_id=self._goal.record.session_id)
        bus.publish(event)
        if command and isinstance(event, Outcome | QuestionAsked):
            workspace, objective = str(self._services.workspace), self._terms.spec.objective
            bus.notify(command, event, {"workspace": workspace, "objective": objective})


def _answer_in(future: Future[RemoteAnswer], seconds: float) -> RemoteAnswer:
    if not wait([future], seconds).done:
        raise _WorkerLostError(f"it gave no answer for {seconds:g} s")
    try:
        answer = future.result()
    except Exception as error:
        raise _WorkerLostError(str(error) or "its process ended") from error
    if isinstance(answer, WorkerRefusal):
        raise _WorkerLostError(answer.reason)
    return answer
