"""What every actor here has in common."""

import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import Struct
from pykka import ActorDeadError, ActorRef, ThreadingActor

from ..storage.state import StateFolder
from .clock import Clock
from .events import Event


class Threads:
    """The threads of one runtime, so that closing it can wait for each."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._threads: list[threading.Thread] = []

    def adopt(self, thread: threading.Thread) -> None:
        with self._lock:
            self._threads = [*filter(threading.Thread.is_alive, self._threads), thread]

    def start(self, name: str, target: Callable[[], object]) -> threading.Thread:
        thread = threading.Thread(target=target, name=f"pigoal-{name}", daemon=True)
        thread.start()
        self.adopt(thread)
        return thread

    def join(self, patience: float) -> None:
        for thread in self._threads:
            if thread is not threading.current_thread():
                thread.join(patience)


class Surroundings(Struct, frozen=True):
    workspace: Path
    goals_dir: Path
    state: StateFolder
    clock: Clock
    threads: Threads
    publish: Callable[[Event], None]


class Actor(ThreadingActor):
    use_daemon_thread = True  # a live actor would otherwise hang the interpreter's exit

    def __init__(self, around: Surroundings) -> None:
        super().__init__()
        self.around = around

    def on_start(self) -> None:
        self.around.threads.adopt(threading.current_thread())


def tell_if_alive(actor: ActorRef[Any], message: object) -> None:
    with suppress(ActorDeadError):
        actor.tell(message)
