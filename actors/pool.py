"""The pool actor: the goals, each session's focus, and the only writer of goal files."""

import logging
from collections.abc import Callable, Generator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from typing import Any

from msgspec.structs import replace
from pykka import ActorRef

from ..sandbox.cancel import CancelledError
from ..storage import ledger, locks
from ..storage.dossier import Clear, Pause, Steer
from ..storage.errors import UsageError
from ..storage.records import Closed, Goal, Stopped
from ..storage.sessions import Proposal, SessionLog, new_session_id
from . import clerk, commands, launch, session_commands
from .activity import Activity
from .actor import Actor, Surroundings
from .commands import Creation, Deliver, OpenSession, Shutdown, Start, StartReview, ToSession, Tweak
from .events import Event, TasksChanged
from .keeper import Keeper
from .messages import (
    Assignment,
    AuditBegins,
    Brief,
    Briefing,
    CallOff,
    Charge,
    Dismiss,
    FromWork,
    Park,
    Petition,
    Postpone,
    Reserve,
    Settled,
    Tick,
    Ticket,
)
from .rules.approval import terms_diff, with_steps, with_terms
from .rules.settle import Failed, failure_from
from .rules.tasks import graft
from .run import Run
from .seat import Hall, Kind, Seat

_LOG = logging.getLogger("pigoal")


