import os
import subprocess
import tempfile
from contextlib import ExitStack

import pytest

from pigoal.sandbox.cancel import Cancel
from pigoal.sandbox.policy import Policy
from pigoal.sandbox.requests import Bash
from pigoal.sandbox.sandbox import Sandbox


class Box(Sandbox):
    def use(self, tool, timeout=30):
        return self.call(tool, timeout, Cancel())

    def bash(self, command, **options):
        return self.use(Bash(command, **options))

    def out(self, command):
        result = self.run(command, 30, Cancel())
        assert result.exit_code == 0, result.output
        return result.output.strip()


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """A fresh home folder and temp folder, and none of the variables that lead elsewhere."""
    for name in list(os.environ):
        leads_away = name.upper().startswith(("XDG_", "GIT_", "CONDA_", "NPM_", "PNPM_", "UV_"))
        if leads_away or name in {"VIRTUAL_ENV", "CARGO_HOME", "GOPATH", "PIP_CACHE_DIR"}:
            monkeypatch.delenv(name)
    for name in ("home", "temp"):
        (tmp_path / name).mkdir()
    (tmp_path / "home/.gitconfig").write_text("[user]\nname = Test\nemail = test@example.com\n")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temp"))
    return tmp_path / "home"


@pytest.fixture
def workspace(home):
    path = home / "my project"
    (path / ".pi").mkdir(parents=True)
    return path


@pytest.fixture
def state(home):
    return home / "state"


@pytest.fixture
def box(workspace, state):
    """Makes sandboxes, and closes them after the test."""
    with ExitStack() as stack:

        def make(level="process", **options):
            defaults = {"workspace": workspace, "outputs": state / "outputs", "hidden": (state,)}
            return stack.enter_context(Box(Policy(level=level, **defaults | options)))

        yield make


@pytest.fixture
def git():
    def run(folder, *arguments):
        command = ["git", "-C", folder, *arguments]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()

    return run


@pytest.fixture
def files():
    def write(root, contents):
        for name, text in contents.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text)

    return write
