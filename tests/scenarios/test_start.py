"""What is shown, and what is refused, before anything is spent."""

import json

import pytest

from pigoal.actors import Call, GoalSpec, Runtime, ScriptedModel, parse_spec
from pigoal.actors.api.patterns import with_plain_patterns
from pigoal.actors.events import Notice
from pigoal.actors.rules.missing_setup import missing_setup
from pigoal.actors.rules.spec_remarks import reading_remarks
from pigoal.cli.views.transcript import render
from pigoal.sandbox.cancel import Cancel
from pigoal.sandbox.globs import matcher
from pigoal.storage.disk.locks import locked
from pigoal.storage.evidence import CheckResult

FILES = ["db/a.sql", "app/[id]/page.js", "app/i/page.js", "n[1].txt", "n1.txt", "x/n1.txt", "a\\b"]


@pytest.mark.parametrize(
    ("given", "covered"),
    [
        ("@/db/a.sql", ["db/a.sql"]),
        ("@/n1.txt", ["n1.txt"]),
        ("@/db/", ["db/a.sql"]),
        ("@/../link/db/*.sql", ["db/a.sql"]),
        ("../work/db", ["db/a.sql"]),
        ("/db", ["db/a.sql"]),
        ("db\\a.sql", ["db/a.sql"]),
        (".\\db\\*.sql", ["db/a.sql"]),
        ("app\\[id]\\page.js", ["app/[id]/page.js"]),
        ("app/[id]/*.js", ["app/[id]/page.js"]),
        ("n[1].txt", ["n[1].txt"]),
        ("n[0-9].txt", ["n1.txt", "x/n1.txt"]),
        ("a\\b", ["a\\b"]),
        ("/elsewhere/db", []),
    ],
)
def test_a_path_means_itself(tmp_path, given, covered):
    workspace = tmp_path.resolve() / "work"
    for name in FILES:
        (workspace / name).parent.mkdir(parents=True, exist_ok=True)
        (workspace / name).touch()
    (tmp_path / "link").symlink_to(workspace)
    given = [given.replace("@", str(workspace))]
    spec = with_plain_patterns(GoalSpec("x", protect=given, may_change=given), workspace)
    assert list(filter(matcher(spec.protect), FILES)) == covered
    assert spec.may_change == spec.protect
    assert with_plain_patterns(spec, workspace) == spec


def test_a_new_file_does_not_change_what_an_approved_pattern_means(tmp_path):
    approved = GoalSpec("x", protect=["*.sql"])
    (tmp_path / "*.sql").touch()
    assert with_plain_patterns(approved, tmp_path, approved) == approved
    assert with_plain_patterns(approved, tmp_path) != approved


@pytest.mark.parametrize(
    ("objective", "output", "cause"),
    [
        ("Make pytest pass.", "bash: line 1: pytest: command not found", "`pytest` is not"),
        ("Add pytest tests.", "/usr/bin/python3: No module named pytest", "`pytest` is not"),
        ("Fix it.", "> jest\n\nsh: 1: jest: not found", "`jest` is not"),
        ("Fix it.", "bash: line 1: .venv/bin/ruff: No such file or directory", "bin/ruff` is"),
        ("Fix it.", "/usr/bin/env: 'node': No such file or directory", "`node` is not"),
        ("Fix it.", "make: go: No such file or directory\nmake: *** Error 127", "`go` is not"),
        ("Fix it.", "bash: line 1: pytset: command not found", "`pytset` is not"),
        ("Fix it.", "bash: line 1: ./check.sh: Permission denied", "cannot be executed"),
        ("Make it executable.", "bash: line 1: ./run.sh: Permission denied", None),
        ("Set up ruff and pytest.", "bash: line 1: pytest: command not found", None),
        ("Migrate the tests to `vitest`.", "sh: 1: vitest: not found", None),
        ("Write the program todo.", "bash: line 1: todo: command not found", None),
        ("Greet.", "bash: line 1: ./hello: No such file or directory", None),
        ("Greet.", "sh: 1: ./hello: not found", None),
        ("Greet.", "/usr/bin/python3: No module named hello", None),
        ("Greet.", "/usr/bin/python3: can't open file '/w/hi.py': [Errno 2] No such file", None),
        ("Greet.", "make: *** No rule to make target 'test'.  Stop.", None),
        ("Greet.", 'npm error Missing script: "test"', None),
    ],
)
def test_want_of_setup_is_told_from_what_the_goal_is_to_write(objective, output, cause):
    stop = missing_setup([CheckResult("c", "cannot_start", 127, output, 0)], GoalSpec(objective))
    assert cause in stop.reason if cause else stop is None


