"""Codex: `codex exec`. Replies and their cost are only in the file that keeps its conversation."""

import json
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from ....sandbox import places
from ....storage.conversation import ToolCall
from ....storage.disk.jsonl import lines_backward, lines_forward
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

NAME: str = "codex"
TITLE: str = "Codex"
PROVIDER: str = "openai"
PACKAGE: str = "@openai/codex"
OLDEST: tuple[int, ...] = (0, 172, 0)
SIGN_IN: str = "codex login"
LOGIN_STATUS: tuple[str, ...] = ("login", "status")

_STRAY_KEYS = ("CODEX_API_KEY", "OPENAI_API_KEY")  # it would bill one before the plan
_BACKTRACES = ("RUST_BACKTRACE", "RUST_LIB_BACKTRACE")  # one would push its error out of sight
_FEATURES_OFF = (
    "shell_tool unified_exec shell_snapshot view_image browser_use computer_use image_generation "
    "apps plugins hooks goals memories multi_agent sleep_tool tool_suggest skill_search "
    "daemon_auto_start unbounded_connection_retries"
)
_SETTINGS: Json = {
    "sandbox_mode": "read-only",  # for `apply_patch`, which older models always have
    "web_search": "disabled",
    "agents.enabled": False,
    "tools.experimental_request_user_input.enabled": False,
    # Else the model calls tools from JavaScript, which drops what it does not print.
    "features.code_mode.direct_only_tool_namespaces": [TOOL_PREFIX],
    "features.code_mode.excluded_tool_namespaces": ["functions", "clock"],
    **{f"features.{name}": False for name in _FEATURES_OFF.split()},
    "skills.include_instructions": False,
    "skills.bundled.enabled": False,
    "project_doc_max_bytes": 0,
    "project_root_markers": [],
    # These would tell the model that it is in an empty folder, and may not write.
    "include_environment_context": False,
    "include_permissions_instructions": False,
    "include_collaboration_mode_instructions": False,
    "tool_output_token_limit": 100_000,
    # The user's own file is not read, so it cannot switch these off.
    "analytics.enabled": False,
    "feedback.enabled": False,
    "otel.metrics_exporter": "none",
    "check_for_update_on_startup": False,
}
# `exec` runs JavaScript that has no files, no network and no tools. The others only talk.
_HARMLESS_TOOL = re.compile(r"exec|wait|(request_user_input|send_\w*message\w*?)(_async)?")
_NESTED_TOOL = re.compile(r"(?m)^### `(\w+)`")
_HARMLESS_ITEMS = ("agent_message", "reasoning", "error", "todo_list", "context_compaction")
_STATUS = re.compile(r"\bstatus:? (\d{3})\b")
_RESET = re.compile(r"[Tt]ry again at (?:(\w{3} \d+)\w\w, (\d{4}) )?(\d+:\d\d [AP]M)")


def home(environ: Mapping[str, str]) -> Path:
    return Path(environ.get("CODEX_HOME") or places.home(environ) / ".codex")


def environment(environ: Mapping[str, str]) -> dict[str, str]:
    return {k: v for k, v in environ.items() if k not in (*_STRAY_KEYS, *_BACKTRACES)}


def is_on_plan(status: str, environ: Mapping[str, str]) -> bool:
    return "using ChatGPT" in status


def arguments(launch: Launch) -> Sequence[str]:
    server = {
        "url": launch.tools_url,
        "bearer_token_env_var": TOKEN_VARIABLE,
        "required": True,
        "tool_timeout_sec": LONGEST_CALL,
        "default_tools_approval_mode": "approve",
    }
    settings = _SETTINGS | {
        "instructions": launch.system,
        "model": launch.model,
        "model_reasoning_effort": launch.thinking,
        "model_auto_compact_token_limit": launch.compact_at,
    }
    if launch.tools_url:
        settings |= {f"mcp_servers.{SERVER_NAME}.{name}": value for name, value in server.items()}
    return [
        "exec",
        *(("resume", launch.conversation) if launch.conversation else ()),
        "--json",
        "--skip-git-repo-check",
        "--ignore-user-config",
        "--ignore-rules",
        *(
            f"--config={name}={json.dumps(value, ensure_ascii=False)}"  # which is TOML too
            for name, value in settings.items()
            if value is not None
        ),
        "-",
    ]


def reader(launch: Launch, environ: Mapping[str, str], on_plan: bool) -> "CodexReader":
    return CodexReader(home(environ) / "sessions", launch.conversation)


