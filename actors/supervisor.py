"""The supervisor: it starts executors and auditors, and restarts those that crash."""

from contextlib import suppress
from typing import Any, assert_never

from msgspec import Struct
from pykka import ActorDeadError, ActorRef, Timeout

from .actor import Actor, tell_if_alive
from .events import Notice
from .messages.results import Crashed, Failed, NoResult, Result, Settled
from .messages.work import Assignment, AuditorWork, CancelWork, StopWorkActors
from .rules.settle import failure_from
from .services.services import Services

RESTARTS = 3  # for one piece of work
_STOP_PATIENCE = 15.0


class _InFlight(Struct):
    assignment: Assignment
    actor: ActorRef[Any]
    restarts: int
    cancelled: bool = False


class Supervisor(Actor):
    """Each assignment gets exactly one result, whatever becomes of its actor or of this one."""

    def __init__(self, services: Services) -> None:
        super().__init__(services)
        self._executors: dict[str, ActorRef[Any]] = {}  # both by session
        self._in_flight: dict[str, _InFlight] = {}

    def on_receive(
        self, message: Assignment | CancelWork | Settled | Crashed | StopWorkActors
    ) -> None:
        match message:
            case Assignment():
                self._assign(message, restarts=0)
            case CancelWork(session_id):
                if work := self._in_flight.get(session_id):
                    work.cancelled = True
                    tell_if_alive(work.actor, message)
            case Settled(ticket, result):
                work = self._in_flight.get(ticket.session_id)
                if work and work.assignment.ticket is ticket:  # else its session has closed
                    del self._in_flight[ticket.session_id]
                    if isinstance(work.assignment.work, AuditorWork):
                        work.actor.stop(block=False)
                    _report(work.assignment, result)
            case Crashed():
                self._restart(message)
            case StopWorkActors(session_id):
                if executor := self._executors.pop(session_id, None):
                    executor.stop(block=False)
                if work := self._in_flight.pop(session_id, None):
                    work.actor.stop(block=False)
            case _:
                assert_never(message)

    def on_end(self, error: BaseException | None) -> None:
        actors = {*self._executors.values(), *(work.actor for work in self._in_flight.values())}
        for stopped in [actor.stop(block=False) for actor in actors]:
            with suppress(Timeout, ActorDeadError):
                stopped.get(timeout=_STOP_PATIENCE)
        for assignment in [
            *(work.assignment for work in self._in_flight.values()),
            *self._unread(),
        ]:
            _report(assignment, failure_from(error) if error else NoResult())

    def _unread(self) -> list[Assignment]:
        """Those left in the mailbox, which pykka would drop."""
        left: list[Any] = []
        while not self.actor_inbox.empty():
            left.append(self.actor_inbox.get())
        for envelope in left:
            self.actor_inbox.put(envelope)  # pykka still answers the asks among them
        return [each.message for each in left if isinstance(each.message, Assignment)]

    def _assign(self, assignment: Assignment, restarts: int) -> None:
        try:
            actor = self._actor_for(assignment)
        except Exception as error:  # no thread to be had, say
            _report(assignment, failure_from(error))
            return
        self._in_flight[assignment.ticket.session_id] = _InFlight(assignment, actor, restarts)
        tell_if_alive(actor, assignment)  # if it has just died, `Crashed` is on its way

    def _actor_for(self, assignment: Assignment) -> ActorRef[Any]:
        # Each is imported here, so that a command which gives it no work does not pay for it.
        session_id = assignment.ticket.session_id
        wiring = (self.services, session_id, self.actor_ref)
        if isinstance(assignment.work, AuditorWork):
            from .auditor.actor import Auditor

            return Auditor.start(*wiring)
        if session_id not in self._executors:
            from .executor.actor import Executor

            self._executors[session_id] = Executor.start(*wiring)
        return self._executors[session_id]

    def _restart(self, crash: Crashed) -> None:
        session_id = crash.session_id
        executor = self._executors.get(session_id)
        if executor and executor.actor_urn == crash.actor_urn:
            del self._executors[session_id]
        work = self._in_flight.get(session_id)
        if work is None or work.actor.actor_urn != crash.actor_urn:
            return
        del self._in_flight[session_id]
        assignment, who = work.assignment, work.actor.actor_class.__name__.lower()
        if work.cancelled:
            _report(assignment, NoResult())
        elif work.restarts < RESTARTS:
            text = f"The {who} crashed, and is restarted: {crash.cause}"
            goal_id = assignment.ticket.goal_id
            self._assign(assignment, work.restarts + 1)
            self.services.bus.publish(Notice(text, True, goal_id=goal_id, session_id=session_id))
        else:
            reason = f"the {who} crashed {RESTARTS + 1} times: {crash.cause}"
            _report(assignment, Failed(reason, "resume to try again", unexpected=True))


def _report(assignment: Assignment, result: Result) -> None:
    tell_if_alive(assignment.session, Settled(assignment.ticket, result))
