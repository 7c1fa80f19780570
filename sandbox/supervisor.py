"""A sandbox's succession of workers: one is started when needed, and replaced when lost."""

import os
import threading
from collections.abc import Generator
from contextlib import contextmanager, suppress
from pathlib import Path

from . import bubblewrap, caches
from .cancel import Cancel
from .environment import environment, withheld
from .link import Link, WorkerLostError, code_paths
from .places import Places, home, survey
from .policy import Policy
from .protocol import (
    Abort,
    Answer,
    Failed,
    ListJobs,
    Order,
    Overlay,
    Setup,
    Stale,
    StopProcesses,
    Waited,
)
from .scratch import Scratch

FILE_SECONDS = 600.0  # to start, copying a workspace if need be, or to lay files over it
_PROMPT_SECONDS = 10.0
_DEVICES = ("null", "zero", "full", "random", "urandom", "tty", "ptmx", "pts", "shm")


class SandboxError(Exception):
    """The worker cannot start, the workspace has vanished, or the sandbox is closed."""


class Supervisor:
    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._host_env = dict(os.environ)
        self.withheld = withheld(self._host_env, policy)
        self._scratch = Scratch()
        temp = "/tmp" if policy.level == "bubblewrap" else str(self._scratch.path / "tmp")
        self._env = environment(self._host_env, policy, temp)
        self._places: Places | None = None
        self._turn = threading.Lock()  # held from an order to its answer
        self._state = threading.RLock()  # held while the link is replaced or closed
        self._link: Link | None = None
        self._is_ready = False
        self._is_closed = False
        self._use_overlay = True
        self._awaited: tuple[Path, ...] = ()
        self._overlays: list[Overlay] = []
        self.restarts = 0

    @property
    def places(self) -> Places:
        # Found once: a file that a command made to match a protect glob must stay removable.
        if self._places is None:
            self._places = survey(self._policy, self._env)
        return self._places

    def start(self) -> None:
        with self._state:
            self._require_usable()
            if self._link is None:
                self._launch()

    def ask(self, order: Order, seconds: float | None, cancel: Cancel) -> Answer:
        """Raises WorkerLostError if the worker dies with the order in hand."""
        with self._my_turn(cancel):
            try:
                answer = self._ready_link(cancel).ask(order, seconds, cancel)
                if isinstance(answer, Stale):
                    self._launch()
                    answer = self._ready_link(cancel).ask(order, seconds, cancel)
            except WorkerLostError:
                self._require_usable()
                raise
            if isinstance(answer, Stale):
                raise WorkerLostError("its read-only files keep being replaced")
            has_view = self._policy.level == "bubblewrap" and self._policy.access != "write"
            if has_view and isinstance(order, Overlay) and not isinstance(answer, Failed):
                self._overlays.append(order)
            return answer

    def stop_processes(self) -> None:
        while not self._turn.acquire(timeout=0.02):
            if link := self._link:
                link.send(Abort())
        try:
            self._ask_if_alive(StopProcesses())
        finally:
            self._turn.release()

    def jobs_running(self) -> tuple[int, ...]:
        with self._turn:
            answer = self._ask_if_alive(ListJobs())
        return answer.running if isinstance(answer, Waited) else ()

    def _ask_if_alive(self, order: Order) -> Answer | None:
        """A worker that is lost takes its processes with it, so none is started for this."""
        with suppress(WorkerLostError):
            if self._link and self._is_ready and not self._link.is_dead:
                return self._link.ask(order, _PROMPT_SECONDS, Cancel())
        return None

    def close(self) -> None:
        with self._state:
            self._is_closed = True
            if self._link:
                self._link.kill()  # which also wakes a thread that is waiting for an answer
        with self._turn, self._state:
            if self._link:
                # The folder goes first, while a keeper would still see to it after a crash.
                self._scratch.remove()
                self._link.dismiss()
                self._link = None

    @contextmanager
    def _my_turn(self, cancel: Cancel) -> Generator[None]:
        cancel.check()
        while not self._turn.acquire(timeout=0.02):
            cancel.check()
        try:
            yield
        finally:
            self._turn.release()

    def _require_usable(self) -> None:
        if self._is_closed:
            raise SandboxError("The sandbox is closed.")
        if not os.path.isdir(self._policy.workspace):
            raise SandboxError(f"The workspace {self._policy.workspace} no longer exists.")

    def _ready_link(self, cancel: Cancel) -> Link:
        self.start()
        assert self._link
        is_lost = self._link.has_hung_up() if self._is_ready else self._link.is_dead
        if is_lost or any(map(os.path.exists, self._awaited)):
            self._launch()
        if not self._is_ready:
            try:
                self._greet(cancel)
            except WorkerLostError:
                # Before 0.11, and on some file systems, bwrap has no overlay. Or a path that
                # was to be mounted has just gone.
                self._use_overlay = False
                self._launch()
                try:
                    self._greet(cancel)
                except WorkerLostError as error:
                    self._link.kill()
                    raise self._cannot_start(error) from None
            self._is_ready = True
            self._restore_view(self._link, cancel)
        return self._link

    def _greet(self, cancel: Cancel) -> None:
        assert self._link
        self._link.receive(FILE_SECONDS, cancel)

    def _restore_view(self, link: Link, cancel: Cancel) -> None:
        """A new worker has a new view, and no check may run there without the overlaid files."""
        for overlay in self._overlays:
            try:
                answer = link.ask(overlay, FILE_SECONDS, cancel)
                if isinstance(answer, Failed):
                    raise self._cannot_start(answer.text)
            except BaseException:
                link.kill()
                raise

    def _launch(self) -> None:
        with self._state:
            self._require_usable()
            old = self._link
            if old:
                old.kill()
                self.restarts += self._is_ready
            self._is_ready = False
            try:
                self._policy.outputs.mkdir(mode=0o700, parents=True, exist_ok=True)
                wrapper, setup = self._confinement()
                self._link = Link(wrapper, self._env, self._scratch.path)
                self._link.send(setup)
                if old:
                    old.dismiss()
                self._scratch.claim()
            except (OSError, ValueError) as error:
                raise self._cannot_start(error) from None

    def _confinement(self) -> tuple[tuple[str, ...], Setup]:
        policy, places, scratch = self._policy, self.places, self._scratch.path
        wrapper, landlock, vital = (), None, frozenset[str]()
        defaults = caches.settings(self._env, home(self._env), places.workspace, policy.level)
        env = defaults | self._env | {"PWD": str(places.workspace)}
        if policy.level == "bubblewrap":
            bwrap = bubblewrap.program(
                self._host_env.get("PATH", os.defpath), places.writable(policy)
            )
            if bwrap is None:
                raise self._cannot_start("bwrap is not on PATH; install bubblewrap")
            plan = bubblewrap.plan(
                bwrap, policy, places, env, scratch, code_paths(), overlay=self._use_overlay
            )
            if places.repository:  # a view of a subfolder is a file system of its own
                env["GIT_DISCOVERY_ACROSS_FILESYSTEM"] = "1"
            wrapper, vital, self._awaited = plan.command, plan.vital, plan.awaited
        elif not policy.allow_network:
            raise self._cannot_start("only bubblewrap can turn the network off")
        elif policy.level == "landlock":
            devices = (f"/dev/{name}" for name in _DEVICES)
            landlock = (*map(str, places.writable(policy)), str(scratch / "tmp"), *devices)
        return wrapper, Setup(str(places.workspace), env, scratch.name, landlock, vital)

    def _cannot_start(self, cause: object) -> SandboxError:
        return SandboxError(f"The {self._policy.level} sandbox cannot start: {cause}")
