"""The executor's turn: steps until the model stops, a stop tool fires or the steps run out."""

from collections.abc import Sequence

from ...sandbox.requests import ToolResult, Wait
from ...sandbox.sandbox import Sandbox
from ...storage.conversation import ToolCall, UserMessage
from ...storage.records import Goal
from ...storage.sessions import Told
from ..desk import Desk, HaltError
from ..events import Replied
from ..gate import Gate
from ..messages import Brief, Briefing, Opening, Park, TurnEnded
from ..rules import budget, context
from ..rules.settle import Claimed, LimitReached
from ..rules.stall import PATIENCE, Act, Stall
from ..rules.wording import paragraphs
from . import briefs, prompts
from .compaction import Compactor
from .history import History
from .line import Line
from .model import Request
from .steps import Stepper
from .toolbox import Toolbox
from .tools import EXECUTOR_TOOLS

STEPS_IN_A_TURN = 100
_LONGEST_PARKING = 1800.0  # the job may be a server, which never ends
_REAL_WAIT = 30.0


class Talk:
    """The executor's side of a session, from turn to turn."""

    def __init__(self, history: History) -> None:
        self.history = history
        self._compactor = Compactor(history, "executor")
        self._stall = Stall()

    def take_turn(
        self, desk: Desk, sandbox: Sandbox, gate: Gate | None, opening: Opening
    ) -> TurnEnded:
        def restate() -> tuple[UserMessage, Told]:
            toolbox.mode = mode = desk.ask(Brief()).mode
            return briefs.brief(mode, desk.rig), briefs.told_of(mode)

        if opening != "continue":
            self._stall = Stall()
        stepper = Stepper(
            desk, "executor", desk.rig.executor, self.history, self._compactor, restate
        )
        toolbox = Toolbox(desk, sandbox, self._catch_up(desk, opening))
        for step in range(STEPS_IN_A_TURN):
            if step:
                toolbox.mode = self._catch_up(desk, None)
            reply = stepper.ask()
            if not reply.message.calls:
                if gate and self._park(desk, sandbox):
                    toolbox.worked = toolbox.may_have_written = True
                break
            began = desk.clock.monotonic()
            done = stepper.run_calls(reply, EXECUTOR_TOOLS, toolbox.run)
            if toolbox.stopped:
                break
            waited = any(call.name == "wait" for call, _ in done)
            if gate and not (waited and desk.clock.monotonic() - began >= _REAL_WAIT):
                self._watch_for_a_stall(desk, gate, done)
        # A claim's checkpoint is taken by its verification, once the jobs have stopped.
        if gate and toolbox.may_have_written and not isinstance(toolbox.stop, Claimed):
            gate.checkpoint("turn", desk.cancel)
        return TurnEnded(toolbox.worked, toolbox.stop)

    def wrap_up(self, desk: Desk, goal: Goal) -> str:
        """A small request of its own, so that little of the budget is kept back for it."""
        system = prompts.fill("wrap_up")
        record = UserMessage(
            paragraphs(
                f"The goal: {context.clip(goal.terms.spec.objective, 250)}",
                context.clip(briefs.tasks_text(goal), 350),
                context.digest(self.history.messages[-12:], budget.WRAP_UP_INPUT - 850),
            )
        )
        line = Line(desk, desk.rig.executor)
        size = context.estimate(system) + context.weigh(record)
        room = budget.wrap_up_output(line.info)
        reply = line.call_once("executor", Request(system, [record]), size, room)
        text = reply.message.text.strip() if reply else ""
        if text:
            desk.emit(Replied("executor", text))
        return text

    def _catch_up(self, desk: Desk, opening: Opening | None) -> briefs.Mode:
        briefing: Briefing = desk.ask(Brief(take_notes=True))
        mode = briefing.mode
        news = briefs.news(mode, self.history.told, opening, desk.rig)
        self.history.add(*news, *briefing.notes, told=briefs.told_of(mode))
        return mode

    def _park(self, desk: Desk, sandbox: Sandbox) -> bool:
        """A model that only talks while its jobs run is waiting for them. True if one ended."""
        jobs = sandbox.jobs_running()
        if not jobs:
            return False
        desk.ask(Park("a background job", _LONGEST_PARKING))
        result = sandbox.call(Wait(seconds=_LONGEST_PARKING), _LONGEST_PARKING, desk.cancel)
        self.history.add(UserMessage(f"The runtime waited for your jobs.\n\n{result.text}"))
        return sandbox.jobs_running() != jobs

    def _watch_for_a_stall(
        self, desk: Desk, gate: Gate, done: Sequence[tuple[ToolCall, ToolResult]]
    ) -> None:
        stall = self._stall.after(
            [
                Act(hash((call.name, call.arguments, result.text)), result.is_error)
                for call, result in done
            ]
        )
        self._stall = stall.looked_at(gate.tree(desk.cancel)) if stall.wants_tree else stall
        match self._stall.response:
            case "warn":
                self.history.add(UserMessage(prompts.fill("stalled", steps=str(PATIENCE))))
            case "pause":
                raise HaltError(
                    LimitReached(
                        f"no progress: {2 * PATIENCE} steps in a row only repeated earlier "
                        "calls or failed",
                        "read the last steps, then steer or resume",
                    )
                )
            case None:
                pass
