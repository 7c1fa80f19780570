"""Turning a goal's worktree into what can travel, and back."""

import io
import tarfile
from pathlib import Path

from msgspec.structs import replace

from ...sandbox.globs import matcher
from ...storage.cancellation import NEVER
from ...storage.checkpoints.store import Checkpoints
from ...storage.disk.scratch import scratch_folder
from ...storage.git.worktrees import copy_untracked
from ...storage.state.folders import GoalFolder
from ...storage.state.goal_record import GoalRecord


def without_worktree(record: GoalRecord, folder: GoalFolder, top: str) -> GoalRecord:
    """Its next run makes a worktree at `top`, with the files of the last checkpoint."""
    assert record.worktree is not None
    worktree = replace(record.worktree, top=top, stage="planned")
    if worktree.earlier_work:  # which is merged in again, after a new baseline
        return replace(record, worktree=worktree, baseline=None)
    taken = Checkpoints(folder.checkpoint_store, Path(top)).all()
    if taken and record.worktree.stage == "ready":
        worktree = replace(worktree, saved_tree=taken[-1].tree)
    return replace(record, worktree=worktree)


def pack_untracked(workspace: Path, globs: tuple[str, ...]) -> bytes:
    packed = io.BytesIO()
    with scratch_folder() as folder:
        if globs:
            copy_untracked(workspace, folder, matcher(globs), NEVER)
        with tarfile.open(fileobj=packed, mode="w") as archive:
            for path in folder.iterdir():
                archive.add(path, path.name)
    return packed.getvalue()


def unpack_untracked(packed: bytes, workspace: Path) -> None:
    with tarfile.open(fileobj=io.BytesIO(packed)) as archive:
        archive.extraction_filter = lambda member, _: member  # the user's own files, as they are
        archive.extractall(workspace)
