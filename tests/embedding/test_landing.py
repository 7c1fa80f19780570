import json
import os
import time

import pytest

from pigoal.actors import Call, GoalSpec, Runtime, ScriptedModel, UsageError
from pigoal.cli.views.goals import next_for
from pigoal.cli.views.outcome import outcome_lines
from support.cli import approval, claim, events
from support.github import with_remote_and_gh
from support.model_server import Held
from support.projects import commit_all, contents, git, write

LINES = "".join(f"{number}\n" for number in range(1, 21))


def bash(command):
    return Call("bash", command=command)


def runtime_with(folder, *steps):
    return Runtime.start(folder, model=ScriptedModel(*steps), disable_auditor=True)


def state(folder):
    return contents(folder, without={".git", ".pi"}), git(folder, "for-each-ref")


def test_a_goal_in_place_is_committed_without_the_users_changes(repo):
    commit_all(write(repo, {"app.txt": LINES}))
    write(repo, {"app.txt": LINES.replace("20\n", "mine\n"), "staged": "1", "notes": "1"})
    git(repo, "add", "staged")
    steps = [bash("sed -i 1s/1/one/ app.txt"), Call("update_goal", status="paused", reason="Tea.")]
    with runtime_with(repo, *steps, bash("echo 1 > made"), claim()) as runtime:
        runtime.submit(GoalSpec("spell it out", checks=["grep one app.txt"])).get(timeout=60)
        with pytest.raises(UsageError, match=r"is paused.*pigoal resume"):
            runtime.land()
        write(repo, {"while-paused": "1"})
        assert runtime.resume().get(timeout=60).status == "complete"
        write(repo, {"afterwards": "1"})
        files = state(repo)[0]
        landing = runtime.land().get(timeout=60)
        assert runtime.land().get(timeout=60).status == "already_landed"

    assert (landing.status, landing.files) == ("landed", ("app.txt", "made"))
    assert git(repo, "log", "-1", "--format=%H %s") == f"{landing.commit} Spell it out"
    assert git(repo, "show", "HEAD:app.txt") == "one" + LINES[1:-1]
    assert state(repo)[0] == files
    left = ["M app.txt", "A  staged", "?? afterwards", "?? notes", "?? while-paused"]
    assert git(repo, "status", "--short").splitlines() == left


@pytest.mark.parametrize("has_git", [True, False])
def test_landing_is_suggested_for_a_goal_in_place_where_there_is_git(tmp_path, has_git):
    workspace = write(tmp_path / "top" / "part", {"app.txt": "one\n"})
    if has_git:
        git(tmp_path / "top", "init", "-q")
    with runtime_with(workspace, claim()) as runtime:
        outcome = runtime.submit("Work.").get(timeout=60)
        then = next_for(runtime.status())
    assert (f"pigoal land {outcome.goal_id}" in outcome_lines(outcome).plain) == has_git
    assert then == f"pigoal {'land' if has_git else 'diff'} {outcome.goal_id}"


def test_what_the_user_edits_after_a_crash_is_not_committed(project, server):
    repo = commit_all(write(project.workspace, {"app.txt": "old\n"}))
    held = Held()
    server.script("worker", bash("echo 1 > made"), held, claim())
    process = project.start("run", "Make it", "--disable-auditor")
    held.wait_until_asked()
    process.kill()
    process.wait()
    morning = time.time() + 3600
    for name in ("app.txt", "notes"):
        project.write(name, "mine\n")
        os.utime(repo / name, (morning, morning))
    assert project.run("resume").returncode == 0
    assert project.run("land").returncode == 0
    assert git(repo, "show", "--name-only", "--format=") == "made"
    assert git(repo, "status", "--short").splitlines() == ["M app.txt", "?? notes"]


