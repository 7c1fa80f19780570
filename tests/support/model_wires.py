"""The OpenAI chat and Anthropic formats: what each provider rejects, and how it streams."""

import json
import re
from dataclasses import dataclass, field

from pigoal.storage.conversation import AssistantMessage, ToolCall, ToolMessage, UserMessage

PLAIN = re.compile(r"[a-zA-Z0-9_-]{1,64}")


class RefusalError(Exception):
    """The real provider would answer this request with 400."""


def require(condition, complaint):
    if not condition:
        raise RefusalError(complaint)


@dataclass
class Asked:
    """One request, in pigoal's own message types whatever the wire. `echo` holds reasoning."""

    name: str  # of the model
    body: dict = field(repr=False)
    headers: dict = field(repr=False)
    system: str = ""
    tools: list = field(default_factory=list)  # the names
    messages: list = field(default_factory=list)
    max_output: int | None = None

    @property
    def text(self):
        """The system prompt and every message and call."""
        parts = [self.system]
        for message in self.messages:
            parts.append(message.text)
            parts.extend(f"{c.name} {c.arguments}" for c in getattr(message, "calls", ()))
        return "\n".join(parts)

    @property
    def last(self):
        return self.messages[-1].text

    @property
    def results(self):
        """The text of every tool result, oldest first."""
        return [message.text for message in self.messages if isinstance(message, ToolMessage)]

    def extends(self, earlier):
        """Whether this request begins with exactly the earlier one."""
        return (
            self.system == earlier.system
            and self.body.get("tools") == earlier.body.get("tools")
            and self.messages[: len(earlier.messages)] == earlier.messages
        )


def check_history(messages):
    require(messages, "messages: at least one is required")
    require(isinstance(messages[0], UserMessage), "the first message must be the user's")
    require(not isinstance(messages[-1], AssistantMessage), "the last message is the assistant's")
    seen, unanswered = set(), set()
    for message in messages:
        if isinstance(message, ToolMessage):
            require(message.call_id in unanswered, f"result {message.call_id!r} answers no call")
            unanswered.remove(message.call_id)
        else:
            require(not unanswered, f"calls without results: {sorted(unanswered)}")
        calls = getattr(message, "calls", ())
        require(message.text.strip() or calls, "a message has no content")
        for call in calls:
            require(PLAIN.fullmatch(call.id), f"invalid call id {call.id!r}")
            require(PLAIN.fullmatch(call.name), f"invalid tool name {call.name!r}")
            require(call.id not in seen, f"call id {call.id!r} is not unique")
            require(_is_object(call.arguments), f"arguments of {call.id!r} are not a JSON object")
            seen.add(call.id)
            unanswered.add(call.id)
    require(not unanswered, f"calls without results: {sorted(unanswered)}")


def _is_object(arguments):
    try:
        return isinstance(json.loads(arguments), dict)
    except ValueError:
        return False


def _blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def _text(content):
    return "".join(block.get("text", "") for block in _blocks(content))


