"""One run of a goal. It feeds events to `rules.run_machine`, and carries out the effects.

`_carry_out` is the only writer of the run's state.
"""

from concurrent.futures import Future
from contextlib import nullcontext, suppress
from datetime import datetime
from typing import assert_never

from msgspec.structs import replace

from ...storage.errors import UsageError
from ...storage.goals.files import DamagedGoalError
from ...storage.measures import summary_of
from ...storage.records import Active, Closed, Goal, Phase
from ...storage.spend import AgentRole
from ...storage.state.goal_record import Backoff, GoalRecord
from ...storage.state.orders import Pause
from ...storage.state.sessions import Proposal
from ..events import Outcome, TasksChanged
from ..messages.requests import Charge, Delay, GoalBriefing, Permit, Reserve
from ..messages.results import BudgetSpent, Failed, Halt, NoResult, Settled
from ..messages.run_config import RunConfig
from ..messages.work import Subject, Ticket, WrapUp
from ..rules import budget
from ..rules import run_events as on
from ..rules.approval import total_spend, with_steps
from ..rules.audience import baseline_for_executor, goal_for_executor, sent_back_for_executor
from ..rules.established import established_last
from ..rules.lifecycle import IllegalMoveError
from ..rules.run_events import Effect, RunEvent
from ..rules.run_machine import advance
from ..rules.run_state import HANDED_OVER, Ended, Ending, RunState, ending_of
from ..rules.settle import stopped_by
from ..services.awake import staying_awake
from .activity import Activity, logged_failure
from .goal_sync import GoalSync, event_for
from .goal_writer import GoalEdit
from .meter import Meter
from .progress import ProgressRecorder
from .session import PoolSession
from .spending import Spending

_JOURNAL_EVERY = 5.0
_FILE_EVERY = 60.0  # seldom, since the user may have the file open in an editor
_TURNED_AWAY = Ending("active", "the session turned away from it", "resume it")


class _EditedError(Exception):
    """The goal file was edited in the instant before its completion."""


