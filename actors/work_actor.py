"""What the executor and the auditor share: work runs outside the mailbox, and can be cancelled."""

import threading
from typing import Any, assert_never

from msgspec import Struct
from pykka import ActorRef

from ..sandbox.cancel import CancelledError
from ..sandbox.sandbox import SandboxError
from ..storage.errors import UsageError
from ..storage.text import valid_unicode
from .actor import Actor, tell_if_alive
from .messages.results import Crashed, Failed, NoResult, Result, Settled
from .messages.work import Assignment, CancelWork, Work
from .rules.settle import failure_from
from .services.services import Services
from .work_context import HaltError, WorkContext

_PATIENCE = 10.0


class _Raised(Struct, frozen=True):
    error: BaseException


class WorkActor(Actor):
    def __init__(self, services: Services, session_id: str, supervisor: ActorRef[Any]) -> None:
        super().__init__(services)
        self.session_id = session_id
        self._supervisor = supervisor
        self._busy: tuple[WorkContext, threading.Thread] | None = None

    def perform(self, context: WorkContext, work: Work) -> Result:
        """Runs in a thread of its own, and nothing else touches the actor's state meanwhile."""
        raise NotImplementedError

    def release(self) -> None:
        """End what outlives a piece of work."""

    def on_receive(self, message: Assignment | CancelWork | Settled | _Raised) -> None:
        match message:
            case Assignment(work=work):
                context = WorkContext(message, self.services)
                thread = self.services.threads.start("work", lambda: self._work(context, work))
                self._busy = (context, thread)
            case CancelWork():
                if self._busy:
                    self._busy[0].cancel.set()
            case Settled():
                self._busy = None
                tell_if_alive(self._supervisor, message)
            case _Raised(error):
                raise RuntimeError(f"{type(error).__name__}: {error}") from error
            case _:
                assert_never(message)

    def on_end(self, error: BaseException | None) -> None:
        cause = valid_unicode(str(error)) if error else "it was stopped"
        try:
            if self._busy:
                context, thread = self._busy
                context.cancel.set()
                thread.join(_PATIENCE)
            self.release()
        finally:
            tell_if_alive(self._supervisor, Crashed(self.session_id, self.actor_urn, cause))

    def _work(self, context: WorkContext, work: Work) -> None:
        try:
            result = self.perform(context, work)
        except CancelledError:
            result = NoResult()
        except HaltError as error:
            result = error.halt
        except SandboxError as error:
            result = Failed(str(error), "`pigoal doctor` checks the sandbox")
        except (OSError, UsageError) as error:
            result = failure_from(error)
        except BaseException as error:
            tell_if_alive(self.actor_ref, _Raised(error))
            return
        tell_if_alive(self.actor_ref, Settled(context.ticket, result))
