"""The executor's work on a goal's worktree: making it and preparing it."""

from pathlib import Path

from msgspec.structs import replace

from ...sandbox.globs import matcher
from ...sandbox.sandbox import Sandbox
from ...storage.git import worktrees
from ...storage.git.command import printable
from ...storage.state.goal_record import Worktree
from ..events import Notice
from ..messages.results import Failed, WorktreeAdvanced
from ..rules.needed_hosts import HostStops
from ..verify.baseline import forget_approval
from ..work_context import WorkContext
from ..work_parts import checkpoints_for, policy_for


def advance(context: WorkContext, main: Path, worktree: Worktree) -> WorktreeAdvanced | Failed:
    settings = context.config.settings
    if worktree.stage == "ready" and worktree.earlier_work:
        worktrees.merge_in(main, worktree, worktree.earlier_work, context.cancel)
        if context.subject:  # a run that moves to another machine goes on from the last one
            checkpoints_for(context, context.subject).checkpoint("earlier work", context.cancel)
        return WorktreeAdvanced(replace(worktree, earlier_work=None))
    if worktree.stage == "planned":
        if worktree.earlier_work and context.subject:
            forget_approval(checkpoints_for(context, context.subject))
        wanted = matcher(settings.copy_ignored) if settings.copy_ignored else None
        copied = worktrees.check_out(main, worktree, wanted, context.cancel)
        return WorktreeAdvanced(replace(worktree, stage="checked_out", copied=copied))
    with Sandbox(replace(policy_for(context), protect=())) as sandbox:
        for command in context.subject.terms.spec.setup if context.subject else ():
            context.emit(Notice(f"Setup: {command}"))
            result = sandbox.run(command, settings.check_timeout, context.cancel)
            if result.exit_code != 0:
                context.emit(Notice(result.output[-2_000:].strip() or "It printed nothing.", True))
                if needed := result.needed_hosts:
                    stops = HostStops(settings.allow_hosts, context.ticket.goal_id)
                    return stops.for_worktree(command, needed)
                ending = f"exit {result.exit_code}" if result.exit_code else "check_timeout"
                cure = "mend it in the goal file, then resume"
                if result.denial:
                    cure = f"{result.denial} Unless a setting helps, {cure}"
                return Failed(f"the setup command `{command}` failed ({ending})", cure)
    if worktree.saved_tree:
        _put_in_place(context, worktree.saved_tree)
    return WorktreeAdvanced(replace(worktree, stage="ready", saved_tree=None))


def _put_in_place(context: WorkContext, tree: str) -> None:
    assert context.subject is not None
    checkpoints, cancel = checkpoints_for(context, context.subject), context.cancel
    moves = checkpoints.store.switch(checkpoints.store.snapshot_before(tree, cancel), tree, cancel)
    checkpoints.checkpoint("in a new worktree", cancel)
    if moves.stuck:
        names = printable(", ".join(moves.stuck[:8]))
        context.emit(Notice(f"No checkpoint holds the earlier worktree's {names}.", True))
