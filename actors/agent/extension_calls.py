"""Calling the `Extensions` that a program brings. None of them can be made to stop."""

import inspect
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import TypeVar

from ...sandbox.cancel import Cancel
from ..models import Model, ModelInfo, OnChunk, Reply, Request, Stream

T = TypeVar("T")
_SECONDS_TO_STOP = 0.1  # enough for a model that heeds `cancel` to end its thread


class ExtensionError(Exception):
    """What a program's function raised, as text."""


class ExtensionModel:
    """A program's own model, which is left behind if it goes on after `cancel` is set."""

    def __init__(self, model: Model) -> None:
        self._model = model

    @property
    def info(self) -> ModelInfo:
        return self._model.info

    def complete(self, request: Request, on_chunk: OnChunk, cancel: Cancel) -> Reply:
        lock, listening = threading.Lock(), True

        def forward(stream: Stream, text: str) -> None:
            with lock:
                if listening:
                    on_chunk(stream, text)

        try:
            return call_in_thread(
                lambda: self._model.complete(request, forward, cancel),
                cancel,
                seconds_to_stop=_SECONDS_TO_STOP,
            ).result()
        finally:
            with lock:
                listening = False


def call_in_thread(
    function: Callable[[], T],
    cancel: Cancel,
    timeout: float | None = None,
    *,
    seconds_to_stop: float = 0.0,
) -> Future[T]:
    """The finished call. It is left running if this raises `CancelledError` or `TimeoutError`."""
    future: Future[T] = Future()
    woken = threading.Event()

    def run() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)
        woken.set()

    thread = threading.Thread(target=run, name="pigoal-extension", daemon=True)
    thread.start()
    with cancel.waking(woken.set):
        woken.wait(timeout)
    thread.join(None if future.done() else seconds_to_stop)
    if future.done():
        return future
    cancel.check()
    raise TimeoutError


def call_function(
    function: Callable[[], object], cancel: Cancel, *, timeout: float | None, await_timeout: float
) -> object:
    """What it returns, awaited if need be. Raises `ExtensionError` or `TimeoutError`."""
    value = _result(call_in_thread(function, cancel, timeout))
    if not inspect.isawaitable(value):
        return value
    given_up = Cancel()
    try:
        return _result(call_in_thread(lambda: _await(value, given_up), cancel, await_timeout))
    finally:
        given_up.set()


def _result(finished: Future[T]) -> T:
    if (error := finished.exception()) is not None:
        raise ExtensionError(f"{type(error).__name__}: {error}") from error
    return finished.result()


def _await(awaitable: Awaitable[T], given_up: Cancel) -> T:
    """On a new event loop, since the program's own may be blocked on the goal's outcome."""
    import asyncio  # slow to import, and few programs need it

    async def until_given_up() -> T:
        task, loop = asyncio.ensure_future(awaitable), asyncio.get_running_loop()
        with given_up.waking(lambda: loop.call_soon_threadsafe(task.cancel)):
            return await task

    return asyncio.run(until_given_up())
