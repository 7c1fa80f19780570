"""The quick commands load nothing slow."""

import subprocess
import sys
from datetime import UTC, datetime

import pytest

from pigoal.actors import GoalSpec, Terms
from pigoal.storage.goals.files import GoalFiles
from pigoal.storage.records import Active, Goal
from support.projects import commit_all, write

PROGRAM = """
import sys
from pigoal.cli.main import dispatch
assert dispatch(sys.argv[1:]) == 0
print(*sys.modules)
"""
SLOW = {"litellm", "openai", "pydantic", "prompt_toolkit", "rich"}


def loaded_by(command, workspace, *options):
    arguments = [sys.executable, "-c", PROGRAM, command, *options]
    output = subprocess.check_output(arguments, cwd=workspace, text=True)
    loaded = set(output.splitlines()[-1].split())
    assert "pigoal.cli.app" in loaded
    return loaded


@pytest.mark.parametrize("command", ["--help", "list"])
def test_with_no_goal_to_read_not_even_the_markdown_parser_is_loaded(command, tmp_path):
    assert not loaded_by(command, tmp_path) & {*SLOW, "markdown_it", "pykka"}


@pytest.mark.parametrize("command", ["list", "status", "pause"])
def test_quick_commands_load_nothing_slow(command, tmp_path):
    now = datetime.now(UTC)
    goal = Goal("g1", Terms(GoalSpec("Tidy up", checks=["true"])), Active(), now, now)
    GoalFiles(tmp_path, tmp_path / ".pi" / "goals").create(goal)
    loaded = loaded_by(command, tmp_path)
    assert not loaded & {*SLOW, "pigoal.actors.rules.run_state", "pigoal.sandbox.protocol"}


@pytest.mark.parametrize("flags", [(), ("--model", "anthropic/unknown", "--cost-budget", "5")])
def test_an_audit_without_an_auditor_needs_no_key_and_loads_no_client(flags, tmp_path):
    work = commit_all(write(tmp_path / "work", {"answer.txt": "41\n"}))
    write(work, {"answer.txt": "42\n"})
    spec = ("Make it 42", "--check", "grep 42 answer.txt")
    loaded = loaded_by("audit", work, *spec, "--disable-auditor", "--sandbox=process", *flags)
    assert not loaded & {*SLOW, "anthropic", "asyncio", "httpx", "pigoal.actors.executor"}
    assert "pigoal.actors.agent.programs" not in loaded
