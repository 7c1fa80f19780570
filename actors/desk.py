"""All that a piece of work can reach of the runtime around it."""

from collections.abc import Callable
from concurrent.futures import Future
from threading import Event as Signal
from typing import Any, TypeVar

from msgspec.structs import replace
from pykka import ActorRef

from ..sandbox.cancel import Cancel
from .clock import Clock
from .events import Event
from .messages import ASK_TIMEOUT, Assignment, FromWork, Petition
from .rules.settle import Halt

T = TypeVar("T")


class HaltError(Exception):
    """Ends a piece of work early, with this as its result."""

    def __init__(self, halt: Halt) -> None:
        super().__init__(halt)
        self.halt = halt


class Desk:
    def __init__(
        self,
        assignment: Assignment,
        pool: ActorRef[Any],
        publish: Callable[[Event], None],
        clock: Clock,
    ) -> None:
        self.ticket = assignment.ticket
        self.rig = assignment.rig
        self.subject = assignment.subject
        self.cancel = Cancel()
        self.clock = clock
        self._pool = pool
        self._publish = publish

    def ask(self, petition: Petition) -> Any:
        """Raises `CancelledError` once the user has overtaken this work."""
        return self._pool.ask(FromWork(self.ticket, petition), timeout=ASK_TIMEOUT)

    def emit(self, event: Event) -> None:
        ticket = self.ticket
        self._publish(replace(event, goal_id=ticket.goal_id, session_id=ticket.session_id))

    def wait_for(self, future: Future[T], timeout: float | None = None) -> T:
        settled = Signal()
        future.add_done_callback(lambda _: settled.set())
        with self.cancel.waking(settled.set):
            settled.wait(timeout)
        self.cancel.check()
        return future.result(timeout=0)
