"""Landing one goal: on the branch that the user has checked out, or as a pull request."""

from msgspec import Struct
from msgspec.structs import replace

from ...storage.errors import UsageError
from ...storage.git import branches
from ...storage.git.command import printable
from ...storage.git.history import changed_paths
from ...storage.git.repository import Repository
from ...storage.git.scratch_index import Conflict, empty_tree
from ...storage.state.goal_record import goal_branch
from ...storage.text import code, listed
from ..events import Notice
from ..records import Landing, LandingStatus
from . import pull_request
from .approved_goal import ApprovedGoal
from .merge import (
    find_goal_commit,
    merge_commit,
    result_commit,
    styled_message,
    subject_of,
)
from .merged_checks import FailedGoal, MergedChecks
from .own_changes import Inseparable, commit_on_branch, index_changes, own_tree

_Refusal = Conflict | Inseparable | FailedGoal


class _OnBranch(Struct, frozen=True):
    commit: str
    is_new: bool  # if not, the branch held the work already and has not moved


class Lander(Struct, frozen=True):
    goal: ApprovedGoal
    branch: str  # the one that is checked out
    checks: MergedChecks

    def land(self) -> Landing:
        old = branches.tip(self._repository, self.branch)
        if worktree := self.goal.record.worktree:
            result = self._merge(old, result_commit(self._repository, self.goal.id, worktree))
        else:
            result = self._commit_in_place(old)
        if not isinstance(result, _OnBranch):
            return self._refused(result)
        if not result.is_new:
            return self._landing("already_landed")
        return self._described("landed", old, result.commit)

    def open_pull_request(self, body: str) -> Landing:
        """The user's branch, index and files stay as they are."""
        repository, goal, cancel = self._repository, self.goal, self.checks.cancel
        head = branches.tip(repository, self.branch)
        if head is None:
            raise UsageError(f"{self._name} has no commit for a pull request: land without --pr")
        to = pull_request.destination(repository, self.branch, cancel)
        branch = goal.record.worktree.branch if goal.record.worktree else goal_branch(goal.id)
        known, base = branches.tip(repository, branch), to.known_base(repository)
        if goal.record.worktree:
            commit = result_commit(repository, goal.id, goal.record.worktree)
        else:
            commit = known or find_goal_commit(repository, goal.id, head) or self._own_commit(head)
        if isinstance(commit, Inseparable):
            return self._refused(commit)
        if commit is None:
            raise UsageError(f"the changes of goal {goal.id} are committed already: push them")
        merged = merge_commit(repository, base or head, commit, goal, cancel)
        if merged == base:
            return replace(self._landing("already_landed"), branch=to.base or to.base_remote)
        if isinstance(merged, Conflict):
            return self._refused(merged, f"{to.base_remote}/{to.base or 'HEAD'}" if base else None)
        if failed := self.checks.first_failure(merged, [goal]):
            return self._refused(failed)
        self._warn_of_other_commits(base, commit)
        pull_request.push(repository, to, commit, branch, cancel)
        if known is None:
            branches.set_branch(repository, branch, None, commit)
        start = self._start_of(commit)
        title = styled_message(repository, goal, start, commit, cancel).partition("\n")[0]
        url = pull_request.open_pull_request(repository, to, branch, title, body, cancel)
        return replace(self._described("pull_request", start, commit), branch=branch, url=url)

    def _merge(self, old: str | None, work: str) -> _OnBranch | _Refusal:
        """Raises `UsageError` if the branch moves meanwhile, or the user's edits are in the way."""
        repository, cancel = self._repository, self.checks.cancel
        if old is None:
            raise UsageError(f"{self._name} has no commit to merge into: switch to one that has")
        new = merge_commit(repository, old, work, self.goal, cancel)
        if isinstance(new, Conflict):
            return new
        if new == old:
            return _OnBranch(old, is_new=False)
        branches.check_can_advance(repository, self.branch, old, new)  # before the slow checks
        if failed := self.checks.first_failure(new, [self.goal]):
            return failed
        cancel.check()
        branches.advance(repository, self.branch, old, new)
        return _OnBranch(new, is_new=True)

    def _commit_in_place(self, head: str | None) -> _OnBranch | _Refusal:
        repository, cancel = self._repository, self.checks.cancel
        landed = find_goal_commit(repository, self.goal.id, head)
        commit = None if landed else self._own_commit(head)
        if commit is None:
            return _OnBranch(head or "", is_new=False)
        if isinstance(commit, Inseparable):
            return commit
        if failed := self.checks.first_failure(commit, [self.goal]):
            return failed
        changes = index_changes(repository, head or empty_tree(repository), commit, cancel)
        if isinstance(changes, Inseparable):
            return changes
        commit_on_branch(repository, self.branch, head, commit, changes)
        return _OnBranch(commit, is_new=True)

    def _own_commit(self, head: str | None) -> str | Inseparable | None:
        """On no branch. None if HEAD lacks nothing of the goal's."""
        repository, cancel = self._repository, self.checks.cancel
        start = head or empty_tree(repository)
        own = own_tree(repository, start, self.goal, cancel)
        if isinstance(own, Inseparable):
            return own
        if own.ignored:
            text = f"Changed, but ignored by git, so not committed: {listed(own.ignored)}."
            self.checks.emit(Notice(text, warning=True))
        if not changed_paths(repository, start, own.tree):
            return None
        message = styled_message(repository, self.goal, head, own.tree, cancel)
        return branches.make_commit(repository, own.tree, [head] if head else [], message, cancel)

    def _start_of(self, commit: str) -> str | None:
        """The commit from before the goal's work."""
        worktree = self.goal.record.worktree
        return worktree.base if worktree else self._repository.commit(f"{commit}^")

    def _warn_of_other_commits(self, base: str | None, commit: str) -> None:
        if base and (start := self._start_of(commit)):
            count = int(self._repository.ask("rev-list", "--count", f"{base}..{start}", "--"))
            if count:
                text = f"The pull request also holds earlier commits that its base lacks: {count}."
                self.checks.emit(Notice(text, warning=True))

    def _described(self, status: LandingStatus, old: str | None, commit: str) -> Landing:
        repository = self._repository
        paths = changed_paths(repository, old or empty_tree(repository), commit)
        subject, files = printable(subject_of(repository, commit)), tuple(map(printable, paths))
        return replace(self._landing(status), commit=commit, subject=subject, files=files)

    def _refused(self, refusal: _Refusal, other: str | None = None) -> Landing:
        goal, worktree = self.goal, self.goal.record.worktree
        again = f"run `pigoal land {goal.id}` again"
        by_hand = f"commit by hand: `pigoal diff {goal.id}` shows the change"
        own_branch = worktree.branch if worktree else goal_branch(goal.id)
        match refusal:
            case Conflict(paths):
                into = other or self._name
                reason = f"the work conflicts with {into} in {listed(paths)}"
                cure = f"merge {into} into {own_branch}, resolve that, and {again}"
                landing = replace(self._landing("conflict"), files=paths)
            case Inseparable(cause, paths):
                reason = f"the goal's change cannot be committed alone: {cause} {listed(paths)}"
                cure = f"commit or unstage your own changes there and {again}, or {by_hand}"
                landing = replace(self._landing("conflict"), files=tuple(paths))
            case FailedGoal(failures=failures):
                where = "on the merged tree" if worktree else "on the tree to be committed"
                reason = f"{code(failures[0].command)} {failures[0].ending_text} {where}"
                if worktree:
                    cure = f"mend that on {self._name} or on {own_branch}, and {again}"
                else:
                    cure = f"if it needs changes of yours, commit those and {again}; or {by_hand}"
                landing = replace(self._landing("check_failed"), failures=failures)
        return replace(landing, reason=reason, suggested_action=cure)

    def _landing(self, status: LandingStatus) -> Landing:
        return Landing(goal_id=self.goal.id, status=status, branch=self._name)

    @property
    def _repository(self) -> Repository:
        return self.checks.repository

    @property
    def _name(self) -> str:
        return printable(self.branch)
