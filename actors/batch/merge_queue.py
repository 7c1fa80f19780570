"""The branch of `--into`. It moves in one step, to a commit on which all its goals' checks pass."""

from collections.abc import Callable, Iterable, Mapping

from msgspec import Struct

from ...storage.errors import UsageError
from ...storage.evidence import check_name
from ...storage.git import branches
from ...storage.git.command import printable, run_git, split
from ...storage.git.history import is_ancestor
from ...storage.git.repository import Repository
from ...storage.git.scratch_index import Conflict
from ...storage.state.goal_record import SentBack, goal_branch
from ...storage.text import listed
from ..landing.approved_goal import ApprovedGoal
from ..landing.changed_tests import ChangedTests, needed_test_changes
from ..landing.merge import find_goal_commit, result_commit, subject_of, tree_after_merge
from ..landing.merged_checks import FailedGoal, MergedChecks


class Accepted(Struct, frozen=True):
    commit: str


class Refused(Struct, frozen=True):
    """The executor can mend it."""

    why: SentBack
    base: str  # the branch's commit
    work: str  # the goal's


def holds(repository: Repository, commit: str, goal_id: str, goal_branch: str) -> bool:
    """Whether a goal's result is in that commit's history, even after a rebase."""
    result = branches.tip(repository, goal_branch)
    if result and is_ancestor(repository, result, commit):
        return True
    return find_goal_commit(repository, goal_id, commit) is not None


class MergeQueue:
    """One merge at a time. It stores nothing: git's history says what is merged."""

    def __init__(
        self,
        branch: str,
        checks: MergedChecks,
        approved: Callable[[str], ApprovedGoal],
        on_branch: Iterable[ApprovedGoal],
    ) -> None:
        self.branch = branch
        self._checks = checks
        self._repository = checks.repository
        self._approved = approved
        self._on_branch = {goal.id: goal for goal in on_branch}

    def base_for(self, dependencies: Mapping[str, str]) -> str:
        """The branch holds them by now."""
        return self._tip()

    def merge(self, goal_id: str) -> Accepted | Refused:
        """Raises `UsageError` for what only the user can mend."""
        goal, cancel = self._approved(goal_id), self._checks.cancel
        assert goal.record.worktree is not None
        work = result_commit(self._repository, goal.id, goal.record.worktree)
        while True:
            old = self._tip()
            new = self._merge_commit(old, work, goal)
            if isinstance(new, Conflict):
                return Refused(SentBack(self.branch, conflicts=new.paths), old, work)
            others = self._on_branch.values()
            failed = self._checks.first_failure(new, [goal, *others])
            changed = None if failed else needed_test_changes(self._checks, old, new, goal, others)
            if self._tip() != old:  # someone has committed there meanwhile
                continue
            if failed:
                return Refused(self._explained(failed, old), old, work)
            if changed:
                raise _needs_sign_off(changed)
            cancel.check()
            branches.advance(self._repository, self.branch, old, new)
            self._on_branch[goal.id] = goal
            return Accepted(new)

    def _tip(self) -> str:
        commit = branches.tip(self._repository, self.branch)
        if commit is None:
            raise UsageError(f"the branch {self.branch} was deleted")
        return commit

    def _merge_commit(self, old: str, work: str, goal: ApprovedGoal) -> str | Conflict:
        repository, cancel = self._repository, self._checks.cancel
        if unresolved := self._with_markers(work, goal):
            return Conflict(unresolved)
        if is_ancestor(repository, old, work):
            return work
        if is_ancestor(repository, work, old):
            return old
        tree = tree_after_merge(repository, old, work, goal.id, cancel)
        if isinstance(tree, Conflict):
            return tree
        # Not the goal's own subject, which a log or a changelog would then show twice.
        subject = f"Merge branch '{goal_branch(goal.id)}' into {self.branch}"
        message = f"{subject}\n\n{subject_of(repository, work)}\n"
        return branches.make_commit(repository, tree, [old, work], printable(message), cancel)

    def _with_markers(self, work: str, goal: ApprovedGoal) -> tuple[str, ...]:
        """The files in which a conflict that was sent back still stands."""
        if not (goal.record.worktree and any(each.conflicts for each in goal.record.sent_back)):
            return ()
        search = ["grep", "-lz", "-E", f"^>{{7}} {goal.record.worktree.branch}", work, "--"]
        found = run_git(search, self._repository.top, cancel=self._checks.cancel, accept=(0, 1))
        return tuple(printable(name.partition(":")[2]) for name in split(found.stdout))

    def _explained(self, failed: FailedGoal, old: str) -> SentBack:
        other = self._on_branch.get(failed.goal_id)
        if other is None:
            return SentBack(self.branch, failures=failed.failures)
        if already := self._checks.first_failure(old, [other]):
            raise UsageError(
                f"{check_name(already.failures[0])} of goal {other.id} fails on "
                f"{self.branch} even without it: mend the branch"
            )
        objective = other.spec.objective.partition("\n")[0]
        return SentBack(self.branch, failures=failed.failures, other_goal=objective)


def _needs_sign_off(changed: ChangedTests) -> UsageError:
    return UsageError(
        f"{check_name(changed.failure)} of goal {changed.goal_id} passes only with this goal's "
        f"changes to {listed(changed.files)}, which needs your sign-off: to accept them, run the "
        "batch again with --tests-may-change"
    )
