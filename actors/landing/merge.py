"""Finding a goal's commit, and making its merge aside. No branch moves here."""

from ...sandbox.cancel import Cancel
from ...storage.errors import UsageError
from ...storage.git import branches
from ...storage.git.history import changed_paths, is_ancestor, recent_commits
from ...storage.git.repository import Repository
from ...storage.git.scratch_index import Conflict, merged_tree
from ...storage.state.goal_record import Worktree
from ..rules.commit_style import in_style
from .approved_goal import ApprovedGoal


def find_goal_commit(repository: Repository, goal_id: str, within: str | None) -> str | None:
    """The commit that names the goal in its last line, if the history of `within` has one."""
    search = ["rev-list", "-1", "--fixed-strings", f"--grep=Pigoal-Goal: {goal_id}"]
    return (within and repository.ask(*search, within, "--")) or None


def result_commit(repository: Repository, goal_id: str, worktree: Worktree) -> str:
    """The tip of a complete goal's branch, or its commit if that was merged and deleted."""
    commit = branches.tip(repository, worktree.branch)
    commit = commit or find_goal_commit(repository, goal_id, repository.commit("HEAD"))
    cure = f"`pigoal diff {goal_id} | git apply` brings its changes here"
    if commit is None:
        raise UsageError(f"the branch {worktree.branch} is gone: {cure}")
    grew = commit != worktree.base and is_ancestor(repository, worktree.base, commit)
    if not grew and not find_goal_commit(repository, goal_id, commit):  # as after a rebase
        raise UsageError(f"{worktree.branch} no longer holds the work of goal {goal_id}: {cure}")
    return commit


def merge_commit(
    repository: Repository, ours: str, theirs: str, goal: ApprovedGoal, cancel: Cancel
) -> str | Conflict:
    """A commit with both, on no branch. It is `ours` if `theirs` would change nothing there."""
    tree = tree_after_merge(repository, ours, theirs, goal.id, cancel)
    if isinstance(tree, Conflict):
        return tree
    if not changed_paths(repository, ours, tree):
        return ours
    message = styled_message(repository, goal, ours, tree, cancel)
    is_in_style = subject_of(repository, theirs) == message.partition("\n")[0]
    if is_in_style and is_ancestor(repository, ours, theirs):
        return theirs
    return branches.make_commit(repository, tree, [ours, theirs], message, cancel)


def tree_after_merge(
    repository: Repository, ours: str, theirs: str, goal_id: str, cancel: Cancel
) -> str | Conflict:
    """The tree of a commit merged with a goal's."""
    bases = repository.ask("merge-base", "--all", ours, theirs).split()
    if not bases:
        raise UsageError(
            f"goal {goal_id} shares no history with this branch: use the one that it is for"
        )
    return merged_tree(repository, bases, ours, theirs, cancel)


def styled_message(
    repository: Repository, goal: ApprovedGoal, parent: str | None, tree: str, cancel: Cancel
) -> str:
    if parent is None:
        return goal.message
    paths = changed_paths(repository, parent, tree)
    return in_style(goal.message, paths, recent_commits(repository, parent, cancel))


def subject_of(repository: Repository, commit: str) -> str:
    return repository.ask("log", "-1", "--no-show-signature", "--format=%s", commit, "--")
