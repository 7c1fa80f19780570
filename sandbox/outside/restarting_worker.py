"""A sandbox's worker, which is started when needed, and replaced when lost."""

import os
import threading
from collections.abc import Callable, Generator
from contextlib import contextmanager, suppress
from pathlib import Path

from msgspec.structs import replace

from .. import caches
from ..backends.interface import CannotConfineError, Confinement, WorkerStart
from ..cancel import Cancel
from ..levels import BACKENDS, host_limiting_levels, offline_levels
from ..places import SandboxPlaces, find_places, home
from ..policy import Policy
from ..protocol import (
    Abort,
    CheckIdle,
    IdleChecked,
    ListJobs,
    MountLost,
    OrderFailed,
    Overlay,
    StopProcesses,
    Waited,
    WorkerAnswer,
    WorkerOrder,
    WorkerSetup,
)
from .connection import WorkerConnection, WorkerLostError, code_paths
from .environment import environment, with_proxy, withheld
from .network import LimitedNetwork
from .scratch import Scratch
from .toolchains import with_toolchain_settings

FILE_SECONDS = 600.0  # to start, copying a workspace if need be, or to lay files over it
_PROMPT_SECONDS = 10.0
_LOCK_POLL_SECONDS = 0.02


class SandboxError(Exception):
    """The worker cannot start, the workspace has vanished, or the sandbox is closed."""


