"""Claude Code: `claude -p`, whose stdout reports all that pigoal needs."""

import json
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from ....sandbox import places
from ....storage.conversation import ToolCall
from ....storage.records import Json
from ...models import ModelError, Usage
from . import errors
from .interface import (
    LONGEST_CALL,
    SERVER_NAME,
    TOKEN_VARIABLE,
    TOOL_PREFIX,
    ConversationCompacted,
    ConversationLostError,
    ConversationOpened,
    Launch,
    ProgramReport,
    ReplyEnded,
    TextWritten,
    TurnOver,
)

NAME: str = "claude"
TITLE: str = "Claude Code"
PROVIDER: str = "anthropic"
PACKAGE: str = "@anthropic-ai/claude-code"
OLDEST: tuple[int, ...] = (2, 1, 358)
SIGN_IN: str = "claude auth login"
LOGIN_STATUS: tuple[str, ...] = ("--setting-sources", "", "auth", "status")

_OURS = f"{TOOL_PREFIX}__"
_LEAST_WINDOW = 100_000  # that --autocompact takes
# A Claude Code that started pigoal, as from a hook, leaves these behind.
_INHERITED = ("CLAUDECODE", "CLAUDE_CODE_SIMPLE", "CLAUDE_CODE_ENTRYPOINT", "CLAUDE_CODE_SSE_PORT")
_SWITCHES = {
    # It would read any file that the prompt names as @path, outside the sandbox.
    "CLAUDE_CODE_DISABLE_ATTACHMENTS": "1",
    "CLAUDE_CODE_DISABLE_FILE_MENTIONS": "1",
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
    "CLAUDE_CODE_DISABLE_CLAUDE_MDS": "1",
    "CLAUDE_CODE_DISABLE_ENVIRONMENT_INFO": "1",  # it would name the empty folder as the place
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",  # a slow call has to block
    "CLAUDE_CODE_MCP_TOOL_IDLE_TIMEOUT": "0",
    "CLAUDE_CODE_DISABLE_NONSTREAMING_FALLBACK": "1",  # only a stream says where a reply ends
    "CLAUDE_CODE_MAX_RETRIES": "1",  # pigoal does the waiting, where the user can see it
    "MAX_MCP_OUTPUT_TOKENS": "100000",
    "DISABLE_AUTOUPDATER": "1",
}


def home(environ: Mapping[str, str]) -> Path:
    return Path(environ.get("CLAUDE_CONFIG_DIR") or places.home(environ) / ".claude")


def environment(environ: Mapping[str, str]) -> dict[str, str]:
    """It would bill a key before the plan. One that comes with a gateway's address is meant."""
    stray = () if environ.get("ANTHROPIC_BASE_URL") else ("ANTHROPIC_API_KEY",)
    return {k: v for k, v in environ.items() if k not in (*_INHERITED, *stray)} | _SWITCHES


def is_on_plan(status: str, environ: Mapping[str, str]) -> bool:
    try:
        found: Json = json.JSONDecoder().raw_decode(status, status.index("{"))[0]
    except ValueError:
        return False
    has_key = found.get("apiKeySource") or environ.get("ANTHROPIC_AUTH_TOKEN")
    is_account = found.get("authMethod") in ("claude.ai", "oauth_token")
    return is_account and found.get("apiProvider") == "firstParty" and not has_key


def arguments(launch: Launch) -> Sequence[str]:
    server = {
        "type": "http",
        "url": launch.tools_url,
        "headers": {"Authorization": f"Bearer ${{{TOKEN_VARIABLE}}}"},
        "timeout": LONGEST_CALL * 1000,
        "alwaysLoad": True,
    }
    options = {
        "--output-format": "stream-json",
        "--tools": "",
        "--permission-mode": "dontAsk",
        "--allowedTools": TOOL_PREFIX,
        "--setting-sources": "",
        "--system-prompt": launch.system,
        "--mcp-config": launch.tools_url and json.dumps({"mcpServers": {SERVER_NAME: server}}),
        "--resume": launch.conversation,
        "--model": launch.model,
        "--effort": "low" if launch.thinking in ("none", "minimal") else launch.thinking,
        "--autocompact": launch.compact_at and max(launch.compact_at, _LEAST_WINDOW),
    }
    return [
        "--print",
        "--verbose",
        "--include-partial-messages",
        "--strict-mcp-config",
        "--disable-slash-commands",
        *(f"{flag}={value}" for flag, value in options.items() if value is not None),
    ]


def reader(launch: Launch, environ: Mapping[str, str], on_plan: bool) -> "ClaudeReader":
    return ClaudeReader(has_tools=launch.tools_url is not None, on_plan=on_plan)