def _pieces(text):
    step = max(1, -(-len(text) // 3))
    return [text[start : start + step] for start in range(0, len(text), step)]


def signature(reasoning):
    return f"signed:{reasoning.encode().hex()[:40]}:{len(reasoning)}"


class OpenAIWire:
    ping = ": still here\n\n"
    fields = frozenset({"role", "content", "tool_calls", "tool_call_id", "reasoning_content"})

    def read(self, asked):
        body = asked.body
        asked.tools = [tool["function"]["name"] for tool in body.get("tools", [])]
        asked.max_output = body.get("max_completion_tokens", body.get("max_tokens"))
        for message in body["messages"]:
            text = _text(message.get("content"))
            match message["role"]:
                case "system" | "developer":
                    asked.system += text
                case "user":
                    asked.messages.append(UserMessage(text))
                case "tool":
                    asked.messages.append(ToolMessage(message["tool_call_id"], text))
                case _:
                    calls = tuple(
                        ToolCall(
                            call["id"], call["function"]["name"], call["function"]["arguments"]
                        )
                        for call in message.get("tool_calls") or ()
                    )
                    reasoning = message.get("reasoning_content")
                    echo = {"reasoning": reasoning} if reasoning else {}
                    asked.messages.append(AssistantMessage(text, calls, echo=echo))

    def check(self, body):
        require(body.get("tools") != [], "tools: the list is empty")
        for message in body["messages"]:
            require(message.get("tool_calls") != [], "tool_calls: the list is empty")
            if "/" not in body["model"]:  # a gateway's models, `maker/name`, take more fields
                require(set(message) <= self.fields, f"unknown fields {set(message) - self.fields}")

    def error(self, status):
        kind = status.type or ("server_error" if status.code >= 500 else "invalid_request_error")
        return {"error": {"message": status.message, "type": kind, "param": None, "code": kind}}

    def overflow(self, tokens, window):
        return (
            f"This model's maximum context length is {window} tokens. "
            f"However, your messages resulted in {tokens} tokens."
        )

    def frame(self, event):
        return f"data: {event if isinstance(event, str) else json.dumps(event)}\n\n"

    def events(self, asked, message, usage, cut_off):
        """The events that carry the reply, and those that end it."""
        head = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1}
        head["model"] = asked.body["model"]

        def chunk(delta, finish=None):
            return {**head, "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}

        deltas = [{"role": "assistant", "content": ""}]
        deltas += [{"reasoning_content": p} for p in _pieces(message.echo.get("reasoning", ""))]
        deltas += [{"content": piece} for piece in _pieces(message.text)]
        for index, call in enumerate(message.calls):
            opening = {"type": "function", "function": {"name": call.name, "arguments": ""}}
            parts = [{**opening, "id": call.id} if call.id else opening]
            parts += [{"function": {"arguments": piece}} for piece in _pieces(call.arguments)]
            deltas += [{"tool_calls": [{"index": index, **part}]} for part in parts]
        end = [chunk({}, "length" if cut_off else "tool_calls" if message.calls else "stop")]
        if usage and asked.body.get("stream_options", {}).get("include_usage"):
            cache = {"cached_tokens": usage.cache_read, "cache_write_tokens": usage.cache_write}
            counts = {
                "prompt_tokens": usage.input,
                "completion_tokens": usage.output,
                "total_tokens": usage.input + usage.output,
                "prompt_tokens_details": cache,
            }
            end.append({**head, "choices": [], "usage": counts})
        return [chunk(delta) for delta in deltas], [*end, "[DONE]"]


class AnthropicWire:
    ping = 'event: ping\ndata: {"type": "ping"}\n\n'

    def read(self, asked):
        body = asked.body
        asked.system = _text(body.get("system"))
        asked.tools = [tool["name"] for tool in body.get("tools", [])]
        asked.max_output = body.get("max_tokens")
        for message in body["messages"]:
            blocks = _blocks(message["content"])
            if message["role"] == "assistant":
                calls = tuple(
                    ToolCall(block["id"], block["name"], json.dumps(block["input"]))
                    for block in blocks
                    if block["type"] == "tool_use"
                )
                thought = blocks[0].get("thinking") if blocks else None
                echo = {"reasoning": thought} if thought else {}
                asked.messages.append(AssistantMessage(_text(blocks), calls, echo=echo))
                continue
            for block in blocks:
                if block["type"] == "tool_result":
                    text, failed = _text(block.get("content")), block.get("is_error", False)
                    asked.messages.append(ToolMessage(block["tool_use_id"], text, failed))
                else:
                    asked.messages.append(UserMessage(block["text"]))

    def check(self, body):
        require("max_tokens" in body, "max_tokens: field required")
        budget = body.get("thinking", {}).get("budget_tokens", 0)
        require(body["max_tokens"] > budget, "max_tokens must be greater than the thinking budget")
        require(json.dumps(body).count('"cache_control": {') <= 4, "more than 4 cache marks")
        for content in [body.get("system"), *(m["content"] for m in body["messages"])]:
            for block in _blocks(content):
                if block["type"] == "text":
                    require(block["text"].strip(), "text blocks must hold more than whitespace")
                if block["type"] == "thinking":
                    signed = block.get("signature") == signature(block["thinking"])
                    require(signed, "invalid signature in a thinking block")

    def error(self, status):
        kinds = {401: "authentication_error", 429: "rate_limit_error", 529: "overloaded_error"}
        usual = kinds.get(
            status.code, "api_error" if status.code >= 500 else "invalid_request_error"
        )
        return {"type": "error", "error": {"type": status.type or usual, "message": status.message}}

    def overflow(self, tokens, window):
        return f"prompt is too long: {tokens} tokens > {window} maximum"

    def frame(self, event):
        return f"event: {event['type']}\ndata: {json.dumps(event)}\n\n"

    def events(self, asked, message, usage, cut_off):
        def deltas(kind, key, text):
            return [{"type": kind, key: piece} for piece in _pieces(text)]

        blocks = []
        if reasoning := message.echo.get("reasoning"):
            signed = {"type": "signature_delta", "signature": signature(reasoning)}
            thoughts = [*deltas("thinking_delta", "thinking", reasoning), signed]
            blocks.append(({"type": "thinking", "thinking": ""}, thoughts))
        if message.text:
            blocks.append(
                ({"type": "text", "text": ""}, deltas("text_delta", "text", message.text))
            )
        for call in message.calls:
            use = {"type": "tool_use", "id": call.id, "name": call.name, "input": {}}
            blocks.append((use, deltas("input_json_delta", "partial_json", call.arguments)))

        start = {"id": "msg_1", "type": "message", "role": "assistant", "content": []}
        start["model"] = asked.body["model"]
        reason = "max_tokens" if cut_off else "tool_use" if message.calls else "end_turn"
        end = {"type": "message_delta", "delta": {"stop_reason": reason, "stop_sequence": None}}
        if usage:
            start["usage"] = {
                "input_tokens": usage.input - usage.cache_read - usage.cache_write,
                "cache_read_input_tokens": usage.cache_read,
                "cache_creation_input_tokens": usage.cache_write,
                "output_tokens": min(1, usage.output),
            }
            end["usage"] = {"output_tokens": usage.output}
        events = [{"type": "message_start", "message": start}]
        for index, (block, parts) in enumerate(blocks):
            events.append({"type": "content_block_start", "index": index, "content_block": block})
            events += [{"type": "content_block_delta", "index": index, "delta": p} for p in parts]
            events.append({"type": "content_block_stop", "index": index})
        return events, [end, {"type": "message_stop"}]
