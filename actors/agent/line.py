"""One request to a model: reserved for, paid for, and tried again through faults."""

from collections.abc import Iterable
from datetime import timedelta
from itertools import count

from msgspec.structs import replace

from ...sandbox.cancel import CancelledError
from ...storage.dossier import Hold, Role, Tally
from ..desk import Desk, HaltError
from ..events import TextStreamed
from ..messages import Charge, Permit, Postpone, Reserve, Voice
from ..rules import budget
from ..rules.context import estimate, weigh
from ..rules.faults import after_fault
from ..rules.settle import BudgetSpent, Failed
from .model import ModelError, Reply, Request, Stream, Usage

_LONGEST_NAP = 30.0  # sleep stands still while a laptop does, and the wake time does not


class Line:
    def __init__(self, desk: Desk, voice: Voice) -> None:
        self.info = voice.model.info
        self._desk = desk
        self._voice = voice

    def call(self, role: Role, request: Request, input_tokens: int, room: int) -> Reply:
        """Raises `ModelError` only for an overflow, which the caller can mend."""
        clock = self._desk.clock
        first_try = None
        for tries in count(1):
            permit = self._reserve(role, input_tokens, room)
            first_try = first_try or clock.now()
            try:
                return self._send(role, request, permit, input_tokens)
            except ModelError as error:
                if error.kind == "overflow":
                    raise
                now = clock.now()
                wait = after_fault(
                    error,
                    self.info.name,
                    tries=tries,
                    waited=(now - first_try).total_seconds(),
                    reached=permit.reached,
                    timed=self._desk.rig.budgets.seconds is not None,
                )
                if isinstance(wait, Failed):
                    raise HaltError(wait) from error
                until = now + timedelta(seconds=wait)
                reason = f"{self.info.name}: {error}"
                self._desk.ask(Postpone(Hold(self._voice.endpoint, until, reason)))
        raise AssertionError

    def call_once(self, role: Role, choices: Iterable[Request], room: int) -> Reply | None:
        """Send the first that the budget allows. For a request that is not worth waiting for."""
        for request in choices:
            size = estimate(request.system) + sum(map(weigh, request.messages))
            answer = self._desk.ask(self._reservation(role, size, room))
            if isinstance(answer, Permit):
                try:
                    return self._send(role, request, answer, size)
                except ModelError:
                    break
        return None

    def _reservation(self, role: Role, input_tokens: int, room: int) -> Reserve:
        voice = self._voice
        return Reserve(role, self.info, voice.endpoint, voice.server, input_tokens, room)

    def _reserve(self, role: Role, input_tokens: int, room: int) -> Permit:
        desk = self._desk
        reserve = self._reservation(role, input_tokens, room)
        while True:
            answer: Permit | Hold | BudgetSpent = desk.ask(reserve)
            match answer:
                case Permit():
                    return answer
                case Hold(until=until):
                    left = (until - desk.clock.now()).total_seconds()
                    desk.clock.sleep(min(max(left, 0.001), _LONGEST_NAP), desk.cancel)
                case BudgetSpent():
                    raise HaltError(answer)

    def _send(self, role: Role, request: Request, permit: Permit, input_tokens: int) -> Reply:
        desk = self._desk
        streamed: list[str] = []

        def on_chunk(stream: Stream, text: str) -> None:
            streamed.append(text)
            if stream == "text" and role != "summariser":
                desk.emit(TextStreamed(role, text))

        def estimated() -> Tally:
            output = estimate("".join(streamed))
            usage = Usage(input_tokens, min(output, permit.max_output))
            return budget.tally(self.info, usage)

        request = replace(request, max_output=permit.max_output)
        try:
            reply = self._voice.model.complete(request, on_chunk, desk.cancel)
        except CancelledError:
            desk.ask(Charge(role, estimated(), None))
            raise
        except ModelError as error:
            answered_by = None if error.kind == "unreachable" else self._voice.server
            desk.ask(Charge(role, estimated() if error.billed else Tally(), answered_by))
            raise
        tally = budget.tally(self.info, reply.usage) if reply.usage else estimated()
        desk.ask(Charge(role, tally, self._voice.server))
        return reply
