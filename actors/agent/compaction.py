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
from .model import ModelError, ModelInfo, Request

Restate = Callable[[], tuple[UserMessage, Told]]
LARGER_WINDOW = (
    "resume with a model that has a larger window, or set context_window to the true one"
)
_FUTILE_COMPACTIONS = 3
_SUMMARY_TRIES = 3  # that bring no summary
_SUMMARY_OVERFLOWS = 5
_SHORTEST_SUMMARY, _LONGEST_SUMMARY = 300, 3_000
_BEARABLE = 0.9  # without a summary, masking will do if it gets under this


class _NoSummaryError(Exception):
    pass


class Compactor:
    def __init__(self, history: History, role: Role) -> None:
        self.count = 0
        self._history = history
        self._role: Role = role
        self._steps_since: int | None = None
        self._futile = 0
        self._stated: dict[ModelInfo, int] = {}

    def window(self, model: ModelInfo) -> int:
        return self._stated.get(model, model.window)

    def learn_from(self, model: ModelInfo, overflow: ModelError) -> bool:
        """True if the error names a window below the one believed, which then takes its place."""
        stated = context.stated_window(str(overflow))
        if stated is None or stated >= self.window(model):
            return False
        self._stated[model] = stated
        return True

    def stepped(self) -> None:
        if self._steps_since is not None:
            self._steps_since += 1

    def compact(self, line: Line, restate: Restate, *, overflowed: bool = False) -> Compacted:
        """Get well below the window. The history changes only when all has gone well."""
        self._refuse_to_thrash()
        history = self._history
        before = history.likely
        brief, told = restate()
        fixed = history.preamble + context.weigh(brief)
        # From here on, sizes are in the tokens of our own estimate.
        limit = int(self.window(line.info) * context.FULL / history.scale)
        if overflowed:  # the real window is below what was sent, by nobody knows how much
            limit = min(limit, (history.estimated + fixed) // 2)
        free = max(0, limit - fixed)
        messages = list(map(context.mask_brief, history.messages))
        old, recent = context.split_recent(messages, int(free * context.RECENT))
        masked = list(map(context.mask_output, old))
        size = sum(map(context.weigh, masked + recent))
        room = min(_LONGEST_SUMMARY, max(_SHORTEST_SUMMARY, int(free * context.RECENT)))
        summary = None
        if size > free * context.ROOMY and sum(map(context.weigh, masked)) > room:
            try:
                summary = self._summarise(line, old, int(limit * 0.7), room)
            except _NoSummaryError as problem:
                if size > free * _BEARABLE:
                    reason = f"the summary of the conversation failed: {problem}"
                    raise HaltError(Failed(reason, "resume to try again")) from None
        kept = [UserMessage(prompts.fill("summary", summary=summary))] if summary else masked
        history.rewrite([*kept, *recent, brief], told)
        self.count += 1
        return Compacted(self._role, "summarised" if summary else "masked", before, history.likely)

    def _refuse_to_thrash(self) -> None:
        if self._steps_since == 0:  # another try for the same step
            return
        self._futile = self._futile + 1 if self._steps_since == 1 else 0
        self._steps_since = 0
        if self._futile >= _FUTILE_COMPACTIONS:
            self._futile, self._steps_since = 0, None
            raise HaltError(
                LimitReached(
                    f"the {self._role}'s context is too small: {_FUTILE_COMPACTIONS} compactions "
                    "in a row each bought only one step",
                    LARGER_WINDOW,
                )
            )

    def _summarise(self, line: Line, messages: Sequence[Message], tokens: int, room: int) -> str:
        system = prompts.fill("summariser", words=str(room // 2))
        tries, overflows, problem = _SUMMARY_TRIES, _SUMMARY_OVERFLOWS, ""
        while tries and overflows:
            window = self.window(line.info)
            tokens = min(tokens, int(window * 0.7))
            transcript = UserMessage(context.digest(messages, tokens))
            size = context.estimate(system) + context.weigh(transcript)
            # The rest of the window is offered, since a model's thinking counts as output.
            cap = window - size if overflows == _SUMMARY_OVERFLOWS else max(room, size // 3)
            try:
                reply = line.call("summariser", Request(system, [transcript]), size, cap)
            except ModelError as overflow:
                overflows, problem = overflows - 1, str(overflow)
                if not self.learn_from(line.info, overflow):
                    tokens = min(tokens, size) // 2
                continue
            text = reply.message.text.strip()
            if text and (not reply.cut_off or context.estimate(text) >= room):
                return context.clip(text, 3 * room // 2)
            tries, problem = tries - 1, "it was cut off" if text else "it was empty"
        raise _NoSummaryError(problem)
