"""One request to a model: reserved for, paid for, and tried again through faults."""

from datetime import timedelta
from itertools import count

from msgspec.structs import replace

from ...sandbox.cancel import CancelledError
from ...storage.dossier import Hold, Role, Tally
from ..desk import Desk, HaltError
from ..events import TextStreamed
from ..messages import Charge, Permit, Postpone, Reserve, Voice
from ..rules import budget
from ..rules.context import estimate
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
        first_fault = None
        for tries in count(1):
            permit = self._reserve(role, input_tokens, room)
            try:
                return self._send(role, request, permit, input_tokens)
            except ModelError as error:
                if error.kind == "overflow":
                    raise
                now = clock.now()
                first_fault = first_fault or now
                wait = after_fault(
                    error,
                    self.info.name,
                    tries=tries,
                    waited=(now - first_fault).total_seconds(),
                    reached=permit.reached,
                    timed=self._desk.rig.budgets.seconds is not None,
                )
                if isinstance(wait, Failed):
                    raise HaltError(wait) from error
                until = now + timedelta(seconds=wait)
                reason = f"{self.info.name}: {error}"
                self._desk.ask(Postpone(Hold(self._voice.endpoint, until, reason)))
        raise AssertionError

    def call_once(self, role: Role, request: Request, input_tokens: int, room: int) -> Reply | None:
        """For a request that is not worth waiting for."""
        answer = self._desk.ask(Reserve(role, self.info, self._voice.endpoint, input_tokens, room))
        if not isinstance(answer, Permit):
            return None
        try:
            return self._send(role, request, answer, input_tokens)
        except ModelError:
            return None

    def _reserve(self, role: Role, input_tokens: int, room: int) -> Permit:
        desk = self._desk
        reserve = Reserve(role, self.info, self._voice.endpoint, input_tokens, room)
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
            usage = Usage(input_tokens, min(output, permit.max_output or output))
            return budget.tally(self.info, usage)

        request = replace(request, max_output=permit.max_output)
        try:
            reply = self._voice.model.complete(request, on_chunk, desk.cancel)
        except CancelledError:
            desk.ask(Charge(role, estimated(), None))
            raise
        except ModelError as error:
            answered_by = None if error.kind == "unreachable" else self._voice.endpoint
            desk.ask(Charge(role, estimated() if error.billed else Tally(), answered_by))
            raise
        tally = budget.tally(self.info, reply.usage) if reply.usage else estimated()
        desk.ask(Charge(role, tally, self._voice.endpoint))
        return reply
