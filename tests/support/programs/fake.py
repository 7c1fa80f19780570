"""Stands in for Claude Code or Codex: `fake.py NAME MODEL_URL ARGUMENTS`.

It asks the scripted model, calls pigoal's tools and keeps a conversation, as they do.
`tests/agents/test_recorded.py` holds what it reports to what they reported.
"""

import http.client
import json
import os
import sys
import uuid
from pathlib import Path

NAME, MODEL_URL, *ARGUMENTS = sys.argv[1:]
HOME = Path.home() / f".{NAME}"
COMPACT_ABOVE = 450_000


def say(**line):
    print(json.dumps(line), flush=True)


def option(prefix):
    given = [each.removeprefix(prefix) for each in ARGUMENTS if each.startswith(prefix)]
    return given[-1] if given else None


def post(url, body, headers=()):
    address, _, path = url.removeprefix("http://").partition("/")
    connection = http.client.HTTPConnection(address)
    usual = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    connection.request("POST", f"/{path}", json.dumps(body), usual | dict(headers))
    return connection.getresponse()


def login(key):
    return {"Authorization": f"Bearer {os.environ.get(key, 'dummy-login')}"}


def events_of(response):
    return (json.loads(line[6:]) for line in response if line.startswith(b"data: "))


def mcp(url, method, **params):
    token = {"Authorization": f"Bearer {os.environ['PIGOAL_TOOLS_TOKEN']}"}
    body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    return json.load(post(url, body, token))["result"]


def append(file, record):
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("a") as out:
        out.write(json.dumps(record) + "\n")


