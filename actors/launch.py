"""Starting a run: taking the locks, then creating or reopening the goal."""

import os
from concurrent.futures import Future
from contextlib import ExitStack
from pathlib import Path

from msgspec.structs import replace

from ..storage import ledger, locks
from ..storage.dossier import Dossier, Worktree
from ..storage.errors import UsageError
from ..storage.goal_files import new_goal_id
from ..storage.records import Active, Goal, Stopped
from .commands import Creation, Resumption
from .custody import Ending
from .events import Notice, Outcome, RunStarted, TasksChanged
from .messages import Rig
from .purse import Purse
from .rules.approval import still_exhausted, with_steps, with_terms
from .rules.wording import fenced
from .run import Run
from .seat import Seat

_PATH_VARIABLES = ("PATH", "VIRTUAL_ENV", "CONDA_PREFIX", "PYTHONPATH", "NODE_PATH")
_NOT_SIGNED_OFF = (
    "The checks pass only with your changes to the test harness, and the user did not sign them "
    "off. Make the checks pass with the approved harness. These were the changes:"
)


def hold_tree(workspace: Path, held: ExitStack) -> None:
    hold = locks.hold_tree(workspace)
    if hold is None:
        raise UsageError(
            f"{workspace} already has a run going: wait for it, or stop it with `pigoal pause`"
        )
    held.callback(hold.release)


def _hold_goal(seat: Seat, goal_id: str, held: ExitStack) -> None:
    hold = locks.hold_goal(seat.hall.around.goals_dir, goal_id)
    if hold is None:
        raise UsageError(f"goal {goal_id} is running already: `pigoal watch` follows it")
    held.callback(hold.release)


def create(seat: Seat, rig: Rig, order: Creation, held: ExitStack, outcome: Future[Outcome]) -> Run:
    keeper, terms = seat.hall.keeper, order.proposal.terms
    now = keeper.now()
    tasks = None if terms.sisyphus else order.proposal.tasks
    goal = with_steps(Goal(new_goal_id(now), terms, Active(), now, now, tasks=tasks), terms, now)
    worktree = None
    if order.start:
        commit, folder = order.start
        top = seat.hall.around.state.path / "worktrees" / goal.id
        worktree = Worktree(str(top), folder, f"pigoal/{goal.id}", commit)
        goal = replace(goal, branch=worktree.branch)
    rig = _in_worktree(rig, worktree)
    dossier = Dossier(
        terms=terms,
        session_id=seat.id,
        settings=rig.remembered,
        audit_off=terms.skip_auditor,
        worktree=worktree,
        batch_key=order.batch_key,
        runner_pid=os.getpid(),
        exposed=not rig.guarded,
    )
    _hold_goal(seat, goal.id, held)
    seat.hall.around.state.goal(goal.id).write_dossier(dossier)
    goal = keeper.create(goal)
    seat.set_draft(None)
    seat.focus_on(goal.id, "created")
    return _announced(Run(seat, rig, goal, dossier, outcome))


def reopen(
    seat: Seat, rig: Rig, order: Resumption, held: ExitStack, outcome: Future[Outcome]
) -> Run:
    keeper, goal_id = seat.hall.keeper, order.goal_id
    folder = seat.hall.around.state.goal(goal_id)
    _hold_goal(seat, goal_id, held)
    with keeper.files.lock(goal_id):
        goal, known = keeper.read(goal_id), folder.read_dossier()
        earlier = known or Dossier(terms=order.terms, session_id=seat.id, settings=rig.remembered)
        rig = _in_worktree(rig, earlier.worktree)
        dossier = replace(
            with_terms(earlier, order.terms),
            session_id=seat.id,
            settings=rig.remembered,
            audit_off=order.audit_off,
            runner_pid=os.getpid(),
            exposed=not rig.guarded,
            completed=False,
        )
        run = Run(seat, rig, goal, dossier, outcome)
        run.update()
        seat.focus_on(goal_id, "resumed")
        if isinstance(goal.state, Stopped) and still_exhausted(goal, known, run.meter.budgets):
            reason = goal.state.reason or "the token budget is used up"
            run.end(Ending("budget_limited", reason, "resume with a higher budget"))
            return run

        def resumed(goal: Goal) -> Goal:
            terms = replace(goal.terms, token_budget=order.terms.token_budget)
            return with_steps(replace(goal, terms=terms), earlier.terms, keeper.now())

        run.goal = keeper.activate(goal_id, Active(), "user", resumed)
        if earlier.terms.spec != order.terms.spec:
            keeper.log(ledger.GoalTweaked(**run.stamp, change_summary="the goal file was edited"))
        keeper.log(ledger.GoalResumed(**run.stamp, reason=order.reason))
        run.read_letters(steering_only=True)  # the others were meant for a run that is over
    run.opening, run.rejection = "resume", keeper.last_rejection(goal_id)
    _reconsider_claim(run)
    return _announced(run)


def _in_worktree(rig: Rig, worktree: Worktree | None) -> Rig:
    """A virtualenv of the user's checkout would test, and change, the wrong tree."""
    if worktree is None:
        return rig
    main = rig.policy.workspace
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
    hidden = (*rig.policy.hidden, rig.goals_dir)
    policy = replace(rig.policy, workspace=worktree.workspace, env=env, hidden=hidden)
    return replace(rig, policy=policy, branch=worktree.branch)


def _reconsider_claim(run: Run) -> None:
    claim = run.dossier.claim
    if claim is None:
        return
    harness = claim.unsigned and claim.unsigned.examination.harness
    if harness and not run.rig.settings.tests_may_change:
        run.rejection = f"{_NOT_SIGNED_OFF}\n\n{fenced(harness.diff[:20_000], 'diff')}"
        run.keeper.log(ledger.AuditResult(**run.stamp, verdict="disapproved", report=run.rejection))
        run.update(claim=None)
    elif claim.steering_seen < len(run.dossier.steering):
        run.update(claim=None)
        run.opening = "withdrawn"


def _announced(run: Run) -> Run:
    rig, budgets, goal = run.rig, run.meter.budgets, run.goal
    run.seat.emit(
        RunStarted(
            goal.terms.spec.objective,
            rig.executor.model.info.name,
            rig.auditor.model.info.name if run.audited else None,
            rig.policy.level,
            budgets.tokens,
            budgets.cost_usd,
            budgets.seconds,
            goal_id=goal.id,
        )
    )
    if worktree := run.dossier.worktree:
        text = f"Working on the branch {worktree.branch}, in {worktree.workspace}"
        run.seat.emit(Notice(text, goal_id=goal.id))
    if rig.shared:
        run.purse = run.seat.hall.purses.setdefault(
            rig.shared.id, Purse(rig.shared.limit, rig.shared.earlier)
        )
        run.purse.join(goal.id, run.meter)
    if goal.tasks:
        run.seat.emit(TasksChanged(goal.tasks, goal_id=goal.id))
    run.announce_spend()
    return run