def test_a_commit_that_a_killed_run_left_is_not_made_twice(repo):
    as_it_left_it = """echo new > app.txt; branch=$(git branch --show-current)
        git commit -qam 'Renew it' -m "Pigoal-Goal: ${branch#pigoal/}" """
    with runtime_with(repo, bash(as_it_left_it), claim()) as runtime:
        branch = runtime.submit("Renew it", worktree=True).get(timeout=60).branch
    assert git(repo, "log", "--format=%s", f"main..{branch}") == "Renew it"


def test_a_branch_is_merged_only_when_it_merges_and_passes(repo):
    git(repo, "tag", "start")
    git(repo, "switch", "-qc", "fix/a=b")
    git(repo, "config", "branch.fix/a=b.mergeOptions", "--squash")
    git(repo, "config", "merge.verifySignatures", "true")
    commit_all(write(repo, {"app.txt": "theirs\n"}))
    spec = GoalSpec("Renew it", checks=["grep new app.txt && test ! -e poison"])
    with runtime_with(repo, bash("grep old app.txt && echo new > app.txt"), claim()) as runtime:
        for wrong, message in (
            ({"base": "start"}, "add --worktree"),
            ({"worktree": True, "base": "no"}, "no commit"),
        ):
            with pytest.raises(UsageError, match=message):
                runtime.submit(spec, **wrong)
        goal = runtime.submit(spec, worktree=True, base="start", token_budget="900k")
        assert goal.get(timeout=60).status == "complete"
        assert runtime.status().token_budget == 900_000

        def refused():
            before, landing = state(repo), runtime.land().get(timeout=60)
            assert state(repo) == before
            assert goal.goal_id in landing.suggested_action
            return landing

        assert (refused().status, refused().files) == ("conflict", ("app.txt",))
        commit_all(write(repo, {"app.txt": "old\n", "poison": ""}))
        assert [each.command for each in refused().failures] == list(spec.checks)
        (repo / "poison").rename(repo / "harmless")
        commit_all(repo)
        write(repo, {"app.txt": "typing\n"})
        with pytest.raises(UsageError, match=r"would overwrite.*app\.txt"):
            refused()
        write(repo, {"app.txt": "old\n", "harmless": "typing\n"})
        assert runtime.land().get(timeout=60).status == "landed"

    assert (repo / "app.txt").read_text() == "new\n"
    assert git(repo, "status", "--short") == "M harmless"
    assert git(repo, "rev-parse", "HEAD^2") == git(repo, "rev-parse", f"pigoal/{goal.goal_id}")


def test_only_pr_pushes_and_its_body_is_the_report(project, server, tmp_path):
    repo, gh = project.workspace, project.home / "bin/gh"
    commit_all(write(repo, {"app.txt": "old\n"}))
    remote = with_remote_and_gh(project)
    server.script("worker", bash("echo new > app.txt"), claim("It is new now."))
    server.script("judge", *approval())
    checks = ["--check", "grep new app.txt", "--hidden-check", "true secret"]
    outcome = events(project.run("run", "Renew it", *checks, "--worktree", "--json"))[-1]
    head, branch = git(repo, "rev-parse", "main"), outcome["branch"]

    opened = project.run("land", "--pr", "--json")
    assert opened.returncode == 0, opened.stderr
    assert json.loads(opened.stdout.splitlines()[-1])["url"] == "https://example.invalid/pull/7"
    assert git(remote, "show", f"{branch}:app.txt") == "new"
    assert git(repo, "rev-parse", "main") == head
    call = gh.with_suffix(".calls").read_text().splitlines()[-1]
    assert call == f"pr create --head {branch} --title Renew it --body-file - --base main"
    body = gh.with_suffix(".body").read_text()
    assert "It is new now." in body
    assert "grep new app.txt" in body
    assert "secret" not in body
    assert str(tmp_path) not in body

    assert "Landed on main" in project.run("land").stdout
    assert git(repo, "rev-parse", "main") == git(repo, "rev-parse", branch)
    assert git(remote, "rev-parse", "main") == head
