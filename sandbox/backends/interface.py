"""What a level of isolation provides. Each backend is a module with the members of `Backend`."""

from collections.abc import Callable
from pathlib import Path
from typing import Protocol

from msgspec import Struct

from ..places import SandboxPlaces
from ..policy import Capabilities, Policy


class WorkerStart(Struct, frozen=True, kw_only=True):
    """What is known about the worker that is to be started."""

    places: SandboxPlaces
    env: dict[str, str]  # for commands
    search_path: str  # the runtime's own PATH, which a policy cannot change
    code: tuple[Path, ...]  # what the worker imports
    scratch: Path  # the sandbox's own folder, which will hold the next two
    temp: Path
    empty_file: Path
    is_fallback: bool  # an earlier start failed, so do without whatever this machine may lack
    # If the policy uses the proxy, the ports of localhost that lead out. The proxy's comes first.
    open_ports: tuple[int, ...] = ()


class Confinement(Struct, frozen=True, kw_only=True):
    """How to start a worker so that a policy holds."""

    env: dict[str, str]  # for commands
    command: tuple[str, ...] = ()  # the worker's own command follows it
    # The worker calls this before it serves. It is pickled, so its function belongs in `worker/`.
    restrict: Callable[[], None] | None = None
    required_mounts: frozenset[str] = frozenset()  # the worker is replaced when it loses one
    awaited: tuple[Path, ...] = ()  # missing now; the worker is replaced once one exists
    # Whether a new worker would see files that this one does not. An idle one is then replaced.
    is_outdated: Callable[[], bool] = lambda: False


class CannotConfineError(Exception):
    """The level cannot start a worker, for the reason given."""


class Backend(Protocol):
    CAPABILITIES: Capabilities

    def probe(self) -> str | None:
        """None if the level works on this machine, else the cause and the cure."""
        ...

    def wrap(self, policy: Policy, start: WorkerStart) -> Confinement:
        """May raise CannotConfineError."""
        ...

    def explain_refusal(self, line: str, places: SandboxPlaces) -> str | None:
        """A note for the model, if this line of output names a write that the level refused."""
        ...

    def shows_refusal(self, output: str) -> bool:
        """Whether a failed command's output shows a refused write, though it names no path."""
        ...


def needs_linux(level: str) -> str:
    return f"{level} needs Linux; use --sandbox auto"