class ClaudeReader:
    def __init__(self, *, has_tools: bool, on_plan: bool) -> None:
        self._has_tools = has_tools
        self._on_plan = on_plan
        self._model = ""
        self._counts: Json = {}  # of the reply that is being written
        self._calls: list[ToolCall] = []
        self._ending: Json | None = None  # the provider's, which a broken stream lacks
        self._not_ours: dict[str, str] = {}  # the names of calls, by id
        self._limit: Json = {}
        self._error: str | None = None
        self._result: Json = {}

    def read(self, line: Json) -> Iterator[ProgramReport]:
        match line.get("type"), line.get("subtype"):
            case "system", "init":
                self._check_start(line)
                yield ConversationOpened(line["session_id"])
            case "system", "compact_boundary":
                sizes = line["compact_metadata"]
                before, after = sizes["pre_tokens"], sizes.get("post_tokens", 0)
                # It does not report the request that wrote the summary. Most of that was cached.
                yield ReplyEnded(self._model, Usage(before, after, cache_read=before))
                yield ConversationCompacted(before, after)
            case "stream_event", _:
                yield from self._streamed(line["event"])
            case "assistant", _:
                self._error = line.get("error")
                self._note_calls(line["message"]["content"])
            case "user", _ if isinstance(line["message"]["content"], list):
                self._check_results(line["message"]["content"])
            case "rate_limit_event", _:
                self._limit = line["rate_limit_info"]
            case "result", _:
                self._result = line
                yield TurnOver(line.get("total_cost_usd"))
            case _:
                pass

    def poll(self) -> Iterator[ProgramReport]:
        return iter(())

    def fault(self, stderr: str) -> ModelError | None:
        result = self._result
        if not result.get("is_error"):  # its `subtype` says "success" of most errors
            return None
        text: str = result.get("result") or " ".join(result.get("errors") or ()) or stderr
        status: int | None = result.get("api_error_status")
        if text.startswith(("No conversation found", "Prompt is too long")):
            return ConversationLostError(errors.one_line(text))
        if self._error == "rate_limit" and self._limit.get("status") == "rejected":
            return errors.usage_limit(text, self._limit.get("resetsAt"), time.time())
        if self._error == "billing_error":
            cure = "add credit to the account, then resume"
            return ModelError("refused", errors.one_line(text), cure=cure, used_up=True)
        usual = {"authentication_failed": 401, "invalid_request": 400}.get(self._error or "")
        return errors.from_status(status or usual, text, SIGN_IN)

    def _check_start(self, line: Json) -> None:
        self._model = line["model"]
        if others := [name for name in line["tools"] if not name.startswith(_OURS)]:
            raise errors.own_tools(TITLE, "offers", others)
        if self._on_plan and (key := line.get("apiKeySource", "none")) != "none":
            text = f"{TITLE} would bill a key ({key}) in place of the plan"
            raise ModelError("refused", text, cure="remove that key, then resume")
        if self._has_tools and not line["tools"]:
            cure = f"see that no proxy or managed setting keeps {TITLE} from 127.0.0.1, then resume"
            raise ModelError("unreachable", f"{TITLE} did not load pigoal's tools", cure=cure)

    def _streamed(self, event: Json) -> Iterator[ProgramReport]:
        match event["type"]:
            case "message_start":
                message = event["message"]
                self._model, self._counts = message["model"], dict(message.get("usage") or {})
                self._calls, self._ending = [], None
            case "content_block_delta" if event["delta"]["type"] == "text_delta":
                yield TextWritten(event["delta"]["text"])
            case "message_delta":
                counts: Json = event.get("usage") or {}
                self._counts |= {name: count for name, count in counts.items() if count}
                self._ending = event["delta"]
            case "message_stop":
                calls, self._calls = tuple(self._calls), []
                if calls and self._ending is None:  # it has made this event up, and would go on
                    raise ModelError("outage", f"{TITLE}'s reply was cut short", billed=True)
                cut_off = (self._ending or {}).get("stop_reason") == "max_tokens"
                yield ReplyEnded(self._model, _usage(self._counts), calls, cut_off)
            case _:
                pass

    def _note_calls(self, blocks: list[Json]) -> None:
        for block in blocks:
            if block["type"] == "tool_use":
                name: str = block["name"]
                if not name.startswith(_OURS):  # models make names up, which does no harm
                    name = self._not_ours[block["id"]] = f"{NAME}:{name}"
                arguments = json.dumps(block["input"], ensure_ascii=False)
                self._calls.append(ToolCall(block["id"], name.removeprefix(_OURS), arguments))
            elif block["type"].endswith("_tool_use"):  # which the provider runs
                raise errors.own_tools(TITLE, "used", [block["name"]])

    def _check_results(self, blocks: list[Json]) -> None:
        for block in blocks:
            name = self._not_ours.pop(block.get("tool_use_id", ""), None)
            if name and not block.get("is_error"):
                raise errors.own_tools(TITLE, "used", [name.removeprefix(f"{NAME}:")])


def _usage(counts: Json) -> Usage:
    plain, output, read, written = (
        counts.get(f"{name}_tokens") or 0
        for name in ("input", "output", "cache_read_input", "cache_creation_input")
    )
    return Usage(plain + read + written, output, read, written)
