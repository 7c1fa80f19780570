"""The fake programs and the real ones are held to one record of what pigoal reads from them."""

import json
import os
from datetime import datetime
from pathlib import Path

import msgspec
import pytest

from pigoal.actors.agent.programs import installed
from pigoal.actors.agent.programs.claude import ClaudeReader
from pigoal.actors.agent.programs.codex import reset_in
from pigoal.actors.agent.programs.interface import ConversationOpened, Launch, ReplyEnded
from pigoal.actors.agent.programs.running import RunningProgram
from pigoal.actors.models import Cancel, ModelError, ToolMessage, ToolSchema
from support.model_server import Billed, RawCall, Say, Status, Usage
from support.programs.server import usage_limit

RECORDED = json.loads(Path(__file__).with_name("recorded.json").read_text())
TOOLS = [ToolSchema("ls", "List.", {"type": "object", "properties": {"path": {"type": "string"}}})]
USE = {"type": "tool_use", "id": "1", "name": "Bash", "input": {}}
SERVER_SIDE = {"type": "server_tool_use"}


def reports(program, folder, conversation):
    """Of one start, without what differs from one to the next."""
    launch = Launch("Be brief.", None, conversation, None, None, None)
    running, seen = RunningProgram(program, launch, TOOLS, "Go.", folder), []
    try:
        for report in running.reports(Cancel()):
            fields = msgspec.json.decode(msgspec.json.encode(report))
            if isinstance(report, ConversationOpened):
                conversation = report.id
            elif isinstance(report, ReplyEnded):
                running.hand_over(ToolMessage(call.id, "a.txt") for call in report.calls)
            shown = {name: fields[name] for name in ("text", "usage", "calls") if name in fields}
            seen.append({"report": type(report).__name__, **shown})
    except ModelError as error:
        hours = error.retry_after and round(error.retry_after / 3600)
        seen.append({"error": type(error).__name__, "kind": error.kind, "hours": hours})
    finally:
        running.stop()
    return conversation, seen


@pytest.mark.quick("claude", "codex")
def test_it_reports_what_was_recorded(tmp_path, program, server, driver, monkeypatch):
    for name, value in {"RUST_BACKTRACE": "1", "RUST_LOG": "trace"}.items():
        monkeypatch.setenv(name, value)
    kind = installed.KINDS[program.name]
    found = installed.check(kind, program.path, os.environ, lambda _: False)
    calls = RawCall("ls", '{"path": "é"}', "call_1"), RawCall("own:made_up", "{}", "call_2")
    starts = {
        "a turn": [
            Billed(Say("Looking.", *calls), Usage(900, 20, cache_read=300)),
            Billed("Done.", Usage(950, 5, cache_read=900)),
        ],
        "a usage limit": [usage_limit(5 * 3600)],
        "a bad request": [Status(400)] * 9,
    }
    conversation, seen = None, {}
    for name, steps in starts.items():
        server.script("worker", *steps)
        conversation, seen[name] = reports(found, tmp_path / "empty", conversation)
    unknown = "00000000-0000-4000-8000-000000000000"
    seen["a lost conversation"] = reports(found, tmp_path / "empty", unknown)[1]
    if program.is_real:
        (tmp_path / "seen.json").write_text(json.dumps(seen))  # to renew the record from
    assert seen == RECORDED[program.name]


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        ("codex", [{"type": "item.started", "item": {"type": "command_execution"}}]),
        ("codex", [{"type": "item.started", "item": {"type": "not_yet_invented"}}]),
        (
            "codex",
            [{"type": "item.completed", "item": {"type": "file_change", "status": "completed"}}],
        ),
        (
            "claude",
            [
                {"type": "assistant", "message": {"content": [USE]}},
                {"type": "user", "message": {"content": [{"tool_use_id": "1"}]}},
            ],
        ),
        ("claude", [{"type": "assistant", "message": {"content": [USE | SERVER_SIDE]}}]),
    ],
)
def test_the_use_of_a_tool_of_its_own_stops_it(tmp_path, name, lines):
    launch = Launch("", None, None, None, None, None)
    reader = installed.KINDS[name].reader(launch, {"HOME": str(tmp_path)}, True)
    *harmless, last = lines
    assert not [report for line in harmless for report in reader.read(line)]
    with pytest.raises(ModelError, match="could act outside the sandbox"):
        list(reader.read(last))


def test_an_end_that_claude_code_makes_up_for_a_broken_stream_runs_no_call():
    reader = ClaudeReader(has_tools=True, on_plan=True)

    def streamed(kind, **fields):
        return list(reader.read({"type": "stream_event", "event": {"type": kind, **fields}}))

    def begin_a_call():
        streamed("message_start", message={"model": "claude-any"})
        content = [USE | {"name": "mcp__pigoal__bash"}]
        list(reader.read({"type": "assistant", "message": {"content": content}}))

    begin_a_call()
    streamed("message_delta", delta={"stop_reason": "tool_use"})
    assert streamed("message_stop")[0].calls
    begin_a_call()
    with pytest.raises(ModelError) as caught:
        streamed("message_stop")
    assert (caught.value.kind, caught.value.billed) == ("outage", True)


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("Try again at 6:29 AM.", datetime(2026, 12, 29, 6, 30)),
        ("Upgrade, or try again at Jan 2nd, 2027 11:05 PM.", datetime(2027, 1, 2, 23, 6)),
        ("Try again later.", None),
    ],
)
def test_the_end_of_a_limit_is_read_from_codexs_words(words, expected):
    assert reset_in(words, datetime(2026, 12, 29, 4, 0)) == (expected and expected.timestamp())
