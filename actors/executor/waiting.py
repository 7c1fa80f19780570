"""Waiting for jobs with no model call, while the user can still be heard."""

import threading
from contextlib import suppress

from msgspec.structs import replace

from ...sandbox.cancel import Cancel, CancelledError
from ...sandbox.requests import ToolResult, Wait
from ...sandbox.sandbox import Sandbox
from ..messages.requests import BeginWait, GetBriefing, GoalBriefing, Mode
from ..work_context import WorkContext

_LONGEST_OPEN_WAIT = 3600.0  # the job may be a server, or hung
_LISTEN_EVERY = 1.0


def wait(context: WorkContext, sandbox: Sandbox, call: Wait, mode: Mode) -> ToolResult:
    """`mode` is how the model was last briefed. Newer steering ends the wait."""
    context.ask(BeginWait(f"job {call.job}" if call.job else "a job or a timer", call.seconds))
    if call.seconds is None and sandbox.jobs_running():
        call = replace(call, seconds=_LONGEST_OPEN_WAIT)
    woken, over = Cancel(), threading.Event()

    def listen() -> None:
        with suppress(Exception):  # whatever fails here also meets the work's next request
            while not over.wait(_LISTEN_EVERY):
                if _steering(context.ask(GetBriefing()).mode) > _steering(mode):
                    woken.set()

    listener = threading.Thread(target=listen, name="pigoal-listener", daemon=True)
    listener.start()
    try:
        with context.cancel.waking(woken.set):
            return sandbox.call(call, context.config.settings.tool_timeout, woken)
    except CancelledError:
        context.cancel.check()
        return ToolResult("The wait was cut short by a message from the user. Jobs keep running.")
    finally:
        over.set()
        listener.join()


def _steering(mode: Mode) -> int:
    return len(mode.steering) if isinstance(mode, GoalBriefing) else 0
