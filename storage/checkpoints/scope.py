"""Which files belong in a checkpoint."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import Path

from msgspec import Struct

from ..cancellation import Cancellation

# Installed packages and caches: large, rebuilt by tools, and full of other people's tests.
# pytest enters none of these, so none is a place to hide a hook.
_TOOL_FOLDERS = frozenset({
    "__pycache__", "node_modules", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis",
    ".tox", ".nox", ".eggs", ".pixi", ".cache", ".npm", ".pnpm-store", ".next", ".nuxt", ".turbo",
    ".parcel-cache", ".direnv", ".gradle", ".terraform",
})  # fmt: skip
VIRTUALENV_MARKS = ("pyvenv.cfg", "conda-meta")


def _nothing(_path: str) -> bool:
    return False


class Scope(Struct, frozen=True):
    """What to add to the files that git would show, and what to take away."""

    named: Callable[[str], bool] = _nothing  # kept though ignored, but not in a tool's folder
    always: Sequence[str] = ()  # kept wherever they are
    exclude: Sequence[Path] = ()
    own_output: Sequence[Path] = ()  # excluded from now on, also for other processes


def below(path: str, folders: Collection[str]) -> bool:
    """Whether the path is one of these, or lies in one."""
    while path:
        if path in folders:
            return True
        path = path.rpartition("/")[0]
    return False


class SearchResult(Struct):
    files: list[str] = []
    ignored: list[str] = []  # files and whole folders
    tool_folders: list[str] = []


class Search:
    """Sorts paths that are in no checkpoint yet. git's own walk stops at a nested repository."""

    def __init__(
        self,
        workspace: Path,
        *,
        excluded: Collection[str],
        ignored_among: Callable[[list[str]], set[str]],
        wanted: Callable[[str], bool],
        cancel: Cancellation,
    ) -> None:
        self._root = f"{workspace}/"
        self._excluded = excluded
        self._ignored_among = ignored_among
        self._wanted = wanted  # though ignored
        self._cancel = cancel
        self._found = SearchResult()

    def run(self, paths: Iterable[str]) -> SearchResult:
        """Search from these paths, of which the folders end in a slash."""
        level = list(self._outside_tool_folders(paths))
        while level:
            ignored = self._ignored_among([path.rstrip("/") for path in level])
            deeper: list[str] = []
            for path in level:
                if path.rstrip("/") in ignored:
                    self._found.ignored.append(path.rstrip("/"))
                    self._take_wanted(path)
                elif path.endswith("/"):
                    deeper += self._children(path)
                else:
                    self._found.files.append(path)
            level = deeper
        return self._found

    def _outside_tool_folders(self, paths: Iterable[str]) -> Iterator[str]:
        for path in paths:
            if below(path.rstrip("/"), self._excluded):
                continue
            if _TOOL_FOLDERS.isdisjoint(path.split("/")[:-1]):
                yield path
            else:
                self._found.tool_folders.append(path.rstrip("/"))

    def _take_wanted(self, path: str) -> None:
        pending = [path]
        while pending:
            path = pending.pop()
            if path.endswith("/"):
                pending += self._children(path)
            elif self._wanted(path):
                self._found.files.append(path)

    def _children(self, folder: str) -> list[str]:
        self._cancel.check()
        try:
            with os.scandir(self._root + folder) as listing:
                names = {each.name: each.is_dir(follow_symlinks=False) for each in listing}
        except OSError:  # unreadable, or gone
            return []
        cargo = folder.split("/")[-2] == "target" and "CACHEDIR.TAG" in names
        cargo = cargo and os.path.exists(f"{self._root}{folder}../Cargo.toml")
        if cargo or any(mark in names for mark in VIRTUALENV_MARKS):
            self._found.tool_folders.append(folder.rstrip("/"))
            # A mark is easily planted, so it does not hide the code beside it.
            code = (folder + name for name in names if name.endswith((".py", ".pyc")))
            self._found.files += filter(self._wanted, code)
            return []
        return list(
            self._outside_tool_folders(
                folder + name + ("/" if is_folder else "")
                for name, is_folder in names.items()
                if name != ".git"
            )
        )
