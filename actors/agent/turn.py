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
from ..messages import Brief, Briefing, Opening, TurnEnded
from ..rules import budget, context
from ..rules.settle import Claimed, LimitReached
from ..rules.stall import PATIENCE, Act, Stall
from ..rules.wording import paragraphs
from . import briefs, prompts, waiting
from .compaction import Compactor
from .extras import Extras
from .history import History
from .line import Line
from .model import Request
from .steps import Stepper
from .toolbox import Toolbox

STEPS_IN_A_TURN = 100
_FIRST_PARKING = 1800.0  # the job may be a server, which never ends
_LONGEST_PARKING = 8 * 3600.0
_FULL_WRAP_UP = 2_500
_REAL_WAIT = 30.0


class Talk:
    """The executor's side of a session, from turn to turn."""

    def __init__(self, history: History) -> None:
        self.history = history
        self._compactor = Compactor(history, "executor")
        self._stall = Stall()
        self._parking = _FIRST_PARKING

    def take_turn(
        self, desk: Desk, sandbox: Sandbox, gate: Gate | None, opening: Opening, extras: Extras
    ) -> TurnEnded:
        def restate() -> tuple[UserMessage, Told]:
            toolbox.mode = mode = desk.ask(Brief()).mode
            return briefs.brief(mode, desk.rig), briefs.told_of(mode)

        if opening != "continue":
            self._stall, self._parking = Stall(), _FIRST_PARKING
        stepper = Stepper(
            desk, "executor", desk.rig.executor, self.history, self._compactor, restate
        )
        toolbox = Toolbox(desk, sandbox, self._catch_up(desk, opening), extras)
        jobs, busy = sandbox.jobs_running(), False
        for step in range(STEPS_IN_A_TURN):
            if step:
                toolbox.mode = self._catch_up(desk, None)
            compactions = self._compactor.count
            reply = stepper.ask()
            if self._compactor.count > compactions:
                self._stall = self._stall.after_compaction()
            if not reply.message.calls:
                # After other work, a reply is more often a report, and the job a server.
                idle = not busy or "wait" in reply.message.text.lower()
                if gate and idle and self._park(desk, sandbox, toolbox.mode):
                    toolbox.worked = toolbox.may_have_written = True
                break
            began = desk.clock.monotonic()
            done = stepper.run_calls(reply, toolbox.tools, toolbox.run)
            if toolbox.stopped:
                break
            waited = any(call.name == "wait" for call, _ in done)
            earlier, jobs = jobs, sandbox.jobs_running()
            busy = not waited and set(jobs) <= set(earlier)
            if gate and not (waited and desk.clock.monotonic() - began >= _REAL_WAIT):
                self._watch_for_a_stall(desk, gate, done)
        # A claim's checkpoint is taken by its verification, once the jobs have stopped.
        if gate and toolbox.may_have_written and not isinstance(toolbox.stop, Claimed):
            gate.checkpoint("turn", desk.cancel)
        return TurnEnded(toolbox.worked, toolbox.stop)

    def wrap_up(self, desk: Desk, goal: Goal) -> str:
        """A small request of its own, so that little of the budget is kept back for it."""
        system = prompts.fill("wrap_up")

        def request(tokens: int) -> Request:
            share = (tokens - context.estimate(system) - 120) // 5  # less frames and joins
            record = paragraphs(
                f"The goal: {context.clip(goal.terms.spec.objective, share)}",
                context.clip(briefs.tasks_text(goal), share),
                context.digest(self.history.messages[-12:], 3 * share),
            )
            return Request(system, [UserMessage(record)])

        line = Line(desk, desk.rig.executor)
        half = self._compactor.window(line.info) // 2
        choices = map(request, (min(_FULL_WRAP_UP, half), budget.WRAP_UP_INPUT))
        reply = line.call_once("executor", choices, min(_FULL_WRAP_UP, half))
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

    def _park(self, desk: Desk, sandbox: Sandbox, mode: briefs.Mode) -> bool:
        """A model that only talks while its jobs run is waiting for them. True if there is news."""
        if not sandbox.jobs_running():
            return False
        deadline = desk.clock.monotonic() + self._parking
        result = waiting.wait(desk, sandbox, Wait(seconds=self._parking), mode)
        text = context.clip(result.text, 2_000)  # not a tool's result, so it is never masked
        self.history.add(UserMessage(f"The runtime waited for your jobs.\n\n{text}"))
        news = desk.clock.monotonic() < deadline
        self._parking = _FIRST_PARKING if news else min(4 * self._parking, _LONGEST_PARKING)
        return news

    def _watch_for_a_stall(
        self, desk: Desk, gate: Gate, done: Sequence[tuple[ToolCall, ToolResult]]
    ) -> None:
        stall = self._stall.after(
            [
                Act.of(call.name, call.arguments, result.text, erred=result.is_error)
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
