"""Checking the set-up, and turning settings into what work is done with. It changes no file."""

import os
import re
import shutil
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

from ...sandbox import levels
from ...sandbox.limits import Limits
from ...sandbox.policy import Level, Policy
from ...storage.errors import UsageError
from ...storage.settings.definitions import AGENT_PROGRAMS, Settings
from ...storage.settings.hosts import ALL_HOSTS
from ...storage.settings.layers import Layers, Remembered, user_config_path
from ..agent.absent_model import AbsentModel
from ..agent.clients.connect import Clients, Endpoint, default_model
from ..agent.extension_calls import ExtensionModel
from ..agent.image_filter import ImageFilter
from ..messages.extensions import Extensions
from ..messages.run_config import ModelBinding, RunConfig
from ..models import Model
from ..rules.budget import budgets_for
from ..services.services import Services

if TYPE_CHECKING:
    from .agent_programs import AgentPrograms

Confirm = Callable[[str], bool]
_NO_ISOLATION = "no sandbox works here, so commands could write anywhere"
_BEFORE_ADDRESS = re.compile(r"@(?=\w+://)")  # a model's own name may hold an @ too


class ConfigBuilder:
    def __init__(self, services: Services, own: Extensions, confirm: Confirm) -> None:
        self.clients = Clients()
        self._services = services
        self._own = own
        self._confirm = confirm
        self._auto_level: Level | None = None

    @cached_property
    def _programs(self) -> "AgentPrograms":
        from .agent_programs import AgentPrograms  # the built-in agent does not pay for it

        return AgentPrograms(self._services)

    def config(
        self, layers: Layers, remembered: Remembered | None = None, *, executor: bool = True
    ) -> RunConfig:
        settings = layers.resolve(remembered)
        if shutil.which("git") is None:
            raise UsageError("git is not on PATH, and checkpoints and search need it: install git")
        return self._config(layers, remembered, self.level(settings), executor=executor)

    def config_without_tools(self, layers: Layers) -> RunConfig:
        """For work that runs no command, so that it needs neither git nor a sandbox."""
        return self._config(layers, None, levels.strongest(), executor=True)

    def _config(
        self, layers: Layers, remembered: Remembered | None, level: Level, *, executor: bool
    ) -> RunConfig:
        settings, services = layers.resolve(remembered), self._services
        if executor or not settings.disable_auditor:
            binding, auditor = self.bindings(settings, executor=executor)
            fallbacks = self.fallbacks(settings, binding)
            models = [each.model.info for each in (binding, auditor, *fallbacks)]
        else:
            binding = auditor = ModelBinding(AbsentModel(), "none", "none")
            fallbacks, models = (), []
        # The sandbox guards `.pi` by itself. A setting, or a link, can lead out of it.
        below_pi = services.goals_dir.is_relative_to(services.workspace / ".pi")
        policy = Policy(
            level=level,
            workspace=services.workspace,
            outputs=services.state.path / "outputs",
            allow_network=settings.allow_network,
            allow_hosts=None if ALL_HOSTS in settings.allow_hosts else settings.allow_hosts,
            writable_paths=settings.writable_paths,
            pass_env=settings.pass_env,
            limits=Limits(settings.max_memory, settings.max_processes),
            hidden=(
                services.state.root,
                user_config_path(os.environ).parent,
                *([] if below_pi else [services.goals_dir]),
                *{path: None for each in (binding, auditor, *fallbacks) for path in each.hidden},
            ),
        )
        return RunConfig(
            settings,
            layers.remember(remembered),
            binding,
            auditor,
            budgets_for(settings, models),
            policy,
            services.goals_dir,
            services.state.root,
            self._own,
            fallbacks=fallbacks,
        )

    def level(self, settings: Settings) -> Level:
        if settings.sandbox == "auto":
            level = self._auto_level = self._auto_level or self._strongest()
        elif problem := levels.why_not(level := settings.sandbox):
            raise UsageError(f"the {level} sandbox cannot be used: {problem}")
        if not settings.allow_network and not levels.capabilities(level).switches_network_off:
            raise UsageError(
                f"the {level} sandbox cannot switch the network off: "
                f"use {levels.offline_levels()}, or drop --no-allow-network"
            )
        limits_hosts = settings.allow_network and ALL_HOSTS not in settings.allow_hosts
        if limits_hosts and not levels.capabilities(level).limits_hosts:
            raise UsageError(
                f"the {level} sandbox cannot enforce allow_hosts: "
                f"use {levels.host_limiting_levels()}, or pass --allow-hosts {ALL_HOSTS}"
            )
        return level

    def bindings(
        self, settings: Settings, *, executor: bool = True
    ) -> tuple[ModelBinding, ModelBinding]:
        """The executor's and the auditor's. One that is not needed is not checked."""
        binding = self._for_executor(settings) if executor else None
        if binding and settings.disable_auditor:
            return binding, binding
        auditor = self._for_auditor(settings)
        return binding or auditor, auditor

    def _for_executor(self, settings: Settings) -> ModelBinding:
        if self._own.model:
            return _supplied(self._own.model)
        if settings.agent != "builtin":
            name, thinking = settings.model, settings.thinking
            return self._programs.binding(settings, settings.agent, name, thinking)
        name = settings.model or self._default_model(settings, "--agent")
        return self._builtin(settings, name, settings.api_base, settings.thinking)

    def _for_auditor(self, settings: Settings) -> ModelBinding:
        """It takes the executor's model only if the same agent runs both."""
        own = self._own
        if own.auditor_model:
            return _supplied(own.auditor_model)
        executors = "builtin" if own.model else settings.agent
        agent = settings.auditor_agent or executors
        follows = agent == executors and not settings.auditor_model
        if follows and own.model:
            return _supplied(own.model)
        name = settings.model if follows else settings.auditor_model
        thinking = settings.auditor_thinking or (settings.thinking if follows else None)
        if agent != "builtin":
            return self._programs.binding(settings, agent, name, thinking)
        name = name or self._default_model(settings, "--auditor-agent")
        api_base = settings.auditor_api_base or settings.api_base
        return self._builtin(settings, name, api_base, thinking)

    def fallbacks(self, settings: Settings, main: ModelBinding) -> tuple[ModelBinding, ...]:
        """Each is `provider/model`, or that and `@URL`, or `program` or `program/model`."""
        found: dict[str, ModelBinding] = {}
        for entry in settings.fallback_models:
            agent, _, model = entry.partition("/")
            try:
                if agent in AGENT_PROGRAMS:
                    binding = self._programs.binding(settings, agent, model or None, None)
                else:
                    binding = self._open(self._fallback_endpoint(entry, settings, main))
            except UsageError as error:
                raise UsageError(f"fallback_models: {error}") from None
            found.setdefault(binding.endpoint, binding)
        return tuple(found.values())

    @staticmethod
    def _fallback_endpoint(entry: str, settings: Settings, main: ModelBinding) -> Endpoint:
        """`thinking` and `context_window` describe one model, and `api_base` one provider."""
        name, *address = _BEFORE_ADDRESS.split(entry, maxsplit=1)
        alike = name.partition("/")[0] == main.model.info.name.partition("/")[0]
        api_base = address[0] if address else settings.api_base if alike else None
        client = settings.client if alike or settings.client == "litellm" else "auto"
        return Endpoint(name, api_base, client=client)

    def _default_model(self, settings: Settings, flag: str) -> str:
        try:
            return default_model(os.environ)
        except UsageError as error:
            raise UsageError(f"{error}{self._programs.advice(settings, flag)}") from None

    def _builtin(
        self, settings: Settings, name: str, api_base: str | None, thinking: str | None
    ) -> ModelBinding:
        return self._open(
            Endpoint(name, api_base, thinking, settings.context_window, settings.client)
        )

    def _open(self, endpoint: Endpoint) -> ModelBinding:
        server = endpoint.api_base or endpoint.name.partition("/")[0]
        model = ImageFilter(self.clients.open(endpoint))
        return ModelBinding(model, f"{endpoint.name} at {server}", server)

    def _strongest(self) -> Level:
        level = levels.strongest()
        is_isolated = levels.capabilities(level).confines_writes
        if not is_isolated and not self._confirm(f"Go on, though {_NO_ISOLATION}?"):
            raise UsageError(
                f"{_NO_ISOLATION}: mend {levels.PREFERRED} as `pigoal doctor` says, "
                "or pass --sandbox process"
            )
        return level


def _supplied(own: Model) -> ModelBinding:
    return ModelBinding(ImageFilter(ExtensionModel(own)), own.info.name, own.info.name)
