"""Numbered snapshots of a workspace, in a git store of pigoal's own."""

import os
import stat
from collections.abc import Callable, Collection, Generator, Iterable
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from ..cancellation import NEVER, Cancellation
from ..disk import versioned
from ..disk.locks import locked
from ..disk.removal import remove_tree
from ..errors import UsageError
from ..evidence import Checkpoint, Restored, Score
from ..git.command import printable
from ..git.objects import PROGRAM, TreeFiles
from ..git.repository import Repository
from .commit_copy import CommitCopier
from .scope import Scope, SearchResult, below
from .snapshots import LARGEST_FILE, Snapshots
from .thinning import delete_content, to_drop
from .trees import Difference, Trees


class _List(Struct, frozen=True):
    checkpoints: list[Checkpoint] = []
    routine: frozenset[int] = frozenset()  # the numbers that nothing names, so they may be dropped
    replaced: frozenset[int] = frozenset()  # by a restore, so each may be some file's only copy


class Moves(Struct, frozen=True):
    """How to get from one tree to another."""

    write: list[str]
    delete: list[str]
    stuck: list[str]  # too large or unreadable on one side, so left as they are


class Checkpoints:
    def __init__(self, store: Path, workspace: Path, scope: Scope | None = None) -> None:
        self.trees = Trees(store)
        self._workspace = workspace.resolve()
        self._scope = scope or Scope()
        self._snapshots = Snapshots(self.trees, self._workspace, self._scope)
        self._list = store / "checkpoints.json"

    def snapshot(self, cancel: Cancellation = NEVER, also: Collection[str] = ()) -> str:
        """The present tree, with the files in `also` even if they are ignored."""
        with self._locked(cancel):
            return self._snapshots.take(cancel, also)

    def left_out(self, cancel: Cancellation) -> SearchResult:
        """The files and the tools' folders that the last snapshot did not take."""
        with self._locked(cancel):
            return self._snapshots.left_out(cancel)

    def undelivered(self, paths: Collection[str], cancel: Cancellation) -> set[str]:
        """Those that git ignores and does not track."""
        with self._locked(cancel):
            return self._snapshots.undelivered(paths, cancel)

    def ignored_at_first(self, paths: Collection[str]) -> set[str]:
        folders = self._snapshots.state().ignored_at_first
        return {path for path in paths if below(path, folders)}

    def excluded(self) -> set[str]:
        """The files and folders that are no part of the work, such as pigoal's own."""
        return self._snapshots.excluded(self._snapshots.state())

    def all(self) -> list[Checkpoint]:
        """Oldest first. Thinning leaves gaps in the numbers, and never uses one again."""
        return self._load().checkpoints

    def replaced(self) -> set[int]:
        """The numbers of those that hold what a restore took out of the workspace."""
        known = self._load()
        # The first release left only the label, which a tree that had a number does not get.
        labelled = (c.number for c in known.checkpoints if c.label.startswith("before restoring"))
        return {*known.replaced, *labelled}

    def add(self, tree: str, label: str, *, routine: bool = False) -> Checkpoint:
        """Number the tree, unless the last checkpoint holds it already.

        It is kept until the goal is pruned. Only a `routine` one may be thinned out.
        """
        with self._locked():
            known = self._load()
            last = known.checkpoints[-1] if known.checkpoints else None
            if last is None or last.tree != tree:
                new = Checkpoint(last.number + 1 if last else 1, tree, label, datetime.now(UTC))
                numbers = known.routine | {new.number} if routine else known.routine
                self._save(known, checkpoints=[*known.checkpoints, new], routine=numbers)
                return new
            if not routine and last.number in known.routine:
                last = replace(last, label=label)
                kept = [*known.checkpoints[:-1], last]
                self._save(known, checkpoints=kept, routine=known.routine - {last.number})
            return last

    def score(self, number: int, score: Score | None) -> None:
        with self._locked():
            known = self._load()
            scored = [
                replace(each, score=score) if each.number == number else each
                for each in known.checkpoints
            ]
            self._save(known, checkpoints=scored, routine=known.routine - {number})

    def thin(self, also_kept: Iterable[str] = ()) -> None:
        """Drop old routine checkpoints. `also_kept` are trees in use that have no number."""
        with self._locked():
            known = self._load()
            dropped = to_drop([each for each in known.checkpoints if each.number in known.routine])
            if not dropped:
                return
            numbers = {each.number for each in dropped}
            kept = [each for each in known.checkpoints if each.number not in numbers]
            self._save(known, checkpoints=kept, routine=known.routine - numbers)
            indexed = self.trees.git("write-tree").stdout.decode().strip()
            in_use = {indexed, *also_kept, *(each.tree for each in kept)}
            delete_content(self.trees, {each.tree for each in dropped} - in_use, in_use)

    def restore(self, number: int, cancel: Cancellation = NEVER) -> Restored:
        """Go back to a checkpoint, saving the present state first."""
        target = self._tree_of(number)
        present = self.snapshot_before(target, cancel)
        saved = self.add(present, f"before restoring {number}")
        with self._locked():
            known = self._load()
            self._save(known, replaced=known.replaced | {saved.number})
        cancel.check()
        try:
            done = self.switch(present, target)
        except OSError as error:
            cause = str(error.strerror or error).strip().partition("\n")[0]
            raise UsageError(
                f"The restore broke off ({cause}), so some files may be missing or cut short. "
                f"Checkpoint {saved.number} holds them as they were: mend the cause, "
                f"and `pigoal restore --to {saved.number}` undoes this."
            ) from error
        changed = sorted(map(printable, done.write + done.delete))
        return Restored(saved.number, tuple(changed), tuple(map(printable, done.stuck)))

    def _load(self) -> _List:
        return versioned.load(self._list, _List) or _List()

    def _save(self, known: _List, **changes: object) -> None:
        versioned.save(self._list, replace(known, **changes))

    def _tree_of(self, number: int) -> str:
        trees = {each.number: each.tree for each in self.all()}
        if number in trees:
            return trees[number]
        if not trees:
            cure = "this goal has none"
        elif 1 <= number < max(trees):
            nearest = min(trees, key=lambda kept: abs(kept - number))
            cure = f"it was thinned out, and the nearest is {nearest}"
        else:
            cure = f"choose from 1 to {max(trees)}"
        raise UsageError(f"There is no checkpoint {number}: {cure}.")

    def snapshot_before(self, target: str, cancel: Cancellation = NEVER) -> str:
        """The present tree, with any ignored file that a switch to `target` would overwrite."""
        present = self.snapshot(cancel)
        absent = [
            each.path for each in self.trees.differences(present, target, cancel) if not each.old
        ]
        in_the_way = [path for path in absent if os.path.lexists(self._workspace / path)]
        return self.snapshot(cancel, in_the_way) if in_the_way else present

    def moves(self, present: str, target: str, cancel: Cancellation = NEVER) -> Moves:
        state = self._snapshots.state()
        moves, excluded = Moves([], [], []), self._snapshots.excluded(state)
        for each in self.trees.differences(present, target, cancel):
            if below(each.path, excluded):
                continue
            if not each.stored:
                moves.stuck.append(each.path)
            elif each.new:
                moves.write.append(each.path)
            elif each.path in state.spared:
                continue
            elif self._scope.named(each.path) or not below(each.path, state.ignored_ever):
                moves.delete.append(each.path)
        return moves

    def switch(self, present: str, target: str, cancel: Cancellation = NEVER) -> Moves:
        """Change the workspace from `present` to `target`. Only what `present` holds is removed."""
        moves = self.moves(present, target, cancel)
        differences = {each.path: each for each in self.trees.differences(present, target, cancel)}
        modes: dict[str, int] = {}
        for path in moves.delete + [path for path in moves.write if differences[path].old]:
            cancel.check()
            with suppress(OSError):  # one that stays is reported below
                modes[path] = (self._workspace / path).lstat().st_mode
                (self._workspace / path).unlink()
        folders_to_keep = {folder for path in moves.write for folder in Path(path).parents}
        for path in moves.delete:
            self._remove_empty_folders(Path(path).parent, folders_to_keep)
        written = [path for path in moves.write if self._make_way(self._workspace / path)]
        if written:
            self.trees.export(target, self._workspace, cancel, only=written)
        for path in modes.keys() & written:
            self._keep_permissions(differences[path], modes[path])
        # Files that are ignored by now would otherwise drop out of the next snapshot.
        left = self.trees.differences(self.snapshot(cancel, written), target, cancel)
        failed = {each.path for each in left} & {*moves.write, *moves.delete}
        return Moves(
            [path for path in moves.write if path not in failed],
            [path for path in moves.delete if path not in failed],
            sorted({*moves.stuck, *failed}),
        )

    def adopt(
        self, tree: str, present: str, among: Callable[[str], bool], cancel: Cancellation
    ) -> str:
        """The tree plus some of the present files that it lacks only because they are ignored."""
        ignored = self._snapshots.state().ignored_at_first
        adopted = {
            each.path: each.new
            for each in self.trees.differences(tree, present, cancel)
            if not each.old and below(each.path, ignored) and among(each.path)
        }
        with self._locked(cancel):
            self._snapshots.spare(adopted)
        return self.trees.amend(tree, adopted, cancel)

    def copy_commit(
        self, repository: Repository, commit: str, present: TreeFiles, cancel: Cancellation
    ) -> str:
        """The workspace's part of a commit, as a tree in the store."""
        excluded = self._snapshots.excluded(self._snapshots.state())
        copier = CommitCopier(
            self._workspace,
            self.trees,
            present,
            lambda path: below(path, excluded),
            LARGEST_FILE,
            cancel,
        )
        return self.trees.amend(None, copier.copy(repository, commit), cancel)

    def sweep(self) -> None:
        """Remove the temporary files of git commands that were killed."""
        with self._locked():
            for pattern in ("scratch/*", "objects/tmp_*", "objects/pack/tmp_*"):
                for path in self.trees.store.glob(pattern):
                    remove_tree(path)

    def _remove_empty_folders(self, start: Path, keep: Collection[Path]) -> None:
        for folder in (start, *start.parents)[:-1]:
            if folder in keep:
                return
            try:
                (self._workspace / folder).rmdir()
            except OSError:
                return

    def _make_way(self, file: Path) -> bool:
        """Whether the file can be written without harm to anything that no checkpoint holds."""
        if os.path.isdir(file) and not os.path.islink(file):
            for folder, _, _ in os.walk(file, topdown=False):
                with suppress(OSError):
                    os.rmdir(folder)
        nearest = next(folder for folder in file.parents if os.path.lexists(folder))
        return (
            not os.path.lexists(file)
            and os.path.isdir(nearest)
            and nearest.resolve() == nearest
            and os.access(nearest, os.W_OK | os.X_OK)
        )

    def _keep_permissions(self, difference: Difference, mode: int) -> None:
        """git knows one permission bit, and a private file must stay private."""
        file = self._workspace / difference.path
        if stat.S_ISREG(mode) and not file.is_symlink():
            kept = stat.S_IMODE(mode)
            if difference.old and difference.new and difference.old.mode != difference.new.mode:
                runs = difference.new.mode == PROGRAM
                kept = kept | (kept & 0o444) >> 2 if runs else kept & ~0o111
            file.chmod(kept)

    @contextmanager
    def _locked(self, cancel: Cancellation = NEVER) -> Generator[None]:
        with locked(self.trees.store / "lock", cancel):
            self.all()  # refuses a newer store before anything in it changes
            self.trees.create()
            yield


def prune(store: Path) -> int:
    """Delete a store with all its checkpoints, and return the bytes that this frees."""
    versioned.load(store / "checkpoints.json", _List)  # a newer store is refused
    size = sum(path.lstat().st_size for path in store.rglob("*") if path.is_file())
    remove_tree(store)
    return size
