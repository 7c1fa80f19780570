"""Where the goals of a batch start if each result stays on a branch of its own."""

from collections.abc import Callable, Mapping

from msgspec import Struct

from ...sandbox.cancel import Cancel
from ...storage.errors import UsageError
from ...storage.git import branches
from ...storage.git.command import printable
from ...storage.git.history import is_ancestor
from ...storage.git.repository import Repository
from ...storage.git.scratch_index import Conflict
from ...storage.state.goal_record import Worktree
from ...storage.text import listed
from ..landing.merge import result_commit, tree_after_merge


class OwnBranches(Struct, frozen=True):
    repository: Repository
    head: str  # when the batch began
    worktree_of: Callable[[str], Worktree]
    cancel: Cancel

    def base_for(self, dependencies: Mapping[str, str]) -> str:
        """A commit with the results of these goals, given by their specs' names."""
        repository, base = self.repository, self.head
        for name, goal_id in dependencies.items():
            result = result_commit(repository, goal_id, self.worktree_of(goal_id))
            if is_ancestor(repository, base, result):
                base = result
            elif not is_ancestor(repository, result, base):
                base = self._merged(base, result, name, goal_id)
        return base

    def _merged(self, base: str, result: str, name: str, goal_id: str) -> str:
        tree = tree_after_merge(self.repository, base, result, goal_id, self.cancel)
        if isinstance(tree, Conflict):
            raise UsageError(
                f"the result of {name} conflicts with the rest of its base in "
                f"{listed(tree.paths)}; with --into, an executor would resolve that"
            )
        message = printable(f"Merge the result of {name}\n")
        return branches.make_commit(self.repository, tree, [base, result], message, self.cancel)
