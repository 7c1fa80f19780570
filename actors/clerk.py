"""The pool's answers to the agent's goal tools. A refusal is a short reason for the model."""

from concurrent.futures import Future

from msgspec.structs import replace

from ..sandbox.requests import ToolResult
from ..storage import ledger
from ..storage.conversation import UserMessage
from ..storage.dossier import Claim
from ..storage.ledger import LedgerEvent
from ..storage.records import Goal, GoalSpec, TaskList, Terms
from ..storage.sessions import Draft, Proposal
from ..storage.spec import check_spec
from .activity import Activity
from .events import DraftProposed, Notice, QuestionAsked, TasksChanged, TasksProposed
from .messages import (
    AskUser,
    ClaimCompletion,
    MoveTask,
    ProposeDraft,
    ProposeGoal,
    SetTasks,
    ToolPetition,
)
from .rules import tasks
from .rules.tasks import PlannedTask, TaskError, TaskMove
from .rules.wording import task_lines
from .run import Run
from .seat import OpenPlan, OpenQuestion, Seat

OFFER = "offer"  # the id of a draft that came from `create_goal`, and not from the user

_SHOWN = "The user now sees it, and will confirm it, answer or cancel. Your turn ends here."
_NOBODY = (
    "Nobody is there to answer. The question is recorded for the user's report, so do not ask it "
    "again. Finish all that does not depend on it. If a safe, reversible assumption will do, make "
    "it and name it in your summary; otherwise report `blocked` once the rest is done."
)


def answer(activity: Activity, petition: ToolPetition) -> ToolResult | Future[str]:
    try:
        match petition, activity:
            case AskUser(), _:
                return _ask_user(activity, petition)
            case ProposeDraft(spec, plan), _:
                return _propose_draft(activity, spec, plan)
            case ProposeGoal(proposal), _:
                draft = Draft(OFFER, proposal.terms.sisyphus)
                return _propose(activity.seat, draft, proposal, None)
            case ClaimCompletion(claim), Run() as run:
                return _claim(run, claim)
            case SetTasks(), Run() as run:
                return _set_tasks(run, petition)
            case MoveTask(move, seen), Run() as run:
                return _move_task(run, move, seen)
            case _:
                raise TaskError("no goal is running.")
    except TaskError as error:
        return ToolResult(f"Refused: {error}", is_error=True)


def _ask_user(activity: Activity, petition: AskUser) -> ToolResult | Future[str]:
    seat, command = activity.seat, activity.rig.settings.notify_command
    if seat.attended:
        asked = QuestionAsked(next(seat.serial), petition.question, petition.options)
        seat.question = OpenQuestion(asked, Future())
        seat.emit(asked, command)
        return seat.question.answer
    if isinstance(activity, Run) and petition.question not in activity.dossier.questions:
        activity.update(questions=(*activity.dossier.questions, petition.question))
        seat.emit(QuestionAsked(None, petition.question, petition.options), command)
    return ToolResult(_NOBODY)


def _plant(activity: Activity, plan: tuple[PlannedTask, ...], *, block: bool) -> TaskList:
    settings = activity.rig.settings
    if settings.disable_tasks:
        raise TaskError("tasks are switched off (disable_tasks). Work without them.")
    return tasks.plant(
        plan,
        block=block,
        depth=settings.subtask_depth,
        contracts=not settings.disable_contracts,
        now=activity.seat.hall.keeper.now(),
    )


def _propose_draft(activity: Activity, spec: GoalSpec, plan: tuple[PlannedTask, ...]) -> ToolResult:
    seat = activity.seat
    draft = seat.standing.draft
    if draft is None or draft.id == OFFER:
        raise TaskError("only the user starts a draft, with /goal.")
    current = seat.hall.keeper.read(draft.tweaks).terms if draft.tweaks else None
    terms = replace(current, spec=spec) if current else Terms(spec, draft.sisyphus)
    if draft.proposal:  # the user may have switched the audit, which is not the model's to undo
        terms = replace(terms, skip_auditor=draft.proposal.terms.skip_auditor)
    planned = plan and not terms.sisyphus and not activity.rig.settings.disable_tasks
    tree = _plant(activity, plan, block=False) if planned else None
    return _propose(seat, draft, Proposal(terms, tree), current)


def _propose(seat: Seat, draft: Draft, proposal: Proposal, current: Terms | None) -> ToolResult:
    check_spec(proposal.terms.spec)
    tasks.check_steps(proposal.terms)
    seat.set_draft(replace(draft, proposal=proposal))
    seat.emit(DraftProposed(proposal, current))
    return ToolResult(_SHOWN)


