"""Turning the workspace into a tree. The store's index remembers what need not be read again."""

import os
import stat
import time
from collections.abc import Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from ..cancellation import Cancellation
from ..disk import versioned
from ..git.command import GitError, joined, split
from ..git.objects import FILE, UNSTORED, TreeEntry, blob_id, index_info
from ..git.repository import Repository
from ..records import PROJECT_FOLDER
from .scope import Scope, Search, SearchResult, below
from .trees import Trees

LARGEST_FILE = 50 * 2**20
_ATTEMPTS = 4
_PACK_FROM = 500  # files
_RECENT_NS = 2 * 10**9


class _Watched(Struct, frozen=True):
    """A file whose next change git could miss: it is unstored, or changed a moment ago.

    git compares times in whole seconds.
    """

    stamp: str
    unstored_id: str | None = None


class SnapshotState(Struct, frozen=True):
    levels_up: int | None  # to the top of the user's repository, if there is one
    ignored_at_first: frozenset[str] = frozenset()  # stay out, whatever the rules become
    ignored_ever: frozenset[str] = frozenset()  # no restore deletes these, unless they are named
    spared: frozenset[str] = frozenset()  # named too late to be in the early checkpoints
    watched: dict[str, _Watched] = {}
    own_output: frozenset[str] = frozenset()  # files that a run has printed to


