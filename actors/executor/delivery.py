"""Committing an approved tree on its goal's branch, or finding what a branch cannot hold of it."""

import os
import shlex
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from ...sandbox.sandbox import Sandbox
from ...storage.checkpoints.scope import below
from ...storage.git.command import GitError, joined, printable, run_git, split
from ...storage.git.history import changed_paths, recent_commits
from ...storage.git.objects import TreeEntry
from ...storage.git.repository import Repository
from ...storage.text import listed
from ..events import Notice
from ..messages.results import Failed, WorktreeAdvanced
from ..messages.work import CommitResult
from ..rules.commit_style import in_style
from ..verify.goal_checkpoints import GoalCheckpoints
from ..work_context import WorkContext
from ..work_parts import policy_for
from .worktree_git import WorktreeGit


def commit(
    context: WorkContext, main: Path, checkpoints: GoalCheckpoints, work: CommitResult
) -> WorktreeAdvanced | Failed:
    policy = replace(policy_for(context), protect=())
    with Sandbox(policy) as sandbox:
        git = WorktreeGit(sandbox, policy, context.config.settings.tool_timeout, context.cancel)
        try:
            return _Delivery(context, main, checkpoints, work, git).commit()
        except GitError as error:
            return Failed(f"the result could not be committed: {error}", "mend that, then resume")


