"""The folders, the clock, the threads and the event bus of one Runtime."""

import os
from pathlib import Path

from msgspec import Struct

from ...storage.records import PROJECT_FOLDER
from ...storage.settings.definitions import Settings
from ...storage.state.folders import StateFolder
from .bus import Bus
from .clock import Clock
from .threads import Threads


class Services(Struct, frozen=True):
    workspace: Path
    goals_dir: Path
    state: StateFolder
    clock: Clock
    threads: Threads
    bus: Bus

    @property
    def is_in_repository(self) -> bool:
        """Told without running git, which `status` never does."""
        folders = (self.workspace, *self.workspace.parents)
        return any(os.path.exists(folder / ".git") for folder in folders)


def services_for(workspace: Path, settings: Settings) -> Services:
    """Starts no thread, and creates no folder."""
    goals_dir = (settings.goals_dir or workspace / PROJECT_FOLDER / "goals").resolve()
    state = StateFolder(_state_root(settings).resolve(), workspace)
    return Services(workspace, goals_dir, state, Clock(), Threads(), Bus(state))


def _state_root(settings: Settings) -> Path:
    if settings.state_dir:
        return settings.state_dir
    if os.path.isabs(home := os.environ.get("XDG_STATE_HOME", "")):
        return Path(home, "pigoal")
    import platformdirs

    return platformdirs.user_state_path("pigoal")
