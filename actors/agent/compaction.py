"""Keeping a conversation inside its model's window."""

from collections.abc import Callable, Sequence

from ...storage.conversation import Message, UserMessage
from ...storage.dossier import Role
from ...storage.sessions import Told
from ..desk import HaltError
from ..events import Compacted
from ..rules import context
from ..rules.settle import Failed, LimitReached
from . import prompts
from .history import History
from .line import Line
from .model import ModelError, Request

Restate = Callable[[], tuple[UserMessage, Told]]
_FUTILE_COMPACTIONS = 3
_SUMMARY_TRIES = 3
_LONGEST_SUMMARY = 3_000


class Compactor:
    def __init__(self, history: History, role: Role) -> None:
        self._history = history
        self._role: Role = role
        self._steps_since: int | None = None
        self._futile = 0

    def stepped(self) -> None:
        if self._steps_since is not None:
            self._steps_since += 1

    def compact(self, line: Line, restate: Restate, limit: int) -> Compacted:
        """Get well below `limit` tokens. The history changes only when all has gone well."""
        self._refuse_to_thrash()
        history = self._history
        before = history.likely
        brief, told = restate()
        free = max(0, limit / history.scale - history.preamble - context.weigh(brief))
        old, recent = context.split_recent(history.messages, int(free * context.RECENT))
        recent = [*map(context.mask_brief, recent), brief]
        masked = [context.mask_output(context.mask_brief(message)) for message in old]
        if sum(map(context.weigh, masked + recent[:-1])) <= free * context.ROOMY or len(old) < 2:
            history.rewrite(masked + recent, told)
            return Compacted(self._role, "masked", before, history.likely)
        room = min(_LONGEST_SUMMARY, max(300, int(free * context.RECENT)))
        summary = context.clip(_summarise(line, old, int(limit * 0.7), room), 2 * room)
        history.rewrite([UserMessage(prompts.fill("summary", summary=summary)), *recent], told)
        return Compacted(self._role, "summarised", before, history.likely)

    def _refuse_to_thrash(self) -> None:
        futile = self._steps_since is not None and self._steps_since <= 1
        self._futile = self._futile + 1 if futile else 0
        self._steps_since = 0
        if self._futile >= _FUTILE_COMPACTIONS:
            self._futile, self._steps_since = 0, None
            raise HaltError(
                LimitReached(
                    f"the {self._role}'s context is too small: {_FUTILE_COMPACTIONS} compactions "
                    "in a row each bought only one step",
                    "resume with a larger context_window, or a model that has one",
                )
            )


def _summarise(line: Line, messages: Sequence[Message], tokens: int, room: int) -> str:
    system = prompts.fill("summariser", words=str(room // 2))
    problem = "it was empty"
    for _ in range(_SUMMARY_TRIES):
        transcript = UserMessage(context.digest(messages, tokens))
        size = context.estimate(system) + context.weigh(transcript)
        try:
            # A reasoning model thinks first, and that counts as output.
            reply = line.call(
                "summariser", Request(system, [transcript]), size, line.info.window - size
            )
        except ModelError as overflow:
            problem, tokens = str(overflow), min(tokens, size) // 2
            continue
        if text := reply.message.text.strip():
            return text
    raise HaltError(
        Failed(f"the summary of the conversation failed: {problem}", "resume to try again")
    )
