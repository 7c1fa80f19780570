"""The executor's calls about the goal, its plan and the user: their parameters and effects."""

from concurrent.futures import Future
from typing import Annotated, Literal

from msgspec import Meta
from msgspec.structs import replace

from ...sandbox.requests import Positive, ToolResult
from ...storage.records import GoalSpec, Terms
from ...storage.spec.markdown import parse_spec
from ...storage.state.goal_record import Claim
from ...storage.state.sessions import Proposal
from ...storage.text import valid_unicode
from ..agent.extension_calls import ExtensionError, call_function
from ..agent.tools import Arguments, NonBlank
from ..events import Notice
from ..messages.requests import (
    AskUser,
    ChatBriefing,
    ClaimCompletion,
    DraftBriefing,
    GetBriefing,
    GoalBriefing,
    Mode,
    MoveTask,
    ProposeDraft,
    ProposeGoal,
    SetTasks,
    ToolRequest,
)
from ..messages.results import AgentStop, Claimed
from ..messages.tasks import PlannedTask, TaskMove
from ..rules.markdown import paragraphs
from .briefs import goal_text, tasks_text
from .turn_state import TurnState


class GetGoal(Arguments, frozen=True):
    pass


def get_goal(turn: TurnState, _: GetGoal) -> ToolResult:
    mode: Mode = turn.context.ask(GetBriefing()).mode
    match mode:
        case GoalBriefing(goal=goal, spend=spend, budgets=budgets):
            limit = f" of {budgets.tokens}" if budgets.tokens else ""
            head = f"Goal {goal.id} is active. Tokens used: {spend.total.tokens}{limit}."
            return ToolResult(paragraphs(head, goal_text(mode, turn.context.config)))
        case DraftBriefing(current=goal) | ChatBriefing(focus=goal):
            if goal is None:
                return ToolResult("There is no goal in focus.")
            head = f"Goal {goal.id} is {goal.status}, and is not running here."
            return ToolResult(paragraphs(head, goal.spec_markdown, tasks_text(goal.tasks)))


class UpdateGoal(Arguments, frozen=True):
    status: Annotated[
        Literal["complete", "blocked", "paused"], Meta(description="complete starts the audit.")
    ]
    completion_summary: Annotated[
        str, Meta(description="For complete: what changed, and how you checked.")
    ] = ""
    reason: Annotated[str, Meta(description="For blocked or paused: why.")] = ""
    suggested_action: Annotated[str, Meta(description="What the user should do.")] = ""


def update_goal(turn: TurnState, call: UpdateGoal) -> ToolResult:
    if not isinstance(turn.mode, GoalBriefing):
        return no_goal_is_running(turn)
    if call.status == "complete":
        claim = Claim(call.completion_summary.strip(), len(turn.mode.steering))
        result = _ask_session_and_end_turn(turn, ClaimCompletion(claim))
        turn.stop = Claimed() if turn.ended else None
        return result
    if not call.reason.strip():
        return refused(f"`{call.status}` needs a reason that the user can act on.")
    turn.ended = True
    turn.stop = AgentStop(call.status, call.reason.strip(), call.suggested_action.strip())
    return ToolResult(f"The goal is {call.status} until the user resumes it.")


class SetGoalTasks(Arguments, frozen=True):
    tasks: Annotated[tuple[PlannedTask, ...], Meta(description="The whole plan, in order.")]
    block_completion: Annotated[bool, Meta(description="No claim while a task is pending.")] = False


def change_tasks(turn: TurnState, call: SetGoalTasks | TaskMove) -> ToolResult:
    mode = turn.mode
    if not isinstance(mode, GoalBriefing):
        return no_goal_is_running(turn)
    if isinstance(call, SetGoalTasks):
        result = _ask_session(turn, SetTasks(call.tasks, call.block_completion, mode.goal))
    else:
        result = _ask_session(turn, MoveTask(call, mode.goal))
        if turn.autosave and call.status == "complete" and not result.is_error:
            turn.autosave.after_task(call.task_id, turn.context.cancel)
    turn.worked |= not result.is_error
    # The model now knows the tasks, from its own change or from the refusal.
    latest: Mode = turn.context.ask(GetBriefing()).mode
    if isinstance(latest, GoalBriefing):
        turn.mode = replace(mode, goal=latest.goal)
    return result


