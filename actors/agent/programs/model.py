"""An agent program in the place of a model.

A request hands the program the last step's results, and lasts until it reports the next reply.
The program then waits for that reply's calls, so budgets, steering and pauses come between its
steps as they do between a model's. Anything but results reaches it as the prompt of a new start.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from ....sandbox.cancel import Cancel
from ....storage.conversation import AssistantMessage, Message, ToolMessage
from ....storage.records import Json
from ...models import ModelError, OnChunk, Reply, Request, Usage
from ...rules import budget
from ...rules.markdown import paragraphs
from .. import prompts
from ..own_conversation import CompactedError
from .catch_up import catch_up
from .installed import Installed
from .interface import (
    TOOL_PREFIX,
    ConversationCompacted,
    ConversationLostError,
    ConversationOpened,
    Launch,
    ReplyEnded,
    TextWritten,
    TurnOver,
)
from .prices import priced_as
from .running import RunningProgram

_ECHO = "program"
_ECHO_VERSION = 1
_WINDOW = 200_000  # sizes the briefs. The program knows the true one


class ProgramChoice(Struct, frozen=True):
    model: str | None = None
    thinking: str | None = None
    compact_at: int | None = None


@dataclass
class _Conversation:
    """What is known of the program's own conversation, through one turn."""

    id: str | None = None
    heard: Message | None = None  # the last of pigoal's messages that it holds, bar its own replies
    cost_usd: float = 0.0  # charged for it so far
    running: RunningProgram | None = None

    def count_heard(self, messages: Sequence[Message]) -> int:
        """How many of the messages the program holds."""
        for count in range(len(messages), 0, -1) if self.id else ():
            message = messages[count - 1]
            kept = _kept_in(message)
            if message is self.heard or (kept and kept["conversation"] == self.id):
                return count
        return 0

    def stop(self) -> None:
        running, self.running = self.running, None
        if running:
            running.stop()


class AgentProgram:
    def __init__(self, installed: Installed, choice: ProgramChoice, folder: Path) -> None:
        """It runs in `folder`, which stays empty and which no command can write."""
        kind = installed.kind
        self.installed = installed
        self.info = replace(
            priced_as(kind.PROVIDER, choice.model),
            name=f"{kind.NAME}/{choice.model}" if choice.model else kind.NAME,
            window=_WINDOW,
            takes_images=True,
            on_plan=installed.on_plan,
        )
        self._choice = choice
        self._folder = folder
        self._turns: dict[str, _Conversation] = {}  # by cache key. Each is used by one thread

    def complete(self, request: Request, on_chunk: OnChunk, cancel: Cancel) -> Reply:
        key = request.cache_key
        conversation = self._turns.get(key or "") or self._stored(request)
        if key:
            self._turns[key] = conversation
        try:
            try:
                reply = self._step(conversation, request, on_chunk, cancel)
            except ConversationLostError:
                if conversation.id is None:
                    raise
                conversation.stop()
                conversation.id, conversation.heard, conversation.cost_usd = None, None, 0.0
                reply = self._step(conversation, request, on_chunk, cancel)
        except BaseException:
            conversation.stop()
            raise
        if not (key and reply.message.calls):
            conversation.stop()
        return reply

    def end_turn(self, cache_key: str) -> None:
        if conversation := self._turns.pop(cache_key, None):
            conversation.stop()

    def _stored(self, request: Request) -> _Conversation:
        """That of its latest reply. A session that was forked has another key, and begins anew."""
        ours = [_ECHO_VERSION, self.installed.kind.NAME, request.cache_key]
        for message in reversed(request.messages):
            kept = _kept_in(message)
            if kept and [kept["version"], kept["name"], kept["key"]] == ours:
                return _Conversation(kept["conversation"], message, kept["cost_usd"])
        return _Conversation()

    def _go_on(self, conversation: _Conversation, request: Request) -> RunningProgram:
        heard = conversation.count_heard(request.messages)
        news = request.messages[heard:]
        results = [message for message in news if isinstance(message, ToolMessage)]
        running = conversation.running
        if running and running.is_alive and len(results) == len(news):
            running.hand_over(results)
            return running
        conversation.stop()
        note = prompts.fill("program_tools", prefix=TOOL_PREFIX) if request.tools else ""
        choice = self._choice
        launch = Launch(
            paragraphs(request.system, note),
            None,
            conversation.id,
            choice.model,
            choice.thinking,
            choice.compact_at,
        )
        prompt = catch_up(request.messages, heard)
        running = RunningProgram(self.installed, launch, request.tools, prompt, self._folder)
        conversation.running = running
        return running

    def _step(
        self, conversation: _Conversation, request: Request, on_chunk: OnChunk, cancel: Cancel
    ) -> Reply:
        running = self._go_on(conversation, request)
        opened, text, written, usage = conversation.id, "", "", Usage(cost_usd=0.0)
        last, uncharged = ReplyEnded("", usage), 0.0
        try:
            for report in running.reports(cancel):
                match report:
                    case ConversationOpened():
                        opened = report.id
                    case TextWritten():
                        written += report.text
                        on_chunk("text", report.text)
                    case ReplyEnded():
                        last, text, written = report, paragraphs(text, written), ""
                        usage = self._charged(conversation, usage, report)
                        if report.calls:
                            break
                    case ConversationCompacted(before, after):
                        raise CompactedError(before, after)
                    case TurnOver(total):
                        uncharged = max(0.0, (total or 0) - conversation.cost_usd)
        except ModelError as error:
            has_heard = running.ended_in_order or isinstance(error, CompactedError)
            if has_heard and running.fetched_all():  # so that each new try does not repeat it
                conversation.id, conversation.heard = opened, request.messages[-1]
            if usage.input:
                error.billed, error.usage = True, usage
            raise
        if not running.fetched_all():
            problem = f"{self.installed.kind.TITLE} did not fetch the result of a call"
            raise ModelError("outage", problem, billed=True, usage=usage)
        conversation.id = opened
        conversation.cost_usd += uncharged
        usage = replace(usage, cost_usd=(usage.cost_usd or 0) + uncharged)
        kept = {
            "version": _ECHO_VERSION,
            "name": self.installed.kind.NAME,
            "key": request.cache_key,
            "conversation": opened,
            "cost_usd": conversation.cost_usd,
        }
        message = AssistantMessage(text, last.calls, self.info.name, {_ECHO: kept})
        return Reply(message, usage, cut_off=last.cut_off and not last.calls)

    def _charged(self, conversation: _Conversation, so_far: Usage, reply: ReplyEnded) -> Usage:
        usage = reply.usage
        prices = priced_as(self.installed.kind.PROVIDER, reply.model)
        cost = budget.tally(prices, usage).cost_usd or 0.0
        conversation.cost_usd += cost
        return Usage(
            so_far.input + usage.input,
            so_far.output + usage.output,
            so_far.cache_read + usage.cache_read,
            so_far.cache_write + usage.cache_write,
            (so_far.cost_usd or 0) + cost,
        )


def _kept_in(message: Message) -> Json | None:
    """What `_step` noted of the conversation, if this is a program's reply."""
    return message.echo.get(_ECHO) if isinstance(message, AssistantMessage) else None
