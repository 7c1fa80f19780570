"""What would be lost for good if a goal were pruned."""

import filecmp
import tempfile
from contextlib import suppress
from pathlib import Path

from ...storage.cancellation import NEVER
from ...storage.checkpoints.store import Checkpoints
from ...storage.disk.durable import make_private_dir, write_atomically
from ...storage.git.repository import Repository
from ...storage.measures import best_of
from ...storage.state.goal_record import GoalRecord
from .goal_checkpoints import GoalCheckpoints


def only_in_worktree(top: Path, commit: str, checkout: Repository) -> list[str]:
    """The paths that neither the commit nor the user's checkout has as they are here.

    It uses a store of its own, since git must read no setting that the agent wrote.
    """
    with tempfile.TemporaryDirectory(dir=top.parent) as folder:
        store = Checkpoints(Path(folder), top)
        tree = store.snapshot()
        present = store.trees.files(tree)
        committed = store.copy_commit(
            Repository(checkout.top, checkout.top), commit, present, NEVER
        )
        changed = [each.path for each in store.trees.differences(committed, tree) if each.new]
        files = [*changed, *store.left_out(NEVER).files]
    folders = {parent for path in (*present.paths, *files) for parent in Path(path).parents[:-1]}
    nested = [f"{folder}/.git" for folder in folders if (top / folder / ".git").exists()]
    unique = (
        path
        for path in files
        if ".egg-info/" not in path and not _is_same(top / path, checkout.top / path)
    )
    return sorted([*nested, *unique])


def save_as_patches(checkpoints: GoalCheckpoints, record: GoalRecord | None, folder: Path) -> None:
    """The checkpoints that are more than a step on the way."""
    taken = checkpoints.all()
    if not taken:
        return
    approved = record.baseline.tree if record and record.baseline else taken[0].tree
    best = checkpoints.best(taken[-1].tree)
    measured = best_of(record.experiments) if record else None
    numbers = {taken[-1].number, best and best.number, measured and measured.checkpoint}
    numbers |= checkpoints.store.replaced()
    for each in taken:
        if each.number in numbers and (patch := checkpoints.patch(approved, each.tree)):
            make_private_dir(folder)
            file = folder / f"checkpoint-{each.number}.patch"
            write_atomically(file, patch.encode(errors="surrogateescape"), private=True)


def _is_same(one: Path, other: Path) -> bool:
    with suppress(OSError):
        return not other.is_symlink() and filecmp.cmp(one, other, shallow=False)
    return False
