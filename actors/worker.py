"""What the executor and the auditor share: work runs outside the mailbox, and can be called off."""

import threading
from types import TracebackType
from typing import Any, assert_never

from msgspec.structs import replace
from pykka import ActorRef

from ..sandbox.cancel import CancelledError
from ..sandbox.policy import Policy
from ..sandbox.sandbox import SandboxError
from ..storage.errors import UsageError
from ..storage.files import make_private_dir
from .actor import Actor, Surroundings, tell_if_alive
from .desk import Desk, HaltError
from .events import Notice
from .gate import Gate
from .messages import Assignment, CallOff, Crashed, Done, Message, Result, Settled, Subject, Work
from .rules.settle import Failed, failure_from

_PATIENCE = 10.0


class _Raised(Message, frozen=True):
    error: BaseException


def policy_for(desk: Desk) -> Policy:
    outputs = desk.rig.policy.outputs / desk.ticket.session_id
    make_private_dir(outputs)
    protect = tuple(desk.subject.terms.spec.protect) if desk.subject else ()
    return replace(desk.rig.policy, outputs=outputs, protect=protect)


def gate_for(desk: Desk, subject: Subject) -> Gate:
    return Gate(
        policy_for(desk),
        subject.folder,
        subject.terms.spec,
        desk.rig.settings.check_timeout,
        desk.rig.own_folders,
        on_notice=lambda text: desk.emit(Notice(text, warning=True)),
    )


class Worker(Actor):
    def __init__(
        self, around: Surroundings, session_id: str, crew: ActorRef[Any], pool: ActorRef[Any]
    ) -> None:
        super().__init__(around)
        self.session_id = session_id
        self._crew = crew
        self._pool = pool
        self._busy: tuple[Desk, threading.Thread] | None = None

    def perform(self, desk: Desk, work: Work) -> Result:
        """Runs in a thread of its own, and nothing else touches the actor's state meanwhile."""
        raise NotImplementedError

    def release(self) -> None:
        """End what outlives a piece of work."""

    def on_receive(self, message: Assignment | CallOff | Settled | _Raised) -> None:
        match message:
            case Assignment(work=work):
                desk = Desk(message, self._pool, self.around.publish, self.around.clock)
                thread = self.around.threads.start("work", lambda: self._work(desk, work))
                self._busy = (desk, thread)
            case CallOff():
                if self._busy:
                    self._busy[0].cancel.set()
            case Settled():
                self._busy = None
                self._crew.tell(message)
            case _Raised(error):
                raise RuntimeError(f"{type(error).__name__}: {error}") from error
            case _:
                assert_never(message)

    def on_stop(self) -> None:
        self._die("it was stopped")

    def on_failure(
        self,
        exception_type: type[BaseException] | None,
        exception_value: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._die(str(exception_value))

    def _die(self, cause: str) -> None:
        try:
            if self._busy:
                desk, thread = self._busy
                desk.cancel.set()
                thread.join(_PATIENCE)
            self.release()
        finally:
            tell_if_alive(self._crew, Crashed(self.session_id, self.actor_urn, cause))

    def _work(self, desk: Desk, work: Work) -> None:
        try:
            result = self.perform(desk, work)
        except CancelledError:
            result = Done()
        except HaltError as error:
            result = error.halt
        except SandboxError as error:
            result = Failed(str(error), "`pigoal doctor` checks the sandbox")
        except (OSError, UsageError) as error:
            result = failure_from(error)
        except BaseException as error:
            tell_if_alive(self.actor_ref, _Raised(error))
            return
        tell_if_alive(self.actor_ref, Settled(desk.ticket, result))
