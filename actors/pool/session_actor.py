"""The thread of one session. All that its goal may block on happens here, and nowhere else."""

from collections.abc import Generator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from pykka import ActorRef

from ...sandbox.cancel import CancelledError
from ...storage.errors import UsageError
from ...storage.records import Closed
from ...storage.state.sessions import SessionLog, new_session_id
from ..actor import Actor, tell_if_alive
from ..events import Idle, Notice
from ..messages.base import Answered, Ask, closed_error
from ..messages.commands import (
    Chat,
    CloseSession,
    Creation,
    Deliver,
    OpenSession,
    StartAudit,
    StartRun,
    ToSession,
    Tweak,
)
from ..messages.requests import FromWork
from ..messages.results import Failed, Settled
from ..messages.run_config import RunConfig
from ..messages.work import Assignment, StopWorkActors, Subject, Ticket, Work
from ..rules.settle import failure_from
from ..services.services import Services
from . import goal_start, session_commands, stored_goals, work_requests
from .activity import Activity, logged_failure
from .chat import Chatting
from .goal_run import GoalRun
from .goal_sync import event_for
from .goal_writer import GoalWriter
from .messages import EndSession, SessionChanged, SessionClosed, Tick
from .session import PoolSession, SessionKind
from .shared_limits import SharedLimits
from .standalone_audit import StandaloneAudit

_NO_SUPERVISOR = Failed("the supervisor has stopped", "resume to try again", unexpected=True)

_Notification = Settled | Tick | EndSession