class _Delivery:
    """The commit is made from the branch's start and the approved tree, and from nothing else."""

    def __init__(
        self,
        context: WorkContext,
        main: Path,
        checkpoints: GoalCheckpoints,
        work: CommitResult,
        git: WorktreeGit,
    ) -> None:
        self._context, self._cancel = context, context.cancel
        self._checkpoints, self._work, self._git = checkpoints, work, git
        self._worktree, self._folder = work.worktree, work.worktree.workspace
        self._main = Repository(main, main)  # the one that the user gets the branch from
        trees = checkpoints.store.trees
        self._before = trees.entries(work.baseline_tree, self._cancel)
        self._approved = trees.entries(work.tree, self._cancel)
        self._base = self._main.listing(work.worktree.base, self._cancel)
        self._copied = {path.rstrip("/") for path in work.worktree.copied}
        self._excluded = checkpoints.store.excluded()
        self._changed = _differing(self._before, self._approved)
        self._differences: list[str] = []

    def commit(self) -> WorktreeAdvanced | Failed:
        submodules = self._submodules()
        add = self._files_to_add(submodules)
        moved = [path for path in sorted(submodules) if self._can_move(path)]
        gone = [path for path in self._base if self._is_gone(path)]
        tree = self._git.stage(self._worktree.base, gone, [*add, *moved])
        self._compare(tree, add)
        if self._checkpoints.tree(self._cancel) != self._work.tree:
            return Failed("the worktree has changed since it was verified", "resume to verify it")
        if self._differences:
            return _undeliverable(self._differences, self._folder, self._context.ticket.goal_id)
        base = self._worktree.base
        history = recent_commits(self._main, base, self._cancel)
        message = in_style(self._work.message, changed_paths(self._main, base, tree), history)
        made = self._git.commit(self._worktree, tree, self._parent(tree), message)
        if self._main.commit(f"refs/heads/{self._worktree.branch}") != made:
            raise GitError(f"{self._folder} no longer belongs to your repository")
        return WorktreeAdvanced(self._worktree)

    def _files_to_add(self, submodules: Collection[str]) -> list[str]:
        """Of the untracked files, only those that the work wrote: none from copy_ignored."""
        paths = [path for path in self._approved if not below(path, submodules)]
        tracked = [
            path for path in paths if self._base.get(path) not in (None, self._approved[path])
        ]
        new = [path for path in paths if path in self._changed and path not in self._base]
        copied = {path for path in new if below(printable(path), self._copied)}
        ignored = self._ignored([path for path in new if path not in copied])
        needed = sorted(path for path in ignored if path not in self._before)
        if needed:
            self._differences.append(f"git ignores {_listed(needed)}")
        if local := sorted((copied | ignored).difference(needed)):
            text = f"Changed, but ignored or copied in, so left off the branch: {_listed(local)}."
            self._context.emit(Notice(text, warning=True))
        return tracked + [path for path in new if path not in copied and path not in ignored]

    def _ignored(self, paths: Sequence[str]) -> set[str]:
        """A file that was added with `git add --force` is meant to be delivered."""
        command = ["check-ignore", "--no-index", "-z", "--stdin"]
        names = joined(f"./{path}" for path in paths)  # or a leading colon would be magic
        answer = run_git(command, self._folder, stdin=names, cancel=self._cancel, accept=(0, 1))
        ignored = {path.removeprefix("./") for path in split(answer.stdout)}
        top = Path(self._worktree.top)
        return ignored.difference(Repository(self._folder, top).tracked(self._cancel))

    def _submodules(self) -> set[str]:
        """Any other nested repository is only a folder, and its files are committed as such."""
        top = self._worktree.top
        query = ["config", "-z", "--file", ".gitmodules", "--get-regexp", r"^submodule\..*\.path$"]
        lines = split(run_git(query, Path(top), accept=(0, 1)).stdout)
        paths = (os.path.join(top, line.partition("\n")[2]) for line in lines)
        declared = {os.path.relpath(path, self._folder) for path in paths}
        linked = {path for path, entry in self._base.items() if not entry.stored}
        return {
            path
            for path in declared | linked
            if path in declared & linked or self._is_repository(path)
        } - {"."}

    def _can_move(self, submodule: str) -> bool:
        """A branch holds only the id of a submodule's commit, which others have to fetch."""
        edited = sorted(path for path in self._changed if path.startswith(f"{submodule}/"))
        if not edited or not (self._folder / submodule).is_dir():
            return False
        name, linked = printable(submodule), self._base.get(submodule)
        state = self._git.submodule(submodule) if self._is_repository(submodule) else None
        if state is None or state.has_changes:
            problem = f"has changes that it has not committed ({_listed(edited)})"
        elif state.is_published or (linked and linked.id == state.commit):
            return True
        else:
            problem = f"is at the commit {state.commit[:12]}, which none of its remotes has"
        self._differences.append(f"the submodule {name} {problem}")
        return False

    def _is_repository(self, path: str) -> bool:
        return os.path.lexists(self._folder / path / ".git")

    def _is_gone(self, path: str) -> bool:
        """Checkpoints leave out some tracked files, such as those in `.pi/`. They stay."""
        if path in self._approved or below(path, self._excluded):
            return False
        return path in self._before or not os.path.lexists(self._folder / path)

    def _compare(self, tree: str, added: Sequence[str]) -> None:
        staged = self._main.listing(tree, self._cancel)
        if missing := [path for path in added if path not in staged]:
            self._differences.append(f"git does not take {_listed(missing)}")
        stored_otherwise = [
            path
            for path in added
            if path in staged
            and staged[path].id != self._approved[path].id
            and (path in self._changed or staged[path] != self._base.get(path))
            and not (self._folder / path).is_symlink()
        ]
        # A filter that gives the same bytes back, as Git LFS does, loses nothing.
        if altered := self._git.changed_by_checkout(stored_otherwise):
            self._differences.append(
                f"a filter or a line-ending rule of git's changes {_listed(altered)}"
            )

    def _parent(self, tree: str) -> str:
        """The agent's commits stay, unless they lead from elsewhere or hold a copied file."""
        base, head = self._worktree.base, self._main.commit(self._git.head())
        if head and head != base and self._is_own_commit(head, tree):
            head = self._main.commit(f"{head}^")
        if head is None or head == base or self._main.ask("merge-base", base, head) != base:
            return base
        log = ["log", "-z", "-m", "--format=", "--name-only", "--no-renames", "--relative"]
        log += ["--no-show-signature", f"{base}..{head}", "--"]
        touched = split(run_git(log, self._main.folder, cancel=self._cancel).stdout)
        return base if any(below(printable(path), self._copied) for path in touched) else head

    def _is_own_commit(self, commit: str, tree: str) -> bool:
        """Of this same result, by a run that stopped before the goal was complete."""
        show = ["log", "-1", "--no-show-signature", "--format=%T%n%B", commit, "--"]
        lines = self._main.ask(*show).strip().splitlines()
        return (lines[0], lines[-1]) == (tree, self._work.message.strip().rpartition("\n")[2])


def _differing(old: Mapping[str, TreeEntry], new: Mapping[str, TreeEntry]) -> set[str]:
    return {path for path in old.keys() | new.keys() if old.get(path) != new.get(path)}


def _undeliverable(differences: Iterable[str], folder: Path, goal_id: str | None) -> Failed:
    reason = f"the branch cannot hold the approved work: {'; '.join(differences)}"
    message = shlex.quote(f"Mend this, and claim again: {reason}")
    return Failed(
        reason,
        f"mend that in {printable(str(folder))} and resume, or first hand it to the agent: "
        f"pigoal steer --goal {goal_id} {message}",
    )


def _listed(paths: Sequence[str]) -> str:
    return listed(map(printable, paths))
