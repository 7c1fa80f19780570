"""The packages in virtualenvs and node_modules, and how they have changed since approval."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from ....sandbox.cancel import Cancel
from ....storage.checkpoints.scope import VIRTUALENV_MARKS
from ....storage.git.command import printable
from ....storage.text import listed

_MOST_NAMES = 12
_MOST_LINES = 12


def environments(workspace: Path, tool_folders: Iterable[str]) -> list[str]:
    """Relative to the workspace, but for an active virtualenv that lies outside it."""
    found = [
        folder
        for folder in tool_folders
        if folder.rpartition("/")[2] == "node_modules" or is_virtualenv(workspace / folder)
    ]
    active = Path(os.environ.get("VIRTUAL_ENV") or workspace).resolve()
    return sorted(found) + ([] if active.is_relative_to(workspace) else [str(active)])


def is_virtualenv(folder: Path) -> bool:
    return any(os.path.exists(folder / mark) for mark in VIRTUALENV_MARKS)


def packages(environment: Path) -> dict[str, Path]:
    if environment.name == "node_modules":
        paths = [*environment.glob("[!.@]*"), *environment.glob("@*/*"), *environment.glob(".bin")]
        return {str(path.relative_to(environment)): path for path in paths}
    modules = {path.name: path for path in environment.glob("lib/python*/site-packages/*")}
    modules.pop("__pycache__", None)
    return modules | {f"bin/{path.name}": path for path in environment.glob("bin/*")}


def changes(
    workspace: Path,
    then: Mapping[str, Collection[str]],
    now: Iterable[str],
    since_ns: int,
    cancel: Cancel,
) -> tuple[str, ...]:
    lines: list[str] = []
    for name in sorted({*then, *now}):
        before, present = set(then.get(name, ())), packages(workspace / name)
        kept = before & present.keys()
        # An edited file is the likeliest cheat, so it comes first.
        edited = [
            each + file.removeprefix(str(present[each]))
            for each in kept
            if (file := next(_changed_files(present[each], since_ns, cancel), None))
        ]
        kinds = {"changed": edited, "added": present.keys() - before, "removed": before - kept}
        lines += (
            f"{name}: {how} {listed(sorted(names), _MOST_NAMES)}"
            for how, names in kinds.items()
            if names
        )
    more = len(lines) - _MOST_LINES
    return tuple(map(printable, lines[:_MOST_LINES] + [f"and {more} more"] * (more > 0)))


def _changed_files(path: Path, since_ns: int, cancel: Cancel) -> Iterator[str]:
    if path.is_symlink() and path.is_dir() and "node_modules" not in path.resolve().parts:
        return  # a link to the project's own code, which the diff shows
    if not path.is_dir() and _is_newer(str(path), since_ns):
        yield str(path)
    for folder, folders, names in os.walk(path):
        cancel.check()
        folders[:] = sorted(set(folders) - {"__pycache__", ".cache"})
        files = (f"{folder}/{name}" for name in sorted(names))
        yield from (file for file in files if _is_newer(file, since_ns))


def _is_newer(file: str, since_ns: int) -> bool:
    with suppress(OSError):
        status = os.lstat(file)
        # No program can set the ctime back, but it also moves when another project links the file.
        return (status.st_ctime_ns if status.st_nlink == 1 else status.st_mtime_ns) > since_ns
    return False
