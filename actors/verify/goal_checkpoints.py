"""One goal's checkpoints: taking, comparing and restoring them. It needs no sandbox."""

import os
from collections.abc import Callable, Generator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from ...sandbox.places import credentials
from ...storage.cancellation import NEVER, Cancellation
from ...storage.checkpoints.scope import Scope
from ...storage.checkpoints.store import Checkpoints, prune
from ...storage.disk.removal import remove_tree
from ...storage.errors import UsageError
from ...storage.evidence import Checkpoint, CheckResult, FileChange, Restored, Score
from ...storage.git.objects import TreeFiles
from ...storage.measures import Experiment
from ...storage.records import GoalSpec
from ...storage.settings.layers import user_config_path
from ...storage.state.folders import STORE_FOLDER
from ..rules.checkpoint_pace import better_than
from ..rules.checks import judging_commands
from ..rules.measure.experiments import best_to_restore
from .diff_size import store_diff_size
from .harness.table import SHIMS
from .in_place import InPlaceSwaps
from .named_files import named_by


class GoalCheckpoints:
    """Keeps no state but on disk, in `folder`. Every call blocks."""

    def __init__(
        self,
        workspace: Path,
        folder: Path,
        spec: GoalSpec,
        exclude: Sequence[Path] = (),
        *,
        on_notice: Callable[[str], None] = lambda _text: None,
        own_output: Sequence[Path] = (),
    ) -> None:
        self.workspace = workspace.resolve()
        self.folder = folder.resolve()
        # The dot keeps test runners out of it, should the state folder lie in the workspace.
        self.staging = self.folder / ".staging"
        self.base = self.folder / ".base"  # the approved tree, for $PIGOAL_BASE
        self.spec = spec
        private = (*credentials(os.environ), user_config_path(os.environ).parent)
        exclude = (*exclude, self.folder, *private)
        scope = Scope(lambda path: self.is_named(path), SHIMS, exclude, own_output)
        self.store = Checkpoints(self.folder / STORE_FOLDER, self.workspace, scope)
        self.swaps = InPlaceSwaps(self.workspace, self.folder, self.store, on_notice)

    @cached_property
    def is_named(self) -> Callable[[str], bool]:
        """Whether the spec names a path, so that a checkpoint holds it even if it is ignored."""
        return named_by(judging_commands(self.spec), self.spec.protect, self.workspace)

    @contextmanager
    def exclusive(self, cancel: Cancellation) -> Generator[None]:
        """Keep other views out, after clearing up whatever an interrupted one left."""
        with self.swaps.exclusive(cancel):
            remove_tree(self.staging)
            yield

    def put_files_back(self, cancel: Cancellation) -> None:
        """Undo a view that a crash interrupted, if there is one."""
        with self.exclusive(cancel):
            pass

    def recover(self) -> None:
        """Clear up after a crash: the workspace's files, and the store's temporary ones."""
        self.put_files_back(NEVER)
        self.store.sweep()

    def tree(self, cancel: Cancellation = NEVER) -> str:
        """The workspace as it is now, stored but given no number."""
        return self.store.snapshot(cancel)

    def checkpoint(self, label: str, cancel: Cancellation) -> Checkpoint:
        """Never thinned out, so anything may name it."""
        taken = self.store.add(self.tree(cancel), label)
        self.note_diff_size(taken.tree, cancel)
        return taken

    def note_diff_size(self, present: str, cancel: Cancellation) -> None:
        store_diff_size(self.folder, self.store.trees, present, cancel)

    def score(self, number: int, results: Sequence[CheckResult]) -> None:
        self.store.score(number, Score(sum(result.passed for result in results), len(results)))

    def forget_scores(self) -> None:
        for checkpoint in self.all():
            if checkpoint.score:
                self.store.score(checkpoint.number, None)

    def all(self) -> list[Checkpoint]:
        return self.store.all()

    def best(self, present: str, experiments: Sequence[Experiment] = ()) -> Checkpoint | None:
        """One that is known to beat the present tree. A measure outranks the count of checks."""
        if best := best_to_restore(present, experiments):
            return next((each for each in self.all() if each.number == best.checkpoint), None)
        return None if self.spec.measure else better_than(present, self.all())

    def files(self, tree: str, cancel: Cancellation) -> TreeFiles:
        return self.store.trees.files(tree, cancel)

    def diff(self, old: str, new: str, limit: int, cancel: Cancellation = NEVER) -> str:
        """A patch to read. Beyond `limit` characters it is cut, and says so."""
        text, length = self.store.trees.diff_start(old, new, limit, cancel)
        if length <= limit:
            return text
        kept = text[: text.rfind("\n", 0, limit) + 1]
        return f"{kept}[The diff is cut here: {length - len(kept):,} more characters.]\n"

    def patch(self, old: str, new: str) -> str:
        """A patch to apply."""
        return self.store.trees.diff(old, new, exact=True)

    def changes(self, old: str, new: str, cancel: Cancellation = NEVER) -> tuple[FileChange, ...]:
        return self.store.trees.changes(old, new, cancel)

    def restore(self, number: int, cancel: Cancellation = NEVER) -> Restored:
        self.put_files_back(cancel)
        restored = self.store.restore(number, cancel)
        self.note_diff_size(self.tree(), NEVER)
        return restored

    def prune(self) -> int:
        """Delete the folder with every checkpoint, and return the bytes that the store took."""
        if self.swaps.interrupted:
            raise UsageError(
                f"{self.folder} holds files that a crash took out of {self.workspace}: "
                "resume or restore that goal first."
            )
        size = prune(self.store.trees.store)
        remove_tree(self.folder)
        return size