class GoalRun(Activity):
    def __init__(
        self,
        session: PoolSession,
        config: RunConfig,
        goal: Goal,
        record: GoalRecord,  # as it is on disk
        outcome: Future[Outcome],
    ) -> None:
        ticket = session.first_ticket(goal.id)
        self._state = RunState(ticket, record, config.settings, config.budgets)
        self._saved = record
        self._files = GoalSync(session.writer, goal)
        self._writer = session.writer
        self._outcome = outcome

        folder = self._files.folder
        spend = total_spend(goal, folder.read_spend(charge_in_flight=True))
        self._meter = Meter(self._state.budgets, spend, session.services.clock, folder)
        self._meter.kept_back = budget.kept_back(
            *(binding.model.info for binding in config.models_for("executor"))
        )
        batch = session.limits.batch(config.shared)
        if batch:
            batch.join(goal.id, self._meter)
        super().__init__(session, config, Spending(self._meter, session.limits, batch))
        self._progress = ProgressRecorder(folder, self._clock, self.emit)
        self._reached = set(record.reached)
        self._logged_auditor = ""
        self._journalled = self._filed = self._clock.monotonic()
        for backoff in filter(None, (*record.backoffs, record.backoff)):
            session.limits.back_off(backoff)

    @property
    def state(self) -> RunState:
        return self._state

    @property
    def goal(self) -> Goal:
        return self._files.goal

    @property
    def objective(self) -> str:
        return self.goal.terms.spec.objective

    @property
    def ticket(self) -> Ticket:
        return self._state.ticket

    @property
    def stopping(self) -> bool:
        return self._state.ending is not None

    @property
    def ended(self) -> bool:
        return isinstance(self._state.stage, Ended)

    # Events

    def send(self, event: RunEvent) -> RunState:
        """An effect that fails ends the run, since the files may now be ahead of the state."""
        advanced = advance(self._state, event, self._clock.now())  # a refusal ends nothing
        try:
            return self._carry_out(*advanced)
        except Exception as error:
            self.fail(logged_failure(error))
            raise

    def start(self) -> None:
        if self.config.settings.keep_awake:
            self.locks.enter_context(staying_awake())
        self.settle(Settled(self.ticket, NoResult()))

    def settle(self, settled: Settled) -> None:
        try:
            self.sync()  # first without the lock, which would bring a deleted folder back
            with nullcontext() if self.stopping else self._writer.files.lock(self.goal.id):
                self.sync()
                self._apply(settled)
        except _EditedError:
            self.settle(settled)  # which takes in the edit first
        except Exception as error:
            self.fail(logged_failure(error))
            self._apply(settled)  # stale by now, so it only leads to the end

    def sync(self) -> None:
        self._files.take_in(self._state, self.send)

    def resume(self, edit: GoalEdit) -> None:
        self._files.goal = self._writer.activate(self.goal.id, Active(), "user", edit)
        self._files.take_in_steering(self._apply)

    def tweak(self, proposal: Proposal) -> None:
        self._files.tweak(proposal, self.send)
        self.emit(TasksChanged(self.goal.tasks))

    def interrupt(self, reason: str) -> None:
        self.sync()
        self.send(event_for(Pause(reason)))

    def leave(self) -> None:
        self.send(on.GaveUp(_TURNED_AWAY))

    def fail(self, failure: Failed) -> None:
        with suppress(Exception):  # the files may hold the better explanation
            self._files.take_in(self._state, self._apply)
        try:
            self._apply(on.StopOrdered(stopped_by(failure), failure.unexpected))
        except Exception:
            self._apply(on.GaveUp(_ending_for(failure)))

    def begin_audit(self) -> None:
        name = self.choose_model("auditor").model.info.name
        super().begin_audit()
        self._log_auditor(name)

    def _turn_to(self, role: AgentRole, endpoint: str) -> None:
        super()._turn_to(role, endpoint)
        in_use = self._models.in_use(role)
        name, auditing = in_use.model.info.name, self._audit_deadline is not None
        if auditing and in_use.endpoint == endpoint and name != self._logged_auditor:
            self._log_auditor(name)

    def _log_auditor(self, name: str) -> None:
        """The last `audit_started` before a verdict names the model that gave it."""
        self._logged_auditor = name
        self.send(on.AuditBegan(name))

    def _cut_short(self, halt: Halt) -> None:
        self.send(on.TimeRanOut(halt))

    # Spending and phases, which go into the goal's files too

    def reserve(self, request: Reserve) -> Permit | Delay | BudgetSpent:
        answer = super().reserve(request)
        awaited = answer.backoff if isinstance(answer, Delay) else None
        if not isinstance(answer, BudgetSpent) and awaited != self._state.record.backoff:
            self.send(on.BackoffChanged(awaited))
        return answer

    def charge(self, charge: Charge) -> None:
        super().charge(charge)
        if charge.answered_by and charge.answered_by not in self._state.record.reached:
            self.send(on.ServerReached(charge.answered_by))

    def postpone(self, backoff: Backoff) -> None:
        super().postpone(backoff)
        self.send(on.BackoffChanged(backoff))

    def enter(self, phase: Phase, reason: str = "", until: datetime | None = None) -> None:
        if not self.stopping and self.goal.state != Active(phase):
            self._file_phase(phase)  # first, so that `status` agrees with what subscribers hear
        super().enter(phase, reason, until)
        if not self.stopping:
            self._progress.enter(phase, reason)
            self._progress.update(self._state, self._meter.spend)

    def tick(self) -> None:
        super().tick()
        now, meter = self._clock.monotonic(), self._meter
        self._progress.update(self._state, meter.spend)
        if self.stopping or now - self._journalled < _JOURNAL_EVERY:
            return
        self._journalled = now
        meter.record(sync=False)
        if now - self._filed >= _FILE_EVERY and meter.spend.total.tokens != self.goal.tokens_used:
            self._file_phase(self._phase)

    def change_goal(self, edit: GoalEdit) -> Goal:
        """For what is not the run's own state: the tasks."""
        self._files.goal = self._writer.change(self.goal.id, lambda g: edit(self._with_usage(g)))
        return self.goal

    def briefing(self) -> GoalBriefing:
        state, record = self._state, self._state.record
        return GoalBriefing(
            goal_for_executor(self.goal, record.terms),
            self._meter.spend,
            state.budgets,
            baseline_for_executor(record.baseline),
            state.rejection,
            record.steering,
            state.audited,
            self.session.attended or self.config.extensions.answer is not None,
            has_hidden_checks=record.hidden is not None,
            experiments=record.experiments,
            sent_back=sent_back_for_executor(record.sent_back[-1]) if record.sent_back else None,
        )

    # The end

    def put_away(self) -> None:
        self.spending.close()
        self._meter.settle_up()
        self._meter.record(sync=True)
        goal, state = None, self._state
        with suppress(DamagedGoalError):
            goal = self._writer.files.read(self.goal.id)
        self._apply(on.RunnerLeft(goal is not None and goal.terms == state.record.terms))
        if goal and goal.tokens_used != self._meter.spend.total.tokens:
            self._writer.change(goal.id, self._with_usage)
        if goal and isinstance(goal.state, Closed):
            self.session.focus_on(None, "completed" if state.record.completed else "cleared")
        elif goal is None and state.ending and state.ending.status == "cancelled":
            self.session.drop_focus()

    def _resolve(self, failure: Failed | None) -> None:
        state, record, total = self._state, self._state.record, self._meter.spend.total
        ending = state.ending or _ending_for(failure or Failed("the run ended"))
        best = state.stage.best_checkpoint if isinstance(state.stage, Ended) else None
        is_verified = ending.status == "complete" or record.awaits_sign_off
        outcome = Outcome(
            ending.status,
            ending.reason,
            record.result if ending.status in ("complete", "budget_limited") else "",
            len(record.verdicts),
            total.tokens,
            total.cost_usd,
            ending.audited,
            ending.suggested_action,
            None if is_verified else best,
            ending.crashed,
            self.goal.branch,
            established_last(record.baseline, record.verdicts) if is_verified else None,
            measure=summary_of(record.experiments),
            in_repository=self.session.services.is_in_repository,
            goal_id=self.goal.id,
            session_id=self.session.id,
        )
        try:
            self.spending.close()
            notify = None if ending == HANDED_OVER else self.config.settings.notify_command
            self.emit(outcome, notify)
        finally:
            self.locks.close()
            self._outcome.set_result(outcome)

    # Effects

    def _apply(self, event: RunEvent) -> RunState:
        return self._carry_out(*advance(self._state, event, self._clock.now()))

    def _carry_out(self, state: RunState, effects: list[Effect]) -> RunState:
        before, self._state = self._state, state
        try:
            for effect in effects:
                self._perform(effect)
        except BaseException:
            self._state = replace(before, record=self._saved)
            raise
        self._meter.budgets = state.budgets
        self._progress.update(state, self._meter.spend)
        return state

    def _perform(self, effect: Effect) -> None:
        match effect:
            case on.SaveRecord(record):
                self._save(record)
            case on.AppendToLedger(line):
                self._writer.log(line)
            case on.Emit(event):
                self.emit(event)
            case on.EnterPhase(phase):
                self.enter(phase)
            case on.MoveGoal(to, by, after, limit):
                self._files.goal = self._writer.move(
                    self.goal.id, to, by, self._with_usage, after=after, budget=limit
                )
            case on.CompleteGoal():
                self._complete(effect)
            case on.FollowSteps(approved):
                now = self._clock.now()
                if with_steps(self.goal, approved, now).tasks != self.goal.tasks:
                    goal = self.change_goal(lambda goal: with_steps(goal, approved, now))
                    self.emit(TasksChanged(goal.tasks))
            case on.Assign(work):
                self._assign(self._subject, work)
            case on.AssignWrapUp():
                self._meter.kept_back = None
                goal = goal_for_executor(self.goal, self._state.record.terms)
                self._assign(self._subject, WrapUp(goal))
            case on.CancelInFlight(stale):
                self.session.cancel_work(stale=stale)
            case _:
                assert_never(effect)

    def _complete(self, effect: on.CompleteGoal) -> None:
        def as_audited(goal: Goal) -> Goal:
            if goal.terms != effect.record.terms:
                raise _EditedError
            return self._with_usage(goal)

        before = self._saved
        self._save(effect.record)
        try:
            self._files.goal = self._writer.move(
                self.goal.id, Closed("complete"), "runtime", as_audited, after=effect.after
            )
        except (_EditedError, UsageError):
            self._save(before)
            raise

    def _save(self, record: GoalRecord) -> None:
        self._writer.check_not_abandoned()
        self._files.folder.write_record(record)
        self._saved = record

    def _file_phase(self, phase: Phase) -> None:
        self._filed = self._clock.monotonic()
        # Another process may have stopped the goal this instant. The next sync takes that in.
        with suppress(IllegalMoveError):
            self._files.goal = self._writer.activate(
                self.goal.id, Active(phase), "runtime", self._with_usage
            )

    @property
    def _subject(self) -> Subject:
        return Subject(self._state.record.terms, self._files.folder.checkpoints)

    def _with_usage(self, goal: Goal) -> Goal:
        spend = self._meter.spend
        tokens, cost = spend.total.tokens, spend.total.cost_usd
        return replace(goal, tokens_used=tokens, cost_usd=cost, active_seconds=int(spend.seconds))


def _ending_for(failure: Failed) -> Ending:
    return replace(ending_of(stopped_by(failure)), crashed=failure.unexpected)
