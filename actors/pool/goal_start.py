"""Starting a run: taking the locks, then creating or reopening the goal."""

import os
from contextlib import ExitStack
from pathlib import Path

from msgspec.structs import replace

from ...storage.errors import UsageError
from ...storage.goals import ledger, locks
from ...storage.goals.files import new_goal_id
from ...storage.records import Active, Goal, Stopped
from ...storage.state.folders import StateFolder
from ...storage.state.goal_record import GoalRecord, Worktree, goal_branch
from ...storage.state.hidden_files import HiddenFolder
from ..events import Notice, RunStarted, TasksChanged
from ..messages.commands import Creation, Resumption, StartRun
from ..messages.run_config import RunConfig
from ..rules.approval import still_exhausted, with_steps, with_terms
from ..rules.run_events import GaveUp, Resumed
from ..rules.run_state import HANDED_OVER, Ending
from .goal_run import GoalRun
from .session import PoolSession

_NOT_IN_A_BATCH = "Depends on only orders a batch: this goal runs now, and no model reads it."
_PATH_VARIABLES = ("PATH", "VIRTUAL_ENV", "CONDA_PREFIX", "PYTHONPATH", "NODE_PATH")


def start(session: PoolSession, order: StartRun, held: ExitStack) -> GoalRun:
    """The locks that it takes go into `held`."""
    if isinstance(order.goal, Creation):
        return _create(session, order, order.goal, held)
    return _reopen(session, order, order.goal, held)


def hold_tree(workspace: Path, held: ExitStack) -> None:
    lock = locks.hold_tree(workspace)
    if lock is None:
        raise UsageError(
            f"{workspace} already has a run going: wait for it, or stop it with `pigoal pause`"
        )
    held.callback(lock.release)


def _hold_goal(session: PoolSession, goal_id: str, held: ExitStack) -> None:
    lock = locks.hold_goal(session.services.goals_dir, goal_id)
    if lock is None:
        raise UsageError(f"goal {goal_id} is running already: `pigoal watch` follows it")
    held.callback(lock.release)


def planned_worktree(state: StateFolder, goal_id: str, base: str, folder: str) -> Worktree:
    return Worktree(str(state.path / "worktrees" / goal_id), folder, goal_branch(goal_id), base)


def _create(session: PoolSession, order: StartRun, new: Creation, held: ExitStack) -> GoalRun:
    writer, terms = session.writer, new.proposal.terms
    now = writer.now()
    tasks = None if terms.sisyphus else new.proposal.tasks
    goal = with_steps(Goal(new_goal_id(now), terms, Active(), now, now, tasks=tasks), terms, now)
    worktree = None
    if new.start:
        worktree = planned_worktree(session.services.state, goal.id, *new.start)
        goal = replace(goal, branch=worktree.branch)
    config = in_worktree(order.config, worktree)
    record = GoalRecord(
        terms=terms,
        session_id=session.id,
        settings=config.remembered,
        audit_off=terms.skip_auditor,
        worktree=worktree,
        batch_key=new.batch_key,
        runner_pid=os.getpid(),
        exposed=not config.guarded,
        hidden=new.hidden,
    )
    _hold_goal(session, goal.id, held)
    state = session.services.state.goal(goal.id)
    if new.hidden:
        HiddenFolder(state.checkpoints).fill(new.hidden)
    state.write_record(record)
    goal = writer.create(goal)
    session.set_draft(None)
    session.focus_on(goal.id, "created")
    run = GoalRun(session, config, goal, record, order.outcome)
    if new.is_handed_over:
        run.send(GaveUp(HANDED_OVER))
        return run
    return _announced(run)


def _reopen(session: PoolSession, order: StartRun, again: Resumption, held: ExitStack) -> GoalRun:
    writer, goal_id, terms = session.writer, again.goal_id, again.terms
    folder, remembered = session.services.state.goal(goal_id), order.config.remembered
    _hold_goal(session, goal_id, held)
    with writer.files.lock(goal_id):
        if again.is_deleted:
            writer.write_back(goal_id)
        goal, known = writer.read(goal_id), folder.read_record()
        earlier = known or GoalRecord(terms=terms, session_id=session.id, settings=remembered)
        config = in_worktree(order.config, earlier.worktree)
        record = replace(
            with_terms(earlier, terms),
            session_id=session.id,
            settings=remembered,
            audit_off=again.audit_off,
            runner_pid=os.getpid(),
            exposed=not config.guarded,
            completed=False,
            hidden=again.hidden or earlier.hidden,
        )
        run = GoalRun(session, config, goal, record, order.outcome)
        held.callback(run.spending.close)  # should the start fail
        folder.write_record(record)
        session.focus_on(goal_id, "resumed")
        if isinstance(goal.state, Stopped) and still_exhausted(goal, known, run.state.budgets):
            reason = goal.state.reason or "the token budget is used up"
            run.send(GaveUp(Ending("budget_limited", reason, "resume with a higher budget")))
            return run

        def resumed(goal: Goal) -> Goal:
            budgeted = replace(goal.terms, token_budget=terms.token_budget)
            return with_steps(replace(goal, terms=budgeted), earlier.terms, writer.now())

        run.resume(resumed)
        now = writer.now()
        if earlier.terms.spec != terms.spec:
            summary = "the goal file was edited"
            writer.log(ledger.GoalTweaked(at=now, goal_id=goal_id, change_summary=summary))
        writer.log(ledger.GoalResumed(at=now, goal_id=goal_id, reason=again.reason))
    # The ledger's last verdict may be older than an acceptance without an audit.
    was_accepted = record.sent_back and record.verdicts[-1].decision != "disapproved"
    run.send(Resumed(None if was_accepted else writer.last_rejection(goal_id)))
    return _announced(run)


def in_worktree(config: RunConfig, worktree: Worktree | None) -> RunConfig:
    """A virtualenv of the user's checkout would test, and change, the wrong tree."""
    if worktree is None:
        return config
    main = config.policy.workspace
    main_top = (
        main.parents[len(Path(worktree.folder).parts) - 1] if worktree.folder != "." else main
    )

    def moved(path: str) -> str:
        inside = os.path.isabs(path) and Path(path).is_relative_to(main_top)
        return os.path.join(worktree.top, os.path.relpath(path, main_top)) if inside else path

    env = {
        name: os.pathsep.join(map(moved, os.environ[name].split(os.pathsep)))
        for name in _PATH_VARIABLES
        if name in os.environ
    }
    hidden = (*config.policy.hidden, config.goals_dir)
    policy = replace(config.policy, workspace=worktree.workspace, env=env, hidden=hidden)
    return replace(config, policy=policy, branch=worktree.branch)


def _announced(run: GoalRun) -> GoalRun:
    config, budgets, goal = run.config, run.state.budgets, run.goal
    run.emit(
        RunStarted(
            goal.terms.spec.objective,
            config.executor.model.info.name,
            config.auditor.model.info.name if run.state.audited else None,
            config.policy.level,
            budgets.tokens,
            budgets.cost_usd,
            budgets.seconds,
            tuple(binding.model.info.name for binding in config.fallbacks),
            goal.terms.spec,
        )
    )
    if worktree := run.state.record.worktree:
        run.emit(Notice(f"Working on the branch {worktree.branch}, in {worktree.workspace}"))
    if goal.terms.spec.depends_on and not run.state.record.batch_key:
        run.emit(Notice(_NOT_IN_A_BATCH, warning=True))
    if goal.tasks:
        run.emit(TasksChanged(goal.tasks))
    run.announce_spend()
    return run
