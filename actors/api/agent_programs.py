"""Which role a program such as Claude Code takes, and with which model."""

import os
from collections.abc import Callable
from pathlib import Path

from ...sandbox import levels, places
from ...sandbox.policy import Policy
from ...storage.errors import UsageError
from ...storage.settings.definitions import Settings
from ..agent.programs import installed
from ..agent.programs.installed import KINDS, Installed
from ..agent.programs.model import AgentProgram, ProgramChoice
from ..events import Notice
from ..messages.run_config import ModelBinding
from ..services.services import Services


class AgentPrograms:
    """Each program is checked once in the life of a runtime."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._checked: dict[tuple[str, Path | None, tuple[Path, ...]], Installed] = {}

    def binding(
        self, settings: Settings, agent: str, model: str | None, thinking: str | None
    ) -> ModelBinding:
        kind = KINDS[agent]
        own_name = model and model.removeprefix(f"{kind.PROVIDER}/")
        if own_name and "/" in own_name:
            raise UsageError(
                f"{kind.TITLE} cannot run {model}: name one of its own models, or `default`, "
                "or give that role the agent `builtin`"
            )
        program = AgentProgram(
            self._installed(settings, agent),
            ProgramChoice(own_name, thinking, settings.compact_at),
            self._services.state.root / "empty",
        )
        return ModelBinding(program, program.info.name, agent, (kind.home(os.environ),))

    def advice(self, settings: Settings, flag: str) -> str:
        """For someone who has no key. It names the programs that are there, and starts none."""
        is_writable = self._writable_by_commands(settings)
        offers = [
            f"`{flag} {name}` to use your {kind.TITLE}"
            for name, kind in KINDS.items()
            if installed.find(kind, _chosen_path(settings, name), os.environ, is_writable)
        ]
        return f"; or pass {' or '.join(offers)}, which needs no key" if offers else ""

    def _installed(self, settings: Settings, agent: str) -> Installed:
        path = _chosen_path(settings, agent)
        key = (agent, path, settings.writable_paths)
        if key not in self._checked:
            is_writable = self._writable_by_commands(settings)
            found = self._checked[key] = installed.check(
                KINDS[agent], path, os.environ, is_writable
            )
            if not found.on_plan:
                text = f"{found.kind.TITLE} is not on a plan here, so each token is billed."
                self._services.bus.publish(Notice(text, warning=True))
        return self._checked[key]

    def _writable_by_commands(self, settings: Settings) -> Callable[[Path], bool]:
        workspace = self._services.workspace
        level = levels.strongest() if settings.sandbox == "auto" else settings.sandbox
        able = levels.capabilities(level)
        policy = Policy(
            level=level,
            workspace=workspace,
            outputs=workspace,
            writable_paths=settings.writable_paths,
        )

        def is_writable(path: Path) -> bool:
            # A link in the workspace may lead out of it today, and not tomorrow.
            if any(places.within(each, [workspace]) for each in (path, places.real(path))):
                return True
            return able.confines_writes and places.in_writable_place(path, policy, able)

        return is_writable


def _chosen_path(settings: Settings, agent: str) -> Path | None:
    return getattr(settings, f"{agent}_path")