class SessionActor(Actor):
    """Its first command opens the session. The pool stops it once that has closed."""

    def __init__(
        self,
        services: Services,
        pool: ActorRef[Any],
        ledger: ActorRef[Any],
        supervisor: ActorRef[Any],
        limits: SharedLimits,
    ) -> None:
        super().__init__(services)
        self._pool = pool
        self._supervisor = supervisor
        self._limits = limits
        self._writer = GoalWriter(services, ledger)
        self._session: PoolSession | None = None
        self._activity: Activity | None = None
        self._lasting = False  # it stays open when it has nothing to do
        self._closed = False

    def on_receive(self, message: Ask[Any] | _Notification) -> Answered | None:
        if self._writer.abandoned:  # what is left in the mailbox must write nothing
            if isinstance(message, Ask):
                raise closed_error()
            return None
        try:
            return self._answer(message) if isinstance(message, Ask) else self._take(message)
        finally:
            self._tidy_up()

    def on_end(self, error: BaseException | None) -> None:
        failure = failure_from(error) if error else Failed("the runtime closed")
        activity = self._activity
        with ExitStack() as last:
            if activity:
                last.callback(activity.conclude, failure)
            last.callback(self._close)
            if activity and error:
                activity.fail(failure)

    def _take(self, message: _Notification) -> None:
        if isinstance(message, EndSession):
            self._lasting = False
        if (activity := self._activity) is None:
            return
        match message:
            case Settled():
                activity.settle(message)
            case Tick():
                with _ending_on_failure(activity):
                    activity.tick()
            case EndSession(failure):
                with _ending_on_failure(activity):
                    activity.fail(failure) if failure else activity.interrupt("interrupted")
            case _:  # pyright: ignore[reportUnnecessaryComparison]
                raise TypeError(f"a session cannot read {message!r}")

    def _answer(self, message: Ask[Any]) -> Answered:
        match message:
            case FromWork():
                if self._activity is None:
                    raise CancelledError
                return work_requests.answer(self._activity, message)
            case OpenSession(session_id, attended):
                session = self._open_named(session_id, "attended" if attended else "unattended")
                self._lasting = True
                return message.answer(session.id)
            case StartRun():
                return message.answer(self._start_run(message))
            case StartAudit():
                return message.answer(self._start_audit(message))
            case Deliver() | Tweak():
                return self._change_goal(message)
            case ToSession(session_id, command):
                return self._obey(self._still_open(session_id), command)
            case _:
                raise TypeError(f"a session cannot answer {message!r}")

    def _obey(self, session: PoolSession, command: Ask[Any]) -> Answered:
        match command:
            case CloseSession():
                self._lasting = False
                return command.answer(self._activity and self._activity.interrupt(""))
            case Chat(config=config):
                heard = session_commands.hear(session, self._activity, command)
                if heard == "began" and config:
                    self._begin(Chatting(session, config), ExitStack())
                return command.answer(heard)
            case _:
                return session_commands.perform(session, self._activity, command)

    def _change_goal(self, command: Deliver | Tweak) -> Answered:
        run = self._activity
        if not isinstance(run, GoalRun) or run.goal.id != command.goal_id:  # it has just ended
            return stored_goals.change(self._writer, command)
        run.sync()
        if isinstance(command, Tweak):
            return command.answer(run.tweak(command.proposal))
        if not (command.by_file and isinstance(run.goal.state, Closed)):  # it obeyed the first time
            run.send(event_for(command.order))
        return command.answer(True)

    # Starting

    def _start_run(self, order: StartRun) -> str:
        if self._activity:
            raise UsageError("this session is busy: pause its work first")
        goal = order.goal
        with ExitStack() as held:
            if isinstance(goal, Creation):
                record, in_worktree = None, goal.start is not None
            else:
                record = self.services.state.goal(goal.goal_id).read_record()
                in_worktree = record is not None and record.worktree is not None
            if not in_worktree:
                goal_start.hold_tree(self.services.workspace, held)
            if order.session_id:
                session = self._still_open(order.session_id)
            else:  # a resumed goal goes on in its own conversation, unless that is open elsewhere
                own = self._open(record.session_id, "one_run") if record else None
                session = own or self._open_named(None, "one_run")
            session.notes.clear()
            run = goal_start.start(session, order, held)
            self._begin(run, held)
        return run.goal.id

    def _start_audit(self, order: StartAudit) -> None:
        with ExitStack() as held:
            goal_start.hold_tree(self.services.workspace, held)
            session = self._adopt(new_session_id(self._writer.now()), "one_run", None)
            self._begin(StandaloneAudit(session, order), held)

    def _begin(self, activity: Activity, held: ExitStack) -> None:
        activity.locks, self._activity = held.pop_all(), activity
        self._report(activity.session)
        activity.start()

    def _open_named(self, session_id: str | None, kind: SessionKind) -> PoolSession:
        while not (session := self._open(session_id or new_session_id(self._writer.now()), kind)):
            if session_id:
                raise UsageError(f"session {session_id} is open elsewhere: close it there first")
        return session

    def _open(self, session_id: str, kind: SessionKind) -> PoolSession | None:
        log = SessionLog(self.services.state.sessions, session_id)
        if not log.hold(self._writer.now()):
            return None
        with ExitStack() as undo:
            undo.callback(log.release)
            session = self._adopt(session_id, kind, log)
            undo.pop_all()
        return session

    def _adopt(self, session_id: str, kind: SessionKind, log: SessionLog | None) -> PoolSession:
        cancel = partial(tell_if_alive, self._supervisor)
        self._session = PoolSession(
            session_id, kind, log, self._writer, self._limits, self._assign, cancel
        )
        self._report(self._session)
        return self._session

    def _still_open(self, session_id: str) -> PoolSession:
        if self._session is None:
            raise UsageError(f"session {session_id} is closed: open it again")
        return self._session

    def _assign(
        self, ticket: Ticket, config: RunConfig, subject: Subject | None, work: Work
    ) -> None:
        assignment = Assignment(ticket, config, subject, work, self.actor_ref)
        if not tell_if_alive(self._supervisor, assignment):
            tell_if_alive(self.actor_ref, Settled(ticket, _NO_SUPERVISOR))

    def _report(self, session: PoolSession) -> None:
        activity = self._activity

        def abandon(failure: Failed) -> None:
            self._writer.abandoned = True
            if session.log:
                session.log.unlock()
            if activity:
                activity.conclude(failure)

        goal_id = activity and activity.ticket.goal_id
        tell_if_alive(self._pool, SessionChanged(self.actor_ref, session.id, goal_id, abandon))

    # Ending

    def _tidy_up(self) -> None:
        activity = self._activity
        if activity and activity.ended and not self._writer.abandoned:
            self._finish(activity)
        elif activity is None and not self._lasting:
            self._close()

    def _finish(self, activity: Activity) -> None:
        """The caller hears last, so whatever it does next finds everything released."""
        session = activity.session
        session.question = None
        try:
            activity.put_away()
        except Exception as error:  # the outcome goes out whatever the disk does
            logged_failure(error)
        if not self._lasting:
            self._close()
        self._activity = None
        if self._lasting:
            self._report(session)
        activity.conclude()
        if session.lasting:
            session.emit(Idle())

    def _close(self) -> None:
        if self._closed:
            return
        self._closed, session, self._session = True, self._session, None
        if session:
            tell_if_alive(self._supervisor, StopWorkActors(session.id))
            try:
                if session.log:
                    session.log.release()
            except Exception as error:
                cause = logged_failure(error).reason
                notice = Notice(f"The session's log could not be closed: {cause}", warning=True)
                (self._activity or session).emit(notice)
        if not tell_if_alive(self._pool, SessionClosed(self.actor_ref)):
            self.actor_ref.stop(block=False)


@contextmanager
def _ending_on_failure(activity: Activity) -> Generator[None]:
    try:
        yield
    except Exception as error:
        activity.fail(logged_failure(error))
