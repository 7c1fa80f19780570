"""The executor actor: one session's conversation, and its sandbox."""

from functools import cached_property

from msgspec.structs import replace

from ..sandbox.policy import Policy
from ..sandbox.requests import Read
from ..sandbox.sandbox import Sandbox
from ..storage.conversation import UserMessage
from ..storage.sessions import SessionLog, Snapshot
from . import worktree_work
from .agent import prompts
from .agent.extras import Extras
from .agent.history import History
from .agent.tools import schemas
from .agent.turn import Talk
from .desk import Desk
from .messages import (
    AdvanceWorktree,
    Brief,
    CommitResult,
    Done,
    DraftBriefing,
    Opening,
    Rest,
    Rested,
    Result,
    StopJobs,
    Turn,
    Work,
    WrappedUp,
    WrapUp,
)
from .worker import Worker, gate_for, policy_for

_INSTRUCTIONS = "AGENTS.md"


class Executor(Worker):
    _talk: Talk | None = None
    _sandbox: tuple[Policy, Sandbox] | None = None

    @cached_property
    def _extras(self) -> Extras:
        return Extras()

    def perform(self, desk: Desk, work: Work) -> Result:
        match work:
            case Turn(opening):
                return self._turn(desk, opening)
            case StopJobs():
                if self._sandbox:
                    self._sandbox[1].stop_processes()
                return Done()
            case WrapUp(goal):
                self.release()
                talk = self._restored()
                return WrappedUp(talk.wrap_up(desk, goal) if talk else "")
            case Rest(note):
                return self._rest(desk, note)
            case AdvanceWorktree(worktree):
                return worktree_work.advance(desk, self.around.workspace, worktree)
            case CommitResult():
                return worktree_work.commit(desk, work)
            case _:
                raise TypeError(f"{work} is not an executor's work")

    def release(self) -> None:
        if self._sandbox:
            (_, sandbox), self._sandbox = self._sandbox, None
            sandbox.close()
        self._extras.close()

    def _turn(self, desk: Desk, opening: Opening) -> Result:
        drafting = isinstance(desk.ask(Brief()).mode, DraftBriefing)
        policy = replace(policy_for(desk), access="read" if drafting else "write")
        gate = desk.subject and gate_for(desk, desk.subject)
        if gate:
            gate.recover()
        if self._sandbox is None or self._sandbox[0] != policy:
            self.release()
            self._sandbox = (policy, Sandbox(policy))
            self._sandbox[1].start()
        sandbox = self._sandbox[1]
        talk = self._restored() or self._begin(desk, sandbox)
        return talk.take_turn(desk, sandbox, gate, opening, self._extras)

    def _rest(self, desk: Desk, note: str) -> Rested:
        self.release()
        if note and (talk := self._restored()):
            talk.history.add(UserMessage(note))
        best = desk.subject and gate_for(desk, desk.subject).best()
        return Rested(best.number if best else None)

    @property
    def _log(self) -> SessionLog:
        return SessionLog(self.around.state.sessions, self.session_id)

    def _restored(self) -> Talk | None:
        if self._talk is None and (stored := self._log.conversation()):
            self._extras.offer(stored[0].extra_tools)
            self._talk = Talk(History(stored[0], schemas(self._extras.tools), self._log, stored[1]))
        if self._talk:
            self._talk.history.close_open_calls(one_began=True)
        return self._talk

    def _begin(self, desk: Desk, sandbox: Sandbox) -> Talk:
        """The system prompt is logged, so that it stays the same for the whole session."""
        workspace, instructions = desk.rig.policy.workspace, ""
        if (workspace / _INSTRUCTIONS).exists():
            # Through the sandbox, since a cloned repository can make it a link to anything.
            read = sandbox.call(Read(_INSTRUCTIONS), desk.rig.settings.tool_timeout, desk.cancel)
            if not read.is_error:
                instructions = "\n" + prompts.fill("instructions", text=read.text)
        system = prompts.fill("executor", workspace=str(workspace), instructions=instructions)
        start = Snapshot(system, extra_tools=self._extras.discover(desk))
        self._extras.offer(start.extra_tools)
        self._log.append(start)
        self._talk = Talk(History(start, schemas(self._extras.tools), self._log))
        return self._talk