class CodexReader:
    def __init__(self, sessions: Path, conversation: str | None) -> None:
        self._sessions = sessions
        self._id = conversation
        self._file = self._find_file()
        self._offset = self._file.stat().st_size if self._file else 0
        self._refuse_earlier_offers()
        self._model = ""
        self._calls: list[ToolCall] = []
        self._last = Usage()
        self._windows: list[Json] = []  # of the plan's usage
        self._error: str | None = None
        self._error_kind: object = None

    def read(self, line: Json) -> Iterator[ProgramReport]:
        match line.get("type"):
            case "thread.started":
                self._id = line["thread_id"]
                yield ConversationOpened(line["thread_id"])
            case "item.started" | "item.completed":
                self._check_item(line["item"])
            case "turn.completed":
                self._require_file()
                yield from self.poll()
                yield TurnOver()
            case "turn.failed":
                self._error = line["error"]["message"]
                yield TurnOver()
            case _:
                pass

    def poll(self) -> Iterator[ProgramReport]:
        self._file = self._file or self._find_file()
        for offset, line in lines_forward(self._file, self._offset) if self._file else ():
            self._offset = offset
            try:
                record: Json = json.loads(line)
            except ValueError:  # torn by a kill
                continue
            yield from self._recorded(record["type"], record["payload"])

    def fault(self, stderr: str) -> ModelError | None:
        if "no rollout found for thread" in stderr:
            return ConversationLostError(errors.one_line(stderr))
        if (text := self._error) is None:
            return None
        if self._error_kind == "usage_limit_exceeded":
            full = (each for each in self._windows if each.get("used_percent", 0) >= 100)
            ends: list[float] = [each.get("resets_at") or 0 for each in full]
            resets_at = max(ends, default=None) or reset_in(text, datetime.now())
            return errors.usage_limit(text, resets_at, time.time())
        with suppress(ValueError, LookupError, TypeError):  # it quotes the body of a 400
            return errors.from_status(400, json.loads(text)["error"]["message"], SIGN_IN)
        stated = _STATUS.search(text)
        usual = {"unauthorized": 401, "bad_request": 400}.get(str(self._error_kind))
        usual = usual or (400 if text.startswith("{") else None)
        return errors.from_status(int(stated[1]) if stated else usual, text, SIGN_IN)

    def _find_file(self) -> Path | None:
        found = self._sessions.glob(f"*/*/*/rollout-*-{self._id}.jsonl")
        return max(found, default=None) if self._id else None

    def _refuse_earlier_offers(self) -> None:
        """It records each tool once, so what was refused before would now pass unseen."""
        wanted = b'"additional_tools"'
        for line in lines_backward(self._file, containing=wanted) if self._file else ():
            with suppress(ValueError, LookupError):
                if any(_unsafe_tools(json.loads(line)["payload"]["tools"])):
                    raise ConversationLostError(f"that conversation has {TITLE}'s own tools")

    def _require_file(self) -> None:
        if not (self._file or self._find_file()):
            text = f"{TITLE} keeps no conversation in {self._sessions}, so its replies are unknown"
            cure = "make that folder writable, or upgrade pigoal, then resume"
            raise ModelError("refused", text, cure=cure)

    def _check_item(self, item: Json) -> None:
        kind = item["type"]
        is_refused_patch = kind == "file_change" and item.get("status") != "completed"
        if kind == "mcp_tool_call":
            self._require_file()
            if item["server"] not in (SERVER_NAME, NAME):  # its own only lists pigoal's resources
                raise errors.own_tools(TITLE, "used", [f"{item['server']}.{item['tool']}"])
        elif kind not in _HARMLESS_ITEMS and not is_refused_patch:
            raise errors.own_tools(TITLE, "used", [kind])

    def _recorded(self, kind: str, record: Json) -> Iterator[ProgramReport]:
        match kind, record.get("type"):
            case "turn_context", _:
                self._model = record["model"]
            case "response_item", "additional_tools":
                if others := list(_unsafe_tools(record["tools"])):
                    raise errors.own_tools(TITLE, "offers", others)
            case "response_item", "function_call" | "custom_tool_call":
                is_ours = record.get("namespace") == TOOL_PREFIX
                name = record["name"] if is_ours else f"{NAME}:{record['name']}"
                self._calls.append(ToolCall(record["call_id"], name, record.get("arguments", "{}")))
            case "event_msg", "item_completed" if record["item"]["type"] == "AgentMessage":
                yield TextWritten("".join(part["text"] for part in record["item"]["content"]))
            case "token_usage_record", _:
                calls, self._calls, self._last = tuple(self._calls), [], _usage(record["usage"])
                yield ReplyEnded(self._model, self._last, calls)
            case "compacted", _:
                yield ConversationCompacted(self._last.input, self._last.output)
            case "event_msg", "token_count" if limits := record.get("rate_limits"):
                self._windows = [limits[key] for key in ("primary", "secondary") if limits.get(key)]
            case "event_msg", "task_complete" if error := record.get("error"):
                self._error_kind = error.get("codex_error_info")
            case _:
                pass


def _unsafe_tools(tools: list[Json]) -> Iterator[str]:
    for tool in tools:
        name: str = tool.get("name") or tool["type"]
        if name == "functions":
            yield from _unsafe_tools(tool["tools"])
        elif name == "exec":
            yield from _NESTED_TOOL.findall(tool["description"])
        elif name != TOOL_PREFIX and not _HARMLESS_TOOL.fullmatch(name):
            yield name


def _usage(counts: Json) -> Usage:
    names = ("input", "output", "cached_input", "cache_write_input")
    return Usage(*(counts.get(f"{name}_tokens") or 0 for name in names))


def reset_in(text: str, now: datetime) -> float | None:
    """The end of the minute that a message names, in local time. It names no day for today."""
    if not (found := _RESET.search(text)):
        return None
    day = f"{found[1]} {found[2]}" if found[1] else f"{now:%b %d %Y}"
    with suppress(ValueError):
        return datetime.strptime(f"{day} {found[3]}", "%b %d %Y %I:%M %p").timestamp() + 60
    return None
