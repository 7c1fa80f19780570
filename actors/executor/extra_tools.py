"""Tools beyond pigoal's own: a program's functions, and those of MCP servers."""

import re
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ...sandbox.outside.output import shown_bytes
from ...sandbox.requests import ToolResult
from ...storage.records import Json
from ...storage.text import fenced, valid_unicode
from ..agent import prompts
from ..agent.extension_calls import ExtensionError, call_function
from ..agent.tools import ToolDefinition
from ..events import Notice
from ..models import ToolSchema
from ..rules.sizing import clip
from ..work_context import WorkContext

if TYPE_CHECKING:
    from .mcp.servers import McpServers

T = TypeVar("T")
_LONGEST_CONNECT = 30.0
_MOST_INSTRUCTION_TOKENS = 600  # of each server


class _ExtraTool(Struct, frozen=True):
    schema: ToolSchema
    server: str | None = None  # None for a function
    remote_name: str = ""


class DiscoveredTools(Struct, frozen=True):
    stored: tuple[dict[str, Any], ...]  # in the form that the session's log keeps
    instructions: tuple[str, ...]  # paragraphs for the system prompt


class ExtraTools:
    """One session's. The list is fixed when it begins, even if a server fails later."""

    def __init__(self) -> None:
        self._extras: dict[str, _ExtraTool] = {}
        self._servers: McpServers | None = None

    def discover(self, context: WorkContext) -> DiscoveredTools:
        instructions: list[str] = []
        found = {t.name: _ExtraTool(t.schema) for t in context.config.extensions.tools}
        names = list(context.config.settings.mcp_servers)
        listings = [self._connected(context).list_tools(name) for name in names]
        deadline = context.clock.monotonic() + min(
            context.config.settings.tool_timeout, _LONGEST_CONNECT
        )
        for name, listing in zip(names, listings, strict=True):
            remote = self._outcome(
                context, name, listing, max(0, deadline - context.clock.monotonic())
            )
            if isinstance(remote, ToolResult):
                continue
            if remote.tools and (text := valid_unicode(remote.instructions).strip()):
                text = fenced(clip(text, _MOST_INSTRUCTION_TOKENS))
                instructions.append(prompts.fill("mcp_instructions", server=name, text=text))
            for schema in remote.tools:
                local = re.sub(r"[^A-Za-z0-9_-]", "_", f"mcp__{name}__{schema.name}")[:64]
                local = local if local not in found else f"{local[:59]}_{len(found)}"
                renamed = ToolSchema(local, schema.description, schema.parameters)
                found[local] = _ExtraTool(renamed, name, schema.name)
        stored = tuple(msgspec.to_builtins(extra) for extra in found.values())
        return DiscoveredTools(stored, tuple(instructions))

    def offer(self, stored: Sequence[dict[str, Any]], servers: Collection[str]) -> None:
        """The tools of a server that the user has taken out of the settings are left out."""
        extras = msgspec.convert(stored, list[_ExtraTool])
        self._extras = {e.schema.name: e for e in extras if e.server is None or e.server in servers}

    def offers_more_than(self, servers: Collection[str]) -> bool:
        return any(e.server is not None and e.server not in servers for e in self._extras.values())

    @property
    def definitions(self) -> list[ToolDefinition[Any]]:
        return [ToolDefinition[Any](extra.schema, dict) for extra in self._extras.values()]

    def call(self, context: WorkContext, name: str, arguments: Json) -> ToolResult:
        extra, timeout = self._extras[name], context.config.settings.tool_timeout
        function = next(
            (t.function for t in context.config.extensions.tools if t.name == name), None
        )
        if extra.server in context.config.settings.mcp_servers:
            future = self._connected(context).call(extra.server, extra.remote_name, arguments)
            result = self._outcome(context, extra.server, future, timeout)
        elif function:
            result = _function_result(context, lambda: function(**arguments), timeout)
        else:
            return ToolResult(f"{name} is no longer available. Work without it.", True)
        outputs = context.config.policy.outputs / context.ticket.session_id
        data = valid_unicode(result.text).encode()
        nothing = "" if result.image_files else "[No output.]"
        return replace(result, text=shown_bytes(data, outputs) or nothing)

    def close(self) -> None:
        if self._servers:
            servers, self._servers = self._servers, None
            servers.close()

    def _connected(self, context: WorkContext) -> "McpServers":
        from .mcp.servers import McpServers  # the package takes a second to import

        settings, workspace = context.config.settings, context.config.policy.workspace
        self._servers = self._servers or McpServers(settings.mcp_servers, workspace)
        return self._servers

    def _outcome(
        self, context: WorkContext, server: str, future: Future[T], timeout: float
    ) -> T | ToolResult:
        try:
            return context.wait_for(future, timeout)
        except TimeoutError:
            problem = "did not answer in time"
        except ConnectionError as error:
            problem = f"failed: {error}"
        finally:
            future.cancel()
        text = f"The MCP server {server} {problem}."
        context.emit(Notice(text, warning=True))
        return ToolResult(text, is_error=True)


def _function_result(
    context: WorkContext, function: Callable[[], object], timeout: float
) -> ToolResult:
    try:
        answer = call_function(function, context.cancel, timeout=timeout, await_timeout=timeout)
    except TimeoutError:
        return ToolResult(f"Timed out after {timeout:g} s, and may still be running.", True)
    except ExtensionError as error:
        return ToolResult(str(error), is_error=True)
    if isinstance(answer, str):
        return ToolResult(answer)
    return ToolResult(msgspec.json.encode(answer, enc_hook=str).decode())
