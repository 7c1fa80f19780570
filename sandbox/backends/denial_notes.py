"""For the backends: the paths that an error message names, and the note on a refused one."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from ..places import SandboxPlaces, real, within

REFUSED_MOVE = re.compile(r"cross-device link|\bEXDEV\b", re.IGNORECASE)
_PATH = re.compile(
    r"""['"`\u2018]([^'"`\u2018\u2019]+)['"`\u2019]"""  # in quotes
    r"""|(?:^|: )([^:'"`\u2018]+): """  # the subject of an error
    r"""(?=[Rr]ead-only|[Pp]ermission denied|[Oo]peration not permitted|Device or)"""
    r"""|(?<![^\s(=])([^\s:'"`()]*/[^\s:'"`(),]+)"""  # any word with a slash
)
_OWN_NAME = re.compile(r"^\S*/bin/\S+: (?=.*: )|^\S+: (line )?\d+: ")  # a program's or a script's
_HOOKS = " Leave out any step that installs git hooks, such as `pre-commit install`."


def paths_in(line: str, workspace: Path) -> Iterator[Path]:
    for match in _PATH.finditer(_OWN_NAME.sub("", line).replace("\0", "")):
        name = match[1] or match[2] or match[3]
        if not match[2] or " " not in name or os.path.lexists(workspace / name):
            yield real(workspace / name)
        else:  # words, and then the path
            yield real(workspace / name[name.find(" /") + 1 or name.rfind(" ") + 1 :])


def protected(line: str, places: SandboxPlaces, *, is_move: bool) -> str | None:
    """A move is refused for a folder above a guarded path too."""
    paths = list(paths_in(line, places.workspace))
    if places.repository and ".git/" in line:  # git names its files from the repository's top
        paths[:0] = paths_in(line, places.repository.top)
    for path in paths:
        holds_guarded = is_move and any(p.is_relative_to(path) for p in places.guarded)
        if within(path, places.guarded) or (holds_guarded and path != places.workspace):
            name = path.relative_to(places.workspace) if within(path, [places.workspace]) else path
            is_hook = "hooks" in path.parts[-2:] and ".git" in path.parts
            return f"{name} is protected: the sandbox lets no command change it." + _HOOKS * is_hook
    return None


def writable_outside(path: Path) -> bool:
    """Whether the user could write it without a sandbox."""
    return os.access(next(p for p in (path, *path.parents) if os.path.exists(p)), os.W_OK)


def refused_outside(path: Path) -> str:
    if not writable_outside(path):
        return f"This user cannot write to {path}, even outside the sandbox."
    note = f"The sandbox refused a write to {path}. The setting writable_paths allows it."
    # A missing path in that setting is made as a folder.
    return note if os.path.exists(path) else f"{note} For a new file, it must name {path.parent}."