class Snapshots:
    """The caller holds the store's lock."""

    def __init__(self, trees: Trees, workspace: Path, scope: Scope) -> None:
        self._trees = trees
        self._workspace = workspace
        self._scope = scope
        self._file = trees.store / "memory.json"
        self._own_output = self._inside(scope.own_output)

    @cached_property
    def _excluded(self) -> set[str]:
        return {PROJECT_FOLDER, *self._inside((self._trees.store, *self._scope.exclude))}

    def _inside(self, paths: Iterable[Path]) -> set[str]:
        inside = (path for path in map(Path.resolve, paths) if path.is_relative_to(self._workspace))
        return {str(path.relative_to(self._workspace)) for path in inside}

    def excluded(self, state: SnapshotState) -> set[str]:
        """No part of the work. One that an earlier snapshot recorded stays as it was then."""
        return self._excluded | self._own_output | state.own_output

    def state(self) -> SnapshotState:
        return versioned.load(self._file, SnapshotState) or SnapshotState(None)

    def spare(self, paths: Collection[str]) -> None:
        state = self.state()
        versioned.save(self._file, replace(state, spared=state.spared.union(paths)))

    def take(self, cancel: Cancellation, also: Collection[str] = ()) -> str:
        """The present tree, with the files in `also` even if they are ignored."""
        known = versioned.load(self._file, SnapshotState)
        for _ in range(_ATTEMPTS - 1):
            with suppress(GitError):  # git gives up when a file shrinks or vanishes under it
                return self._take(known, also, cancel)
        return self._take(known, also, cancel)

    def _take(
        self, known: SnapshotState | None, also: Collection[str], cancel: Cancellation
    ) -> str:
        (self._trees.store / "index.lock").unlink(missing_ok=True)
        state = known or self._begin()
        with ThreadPoolExecutor(1) as pool:
            listing = pool.submit(self._git, cancel, "ls-files", "-z", "--others", "--directory")
            changed, gone = self._changed(cancel)
            untracked = split(listing.result())
        changed |= {path for path in state.watched if path not in gone}
        now_folders = [path for path in changed | gone if self._is_folder(path)]
        untracked += [f"{path}/" for path in now_folders]
        found = self._search(untracked, state, known is None, cancel)
        unrecorded = [path for path in self._scope.always if self._is_file(path)]
        changed |= {*found.files, *unrecorded, *filter(self._is_file, also)}
        excluded = self.excluded(state)
        changed, gone = ({p for p in paths if not below(p, excluded)} for paths in (changed, gone))
        watched = self._record(changed, gone - changed, state.watched, cancel)
        tree = self._git(cancel, "write-tree").decode().strip()
        ignored = state.ignored_ever.union(found.ignored)
        first = state.ignored_at_first if known else ignored
        latest = replace(state, ignored_at_first=first, ignored_ever=ignored, watched=watched)
        latest = replace(latest, own_output=state.own_output | self._own_output)
        if latest != known:
            versioned.save(self._file, latest)
        return tree

    def _begin(self) -> SnapshotState:
        # A first snapshot that was broken off has recorded ignored files but not remembered them.
        (self._trees.store / "index").unlink(missing_ok=True)
        repository = Repository.around(self._workspace)
        if repository is None or repository.ignores_folder():
            return SnapshotState(None)
        # A copy, so that later edits to these rules hide nothing and expose nothing.
        (self._trees.store / "info/exclude").write_bytes(repository.private_ignores())
        return SnapshotState(len(self._workspace.parts) - len(repository.top.parts))

    def _changed(self, cancel: Cancellation) -> tuple[set[str], set[str]]:
        """Recorded files that may have changed, and those that are gone."""
        command = ("diff-files", "-z", "--name-status", "--ignore-submodules=dirty")
        answer = self._trees.git(*command, cwd=self._workspace, cancel=cancel)
        fields = split(answer.stdout)
        changed = set(fields[1::2])
        gone = {path for how, path in zip(fields[::2], fields[1::2], strict=True) if how == "D"}
        if answer.stderr:  # it only grumbles about files in a folder that it cannot enter
            changed.update(split(self._git(cancel, "ls-files", "-z", "--deleted")))
        return changed - gone, gone

    def _search(
        self, paths: list[str], state: SnapshotState, first: bool, cancel: Cancellation
    ) -> SearchResult:
        tracked = cache(lambda: self._tracked(state, cancel))
        found = Search(
            self._workspace,
            excluded=self.excluded(state),
            ignored_among=lambda level: self._ignored_among(level, state, cancel),
            wanted=lambda path: self._scope.named(path) or path in tracked(),
            cancel=cancel,
        ).run(paths)
        # Packages that the user committed count. Those that a later `git add -A` swept in don't.
        if first and (folders := set(found.tool_folders)):
            committed = (path for path in tracked() if below(path, folders))
            found.files += filter(self._is_file, committed)
        return found

    def left_out(self, cancel: Cancellation) -> SearchResult:
        """What lies in the workspace but not in the last snapshot."""
        state = self.state()
        untracked = split(self._git(cancel, "ls-files", "-z", "--others", "--directory"))
        return Search(
            self._workspace,
            excluded=self.excluded(state),
            ignored_among=lambda _level: set(),
            wanted=lambda _path: False,
            cancel=cancel,
        ).run(untracked)

    def undelivered(self, paths: Collection[str], cancel: Cancellation) -> set[str]:
        """Those that `git add` would leave out of a commit."""
        state = self.state()
        # git refuses to judge a path below a symlink, which an earlier tree may have.
        direct = {folder: self._is_direct(f"{folder}/x") for folder in set(map(_folder, paths))}
        ignored = self._ignored_among([p for p in paths if direct[_folder(p)]], state, cancel)
        tracked = self._tracked(state, cancel) if ignored else ()
        return {path for path in ignored if not below(path, tracked)}

    def _top(self, state: SnapshotState) -> Path:
        return (self._workspace, *self._workspace.parents)[state.levels_up or 0]

    def _tracked(self, state: SnapshotState, cancel: Cancellation) -> frozenset[str]:
        if state.levels_up is not None:
            with suppress(GitError):  # the work may have broken the repository
                return frozenset(Repository(self._workspace, self._top(state)).tracked(cancel))
        return frozenset()

    def _ignored_among(
        self, paths: list[str], state: SnapshotState, cancel: Cancellation
    ) -> set[str]:
        ignored = {path for path in paths if below(path, state.ignored_at_first)}
        # "./" keeps a name that starts with a colon from being read as pathspec magic.
        if names := joined(f"./{path}" for path in paths if path not in ignored):
            answer = self._trees.git(
                *("check-ignore", "--no-index", "-z", "--stdin"),
                cwd=self._workspace,
                work_tree=self._top(state),
                stdin=names,
                cancel=cancel,
                accept=(0, 1),
            )
            ignored.update(path.removeprefix("./") for path in split(answer.stdout))
        return ignored

    def _record(
        self,
        paths: Iterable[str],
        gone: Iterable[str],
        watched_before: dict[str, _Watched],
        cancel: Cancellation,
    ) -> dict[str, _Watched]:
        """Bring the index up to date, and return the files to watch from now on."""
        recently = time.time_ns() - _RECENT_NS
        entries: dict[str, TreeEntry | None] = dict.fromkeys(gone)
        to_store: list[str] = []
        watched: dict[str, _Watched] = {}
        for path in paths:
            cancel.check()
            file = f"{self._workspace}/{path}"
            try:
                status = os.lstat(file)
            except (FileNotFoundError, NotADirectoryError):
                entries[path] = None
                continue
            except OSError:
                watched[path] = _Watched("", blob_id(b"out of reach"))
                entries[path] = TreeEntry(UNSTORED, blob_id(b"out of reach"))
                continue
            stamp, before = stamp_of(status), watched_before.get(path)
            is_link = stat.S_ISLNK(status.st_mode)
            if not is_link and not stat.S_ISREG(status.st_mode):
                entries[path] = None
            elif before and before.stamp == stamp:
                if before.unstored_id or status.st_ctime_ns > recently:
                    watched[path] = before
            elif is_link or (status.st_size <= LARGEST_FILE and os.access(file, os.R_OK)):
                to_store.append(path)
                if before:  # an entry without times makes git read the file
                    entries[path] = TreeEntry(FILE, blob_id(b""))
                if status.st_ctime_ns > recently:
                    watched[path] = _Watched(stamp)
            else:
                entries[path] = entry = TreeEntry(UNSTORED, self._identify(file, stamp, cancel))
                watched[path] = _Watched(stamp, entry.id)
        if entries:
            self._git(cancel, "update-index", "-z", "--index-info", stdin=index_info(entries))
        if to_store:
            in_one_pack = ("-c", "core.bigFileThreshold=1") if len(to_store) > _PACK_FROM else ()
            command = ("update-index", "--add", "--remove", "--replace", "-z", "--stdin")
            self._git(cancel, *in_one_pack, *command, stdin=joined(sorted(to_store)))
        return watched

    def _identify(self, file: str, stamp: str, cancel: Cancellation) -> str:
        if not os.access(file, os.R_OK):
            return blob_id(stamp.encode())
        return self._git(cancel, "hash-object", "--", file).decode().strip()

    def _is_file(self, path: str) -> bool:
        file = self._workspace / path
        return os.path.lexists(file) and self._is_direct(path) and not self._is_folder(path)

    def _is_folder(self, path: str) -> bool:
        file = f"{self._workspace}/{path}"
        return os.path.isdir(file) and not os.path.islink(file) and self._is_direct(path)

    def _is_direct(self, path: str) -> bool:
        """Whether no symlink leads to it."""
        folder = str((self._workspace / path).parent)
        return os.path.realpath(folder) == folder

    def _git(self, cancel: Cancellation, *arguments: str, stdin: bytes = b"") -> bytes:
        return self._trees.git(*arguments, cwd=self._workspace, stdin=stdin, cancel=cancel).stdout


def _folder(path: str) -> str:
    return path.rpartition("/")[0] or "."


def stamp_of(status: os.stat_result) -> str:
    """Changes whenever the file does: no program can set the ctime back."""
    return f"{status.st_ctime_ns} {status.st_mtime_ns} {status.st_size} {status.st_ino}"
