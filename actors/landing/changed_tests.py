"""The second run for a merge: other goals' checks, with their tests as the branch has them.

A goal's own verification guards only the tests that its own checks reach.
"""

import os
from collections.abc import Iterable

from msgspec import Struct

from ...sandbox.globs import matcher
from ...storage.evidence import CheckResult
from ...storage.git.command import printable, run_git
from ...storage.git.objects import FILE, TreeEntry, TreeFiles, index_info
from ...storage.git.scratch_index import scratch_index
from ..rules.checks import commands_of
from ..verify.harness.approved import Allowance, Harness, HarnessPlan
from .approved_goal import ApprovedGoal
from .merged_checks import MergedChecks

_NOBODY = {
    f"GIT_{role}_{part}": "pigoal" for role in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")
}


class ChangedTests(Struct, frozen=True):
    """A check passes on the merge only with the changes to these files."""

    goal_id: str
    failure: CheckResult  # without them
    files: tuple[str, ...]


def needed_test_changes(
    checks: MergedChecks, old: str, merge: str, goal: ApprovedGoal, others: Iterable[ApprovedGoal]
) -> ChangedTests | None:
    """`merge` adds the goal's work to `old`, and the checks of the `others` pass on it."""
    guarded = [other for other in others if _guards_more(other, goal)]
    if goal.config.settings.tests_may_change or not guarded:
        return None
    before, after = (checks.repository.files(each, checks.cancel) for each in (old, merge))
    paths = before.entries.keys() | after.entries.keys()
    changed = sorted(p for p in paths if before.entries.get(p) != after.entries.get(p))
    is_free = matcher(goal.spec.may_change)
    harnesses = {other.id: Harness(commands_of(other.spec), before, is_free) for other in guarded}
    allowed = {other.id: set[Allowance]() for other in guarded}

    def plan_for(other: ApprovedGoal) -> HarnessPlan:
        plan = harnesses[other.id].plan(changed, after, allowed[other.id])
        protected = {p for p in filter(matcher(other.spec.protect), changed) if not is_free(p)}
        plan.put_back.extend(sorted(protected.difference(plan.files)))
        return plan

    plans = {other.id: plan_for(other) for other in guarded}
    while guarded:
        plan = plans[guarded[0].id]
        alike = {other.id: other for other in guarded if plans[other.id] == plan}
        commit = _planned_commit(checks, merge, plan, before) if plan.files else None
        failed = checks.first_failure(commit, list(alike.values())) if commit else None
        if failed is None:
            guarded = [other for other in guarded if other.id not in alike]
            continue
        other, failure = alike[failed.goal_id], failed.failures[0]
        allowance = harnesses[other.id].allowance(failure, plan, allowed[other.id])
        if allowance is None:
            return ChangedTests(other.id, failure, tuple(map(printable, plan.files)))
        allowed[other.id].add(allowance)
        plans[other.id] = plan_for(other)
    return None


def _guards_more(other: ApprovedGoal, goal: ApprovedGoal) -> bool:
    theirs, ours = other.spec, goal.spec
    return not (set(theirs.checks) <= set(ours.checks) and set(theirs.protect) <= set(ours.protect))


def _planned_commit(checks: MergedChecks, merge: str, plan: HarnessPlan, before: TreeFiles) -> str:
    """It is only checked, so it needs neither the user's name nor their signature."""
    repository, cancel = checks.repository, checks.cancel

    def stored(*arguments: str, stdin: bytes) -> str:
        done = run_git(arguments, repository.top, env=_NOBODY, stdin=stdin, cancel=cancel)
        return done.stdout.decode().strip()

    entries = {path: before.entries.get(path) for path in plan.put_back + plan.leave_out}
    for path, text in plan.rewrite.items():
        entries[path] = TreeEntry(FILE, stored("hash-object", "-w", "--stdin", stdin=text))
    place = repository.folder.relative_to(repository.top)
    from_top = {os.fspath(place / path): entry for path, entry in entries.items()}
    with scratch_index(repository, cancel) as scratch:
        scratch.git("read-tree", merge)
        scratch.git("update-index", "-z", "--index-info", stdin=index_info(from_top))
        tree = scratch.written_tree()
    return stored("commit-tree", "-p", merge, tree, stdin=b"With the branch's tests\n")