class Pool(Actor):
    def __init__(
        self,
        around: Surroundings,
        ledger_actor: ActorRef[Any],
        tell_crew: Callable[[Assignment | CallOff | Dismiss], None],
        notify: Callable[[str, Event], None],
    ) -> None:
        super().__init__(around)
        self._keeper = Keeper(around, ledger_actor)
        self._hall = Hall(around, self._keeper, tell_crew, notify, {}, {})
        self._seats: dict[str, Seat] = {}
        self._shut = False

    def on_receive(self, message: object) -> object:
        match message:
            case FromWork(ticket, petition):
                return self._hear(ticket, petition)
            case Settled():
                return self._settle(message)
            case Tick():
                for activity in self._activities():
                    with _ending_on_failure(activity):
                        activity.tick()
                return None
            case Shutdown():
                return self._shut_down()
            case _ if self._shut:
                raise UsageError("this runtime is closed: start another")
            case Start():
                return self._start(message)
            case StartReview():
                return self._start_review(message)
            case Deliver():
                return self._deliver(message)
            case Tweak(goal_id, proposal):
                return self._tweak(goal_id, proposal)
            case OpenSession(session_id, attended):
                return self._open_lasting(session_id, "attended" if attended else "unattended")
            case ToSession(session_id, command):
                return self._to_session(session_id, command)
            case _:  # raising under `tell` would kill the pool, and every run with it
                return _LOG.error("the pool cannot read %r", message)

    def on_stop(self) -> None:
        for seat in self._seats.values():
            if seat.log:
                seat.log.release()

    def _activities(self) -> list[Activity]:
        return [seat.activity for seat in self._seats.values() if seat.activity]

    def _current(self, activity: Activity, ticket: Ticket) -> bool:
        """The one place where stale work is told from current."""
        activity.sync()
        return ticket == activity.seat.ticket

    def _hear(self, ticket: Ticket, petition: Petition) -> object:
        seat = self._seats.get(ticket.session_id)
        activity = seat and seat.activity
        if seat is None or activity is None:
            raise CancelledError
        if isinstance(petition, Charge):  # stale or not, it was spent
            activity.charge(petition)
        if not self._current(activity, ticket):
            raise CancelledError
        match petition:
            case Brief(take_notes):
                notes = tuple(seat.notes) if take_notes else ()
                del seat.notes[: len(notes)]
                return Briefing(activity.briefing(), notes)
            case Reserve():
                return activity.reserve(petition)
            case Charge():
                return None
            case Postpone(hold):
                return activity.postpone(hold)
            case Park(reason, seconds):
                brief = seconds is not None and 0 <= seconds < 1e7
                until = self._keeper.now() + timedelta(seconds=seconds or 0) if brief else None
                return activity.enter("waiting", reason, until)
            case AuditBegins():
                return activity.begin_audit()
            case _:
                return clerk.answer(activity, petition)

    def _settle(self, settled: Settled) -> None:
        seat = self._seats.get(settled.ticket.session_id)
        if seat is None or (activity := seat.activity) is None:
            return
        with _ending_on_failure(activity):
            activity.sync()  # first without the lock, which would bring a deleted folder back
            with activity.locked():
                if self._current(activity, settled.ticket):
                    activity.accept(settled.result)
        self._advance(seat, activity)

    def _advance(self, seat: Seat, activity: Activity) -> None:
        try:
            seat.advance()
        except Exception as error:
            if seat.activity:
                activity.fail(_failure(error))
                activity.replan()
                seat.advance()
        if seat.activity is None and not seat.lasting:
            self._close(seat)

    def _start(self, order: Start) -> str:
        with ExitStack() as held, ExitStack() as undo:
            if order.session_id and self._seat(order.session_id).activity:
                raise UsageError("this session is busy: pause its work first")
            if not self._has_worktree(order.goal):
                launch.hold_tree(self.around.workspace, held)
            seat = self._seat(order.session_id) if order.session_id else self._open_for(order)
            if not seat.lasting:
                undo.callback(self._close, seat)
            seat.notes.clear()
            if isinstance(order.goal, Creation):
                run = launch.create(seat, order.rig, order.goal, held, order.outcome)
            else:
                run = launch.reopen(seat, order.rig, order.goal, held, order.outcome)
            run.locks = held.pop_all()
            undo.pop_all()
        seat.activity = run
        self._advance(seat, run)
        return run.goal.id

    def _has_worktree(self, goal: Creation | commands.Resumption) -> bool:
        if isinstance(goal, Creation):
            return goal.start is not None
        dossier = self.around.state.goal(goal.goal_id).read_dossier()
        return dossier is not None and dossier.worktree is not None

    def _start_review(self, order: StartReview) -> None:
        from .review import Review  # brings the checkpoint store, which other commands don't need

        with ExitStack() as held:
            launch.hold_tree(self.around.workspace, held)
            session_id = new_session_id(self._keeper.now())
            seat = self._seats[session_id] = Seat(self._hall, None, session_id, "one_run")
            review = Review(seat, order, self.around.state.path / "audits" / session_id)
            review.locks = held.pop_all()
        seat.begin(review)

    def _open_for(self, order: Start) -> Seat:
        """A resumed goal goes on in its own conversation, unless that is open elsewhere."""
        if not isinstance(order.goal, Creation):
            dossier = self.around.state.goal(order.goal.goal_id).read_dossier()
            if dossier and (seat := self._open(dossier.session_id, "one_run")):
                return seat
        return self._open_new("one_run")

    def _open_lasting(self, session_id: str | None, kind: Kind) -> str:
        if session_id is None:
            return self._open_new(kind).id
        if self._open(session_id, kind) is None:
            raise UsageError(f"session {session_id} is open elsewhere: close it there first")
        return session_id

    def _open_new(self, kind: Kind) -> Seat:
        seat = self._open(new_session_id(self._keeper.now()), kind)
        return seat or self._open_new(kind)

    def _open(self, session_id: str, kind: Kind) -> Seat | None:
        log = SessionLog(self.around.state.sessions, session_id)
        if not log.hold(self._keeper.now()):
            return None
        seat = self._seats[session_id] = Seat(self._hall, log, session_id, kind)
        return seat

    def _seat(self, session_id: str) -> Seat:
        if session_id not in self._seats:
            raise UsageError(f"session {session_id} is closed: open it again")
        return self._seats[session_id]

    def _close(self, seat: Seat) -> None:
        del self._seats[seat.id]
        seat.close()

    def _to_session(self, session_id: str, command: commands.SessionCommand) -> object:
        seat = self._seat(session_id)
        if isinstance(command, commands.CloseSession):
            return self._close(seat)
        return session_commands.perform(seat, command)

    def _run_of(self, goal_id: str) -> Run | None:
        runs = (activity for activity in self._activities() if isinstance(activity, Run))
        run = next((run for run in runs if run.goal.id == goal_id), None)
        if run:
            run.sync()
        return run

    def _deliver(self, message: Deliver) -> bool:
        goal_id, order = message.goal_id, message.order
        if run := self._run_of(goal_id):
            run.obey(order)
            return True
        self._keeper.read(goal_id)
        with self._keeper.files.lock(goal_id):
            state = self._keeper.read(goal_id).state
            if isinstance(state, Closed):
                if message.by_file:  # the runner got there first
                    return True
                raise UsageError(f"goal {goal_id} is {state.status}: `pigoal list` shows the open")
            running = locks.is_running(self.around.goals_dir, goal_id) and not message.by_file
            match order:
                case Pause() if isinstance(state, Stopped):
                    pass
                case Steer():
                    self.around.state.goal(goal_id).post(order)
                case _ if running and not isinstance(state, Stopped):
                    self.around.state.goal(goal_id).post(order)
                    return False
                case Pause(reason):
                    self._keeper.move(goal_id, Stopped("paused", "user", reason), "user")
                case Clear():
                    self._keeper.move(goal_id, Closed("cancelled"), "user")
        return True

    def _tweak(self, goal_id: str, proposal: Proposal) -> None:
        keeper, terms = self._keeper, proposal.terms
        run = self._run_of(goal_id)
        before = keeper.read(goal_id)

        def tweaked(goal: Goal) -> Goal:
            if isinstance(goal.state, Closed):
                raise UsageError(f"goal {goal_id} is {goal.state.status}: start a new goal")
            tree = graft(proposal.tasks, goal.tasks) if proposal.tasks else goal.tasks
            return with_steps(replace(goal, terms=terms, tasks=tree), goal.terms, keeper.now())

        with keeper.files.lock(goal_id):
            if run is None and locks.is_running(self.around.goals_dir, goal_id):
                raise UsageError(f"goal {goal_id} is running in another process: pause it first")
            folder = self.around.state.goal(goal_id)
            goal = keeper.change(goal_id, tweaked)
            summary = terms_diff(before.terms, terms) or "the tasks changed"
            if run:
                run.goal = goal
                run.update(claim=None, audit_off=terms.skip_auditor)
                run.adopt(terms, summary)
                run.seat.emit(TasksChanged(goal.tasks))
            else:
                if dossier := folder.read_dossier():
                    dossier = with_terms(dossier, terms)
                    folder.write_dossier(replace(dossier, claim=None, audit_off=terms.skip_auditor))
                at = keeper.now()
                keeper.log(ledger.GoalTweaked(at=at, goal_id=goal_id, change_summary=summary))
            if goal.tasks != before.tasks:
                keeper.log(*keeper.tree_set(goal))

    def _shut_down(self) -> list[Future[None]]:
        self._shut = True
        activities = self._activities()
        for activity in activities:
            with _ending_on_failure(activity):
                activity.interrupt("interrupted")
        return [activity.over for activity in activities]


def _failure(error: Exception) -> Failed:
    failure = failure_from(error)
    if failure.unexpected:
        _LOG.error("the pool failed", exc_info=error)
    return failure


@contextmanager
def _ending_on_failure(activity: Activity) -> Generator[None]:
    """A failure ends the one activity that met it, and the pool goes on."""
    try:
        yield
    except CancelledError:
        pass
    except Exception as error:
        activity.fail(_failure(error))