def read(file):
    return [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else []


def claude():
    session = option("--resume=") or str(uuid.uuid4())
    file = HOME / "projects" / f"{session}.jsonl"

    def end(text, status=None, *, failed=False):
        say(type="result", subtype="success", is_error=failed, result=text, api_error_status=status)
        sys.exit(int(failed))

    def ask():
        system = option("--system-prompt=")
        body = {"model": "claude-fake", "system": system, "messages": read(file)}
        return post(f"{MODEL_URL}/v1/messages", body, login("ANTHROPIC_API_KEY"))

    if option("--resume=") and not file.exists():
        end(f"No conversation found with session ID: {session}", failed=True)
    config = option("--mcp-config=")
    url = config and json.loads(config)["mcpServers"]["pigoal"]["url"]
    tools = [f"mcp__pigoal__{t['name']}" for t in mcp(url, "tools/list")["tools"]] if url else []
    tools += filter(None, [option("--tools=")])
    key = "ANTHROPIC_API_KEY" if "ANTHROPIC_API_KEY" in os.environ else "none"
    start = {"session_id": session, "tools": tools, "model": "claude-fake", "apiKeySource": key}
    say(type="system", subtype="init", **start)
    append(file, {"role": "user", "content": sys.stdin.read()})
    while (response := ask()).status == 200:
        blocks = []
        for event in events_of(response):
            if event["type"] == "message_start":
                size = event["message"]["usage"]["input_tokens"]
            elif event["type"] == "content_block_start":
                block, written = event["content_block"], ""
            elif event["type"] == "content_block_delta":
                written += event["delta"].get("text") or event["delta"]["partial_json"]
            elif event["type"] == "content_block_stop":
                is_text = block["type"] == "text"
                block |= {"text": written} if is_text else {"input": json.loads(written)}
                blocks.append(block)
                append(file, {"role": "assistant", "content": [block]})
                say(type="assistant", message={"content": [block]})
            say(type="stream_event", event=event)
        if not (calls := [block for block in blocks if block["type"] == "tool_use"]):
            end(written)
        for call in calls:
            result = {"content": [{"type": "text", "text": "No such tool"}], "isError": True}
            if call["name"] in tools:
                name, meta = call["name"].split("__", 2)[2], {"claudecode/toolUseId": call["id"]}
                result = mcp(url, "tools/call", name=name, arguments=call["input"], _meta=meta)
            block = {"type": "tool_result", "tool_use_id": call["id"], "content": result["content"]}
            block |= {"is_error": True} if result["isError"] else {}
            append(file, {"role": "user", "content": [block]})
            say(type="user", message={"content": [block]})
        if size > COMPACT_ABOVE:
            ask().read()
            file.write_text(json.dumps({"role": "user", "content": "A summary."}) + "\n")
            sizes = {"pre_tokens": size, "post_tokens": 10}
            say(type="system", subtype="compact_boundary", compact_metadata=sizes)
    text = json.load(response)["error"]["message"]
    if reset := response.headers["anthropic-ratelimit-unified-reset"]:
        say(type="rate_limit_event", rate_limit_info={"status": "rejected", "resetsAt": int(reset)})
    error = {401: "authentication_failed", 429: "rate_limit"}.get(response.status, "unknown")
    say(type="assistant", message={"content": [{"type": "text", "text": text}]}, error=error)
    end(text, response.status, failed=True)


def codex():
    resumed = ARGUMENTS[2] if ARGUMENTS[1] == "resume" else None
    thread = resumed or str(uuid.uuid4())
    file = HOME / f"sessions/2026/01/01/rollout-2026-01-01T00-00-00-{thread}.jsonl"
    url = json.loads(option("--config=mcp_servers.pigoal.url=") or "null")

    def record(kind, **payload):
        append(file, {"type": kind, "payload": payload})

    def ask():
        items, summary = [], {"type": "message", "role": "user", "content": "A summary."}
        for line in read(file):
            items += [line["payload"]] if line["type"] == "response_item" else []
            items = [summary] if line["type"] == "compacted" else items
        system = json.loads(option("--config=instructions="))
        body = {"model": "gpt-6-fake", "instructions": system, "input": items}
        return post(f"{MODEL_URL}/v1/responses", body, login("CODEX_API_KEY"))

    def take(response, *, shown=True):
        *events, last = events_of(response)
        items = [event["item"] for event in events if "item" in event]
        for item in items:
            if item["type"] == "message" and shown:
                message = {"type": "AgentMessage", "content": item["content"]}
                record("event_msg", type="item_completed", item=message)
            record("response_item", **item)
        usage = last["response"]["usage"]
        cached = usage["input_tokens_details"]["cached_tokens"]
        record("token_usage_record", usage=usage | {"cached_input_tokens": cached})
        return [item for item in items if "call_id" in item], usage["input_tokens"]

    if resumed and not file.exists():
        frames = "\n   0: <unknown>" * 12 * ("RUST_BACKTRACE" in os.environ)
        sys.exit(f"Error: thread/resume failed: no rollout found for thread id {thread}{frames}")
    say(type="thread.started", thread_id=thread)
    can_patch = option("--config=features.code_mode.excluded_tool_namespaces=") == "[]"
    javascript = {"name": "exec", "description": "### `apply_patch`" * can_patch}
    tools = [{"name": "functions", "tools": [javascript]}, {"name": "mcp__pigoal"}]
    if not any(line["payload"].get("tools") == tools for line in read(file)):
        record("response_item", type="additional_tools", tools=tools)
    record("turn_context", model="gpt-6-fake")
    record("response_item", type="message", role="user", content=sys.stdin.read())
    while (response := ask()).status == 200:
        calls, size = take(response)
        if not calls:
            return say(type="turn.completed")
        for call in calls:
            output = "unsupported call"
            if call.get("namespace") == "mcp__pigoal":
                say(type="item.started", item={"type": "mcp_tool_call", "server": "pigoal"})
                given = {"name": call["name"], "arguments": json.loads(call["arguments"])}
                output = mcp(url, "tools/call", **given, _meta={"callId": call["call_id"]})
                output = output["content"]
            kind = "function_call_output"
            record("response_item", type=kind, call_id=call["call_id"], output=output)
        if size > COMPACT_ABOVE:
            take(ask(), shown=False)
            record("compacted")
    text = f"unexpected status {response.status}: {json.load(response)['error']['message']}"
    kind = "other"
    if reset := response.headers["x-codex-primary-reset-at"]:
        text, kind = "You have hit your usage limit. Try again later.", "usage_limit_exceeded"
        window = {"used_percent": 100.0, "resets_at": int(reset)}
        record("event_msg", type="token_count", rate_limits={"primary": window})
    record("event_msg", type="task_complete", error={"message": text, "codex_error_info": kind})
    say(type="turn.failed", error={"message": text})
    sys.exit(1)


def login_status():
    if NAME == "codex":
        signed_in = (HOME / "auth.json").exists()
        has_key = signed_in and "OPENAI_API_KEY" in (HOME / "auth.json").read_text()
        words = "API key configured" if has_key else "Logged in using ChatGPT"
        print(words if signed_in else "Not logged in", file=sys.stderr)
    else:
        signed_in = "CLAUDE_CODE_OAUTH_TOKEN" in os.environ
        key = {"apiKeySource": "ANTHROPIC_API_KEY"} if "ANTHROPIC_API_KEY" in os.environ else {}
        say(loggedIn=signed_in, authMethod="oauth_token", apiProvider="firstParty", **key)
    sys.exit(not signed_in)


if "--version" in ARGUMENTS:
    print({"claude": "2.1.358 (Claude Code)", "codex": "codex-cli 0.172.0"}[NAME])
elif "status" in ARGUMENTS:
    login_status()
else:
    {"claude": claude, "codex": codex}[NAME]()
