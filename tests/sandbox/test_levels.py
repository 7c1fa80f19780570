"""A level is its backend and one line in `levels.BACKENDS`. No other code knows it by name."""

import ast
import os
import re
import subprocess
import sys
import sysconfig
from pathlib import Path
from types import SimpleNamespace
from typing import get_args, get_type_hints

import pytest

from pigoal.actors import Runtime
from pigoal.actors.events import RunStarted
from pigoal.sandbox import levels
from pigoal.sandbox.backends import landlock
from pigoal.sandbox.backends.bubblewrap_cures import cure
from pigoal.sandbox.backends.interface import Confinement
from pigoal.sandbox.policy import Capabilities
from pigoal.storage.settings.definitions import Settings
from support.processes import needs

ROOT = Path(__file__).parents[2]


def compared_levels(source):
    """The lines on which a level's name is part of a comparison or of a `case`."""
    return [
        node.lineno
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Compare | ast.MatchValue)
        and any(
            isinstance(part, ast.Constant) and part.value in levels.BACKENDS
            for part in ast.walk(node)
        )
    ]


@pytest.mark.parametrize(
    "source",
    ['a != "process"', 'a in {"landlock", b}', 'match a:\n case "bubblewrap" | None: pass'],
)
def test_a_comparison_is_found(source):
    assert compared_levels(source)


@pytest.mark.parametrize("folder", ["actors", "cli", "sandbox", "storage"])
def test_no_code_compares_the_name_of_a_level(folder):
    paths = list((ROOT / folder).rglob("*.py"))
    assert paths
    assert [f"{path}:{n}" for path in paths for n in compared_levels(path.read_text())] == []


@pytest.mark.parametrize("folder", ["actors", "cli", "sandbox", "storage"])
def test_no_command_uses_a_fixed_name_in_the_temp_folder(folder):
    """Under bubblewrap, a folder of that name in the machine's /tmp may be mounted there."""
    fixed = re.compile(r"\$\{*TMPDIR\}*\"?/\w")
    assert [path for path in (ROOT / folder).rglob("*.py") if fixed.search(path.read_text())] == []


@pytest.mark.skipif(sys.platform != "linux", reason="bubblewrap needs Linux")
def test_doctor_gives_the_error_of_bwrap_and_the_cure(home, workspace, files, monkeypatch):
    error = "bwrap: setting up uid map: Permission denied"
    files(home, {"bin/bwrap": f"#!/bin/sh\necho '{error}' >&2; exit 1"})
    (home / "bin/bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", f"{home}/bin:{os.environ['PATH']}")
    monkeypatch.setattr(levels, "why_not", lambda level: levels.BACKENDS[level].probe())  # afresh
    with Runtime.start(workspace, sandbox="auto") as runtime:
        (found,) = [each for each in runtime.doctor(models=False) if each.subject == "sandbox"]
    assert found.level == "warning"
    assert found.text.endswith(f"({error}): {cure(f'{home}/bin/bwrap')}")


def test_the_setting_offers_every_level_and_no_other():
    assert get_args(get_type_hints(Settings)["sandbox"]) == ("auto", *levels.BACKENDS)


def test_a_registered_backend_starts_the_worker_and_explains_its_refusals(box, monkeypatch):
    def wrap(policy, start):
        env = start.env | {"ONLINE": str(policy.allow_network)}
        launcher = ("/bin/sh", "-c", f'echo wrapped >"{start.temp}/note"; exec "$@"', "sh")
        return Confinement(env=env, command=launcher)

    backend = SimpleNamespace(
        CAPABILITIES=Capabilities(confines_writes=True, switches_network_off=True),
        probe=lambda: None,
        wrap=wrap,
        explain_refusal=lambda line, places: "Not there." if line == "forbidden" else None,
        shows_refusal=lambda output: False,
    )
    monkeypatch.setitem(levels.BACKENDS, "new", backend)
    sandbox = box("new", allow_network=False)
    assert sandbox.out("cat $TMPDIR/note; echo $ONLINE") == "wrapped\nFalse"
    assert sandbox.bash("echo forbidden; false").denial == "Not there."
    assert levels.offline_levels().endswith(" or new")


@needs("landlock")
@pytest.mark.parametrize("is_old", [False, True])
def test_landlock_moves_a_file_to_another_folder_or_says_why_not(box, monkeypatch, is_old):
    if is_old:  # a ruleset that does not mention moves gets the rules of Linux 5.13
        monkeypatch.setattr(landlock, "_version", lambda: 1)
    move = "import os; os.rename('a', 'b/a')"
    first_rules = (
        "from landlock import FSAccess, Ruleset; rules = Ruleset(FSAccess.MAKE_BLOCK); "
        "rules.apply(); "
    )
    moved = box("landlock").bash(
        f'touch a; mkdir b; {sys.executable} -c "{first_rules * is_old}{move}"'
    )
    assert moved.is_error == ("Before Linux 5.19" in moved.text) == (landlock._version() == 1)


def test_the_worker_starts_without_the_runtimes_modules():
    boot = ROOT / "sandbox/boot.py"
    program = (
        f"import sys; boot = {{'__name__': 'boot', '__file__': {str(boot)!r}}}; "
        "exec(open(boot['__file__']).read(), boot); "
        "boot['_load']('pigoal.sandbox.worker.main', sys.argv[1]); print(*sys.modules)"
    )
    command = [sys.executable, "-I", "-S", "-c", program, sysconfig.get_path("platlib")]
    loaded = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    own = {name.split(".")[2] for name in loaded if name.startswith("pigoal.sandbox.")}
    assert own == {"worker", "limits", "protocol", "requests"}
    assert not {"psutil", "wcmatch", "landlock"} & set(loaded)


@pytest.mark.parametrize(
    ("level", "is_isolated"),
    [("bubblewrap", True), ("landlock", True), ("process", False), ("of a newer pigoal", True)],
)
def test_a_run_knows_whether_it_is_isolated(level, is_isolated):
    started = RunStarted("Objective", "model", None, level, None, None, None)
    assert started.is_isolated is is_isolated
