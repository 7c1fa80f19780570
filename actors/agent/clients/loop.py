"""The thread on which requests run. They are asynchronous because only that can be aborted."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from concurrent.futures import Future
from typing import Any
from weakref import WeakSet

from ....sandbox.cancel import CancelledError

_GRACE = 1.0  # seconds for cancelled work to close its connections


class LoopThread:
    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        # Failures reach whoever made the request; the rest is noise from libraries' own tasks.
        self._loop.set_exception_handler(lambda _loop, _context: None)
        self._lock = threading.Lock()
        self._closed = False
        self._submitted: WeakSet[Future[None]] = WeakSet()
        self._thread = threading.Thread(
            target=self._loop.run_forever, name="pigoal-models", daemon=True
        )
        self._thread.start()

    def submit(self, work: Coroutine[Any, Any, None]) -> Future[None]:
        with self._lock:
            if self._closed:
                work.close()
                raise CancelledError
            future = asyncio.run_coroutine_threadsafe(work, self._loop)
            self._submitted.add(future)
            return future

    def close(self, closers: Sequence[Callable[[], Awaitable[None]]]) -> None:
        with self._lock:
            self._closed = True
        for future in list(self._submitted):  # wakes the callers even if a task is slow to end
            future.cancel()
        asyncio.run_coroutine_threadsafe(self._wind_down(closers), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _wind_down(self, closers: Sequence[Callable[[], Awaitable[None]]]) -> None:
        await _cancel_other_tasks()
        for close in (*closers, self._loop.shutdown_asyncgens):
            await asyncio.wait([asyncio.ensure_future(close())], timeout=_GRACE)
        await _cancel_other_tasks()
        # A name lookup cannot be interrupted, so it is not waited for beyond the grace.
        workers = asyncio.ensure_future(self._loop.shutdown_default_executor())
        await asyncio.wait([workers], timeout=_GRACE)


async def _cancel_other_tasks() -> None:
    if tasks := asyncio.all_tasks() - {asyncio.current_task()}:
        for task in tasks:
            if not task.cancelling():  # a second cancel would interrupt its clean-up
                task.cancel()
        await asyncio.wait(tasks, timeout=_GRACE)