def _claim(run: Run, claim: Claim) -> ToolResult:
    if claim.steering_seen < len(run.dossier.steering):
        raise TaskError("the user has just sent a message, which follows. Act on it, then claim.")
    goal = replace(run.goal, terms=run.dossier.terms)
    if pending := tasks.blocking(goal, tasks_disabled=run.rig.settings.disable_tasks):
        raise TaskError(f"these tasks are pending: {', '.join(task.id for task in pending)}.")
    run.claim(claim)
    return ToolResult("Your claim is recorded, and your turn ends. The runtime now verifies it.")


def _listing(tree: TaskList | None) -> str:
    return "\n".join(task_lines(tree.tasks)) if tree else "(no tasks)"


def _conflict(goal: Goal) -> TaskError:
    return TaskError(
        f"revision conflict: someone else changed the tasks, and the goal is now at revision "
        f"{goal.revision}. Nothing was changed. The tasks are:\n{_listing(goal.tasks)}"
    )


def _set_tasks(run: Run, petition: SetTasks) -> ToolResult:
    if run.dossier.terms.sisyphus:
        raise TaskError("the tasks of a Sisyphus goal are the user's steps, and cannot change.")
    tree = _plant(run, petition.plan, block=petition.block_completion)
    if run.goal.tasks != petition.seen.tasks:
        raise _conflict(run.goal)
    seat = run.seat
    if seat.attended:
        seat.plan = OpenPlan(TasksProposed(next(seat.serial), tree), run.goal)
        seat.emit(seat.plan.proposed)
        return ToolResult("The plan waits for the user's yes. Work on; you will be told.")
    run.goal = _replace_tree(seat, tree, run.goal)
    return ToolResult(f"The plan is set:\n{_listing(run.goal.tasks)}")


def _replace_tree(seat: Seat, tree: TaskList, seen: Goal) -> Goal:
    def replant(goal: Goal) -> Goal:
        if tasks.outline(goal.tasks) != tasks.outline(seen.tasks):
            raise _conflict(goal)
        if goal.state.status not in ("active", "paused"):
            raise TaskError(f"the goal is {goal.state.status}.")
        return replace(goal, tasks=tasks.graft(tree, goal.tasks))

    keeper = seat.hall.keeper
    goal = keeper.change(seen.id, replant)
    keeper.log(*keeper.tree_set(goal))
    seat.emit(TasksChanged(goal.tasks, goal_id=goal.id))
    return goal


def answer_plan(seat: Seat, plan_id: int, *, accepted: bool) -> bool:
    """False if the proposal is void."""
    plan = seat.plan
    if plan is None or plan.proposed.id != plan_id:
        return False
    seat.plan = None
    note = "The user declined your plan, so the tasks are as they were. The goal stands."
    if accepted:
        try:
            goal = _replace_tree(seat, plan.proposed.tasks, plan.goal)
            note = f"The user accepted your plan:\n{_listing(goal.tasks)}"
        except TaskError as error:
            note = f"The plan was not set: {error}"
            seat.emit(Notice(note, warning=True))
    if seat.activity:
        seat.notes.append(UserMessage(note))
    return True


def _move_task(run: Run, move: TaskMove, seen: Goal) -> ToolResult:
    settings, sisyphus = run.rig.settings, run.dossier.terms.sisyphus
    if settings.disable_tasks and not sisyphus:
        raise TaskError("tasks are switched off (disable_tasks). Work without them.")
    if run.seat.plan and tasks.find(run.goal.tasks, move.task_id) is None:
        raise TaskError("your plan still waits for the user's yes. Work on, and record this later.")

    def moved(goal: Goal) -> Goal:
        # Applied to the goal as it is now, so a change to anything else costs the model nothing.
        before = tasks.find(seen.tasks, move.task_id)
        if before and before != tasks.find(goal.tasks, move.task_id):
            raise _conflict(goal)
        contracts = not settings.disable_contracts
        now = run.keeper.now()
        tree = tasks.move_task(goal.tasks, move, sisyphus=sisyphus, contracts=contracts, now=now)
        return replace(run.with_usage(goal), tasks=tree)

    run.goal = run.keeper.change(run.goal.id, moved)
    run.keeper.log(_task_event(run, move))
    run.seat.emit(TasksChanged(run.goal.tasks))
    pending = [task.id for task in tasks.every_task(run.goal.tasks) if task.status == "pending"]
    return ToolResult(f"{move.task_id} is {move.status}. Pending: {', '.join(pending) or 'none'}.")


def _task_event(run: Run, move: TaskMove) -> LedgerEvent:
    match move.status:
        case "complete":
            evidence = move.evidence.strip() or None
            return ledger.TaskComplete(**run.stamp, task_id=move.task_id, evidence=evidence)
        case "skipped":
            return ledger.TaskSkipped(**run.stamp, task_id=move.task_id, reason=move.reason.strip())
        case "pending":
            return ledger.TaskReopened(**run.stamp, task_id=move.task_id)
