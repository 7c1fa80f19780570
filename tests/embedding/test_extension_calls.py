"""A program's own models, tools and answers, which may block, be async or keep things."""

import asyncio
import threading

import pytest

from pigoal.actors import Call, GoalSpec, ModelError, Runtime, Say, ScriptedModel, Tool, events
from pigoal.actors.agent.extension_calls import ExtensionModel
from pigoal.actors.models import (
    AssistantMessage,
    Cancel,
    CancelledError,
    ModelInfo,
    Reply,
    Request,
    ToolCall,
)

BLOCKED = Call("update_goal", status="blocked", reason="Stuck.")


class Blocks:
    """It ignores `cancel`, and streams and replies once it is released."""

    info = ModelInfo("blocks")

    def __init__(self):
        self.asked, self.released = threading.Event(), threading.Event()

    def complete(self, _request, on_chunk, _cancel):
        self.thread = threading.current_thread()
        on_chunk("text", "early")
        self.asked.set()
        self.released.wait(60)
        on_chunk("text", "late")
        return Reply(AssistantMessage("late", (ToolCall("1", "bash", '{"command":">late"}'),)))

    def finish(self):
        self.released.set()
        self.thread.join(60)


def test_leaving_the_block_while_a_model_blocks_pauses_and_unlocks(repo):
    model = Blocks()
    with Runtime.start(repo, model=model) as runtime:
        goal = runtime.submit(GoalSpec("Do it"))
        assert model.asked.wait(60)
    assert goal.get(timeout=0).status == "paused"
    with Runtime.start(repo, model=ScriptedModel(BLOCKED)) as runtime:
        assert runtime.resume().get(timeout=60).status == "blocked"
    assert model.thread.is_alive()
    model.finish()


def test_nothing_is_used_of_a_model_that_a_pause_left_behind(repo):
    model, heard = Blocks(), []
    with Runtime.start(repo, model=model) as runtime:
        runtime.subscribe(heard.append)
        goal = runtime.submit(GoalSpec("Do it"))
        assert model.asked.wait(60)
        runtime.pause()
        assert goal.get(timeout=30).status == "paused"
        model.finish()
    said = [e.text for e in heard if isinstance(e, events.TextStreamed | events.Replied)]
    assert said == ["early"]
    assert not (repo / "late").exists()


@pytest.mark.parametrize("error", [ModelError("outage", "down"), CancelledError(), KeyError("x")])
def test_what_a_model_raises_crosses_its_thread_unchanged(error):
    class Raises:
        def complete(self, *_):
            raise error

    with pytest.raises(type(error)) as raised:
        ExtensionModel(Raises()).complete(Request("", ()), print, Cancel())
    assert raised.value is error


def test_the_requests_that_a_model_keeps_are_frozen(repo):
    script, kept = ScriptedModel(Call("ls"), Call("ls"), BLOCKED), []

    class Keeps:
        info = script.info

        def complete(self, request, on_chunk, cancel):
            kept.append(request)
            return script.complete(request, on_chunk, cancel)

    with Runtime.start(repo, model=Keeps()) as runtime:
        runtime.submit(GoalSpec("Look")).get(timeout=60)
    assert [len(request.messages) for request in kept] == [1, 3, 5]
    assert {type(part) for r in kept for part in (r.messages, r.tools)} == {tuple}


class Hangs:
    def __init__(self):
        self.began, self.cancelled = threading.Event(), threading.Event()

    async def __call__(self):
        self.began.set()
        try:
            await asyncio.sleep(60)
        except asyncio.CancelledError:
            self.cancelled.set()
            raise


def test_an_async_tool_is_awaited_and_cancelled_when_its_time_is_up(repo):
    async def divide(by):
        await asyncio.sleep(0)
        return 6 / by

    hang = Hangs()
    tools = [
        Tool("divide", "", divide),
        Tool("halve", "", lambda: divide(2)),
        Tool("hang", "", hang),
    ]
    calls = [Call("divide", by=3), Call("halve"), Call("divide", by=0), Call("hang")]
    worker = ScriptedModel(Say("", *calls), BLOCKED)
    with Runtime.start(repo, model=worker, tools=tools, tool_timeout=1) as runtime:
        runtime.submit(GoalSpec("Try them")).get(timeout=60)
    assert [(m.text[:19], m.is_error) for m in worker.requests[1].messages[-4:]] == [
        ("2.0", False),
        ("3.0", False),
        ("ZeroDivisionError: ", True),
        ("Timed out after 1 s", True),
    ]
    assert hang.cancelled.wait(30)


def test_a_pause_cancels_an_async_tool(repo):
    hang = Hangs()
    worker = ScriptedModel(Call("hang"))
    with Runtime.start(repo, model=worker, tools=[Tool("hang", "", hang)]) as runtime:
        goal = runtime.submit(GoalSpec("Hang"))
        assert hang.began.wait(60)
        runtime.pause()
        assert goal.get(timeout=30).status == "paused"
        assert hang.cancelled.wait(30)


def test_an_async_answer_is_awaited_and_a_late_one_leaves_the_question_open(repo):
    async def answer(question, _options):
        await asyncio.sleep(0 if question == "Colour?" else 60)
        return "Blue"

    questions = [Call("ask_user", question=text) for text in ("Colour?", "Size?")]
    worker, heard = ScriptedModel(Say("", *questions), BLOCKED), []
    with Runtime.start(repo, model=worker, answer=answer, tool_timeout=1) as runtime:
        runtime.subscribe(heard.append)
        runtime.submit(GoalSpec("Paint")).get(timeout=60)
        assert runtime.report().questions == ("Size?",)
    assert worker.requests[1].messages[-2].text == "Blue"
    assert any("timed out after 1 s" in e.text for e in heard if isinstance(e, events.Notice))