class CreateGoal(Arguments, frozen=True):
    objective: Annotated[str, Meta(description="What must become true.")]
    mode: Annotated[
        Literal["regular", "sisyphus"], Meta(description="sisyphus: numbered steps, in order.")
    ] = "regular"
    token_budget: Annotated[Positive | None, Meta(description="If the user gave one.")] = None


def create_goal(turn: TurnState, call: CreateGoal) -> ToolResult:
    match turn.mode:
        case GoalBriefing():
            return refused("a goal is running, and only the user starts another.")
        case DraftBriefing():
            return no_goal_is_running(turn)
        case ChatBriefing():
            spec = parse_spec(call.objective, "the objective")
            terms = Terms(spec, sisyphus=call.mode == "sisyphus", token_budget=call.token_budget)
            return _ask_session_and_end_turn(turn, ProposeGoal(Proposal(terms)))


class ProposeGoalDraft(Arguments, frozen=True):
    """The drafting prompt explains each part, so that no other request pays for it."""

    objective: Annotated[str, Meta(description="The aim.")]
    criteria: Annotated[tuple[str, ...], Meta(description="Outcomes.")] = ()
    details: Annotated[tuple[str, ...], Meta(description="Constraints.")] = ()
    checks: Annotated[tuple[str, ...], Meta(description="Commands.")] = ()
    protect: Annotated[tuple[str, ...], Meta(description="Globs.")] = ()
    may_change: Annotated[tuple[str, ...], Meta(description="Globs.")] = ()
    setup: Annotated[tuple[str, ...], Meta(description="Commands.")] = ()
    services: Annotated[tuple[str, ...], Meta(description="Commands.")] = ()
    suggestions: Annotated[tuple[str, ...], Meta(description="Hints.")] = ()
    minimise: Annotated[str, Meta(description="A command.")] = ""
    maximise: Annotated[str, Meta(description="A command.")] = ""
    target: Annotated[str, Meta(description="As 0 or 2x.")] = ""
    tasks: Annotated[tuple[PlannedTask, ...], Meta(description="A plan.")] = ()


def propose_goal_draft(turn: TurnState, call: ProposeGoalDraft) -> ToolResult:
    if not isinstance(turn.mode, DraftBriefing):
        return refused("only the user starts a draft, with /goal.")
    parts = (name for name in GoalSpec.__struct_fields__ if name != "depends_on")  # a batch's
    spec = GoalSpec(**{name: getattr(call, name) for name in parts})
    return _ask_session_and_end_turn(turn, ProposeDraft(spec, call.tasks))


class Question(Arguments, frozen=True):
    question: Annotated[NonBlank, Meta(description="One question.")]
    options: Annotated[tuple[str, ...], Meta(description="Your choice first.")] = ()


def ask_user(turn: TurnState, call: Question) -> ToolResult:
    context, question = turn.context, call.question.strip()
    if answer := context.config.extensions.answer:
        timeout = context.config.settings.tool_timeout
        try:
            text = call_function(
                lambda: answer(question, call.options),
                context.cancel,
                timeout=None,
                await_timeout=timeout,
            )
        except (ExtensionError, TimeoutError) as error:
            cause = str(error) or f"it timed out after {timeout:g} s"
            context.emit(Notice(f"The program failed to answer a question: {cause}", True))
        else:
            if text:
                return ToolResult(valid_unicode(str(text)))
    return _ask_session(turn, AskUser(question, call.options))


def _ask_session(turn: TurnState, request: ToolRequest) -> ToolResult:
    answer = turn.context.ask(request)
    if isinstance(answer, Future):
        return ToolResult(turn.context.wait_for(answer))
    return answer


def _ask_session_and_end_turn(turn: TurnState, request: ToolRequest) -> ToolResult:
    result = _ask_session(turn, request)
    turn.ended = not result.is_error
    return result


def no_goal_is_running(turn: TurnState) -> ToolResult:
    if isinstance(turn.mode, DraftBriefing):
        return refused("a goal is being drafted. Use propose_goal_draft.")
    return refused("no goal is running.")


def refused(why: str) -> ToolResult:
    return ToolResult(f"Refused: {why}", is_error=True)
