"""What the executor is told beside its task: where it works, the project's rules, its budget.

These can change while the system prompt cannot, so they are messages. Each is appended once, and
again when it has changed or a compaction has removed it. All of this is pure.
"""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from pathlib import Path

from msgspec import Struct

from ...sandbox.levels import capabilities
from ...storage.spend import Budgets, Spend
from ...storage.text import format_duration, format_tokens, valid_unicode
from ..agent import prompts
from ..messages.run_config import RunConfig
from ..rules.markdown import bullets, paragraphs
from .project.instructions import InstructionFile
from .project.skills import Skill

BUDGET = "budget"
_INSTRUCTIONS = "instructions for "
_SKILLS = "skills"
_SMALL_WINDOW = 8_000  # below this, the system prompt and the tools leave little room
_MARKS = (0.5, 0.75, 0.9)  # shares of a budget at which the model hears of it again


class Topic(Struct, frozen=True):
    name: str
    version: str  # it is told again when this changes
    text: str


def versions(topics: Iterable[Topic]) -> dict[str, str]:
    return {topic.name: topic.version for topic in topics}


def untold(topics: Sequence[Topic], told: Mapping[str, str]) -> str:
    current = versions(topics)
    gone = [name for name in told if name not in current and name != BUDGET]
    return paragraphs(
        *(f"The {name} that you were given earlier no longer apply." for name in gone),
        *(topic.text for topic in topics if told.get(topic.name) != topic.version),
    )


def instructed_folders(told: Mapping[str, str]) -> list[str]:
    return [name.removeprefix(_INSTRUCTIONS) for name in told if name.startswith(_INSTRUCTIONS)]


def surroundings(config: RunConfig, system: str, today: date) -> list[Topic]:
    if config.executor.model.info.window < _SMALL_WINDOW:
        return [_topic("surroundings", prompts.fill("surroundings_short"))]
    policy = config.policy
    workspace = "the workspace (but not while you draft a goal)"
    places = [workspace, "$TMPDIR", "package caches", *map(str, policy.writable_paths)]
    is_confined = capabilities(policy.level).confines_writes
    text = prompts.fill(
        "surroundings",
        workspace=str(policy.workspace),
        system=system,
        places=", ".join(places),
        elsewhere="The sandbox refuses other writes" if is_confined else "Write nowhere else",
    )
    return [_topic("surroundings", text), _topic("date", f"Today is {today:%A, %Y-%m-%d}.")]


def instructions(files: Mapping[Path, InstructionFile]) -> list[Topic]:
    return [_instructions(folder, file) for folder, file in files.items()]


def skills(found: Sequence[Skill], workspace: Path) -> list[Topic]:
    lines = [f"{s.name} ({_short(s.path, workspace)}): {s.description}" for s in found]
    return [_topic(_SKILLS, prompts.fill("skills", skills=bullets(lines)))] if found else []


def budget(spend: Spend, budgets: Budgets) -> list[Topic]:
    """Its version changes only at a few marks, so most steps add nothing."""
    kinds = (
        (spend.total.tokens, budgets.tokens, _tokens),
        (budgets.dollars_in(spend.total), budgets.cost_usd, "${:.2f}".format),
        (spend.seconds, budgets.seconds, format_duration),
    )
    limited = [(used, limit, show) for used, limit, show in kinds if limit]
    if not limited:
        return []
    left = ", ".join(f"{show(max(0, top - used))} of {show(top)}" for used, top, show in limited)
    passed = sum(max(used / top for used, top, _ in limited) >= mark for mark in _MARKS)
    advice = (
        "Finish what matters most, and leave the workspace in working order. Claim only what is "
        "true: the user can add to the budget."
        if passed > 1
        else "The audit is paid from it too."
    )
    return [Topic(BUDGET, str(passed), f"Budget left: {left}. {advice}")]


def _instructions(folder: Path, file: InstructionFile) -> Topic:
    rest = f"[Cut here. Read the rest in {file.path} before you rely on it.]" if file.is_cut else ""
    scope = "all your work" if folder == Path("/") else f"work in {folder}"
    text = prompts.fill(
        "instructions", path=str(file.path), scope=scope, text=paragraphs(file.text, rest)
    )
    return _topic(f"{_INSTRUCTIONS}{folder}", text)


def _topic(name: str, text: str) -> Topic:
    text = valid_unicode(text)
    return Topic(valid_unicode(name), hashlib.sha256(text.encode()).hexdigest()[:12], text)


def _short(path: Path, workspace: Path) -> Path:
    return path.relative_to(workspace) if path.is_relative_to(workspace) else path


def _tokens(count: float) -> str:
    return f"{format_tokens(int(count))} tokens"
