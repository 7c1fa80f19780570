"""The executor's calls about experiments. The runtime measures, and the agent only asks for it."""

from typing import Annotated

from msgspec import Meta

from ...sandbox.requests import ToolResult
from ...storage.measures import best_of
from ...storage.text import code, fenced, listed, valid_unicode
from ..agent.tools import Arguments
from ..messages.requests import GetExperiments, GoalBriefing
from ..rules.audience import failed_checks_for_executor
from ..rules.markdown import paragraphs, section
from ..rules.measure.text import best_text, experiment_line, history_text, standing_text
from ..rules.model_text import check_text
from ..verify.measure.experiments import Experiments, Trial
from ..work_parts import checkpoints_for, experiments_for
from .goal_calls import no_goal_is_running, refused
from .turn_state import TurnState

_LONGEST_NOTE = 200
_EARLIER_SHOWN = 6
_FAILED_OUTPUT_TOKENS = 2_000


class MeasureTree(Arguments, frozen=True):
    note: Annotated[str, Meta(description="What you tried.")] = ""


class RestoreBest(Arguments, frozen=True):
    pass


def measure(turn: TurnState, call: MeasureTree) -> ToolResult:
    if not isinstance(turn.mode, GoalBriefing):
        return no_goal_is_running(turn)
    spec = turn.mode.goal.spec
    if not (spec.measure or spec.checks):
        return refused("this goal has no measure, and no checks whose tests could be counted.")
    if jobs := turn.sandbox.jobs_running():
        return refused(f"job {jobs[0]} could disturb the measure. Wait for it, or stop it.")
    experiments = _experiments(turn)
    if same := experiments.last_if_unchanged():
        return refused(f"no file has changed since experiment {experiment_line(same)}.")
    turn.worked = True
    note = valid_unicode(" ".join(call.note.split()))[:_LONGEST_NOTE]
    trial = experiments.try_present_tree(note, by_agent=True)
    earlier = history_text(experiments.history, _EARLIER_SHOWN, but_last=True)
    text = paragraphs(
        _trial_text(trial),
        standing_text(spec.measure, experiments.history),
        section("Tried before", earlier),
    )
    return ToolResult(text, is_error=trial.experiment.value is None)


def restore_best(turn: TurnState, _: RestoreBest) -> ToolResult:
    if not isinstance(turn.mode, GoalBriefing):
        return no_goal_is_running(turn)
    experiments = _experiments(turn)
    best = best_of(experiments.history)
    if best is None:
        return refused("no tree is the best yet. Call measure on one that passes the checks.")
    restored = experiments.restore(best)
    standing = best_text(turn.mode.goal.spec.measure, experiments.history, best)
    if not (restored.files or restored.left):
        return ToolResult(f"{standing} The workspace holds it already.")
    turn.worked = True
    changed, left = listed(map(code, restored.files)), listed(map(code, restored.left))
    return ToolResult(
        paragraphs(
            f"{standing} The workspace holds it again, and checkpoint {restored.saved} keeps what "
            f"was there. Changed: {changed}.",
            left and f"Too large or out of reach, so left: {left}.",
        )
    )


def _experiments(turn: TurnState) -> Experiments:
    context = turn.context
    assert context.subject is not None
    so_far = context.ask(GetExperiments())
    checkpoints = checkpoints_for(context, context.subject)
    return experiments_for(context, checkpoints, so_far.baseline, so_far.experiments)


def _trial_text(trial: Trial) -> str:
    failed = failed_checks_for_executor(trial.examination)
    tokens = _FAILED_OUTPUT_TOKENS // max(1, len(failed))
    return paragraphs(
        f"Experiment {experiment_line(trial.experiment, with_note=False)}.",
        "The checks passed." if trial.examination.checks and not failed else "",
        *(f"The check {check_text(check, tokens)}" for check in failed),
        trial.output and fenced(trial.output),
    )