class RestartingWorker:
    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._backend = BACKENDS[policy.level]
        self._capabilities = self._backend.CAPABILITIES
        self._has_view = self._capabilities.throwaway_view and policy.access != "write"
        self._host_env = dict(os.environ)
        self.withheld = withheld(self._host_env, policy)
        self._scratch = Scratch()
        self._temp = Path("/tmp") if self._capabilities.private_tmp else self._scratch.temp
        self._env = environment(self._host_env, policy, str(self._temp))
        self.network = LimitedNetwork(policy, self._capabilities, self._host_env)
        self._places: SandboxPlaces | None = None
        self._order_lock = threading.Lock()  # held from an order to its answer
        self._connection_lock = threading.RLock()  # held while it is replaced or closed
        self._connection: WorkerConnection | None = None
        self._is_ready = False
        self._is_closed = False
        self._is_fallback = policy.copies_view
        self._awaited: tuple[Path, ...] = ()
        self._is_outdated: Callable[[], bool] = lambda: False
        self._overlays: list[Overlay] = []
        self.restarts = 0

    @property
    def places(self) -> SandboxPlaces:
        # Found once: a file that a command made to match a protect glob must stay removable.
        if self._places is None:
            found = find_places(self._policy, self._capabilities, self._env)
            self._places = replace(found, temp=self._temp)
        return self._places

    @property
    def has_overlay(self) -> bool:
        return self._has_view and not self._is_fallback

    def start(self) -> None:
        with self._connection_lock:
            self._require_usable()
            if self._connection is None:
                self._launch()

    def ask(self, order: WorkerOrder, seconds: float | None, cancel: Cancel) -> WorkerAnswer:
        """Raises WorkerLostError if the worker dies with the order in hand."""
        with self._one_order(cancel):
            try:
                answer = self._ready_connection(cancel).ask(order, seconds, cancel)
                if isinstance(answer, MountLost):
                    self._launch()
                    answer = self._ready_connection(cancel).ask(order, seconds, cancel)
            except WorkerLostError:
                self._require_usable()
                raise
            if isinstance(answer, MountLost):
                raise WorkerLostError("its read-only files keep being replaced")
            failed = isinstance(answer, OrderFailed)
            if self._has_view and isinstance(order, Overlay) and not failed:
                self._overlays.append(order)
            return answer

    def stop_processes(self) -> None:
        while not self._order_lock.acquire(timeout=_LOCK_POLL_SECONDS):
            if connection := self._connection:
                connection.send(Abort())
        try:
            self._ask_if_alive(StopProcesses())
        finally:
            self._order_lock.release()

    def jobs_running(self) -> tuple[int, ...]:
        with self._order_lock:
            answer = self._ask_if_alive(ListJobs())
        return answer.running if isinstance(answer, Waited) else ()

    def _ask_if_alive(self, order: WorkerOrder) -> WorkerAnswer | None:
        """A worker that is lost takes its processes with it, so none is started for this."""
        with suppress(WorkerLostError):
            if self._connection and self._is_ready and not self._connection.is_dead:
                return self._connection.ask(order, _PROMPT_SECONDS, Cancel())
        return None

    def close(self) -> None:
        with self._connection_lock:
            self._is_closed = True
            if self._connection:
                self._connection.kill()  # which also wakes a thread that is waiting for an answer
        with self._order_lock, self._connection_lock:
            self.network.close()
            if self._connection:
                # The folder goes first, while a reaper would still remove it after a crash.
                self._scratch.remove()
                self._connection.release()
                self._connection = None

    @contextmanager
    def _one_order(self, cancel: Cancel) -> Generator[None]:
        cancel.check()
        while not self._order_lock.acquire(timeout=_LOCK_POLL_SECONDS):
            cancel.check()
        try:
            yield
        finally:
            self._order_lock.release()

    def _require_usable(self) -> None:
        if self._is_closed:
            raise SandboxError("The sandbox is closed.")
        if not os.path.isdir(self._policy.workspace):
            raise SandboxError(f"The workspace {self._policy.workspace} no longer exists.")

    def _ready_connection(self, cancel: Cancel) -> WorkerConnection:
        self.start()
        assert self._connection
        is_lost = (
            self._connection.has_disconnected() if self._is_ready else self._connection.is_dead
        )
        if is_lost or any(map(os.path.exists, self._awaited)):
            self._launch()
        elif self._needs_refresh():
            self._is_ready = False  # nothing is lost, so this counts as no restart
            self._launch()
        if not self._is_ready:
            try:
                self._await_ready(cancel)
            except WorkerLostError:
                # The machine may lack something that the backend used, or a path has just gone.
                self._is_fallback = True
                self._launch()
                try:
                    self._await_ready(cancel)
                except WorkerLostError as error:
                    self._connection.kill()
                    raise self._cannot_start(error) from None
            self.network.serve(self._connection.take_listeners())
            self._is_ready = True
            self._restore_view(self._connection, cancel)
        return self._connection

    def _needs_refresh(self) -> bool:
        """Whether a new worker would see more, and cost no job and no change made in a view."""
        if self._has_view or not self._is_outdated():
            return False
        return not self._is_ready or self._ask_if_alive(CheckIdle()) == IdleChecked(is_idle=True)

    def _await_ready(self, cancel: Cancel) -> None:
        assert self._connection
        self._connection.receive(FILE_SECONDS, cancel)

    def _restore_view(self, connection: WorkerConnection, cancel: Cancel) -> None:
        """A new worker has a new view, and no check may run there without the overlaid files."""
        for overlay in self._overlays:
            try:
                answer = connection.ask(overlay, FILE_SECONDS, cancel)
                if isinstance(answer, OrderFailed):
                    raise self._cannot_start(answer.text)
            except BaseException:
                connection.kill()
                raise

    def _launch(self) -> None:
        with self._connection_lock:
            self._require_usable()
            old = self._connection
            if old:
                old.kill()
                self.restarts += self._is_ready
            self._is_ready = False
            try:
                self._policy.outputs.mkdir(mode=0o700, parents=True, exist_ok=True)
                confinement = self._confinement()
                self._awaited, self._is_outdated = confinement.awaited, confinement.is_outdated
                self._connection = WorkerConnection(confinement.command, self._env, self._scratch)
                self._connection.send(self._setup(confinement))
                if old:
                    old.release()
                self._scratch.hold()
            except (CannotConfineError, OSError, ValueError) as error:
                raise self._cannot_start(error) from None

    def _confinement(self) -> Confinement:
        policy, places, scratch = self._policy, self.places, self._scratch
        if not policy.allow_network and not self._capabilities.switches_network_off:
            raise CannotConfineError(f"only {offline_levels()} can turn the network off")
        if policy.uses_proxy and not self._capabilities.limits_hosts:
            raise CannotConfineError(f"only {host_limiting_levels()} can enforce allow_hosts")
        env = self._env | {"PWD": str(places.workspace)}
        if open_ports := self.network.open():
            env = with_proxy(env, open_ports[0])
        if self._capabilities.confines_writes:
            env = caches.settings(env, home(env), places.workspace) | env
            env = with_toolchain_settings(env, self._temp, scratch.path.name)
        start = WorkerStart(
            places=places,
            env=env,
            search_path=self._host_env.get("PATH", os.defpath),
            code=code_paths(),
            scratch=scratch.path,
            temp=scratch.temp,
            empty_file=scratch.empty_file,
            is_fallback=self._is_fallback,
            open_ports=open_ports,
        )
        return self._backend.wrap(policy, start)

    def _setup(self, confinement: Confinement) -> WorkerSetup:
        return WorkerSetup(
            workspace=str(self.places.workspace),
            env=confinement.env,
            mark=self._scratch.path.name,
            restrict=confinement.restrict,
            required_mounts=confinement.required_mounts,
            forwarded_ports=self.network.forwarded_ports,
            limits=self._policy.limits,
        )

    def _cannot_start(self, cause: object) -> SandboxError:
        return SandboxError(f"The {self._policy.level} sandbox cannot start: {cause}")
