"""Measuring a conversation, and making it smaller."""

import string
from collections.abc import Sequence

from msgspec.structs import replace

from ...storage.conversation import AssistantMessage, Message, ToolMessage, UserMessage

FULL = 0.8  # of the window: compaction starts here
# Shares of what the system prompt, the tools and the brief leave free below that:
ROOMY = 0.6  # masking is enough if it gets under this
RECENT = 0.2  # the newest steps are kept as they are, up to this
MASK = "[Old output removed to save room. Repeat the call if you need it.]"
_OLD_BRIEF = "[An earlier brief stood here. The current one follows further down.]"
_CHEAP = (string.ascii_lowercase + " ").encode()
_FRAME = 12  # tokens around each message or call


def estimate(text: str) -> int:
    """On the high side for any tokenizer: only lower-case words share tokens reliably."""
    data = text.encode(errors="replace")
    dear = len(data.translate(None, _CHEAP))
    return dear + (len(data) - dear + 3) // 4


def weigh(message: Message) -> int:
    size = _FRAME + estimate(message.text)
    if isinstance(message, AssistantMessage):
        size += sum(_FRAME + estimate(call.name + call.arguments) for call in message.calls)
        size += estimate(str(message.echo)) // 2 if message.echo else 0
    return size


def clip(text: str, tokens: int) -> str:
    """Its head and tail, within about so many tokens."""
    size = estimate(text)
    if size <= tokens:
        return text
    keep = max(0, len(text) * (tokens - 20) // size // 2)
    head, tail = text[:keep], text[len(text) - keep :]
    return f"{head}\n[… {len(text) - 2 * keep} characters left out …]\n{tail}"


def split_recent(messages: Sequence[Message], tokens: int) -> tuple[list[Message], list[Message]]:
    """Old and recent, cut between steps. The last step is recent, with its output cut to fit."""
    cut, size = len(messages), 0
    for index in reversed(range(len(messages))):
        size += weigh(messages[index])
        if isinstance(messages[index], AssistantMessage):
            if size > tokens and cut < len(messages):
                break
            cut = index
    recent = list(messages[cut:])
    results = sum(isinstance(message, ToolMessage) for message in recent)
    if sum(map(weigh, recent)) > tokens:
        share = max(100, tokens // max(1, results))
        recent = [
            replace(message, text=clip(message.text, share))
            if isinstance(message, ToolMessage)
            else message
            for message in recent
        ]
    return list(messages[:cut]), recent


def mask_output(message: Message) -> Message:
    """Assistant messages stay whole, since providers sign them."""
    if isinstance(message, ToolMessage) and len(message.text) > 2 * len(MASK):
        return replace(message, text=MASK)
    return message


def mask_brief(message: Message) -> Message:
    if isinstance(message, UserMessage) and message.origin == "brief":
        return replace(message, text=_OLD_BRIEF)
    return message


def digest(messages: Sequence[Message], tokens: int) -> str:
    """A transcript as plain text, within so many tokens."""
    lines: list[str] = []
    for message in map(mask_brief, messages):
        match message:
            case UserMessage(text, origin):
                lines.append(f"{'USER' if origin == 'person' else 'RUNTIME'}: {text}")
            case AssistantMessage(text, calls):
                lines += [f"AGENT: {text}"] if text else []
                lines += [f"CALL {call.name}: {clip(call.arguments, 250)}" for call in calls]
            case ToolMessage(text=text) if text != MASK:
                lines.append(f"RESULT: {clip(text, 250)}")
            case ToolMessage():
                pass
    return clip("\n".join(lines), tokens)
