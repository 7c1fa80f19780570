"""The policy, checkpoints, check runner and experiments that a piece of work uses."""

from collections.abc import Sequence

from msgspec.structs import replace

from ..sandbox.policy import Policy
from ..storage.disk.durable import make_private_dir
from ..storage.evidence import Baseline, Check, CheckResult, CheckStage
from ..storage.measures import Experiment
from ..storage.state.folders import WAITING_LOCK
from ..storage.state.refused_hosts import RefusalLog
from .events import CheckFinished, CheckStarted, Notice
from .messages.requests import RecordExperiment
from .messages.work import Subject
from .verify.check_runner import CheckRunner
from .verify.goal_checkpoints import GoalCheckpoints
from .verify.measure.experiments import Experiments
from .verify.own_output import own_output_files
from .verify.workspace_view import WorkspaceViews
from .work_context import WorkContext


def experiments_for(
    context: WorkContext,
    checkpoints: GoalCheckpoints,
    baseline: Baseline,
    history: Sequence[Experiment],
) -> Experiments:
    def record(experiment: Experiment) -> None:
        context.ask(RecordExperiment(experiment))

    runner, settings = check_runner_for(context, checkpoints), context.config.settings
    return Experiments(checkpoints, runner, settings, baseline, history, record)


def policy_for(context: WorkContext) -> Policy:
    outputs = context.config.policy.outputs / context.ticket.session_id
    make_private_dir(outputs)
    protect = tuple(context.subject.terms.spec.protect) if context.subject else ()
    machine_lock = context.config.state_dir / "commands.lock"
    log = context.subject and RefusalLog(context.subject.folder)
    return replace(
        context.config.policy,
        outputs=outputs,
        protect=protect,
        on_refused_host=log,
        machine_lock=machine_lock,
        waiting_lock=context.subject and context.subject.folder / WAITING_LOCK,
    )


def checkpoints_for(context: WorkContext, subject: Subject) -> GoalCheckpoints:
    return GoalCheckpoints(
        context.config.policy.workspace,
        subject.folder,
        subject.terms.spec,
        context.config.own_folders,
        on_notice=lambda text: context.emit(Notice(text, warning=True)),
        own_output=own_output_files(),
    )


def check_runner_for(context: WorkContext, checkpoints: GoalCheckpoints) -> CheckRunner:
    def announce(stage: CheckStage, check: Check, result: CheckResult | None) -> None:
        context.emit(CheckFinished(stage, result) if result else CheckStarted(stage, check.command))

    views = WorkspaceViews(policy_for(context), checkpoints)
    return CheckRunner(views, context.config.settings.check_timeout, announce, context.cancel)
