"""Starting work, showing it until it ends, and stopping it on a signal."""

import gc
import os
import signal
import sys
import threading
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue
from typing import Any, Generic, TypeVar

import typer

from ...actors import Outcome, Pending, Runtime
from ...actors.events import Event, PhaseChanged, TurnStarted
from ..console.signals import on_stop_signal
from ..console.streams import point_at_nothing, reader_has_gone
from ..exits import INTERRUPTED, exit_code
from ..options import warn
from ..views.progress import FRAME_SECONDS, RunProgress
from ..views.screens import JsonScreen, PlainScreen, Screen
from ..views.transcript import render

_START_PATIENCE = 0.3
_READER_PATIENCE = 3

T = TypeVar("T")
P_co = TypeVar("P_co", bound=Pending[Any], covariant=True)


def drain(events: SimpleQueue[Event | None], screen: Screen, hear: Callable[[Event], None]) -> None:
    """Hear each event up to a None, and keep the screen fresh while there are none."""
    while True:
        with suppress(Empty):
            event = events.get(timeout=FRAME_SECONDS)
            if event is None:
                return
            hear(event)
        screen.tick()


def screen_events(watched: Iterable[Event], screen: Screen, hear: Callable[[Event], None]) -> None:
    """Hear the events of another process, until they end or nobody reads the output."""
    events = SimpleQueue[Event | None]()

    def read() -> None:
        try:
            for event in watched:
                events.put(event)
        finally:
            events.put(None)

    def hear_while_read(event: Event) -> None:
        hear(event)
        if reader_has_gone():
            raise typer.Exit(INTERRUPTED)

    threading.Thread(target=read, name="pigoal-watch", daemon=True).start()
    drain(events, screen, hear_while_read)


@contextmanager
def _keeping_all_that_loads() -> Generator[None]:
    """A model's library leaves next to no garbage, and looking for it would delay the start."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


class FollowedWork(Generic[P_co]):
    """Work that `start` has begun. The runtime closes when it ends, or on a signal.

    The main thread only draws, so a slow reader loses no event and holds up no work.
    """

    def __init__(self, runtime: Runtime, start: Callable[[], P_co]) -> None:
        self.interrupted = False
        self._runtime = runtime
        self._events = SimpleQueue[Event | None]()
        self._endings = SimpleQueue[None]()  # unlike an Event, safe in a signal handler
        self._begun = threading.Event()
        self._closed = Future[None]()
        runtime.subscribe(self._events.put)
        threading.Thread(target=self._close, name="pigoal-close", daemon=True).start()
        signal.signal(signal.SIGALRM, lambda _number, _frame: point_at_nothing(1, 2))
        on_stop_signal(self._interrupt)
        try:
            with _keeping_all_that_loads():
                self.pending = start()
        except Exception:
            self._begun.set()
            self._end()
            if self.interrupted:
                raise KeyboardInterrupt from None
            raise
        self._begun.set()
        threading.Thread(target=self._await_result, name="pigoal-result", daemon=True).start()
        warn(runtime)

    def result(
        self: "FollowedWork[Pending[T]]",
        screen: Screen,
        hear: Callable[[Event], None] | None = None,
    ) -> T:
        """`hear` takes the events in the screen's place."""
        try:
            drain(self._events, screen, hear or screen.take)
        finally:
            self._end()
        return self.pending.get(timeout=0)

    def goes_on_to_work(self, screen: Screen, hear: Callable[[Event], None]) -> bool:
        """Hear the events before a model is first asked. False if the run ends before that."""
        while True:
            with suppress(Empty):
                event = self._events.get(timeout=FRAME_SECONDS)
                if event is None:
                    self._events.put(None)  # for `result`
                    return False
                if _is_past_the_baseline(event):
                    return True
                if not isinstance(event, Outcome):
                    hear(event)
            screen.tick()

    def _interrupt(self) -> None:
        self.interrupted = True
        self._endings.put(None)

    def _await_result(self) -> None:
        with suppress(Exception):  # `result` raises it
            self.pending.get()
        self._endings.put(None)

    def _end(self) -> None:
        self._endings.put(None)
        self._closed.result()

    def _close(self) -> None:
        self._endings.get()
        try:
            self._runtime.close()
        except Exception as error:
            self._closed.set_exception(error)
        else:
            self._closed.set_result(None)
        self._events.put(None)
        if not self._begun.wait(_START_PATIENCE):
            os._exit(INTERRUPTED)  # in a slow import or at a question, with nothing begun
        while not self.interrupted:
            self._endings.get()
        signal.alarm(_READER_PATIENCE)  # a reader that has stalled must not keep us alive


def show_goal(run: FollowedWork[Pending[Outcome]], screen: Screen) -> int:
    def all_but_the_outcome(event: Event) -> None:  # which comes last, even after a late notice
        if not isinstance(event, Outcome):
            screen.take(event)

    outcome = run.result(screen, all_but_the_outcome)
    screen.take(outcome)
    return exit_code(outcome, interrupted=run.interrupted)


def screen_for(*, as_json: bool) -> Screen:
    if as_json:
        return JsonScreen()
    if not sys.stdout.isatty():
        return PlainScreen(sys.stdout)
    from ..views.live import LiveScreen

    return LiveScreen(RunProgress(), render)


def _is_past_the_baseline(event: Event) -> bool:
    """The baseline can wait too, for another goal's measure, but never until a set time."""
    if isinstance(event, PhaseChanged):
        return event.phase == "verifying" or event.until is not None
    return isinstance(event, TurnStarted)
