"""The executor actor: one session's conversation, and its sandbox."""

from collections.abc import Sequence
from contextlib import nullcontext
from functools import cached_property

from msgspec.structs import replace

from ...sandbox.policy import Policy
from ...sandbox.sandbox import Sandbox
from ...storage.conversation import UserMessage
from ...storage.state.sessions import ConversationStart, MessagesAdded, SessionLog
from ..agent import prompts
from ..agent.choice import open_agent
from ..agent.protocol import Agent, Brief
from ..events import Notice
from ..messages.requests import DraftBriefing, GetBriefing, GoalBriefing, Mode
from ..messages.results import (
    ApprovalRecorded,
    CheckedAtStop,
    NoResult,
    Result,
    SandboxClosed,
    WrappedUp,
)
from ..messages.work import (
    AdvanceWorktree,
    CheckAtStop,
    CloseSandbox,
    CommitResult,
    Opening,
    RecordApproval,
    StopJobs,
    Turn,
    Work,
    WrapUp,
)
from ..rules.markdown import paragraphs
from ..verify import between_runs
from ..verify.at_stop import check_and_measure, save_present_tree
from ..verify.goal_checkpoints import GoalCheckpoints
from ..work_actor import WorkActor
from ..work_context import WorkContext
from ..work_parts import check_runner_for, checkpoints_for, experiments_for, policy_for
from . import briefs, delivery, tools, worktree
from .autosave import Autosave
from .briefer import Briefer
from .extra_tools import ExtraTools
from .project.knowledge import ProjectKnowledge
from .turn import CarriedOver, ExecutorTurn


