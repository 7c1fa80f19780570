"""What a Runtime and its sessions share. Each part starts when it is first needed."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from msgspec.structs import replace

from ..storage.errors import UsageError
from ..storage.records import Goal, Terms
from ..storage.sessions import Proposal
from ..storage.settings_files import Remembered, load_layers
from ..storage.spec import MAX_SPEC, check_spec
from ..storage.wire import valid_unicode
from .agent.model import Model
from .bus import Bus
from .clock import Clock
from .commands import Creation, Resumption, Start
from .events import Notice, Outcome
from .hooks import Hooks
from .messages import Message, Rig
from .places import find_places
from .reader import Reader
from .rules.approval import terms_diff
from .rules.tasks import check_steps

if TYPE_CHECKING:
    from .engine import Engine
    from .futures import GoalFuture
    from .rigging import Rigger

UNCOMMITTED = "A worktree starts from HEAD, so your uncommitted changes are not in it."


class Office:
    def __init__(
        self,
        workspace: Path,
        given: Mapping[str, object],
        confirm: Callable[[str], bool],
        hooks: Hooks,
    ) -> None:
        roles = ("model", "auditor_model")
        own = {name: model for name in roles if isinstance(model := given.get(name), Model)}
        self._hooks = replace(hooks, **own)
        self.flags = {name: value for name, value in given.items() if name not in own}
        self._batches: list[threading.Thread] = []
        self.layers = load_layers(workspace, self.flags, os.environ)
        self.places = find_places(workspace, self.layers.resolve())
        self.reader = Reader(self.places)
        self.bus = Bus(self.places.state)
        self.clock = Clock()
        self._confirm = confirm
        self._lock = threading.Lock()
        self._closed = False
        self._engine: Engine | None = None
        self._rigger: Rigger | None = None

    @property
    def rigger(self) -> Rigger:
        from .rigging import Rigger

        with self._lock:
            self._check_open()
            self._rigger = self._rigger or Rigger(self.places, self._hooks, self._confirm)
            return self._rigger

    def ask(self, message: Message) -> Any:
        from .engine import Engine

        with self._lock:
            self._check_open()
            engine = self._engine = self._engine or Engine(self.places, self.bus, self.clock)
        return engine.ask(message)

    def close(self) -> None:
        with self._lock:
            if self._closed:
                return
            self._closed = True
        try:
            if self._engine:
                self._engine.stop()
            for thread in self._batches:
                thread.join()
        finally:
            if self._rigger:
                self._rigger.clients.close()
            self.bus.close()

    def drive(self, batch: Callable[[], None]) -> None:
        self._batches.append(threading.Thread(target=batch, name="pigoal-batch", daemon=True))
        self._batches[-1].start()

    def prepare(self, proposal: Proposal, *, worktree: bool = False) -> tuple[Rig, Creation]:
        """All that can be wrong with a new goal, found before anything is written."""
        check_spec(proposal.terms.spec)
        check_steps(proposal.terms)
        rig = self.rigger.rig(self.layers)
        if proposal.terms.token_budget is None:
            proposal = replace(proposal, terms=self._with_budget(proposal.terms, None))
        if not worktree:
            return rig, Creation(proposal)
        from ..storage.worktrees import starting_point

        commit, folder, uncommitted = starting_point(self.places.workspace)
        if uncommitted:
            self.bus.publish(Notice(UNCOMMITTED, warning=True))
        return rig, Creation(proposal, (commit, folder))

    def prepare_again(
        self, goal: Goal, reason: Literal["user", "tweak"] = "user"
    ) -> tuple[Rig, Resumption]:
        if self.reader.running(goal):
            raise UsageError(f"goal {goal.id} is running already: `pigoal watch` follows it")
        check_spec(goal.terms.spec)
        dossier = self.reader.dossier(goal)
        if goal.branch and not (dossier and dossier.worktree):
            raise UsageError(
                f"goal {goal.id} works on {goal.branch}, and {self.places.state.root} has no "
                "record of its worktree: pass the --state-dir that it ran with"
            )
        remembered = dossier.settings if dossier else None
        rig = self.rigger.rig(self.layers, remembered)
        if dossier is None and goal.tokens_used:
            text = (
                f"This goal has run before, and {self.places.state.root} has no record of that. "
                "The workspace as it is now counts as approved, with any tests that were changed."
            )
            self.bus.publish(Notice(text, True, goal_id=goal.id))
        if dossier and dossier.terms != goal.terms:
            diff = terms_diff(dossier.terms, goal.terms)
            self.bus.publish(Notice(f"The goal file has changed:\n{diff}", goal_id=goal.id))
            question = f"{diff}\nThe agent could have made this change to the goal. Is it yours?"
            if dossier.exposed and not self._confirm(question):
                raise UsageError(
                    f"{self.reader.files.path(goal.id)} changed while the agent could write it: "
                    "undo the change, or accept it with `pigoal resume --yes`"
                )
        audit_off = goal.terms.skip_auditor and (
            bool(dossier and dossier.audit_off)
            or self._confirm("The goal file says to skip the auditor. Complete without an audit?")
        )
        if goal.terms.skip_auditor and not audit_off:
            text = "The goal file's skipAuditor is not confirmed, so the audit stays on."
            self.bus.publish(Notice(text, True, goal_id=goal.id))
        terms = self._with_budget(goal.terms, remembered)
        return rig, Resumption(goal.id, terms, audit_off, reason)

    def start(self, session_id: str | None, rig: Rig, goal: Creation | Resumption) -> GoalFuture:
        from .futures import GoalFuture

        outcome: Future[Outcome] = Future()
        try:
            return GoalFuture(outcome, self.ask(Start(session_id, rig, goal, outcome)))
        except OSError as error:
            where = error.filename or self.places.workspace
            raise UsageError(f"{where}: {error.strerror}; mend that, and try again") from error

    def _with_budget(self, terms: Terms, remembered: Remembered | None) -> Terms:
        """A token budget that is given now goes in the goal file, where pi keeps it too."""
        if self.layers.origins(remembered)["token_budget"] not in ("flag", "environment"):
            return terms
        return replace(terms, token_budget=self.layers.resolve(remembered).token_budget)

    def _check_open(self) -> None:
        if self._closed:
            raise UsageError("this runtime is closed: start another")


def checked_text(text: str, what: str) -> str:
    if not text.strip():
        raise UsageError(f"{what} is empty: give some text")
    if len(text) > MAX_SPEC:
        raise UsageError(f"{what} is over {MAX_SPEC:,} characters: put it in a file, and name that")
    return valid_unicode(text.strip())
