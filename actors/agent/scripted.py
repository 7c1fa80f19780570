"""A model that follows a script, for tests and the demo. It needs no key and no network."""

import json
import os
from collections import deque
from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from ...sandbox.cancel import Cancel
from ...storage.conversation import AssistantMessage, ToolCall
from ..models import ModelError, ModelInfo, OnChunk, Price, Reply, Request, Usage
from .extension_calls import call_in_thread

CHARACTERS_PER_TOKEN = 4


class Call:
    """One tool call: `Call("bash", command="ls")`."""

    def __init__(self, name: str, /, **arguments: object) -> None:
        self.name = name
        self.arguments = json.dumps(arguments)

    def __repr__(self) -> str:
        return f"Call({self.name!r}, **{self.arguments})"


class Say:
    """One reply: text, then any number of calls."""

    def __init__(self, text: str = "", *calls: Call) -> None:
        self.text = text
        self.calls = calls

    def __repr__(self) -> str:
        return f"Say({', '.join(map(repr, (self.text, *self.calls)))})"


ScriptedReply = str | Call | Say | ModelError
Step = ScriptedReply | Callable[[Request], ScriptedReply]


class ScriptedModel:
    """Answers each request with its next step, and keeps the requests in `requests`."""

    def __init__(
        self,
        *steps: Step,
        name: str = "scripted",
        window: int = 128_000,
        price: Price | None = None,
    ) -> None:
        self._info = ModelInfo(name, window, price=price)
        self._steps = deque(steps)
        self.requests: list[Request] = []

    @property
    def info(self) -> ModelInfo:
        return self._info

    def complete(self, request: Request, on_chunk: OnChunk, cancel: Cancel) -> Reply:
        cancel.check()
        request = replace(request, messages=tuple(request.messages), tools=tuple(request.tools))
        self.requests.append(request)
        try:
            step = self._steps.popleft()
        except IndexError:
            raise ModelError("refused", "the script has no more replies") from None
        if callable(step):  # it may block, as a model does
            step = call_in_thread(partial(step, request), cancel).result()
            cancel.check()
        match step:
            case str(text):
                say = Say(text)
            case Call() as call:
                say = Say("", call)
            case Say() as say:
                pass
            case ModelError() as error:
                raise error
            case other:  # pyright: ignore[reportUnnecessaryComparison]
                raise TypeError(f"a step is a str, a Call, a Say or a ModelError, not {other!r}")

        whole = AssistantMessage(
            say.text,
            tuple(ToolCall(f"call_{os.urandom(6).hex()}", c.name, c.arguments) for c in say.calls),
            self._info.name,
        )
        message = whole if request.max_output is None else capped(whole, request.max_output)
        for line in message.text.splitlines(keepends=True):
            on_chunk("text", line)
        for made in message.calls:
            on_chunk("arguments", made.arguments)
        cancel.check()
        usage = Usage(tokens(_request_size(request)), tokens(size(message)))
        return Reply(message, usage, cut_off=message != whole)


def tokens(characters: int) -> int:
    return -(-characters // CHARACTERS_PER_TOKEN)


def size(message: AssistantMessage) -> int:
    return len(message.text) + sum(len(call.arguments) for call in message.calls)


def capped(message: AssistantMessage, max_output: int) -> AssistantMessage:
    """As much of the message as a model writes before it runs into the cap."""
    room = max_output * CHARACTERS_PER_TOKEN
    text = message.text[:room]
    room -= len(text)
    calls: list[ToolCall] = []
    for call in message.calls:
        if room > 0:
            calls.append(replace(call, arguments=call.arguments[:room]))
        room -= len(call.arguments)
    return replace(message, text=text, calls=tuple(calls))


def _request_size(request: Request) -> int:
    messages = (
        size(m) if isinstance(m, AssistantMessage) else len(m.text) for m in request.messages
    )
    tools = (len(t.name + t.description + json.dumps(t.parameters)) for t in request.tools)
    return len(request.system) + sum(messages) + sum(tools)
