"""A real runner in a process of its own, forked from a parent that has its imports done."""

import contextlib
import multiprocessing
import os
import secrets
import time
from multiprocessing import forkserver
from pathlib import Path
from unittest import mock

import psutil

from pigoal.actors import Outcome, Runtime, events
from support.clock import FakeClock, use_clock

_PRELOADED = (
    [
        f"pigoal.actors.{name}"
        for name in (
            "pool.actor",
            "pool.session_actor",
            "supervisor",
            "executor.actor",
            "auditor.actor",
        )
    ]
    + ["pigoal.actors.agent.clients.chat.sdk_client", "psutil", "platformdirs"]
    + ["pigoal.actors.api.config_builder", "pigoal.actors.api.futures"]
    # What libraries import on first use. A name that is not installed is passed over.
    + ["markdown_it.tree", "httpcore", "httpcore2", "truststore", "anyio._backends._asyncio"]
)
_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload([*_PRELOADED, "support.litellm_preload"])
_MARK = "TEST_RUNNER"


def leave_litellm_unloaded():
    """Call it before the first runner starts, where that one's memory is measured."""
    _FORKS.set_forkserver_preload(_PRELOADED)


def _start_the_parent():
    """Older Pythons do not give it `sys.path`, so it would not find this package."""
    with mock.patch.dict(os.environ, PYTHONPATH=str(Path(__file__).parents[1])):
        forkserver.ensure_running()


def _run(workspace, spec, settings, env, pipe):
    os.environ.clear()
    os.environ.update(env)
    with Runtime.start(workspace, **settings) as runtime:
        use_clock(runtime, FakeClock())
        runtime.subscribe(lambda e: isinstance(e, events.TextStreamed) or pipe.send(e))
        (runtime.resume() if runtime.goals() else runtime.submit(spec)).get()


class Runner:
    """Resumes the workspace's open goal, or else submits the spec."""

    def __init__(self, workspace, spec, settings, env):
        _start_the_parent()
        self.outcome = None
        self._mark = secrets.token_hex(8)
        self._pipe, theirs = _FORKS.Pipe(duplex=False)
        env = {**os.environ, **env, _MARK: self._mark}
        self.process = _FORKS.Process(target=_run, args=(workspace, spec, settings, env, theirs))
        self.process.start()
        theirs.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        self._pipe.close()
        self.process.close()

    def events(self, patience=100):
        """Each event, until the process is gone."""
        with contextlib.suppress(EOFError, OSError):
            while True:
                assert self._pipe.poll(patience), "the runner hangs"
                event = self._pipe.recv()
                self.outcome = event if isinstance(event, Outcome) else self.outcome
                yield event

    def kill(self):
        self.process.kill()
        self.process.join()

    def survivors(self, patience=20):
        """The processes that inherited its environment, and outlast the patience."""
        deadline = time.monotonic() + patience
        while (found := list(self._descendants())) and time.monotonic() < deadline:
            time.sleep(0.01)
        return found

    def _descendants(self):
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if process.environ().get(_MARK) == self._mark:
                    yield process.cmdline()
