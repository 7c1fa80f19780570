"""The settings, models and sandbox policy that one run works with."""

from pathlib import Path

from msgspec import Struct

from ...sandbox.policy import Policy
from ...storage.settings.definitions import Settings
from ...storage.settings.layers import Remembered
from ...storage.spend import AgentRole, Budgets
from ..models import Model
from .extensions import Extensions


class ModelBinding(Struct, frozen=True):
    model: Model
    endpoint: str  # names the model at its server
    server: str
    hidden: tuple[Path, ...] = ()  # from commands: a program's login and conversations


class SharedBudget(Struct, frozen=True):
    id: str
    limit: float
    earlier: dict[str, float]  # what each of its goals had cost before


class RunConfig(Struct, frozen=True):
    """What work is done with. It is checked before anything changes on disk."""

    settings: Settings
    remembered: Remembered
    executor: ModelBinding
    auditor: ModelBinding
    budgets: Budgets
    policy: Policy
    goals_dir: Path
    state_dir: Path
    extensions: Extensions
    shared: SharedBudget | None = None
    branch: str | None = None  # when the policy's workspace is a goal's worktree
    fallbacks: tuple[ModelBinding, ...] = ()

    def models_for(self, role: AgentRole) -> tuple[ModelBinding, ...]:
        """Its own, and then those that take over."""
        own = self.executor if role == "executor" else self.auditor
        return own, *(other for other in self.fallbacks if other.endpoint != own.endpoint)

    @property
    def models(self) -> tuple[ModelBinding, ...]:
        return self.executor, self.auditor, *self.fallbacks

    @property
    def own_folders(self) -> tuple[Path, ...]:
        return self.goals_dir, self.state_dir

    @property
    def guarded(self) -> bool:
        """Whether the sandbox keeps tools out of the goal files."""
        from ...sandbox.levels import capabilities  # only a run pays for these imports
        from ...sandbox.places import in_writable_place

        able = capabilities(self.policy.level)
        return able.guards_paths or not in_writable_place(self.goals_dir, self.policy, able)
