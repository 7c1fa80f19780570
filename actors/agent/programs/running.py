"""One start of an agent program, with the tools that are served to it."""

import json
import queue
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from pathlib import Path

from msgspec.structs import replace

from ....sandbox.cancel import Cancel
from ....storage.conversation import ToolMessage
from ....storage.disk.durable import make_private_dir
from ...models import ModelError, ToolSchema
from . import errors
from .installed import Installed
from .interface import TOKEN_VARIABLE, ConversationOpened, Launch, ProgramReport, TurnOver
from .process import ProgramProcess

LONGEST_SILENCE = 900.0  # Codex reports nothing while its model thinks
_SILENCE_IN_A_CALL = 120.0  # a stream that breaks after a call leaves the program waiting for us
_SECONDS_TO_EXIT = 5.0
_POLL = 0.03


class RunningProgram:
    def __init__(
        self,
        program: Installed,
        launch: Launch,
        tools: Sequence[ToolSchema],
        prompt: str,
        folder: Path,
    ) -> None:
        self._kind = kind = program.kind
        self._lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._reports: deque[ProgramReport] = deque()
        self._lock = threading.Lock()
        self._results: dict[str, Future[ToolMessage]] = {}  # of one step, by the call's id
        self._asked: set[str] = set()
        self._has_reported = self._has_opened = self._is_over = self._has_exited = False
        _make_empty(folder, kind.TITLE)
        with ExitStack() as stack:
            environ = dict(program.environ)
            if tools:
                from .tool_server import serving  # a slow import

                address = stack.enter_context(serving(tools, self._asked_for))
                stack.callback(self._drop_calls)
                launch = replace(launch, tools_url=address.url)
                environ[TOKEN_VARIABLE] = address.token
            self._reader = kind.reader(launch, environ, program.on_plan)
            command = [str(program.path), *kind.arguments(launch)]
            try:
                self._process = ProgramProcess(command, environ, folder, prompt, self._lines.put)
            except OSError as error:  # as while it is being upgraded
                text = f"{program.path} cannot be started: {error.strerror}"
                raise ModelError("unreachable", text, cure=self._cure) from None
            stack.callback(self._process.stop)
            self.stop = stack.pop_all().close

    @property
    def is_alive(self) -> bool:
        return self._process.exit_code is None

    @property
    def ended_in_order(self) -> bool:
        """If so, its conversation holds its prompt, even if its model never answered."""
        return self._has_opened and self._is_over

    def hand_over(self, results: Iterable[ToolMessage]) -> None:
        """The program makes its next request once it has all of them."""
        for result in results:
            self._result(result.call_id).set_result(result)

    def fetched_all(self) -> bool:
        """Whether the model saw what was handed over. It may have seen its own error in place."""
        with self._lock:
            handed = {name: each.result() for name, each in self._results.items() if each.done()}
            missed = any(not (r.is_error or name in self._asked) for name, r in handed.items())
            self._results = {k: each for k, each in self._results.items() if k not in handed}
            self._asked -= handed.keys()
        return not missed

    def reports(self, cancel: Cancel) -> Iterator[ProgramReport]:
        """They end with its turn. Raises `ModelError` if it fails, or falls silent."""
        heard = time.monotonic()
        while True:
            while self._reports:
                heard = time.monotonic()
                yield self._reports.popleft()
            if self._has_exited:
                return self._raise_if_failed()
            cancel.check()
            if self._listen():
                heard = time.monotonic()
            elif time.monotonic() - heard > (patience := self._patience()):
                if not self._is_over:
                    text = f"{self._kind.TITLE} was silent for {patience:g} s, and was stopped"
                    raise ModelError("outage", text)
                self._process.stop()

    def _listen(self) -> bool:
        """True if it printed something."""
        was_alive, line = self.is_alive, None
        with suppress(queue.Empty):
            line = self._lines.get(timeout=_POLL)
        if line == b"" or (line is None and not was_alive):
            self._process.stop()  # a child of it may hold its stdout open
            self._has_exited = self._lines.empty()
        try:
            reports = [*(self._reader.read(_decoded(line)) if line else ()), *self._reader.poll()]
        except (LookupError, TypeError, AttributeError) as error:
            text = f"{self._kind.TITLE} reports in a form that pigoal cannot read ({error!r})"
            raise ModelError("refused", text, cure="upgrade pigoal, then resume") from None
        self._reports += reports
        self._has_reported |= bool(reports)
        self._has_opened |= any(isinstance(report, ConversationOpened) for report in reports)
        self._is_over |= any(isinstance(report, TurnOver) for report in reports)
        return bool(line)

    def _patience(self) -> float:
        if self._is_over:
            return _SECONDS_TO_EXIT
        with self._lock:
            is_in_call = not all(result.done() for result in self._results.values())
        return min(_SILENCE_IN_A_CALL, LONGEST_SILENCE) if is_in_call else LONGEST_SILENCE

    def _raise_if_failed(self) -> None:
        stderr = self._process.stderr
        if fault := self._reader.fault(stderr):
            raise fault
        if not self._is_over:
            ending = f"{self._kind.TITLE} ended with exit code {self._process.exit_code}"
            text = errors.one_line(f"{ending} and no answer. {stderr}")
            kind = "outage" if self._has_reported else "unreachable"
            raise ModelError(kind, text, billed=self._has_reported, cure=self._cure)

    @property
    def _cure(self) -> str:
        return f"see that `{self._kind.NAME}` works by itself, then resume"

    def _asked_for(self, call_id: str) -> Future[ToolMessage]:
        with self._lock:
            self._asked.add(call_id)
        return self._result(call_id)

    def _result(self, call_id: str) -> Future[ToolMessage]:
        with self._lock:
            return self._results.setdefault(call_id, Future())

    def _drop_calls(self) -> None:
        with self._lock:
            for result in self._results.values():
                result.cancel()


def _make_empty(folder: Path, title: str) -> None:
    """A program loads skills from where it runs, and not every sandbox level guards that."""
    make_private_dir(folder)
    if any(path.name != ".DS_Store" for path in folder.iterdir()):
        text = f"{title} runs in {folder}, and something has put files there"
        raise ModelError("refused", text, cure="empty that folder, then resume")


def _decoded(line: bytes) -> dict[str, object]:
    """Anything else on stdout, such as a wrapper's greeting, is passed over."""
    with suppress(ValueError):
        if line.startswith(b"{"):
            return json.loads(line)
    return {}
