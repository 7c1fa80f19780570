"""What a program can bring to a Runtime: models, tools and answers."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from msgspec import Struct

from ..storage.errors import UsageError, quoted
from .agent.model import Model, ToolSchema


class Tool(Struct, frozen=True):
    """One more tool for the executor. `function` runs in this process, outside the sandbox.

    It gets the model's arguments, unchecked, as keywords. A str that it returns is the result;
    any other value is sent as JSON, and an exception as an error.
    """

    name: str
    description: str
    function: Callable[..., object]
    parameters: dict[str, Any] = {}  # a JSON Schema of an object

    @property
    def schema(self) -> ToolSchema:
        nothing: dict[str, Any] = {"type": "object", "properties": {}}
        return ToolSchema(self.name, self.description, self.parameters or nothing)


Answerer = Callable[[str, Sequence[str]], str | None]


class Hooks(Struct, frozen=True):
    model: Model | None = None
    auditor_model: Model | None = None
    tools: tuple[Tool, ...] = ()
    answer: Answerer | None = None


def check_tools(tools: Sequence[Tool]) -> None:
    from .agent.tools import EXECUTOR_TOOLS

    taken = set(EXECUTOR_TOOLS)
    for tool in tools:
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", tool.name):
            raise UsageError(
                f"{quoted(tool.name)} cannot name a tool: use letters, digits, _ and -"
            )
        if tool.name in taken:
            raise UsageError(f"there is a tool named {tool.name} already: choose another name")
        taken.add(tool.name)
