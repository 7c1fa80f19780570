"""Wiring: the actors of one runtime, started in order and stopped in reverse."""

import threading
from concurrent.futures import wait
from contextlib import ExitStack
from typing import Any

from pykka import ActorDeadError, ActorRef

from ..storage.errors import UsageError
from .actor import Surroundings, Threads, tell_if_alive
from .bus import Bus
from .clock import Clock
from .commands import Shutdown
from .crew import Crew
from .ledger import History, Ledger
from .messages import ASK_TIMEOUT, Message, Tick
from .places import Places
from .pool import Pool

_TICK = 0.2  # how soon a run notices its inbox, its file and its deadlines
_PATIENCE = 30.0


class Engine:
    def __init__(self, places: Places, bus: Bus, clock: Clock) -> None:
        self._threads = Threads()
        around = Surroundings(
            places.workspace, places.goals_dir, places.state, clock, self._threads, bus.publish
        )
        self._ledger: ActorRef[Any] = Ledger.start(around)
        self._crew: ActorRef[Any] = Crew.start(around, lambda: self._pool)
        self._pool: ActorRef[Any] = Pool.start(around, self._ledger, self._crew.tell, bus.notify)
        self._stopped = threading.Event()
        self._threads.start("ticker", self._tick)

    def ask(self, message: Message) -> Any:
        actor = self._ledger if isinstance(message, History) else self._pool
        try:
            return actor.ask(message, timeout=ASK_TIMEOUT)
        except ActorDeadError:
            raise UsageError("this runtime is closed: start another") from None

    def stop(self) -> None:
        with ExitStack() as stack:
            stack.callback(self._threads.join, _PATIENCE)
            for actor in (self._ledger, self._pool, self._crew):
                stack.callback(actor.stop, timeout=ASK_TIMEOUT)
            stack.callback(self._stopped.set)
            wait(self.ask(Shutdown()), _PATIENCE)

    def _tick(self) -> None:
        while not self._stopped.wait(_TICK):
            tell_if_alive(self._pool, Tick())