class Executor(WorkActor):
    _agent: Agent | None = None
    _autosave: Autosave | None = None
    _carried: CarriedOver | None = None
    _sandbox: tuple[Policy, Sandbox] | None = None
    _project: ProjectKnowledge | None = None
    _announced: Sequence[Notice] = ()

    @cached_property
    def _extras(self) -> ExtraTools:
        return ExtraTools()

    def perform(self, context: WorkContext, work: Work) -> Result:
        if context.subject and not context.config.branch and isinstance(work, Turn | StopJobs):
            between_runs.note_start(checkpoints_for(context, context.subject), context.cancel)
        match work:
            case Turn(opening):
                return self._turn(context, opening)
            case StopJobs():
                if self._sandbox:
                    self._sandbox[1].stop_processes()
                return NoResult()
            case WrapUp(goal):
                self.release()
                agent, objective = self._restored(context), goal.spec.objective
                text = (
                    agent.wrap_up(context, objective, briefs.tasks_text(goal.tasks))
                    if agent
                    else ""
                )
                return WrappedUp(text)
            case RecordApproval(text):
                if agent := self._restored(context):
                    agent.tell(Brief((UserMessage(text),)))
                return ApprovalRecorded()
            case CheckAtStop():
                return self._check_at_stop(context, work)
            case CloseSandbox():
                return self._close_sandbox(context, work)
            case AdvanceWorktree():
                return worktree.advance(context, self.services.workspace, work.worktree)
            case CommitResult():
                assert context.subject is not None
                checkpoints = checkpoints_for(context, context.subject)
                return delivery.commit(context, self.services.workspace, checkpoints, work)
            case _:
                raise TypeError(f"{work} is not an executor's work")

    def release(self) -> None:
        if self._sandbox:
            (_, sandbox), self._sandbox = self._sandbox, None
            sandbox.close()
        self._extras.close()

    def _turn(self, context: WorkContext, opening: Opening) -> Result:
        mode = context.ask(GetBriefing()).mode
        drafting = isinstance(mode, DraftBriefing)
        project = self._load_project(context, opening, mode)
        policy = policy_for(context)
        policy = replace(
            policy,
            access="read" if drafting else "write",
            read_only=(*policy.read_only, *project.outside_paths),
        )
        checkpoints = context.subject and checkpoints_for(context, context.subject)
        if checkpoints:
            checkpoints.recover()
        if checkpoints and checkpoints.base.is_dir():  # the baseline's checks have made it
            env = policy.env | {"PIGOAL_BASE": str(checkpoints.base)}
            policy = replace(policy, env=env, read_only=(*policy.read_only, checkpoints.base))
        autosave = checkpoints and self._autosave_for(context, checkpoints, opening)
        if self._sandbox is None or self._sandbox[0] != policy:
            self.release()
            self._sandbox = (policy, Sandbox(policy))
            self._sandbox[1].start()
        sandbox = self._sandbox[1]
        agent = self._restored(context) or self._begin(context)
        if self._carried is None or opening != "continue":
            self._carried = CarriedOver()
        briefer = Briefer(context, project, agent.told)
        turn = ExecutorTurn(
            context, agent, sandbox, autosave, self._extras, self._carried, mode, briefer
        )
        with autosave.on_a_timer() if autosave else nullcontext():
            return turn.take(opening)

    def _autosave_for(
        self, context: WorkContext, checkpoints: GoalCheckpoints, opening: Opening
    ) -> Autosave:
        if self._autosave is None:
            self._autosave = Autosave(checkpoints, lambda text: context.emit(Notice(text, True)))
            self._autosave.unsaved = opening != "start"  # by a crash, or by the user meanwhile
        self._autosave.checkpoints = checkpoints  # the spec may have changed
        return self._autosave

    def _load_project(self, context: WorkContext, opening: Opening, mode: Mode) -> ProjectKnowledge:
        """Afresh for each run, and for each message of a chat, which says only what is new."""
        is_run = isinstance(mode, GoalBriefing)
        if self._project and is_run and opening not in {"start", "resume"}:
            return self._project
        project = self._project = ProjectKnowledge(context.config, self.services.workspace)
        notices = project.take_notices()
        if is_run or notices != self._announced:
            for notice in notices:
                context.emit(notice)
        self._announced = notices
        return project

    def _check_at_stop(self, context: WorkContext, work: CheckAtStop) -> CheckedAtStop:
        self.release()
        assert context.subject is not None
        checkpoints = checkpoints_for(context, context.subject)
        runner = replace(check_runner_for(context, checkpoints), at_approval=work.baseline.checks)
        experiments = experiments_for(context, checkpoints, work.baseline, work.experiments)
        return CheckedAtStop(
            check_and_measure(checkpoints, runner, work.baseline, work.earlier, experiments)
        )

    def _close_sandbox(self, context: WorkContext, work: CloseSandbox) -> SandboxClosed:
        self.release()
        self._project = self._autosave = None
        if not (context.subject and work.unfinished):
            return SandboxClosed()
        checkpoints = checkpoints_for(context, context.subject)
        present = save_present_tree(checkpoints)
        if present and not context.config.branch:
            between_runs.note_end(checkpoints, present)
        best = checkpoints.best(present, work.experiments) if present else None
        return SandboxClosed(best.number if best else None)

    @property
    def _log(self) -> SessionLog:
        return SessionLog(self.services.state.sessions, self.session_id)

    def _restored(self, context: WorkContext) -> Agent | None:
        if self._extras.offers_more_than(context.config.settings.mcp_servers):
            self._agent = None
        if self._agent is None and (stored := self._log.conversation()):
            return self._open(context, *stored)
        return self._agent

    def _open(
        self, context: WorkContext, start: ConversationStart, since: Sequence[MessagesAdded] = ()
    ) -> Agent:
        self._extras.offer(start.extra_tools, context.config.settings.mcp_servers)
        schemas = [tool.schema for tool in tools.definitions(self._extras)]
        self._agent = open_agent("executor", schemas, start, since, self._log)
        return self._agent

    def _begin(self, context: WorkContext) -> Agent:
        """The system prompt is logged, so that it stays the same for the whole session."""
        system = prompts.fill("executor", workspace=str(context.config.policy.workspace))
        extra = self._extras.discover(context)
        start = ConversationStart(paragraphs(system, *extra.instructions), extra_tools=extra.stored)
        self._log.append(start)
        return self._open(context, start)