def test_the_reason_does_not_give_a_hidden_check_away():
    check = CheckResult("secret", "cannot_start", 127, "sh: secret: not found", 0, kind="hidden")
    stop = missing_setup([check], GoalSpec("Work."))
    assert "secret" not in stop.reason + stop.suggested_action


def test_text_that_was_kept_as_prose_is_pointed_out():
    spec = parse_spec("Do it.\n## Do not touch\n- the API\n## Setup\n1. Ask Ann for a key")
    no_checks, protect, setup = reading_remarks(spec, has_checks=False)
    assert "has no checks" in no_checks.text
    assert protect.warning
    assert protect.text == "`Do not touch` was kept as text in the objective, and protects no file."
    assert 'Under Setup, this was kept as text, and is not acted on: "1. Ask Ann' in setup.text


@pytest.mark.parametrize(
    ("line", "heading"),
    [
        ("Depends on: schema", "Depends on"),
        ("- Checks: `pytest -q`", "Checks"),
        ("Minimize: `python bench.py`", "Minimise"),
        ("Depends on: none", None),
        ("Setup: a laptop with two screens", None),
        ("```\nDepends on: libc6\n```", None),
    ],
)
def test_a_plain_line_that_names_a_section_is_pointed_out(line, heading):
    remarks = reading_remarks(parse_spec(f"Do it.\n\n{line}"), has_checks=True)
    cure = f"To have it acted on, list it under `## {heading}`."
    expected = Notice(f'"{line}" was kept as text in the objective. {cure}', warning=True)
    assert [*remarks] == ([expected] if heading else [])


def test_a_start_stops_until_the_check_is_set_up(project):
    project.write("check.sh", "#!/bin/sh\n")
    project.write("db/a.sql", "")
    protect = [str(project.workspace / "db"), "*.lock"]
    spec = GoalSpec("Work.", criteria=["It works."], checks=["./check.sh"], protect=protect)
    model, heard = ScriptedModel(Call("update_goal", status="complete")), []
    with Runtime.start(project.workspace, model=model, disable_auditor=True) as runtime:
        runtime.subscribe(heard.append)
        stopped = runtime.submit(spec).get(timeout=60)
        assert (stopped.status, model.requests) == ("paused", [])
        assert "`./check.sh` cannot be executed" in stopped.reason
        (project.workspace / "check.sh").chmod(0o755)
        more = [*protect, str(project.workspace / "check.sh")]
        tweaked = runtime.tweak(GoalSpec("Work.", checks=["./check.sh"], protect=more))
        assert tweaked.spec.protect == ("./db", "*.lock", "./check.sh")
        assert runtime.resume().get(timeout=60).status == "complete"
        assert runtime.diff() == ""
    shown = "".join(page.plain for page in map(render, heard) if page).partition("Paused")[0]
    for text in (
        "- It works.",
        "$ ./check.sh",
        "files: db/a.sql",
        "`*.lock` under Protect matches no",
    ):
        assert text in shown


def test_detach_waits_for_the_baseline(project, server):
    done = project.run("run", "Work.", "--check", "no-such-program", "--detach", "--json")
    outcome = json.loads(done.stdout.splitlines()[-1])
    assert (done.returncode, outcome["type"], outcome["tokens_used"]) == (4, "outcome", 0)
    assert "--checks-may-be-missing" in outcome["suggested_action"]


def test_detach_waits_for_a_baseline_that_is_behind_another_goals_measure(project, server):
    project.state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    with locked(project.state_dir / "commands.lock", Cancel()):
        run = project.start("run", "Work.", "--check", "no-such-program", "--detach")
        assert any("it waits for another goal's command" in line for line in run.stdout)
    assert "--checks-may-be-missing" in run.communicate(timeout=60)[0]
    assert run.returncode == 4
