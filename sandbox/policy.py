"""What one sandbox may see and change."""

from pathlib import Path
from typing import Literal

from msgspec import Struct

Level = Literal["bubblewrap", "landlock", "process"]


class Policy(Struct, frozen=True, kw_only=True):
    level: Level
    workspace: Path
    outputs: Path  # long output is kept here, where tools can read it
    # `throwaway`: under bubblewrap, writes land in a view that is dropped and `.pi/` is hidden.
    # The other levels have no such view, and write in place.
    # `read`: as `throwaway` under bubblewrap; Landlock refuses writes; `process` cannot enforce it.
    access: Literal["write", "throwaway", "read"] = "write"
    allow_network: bool = True
    writable_paths: tuple[Path, ...] = ()
    pass_env: tuple[str, ...] = ()
    protect: tuple[str, ...] = ()  # globs, relative to the workspace
    hidden: tuple[Path, ...] = ()  # pigoal's own state and settings
    read_only: tuple[Path, ...] = ()  # visible even below a hidden folder, and never writable
    env: dict[str, str] = {}
