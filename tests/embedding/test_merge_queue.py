"""Batches whose goals build on each other, or are merged into one branch."""

import re
import threading
from types import SimpleNamespace

import pytest

from pigoal.actors import Call, CheckResult, GoalSpec, Runtime, ScriptedModel, UsageError
from pigoal.actors.batch.merge_queue import MergeQueue
from pigoal.actors.batch.runner import OUT_OF_MONEY
from pigoal.actors.landing.merged_checks import FailedGoal
from pigoal.actors.models import Price
from support.cli import claim, events
from support.model_server import Held
from support.projects import commit_all, git, write

BLOCKED = Call("update_goal", status="blocked", reason="Stuck.")


def spec(name, *depends_on, check=None):
    return GoalSpec(f"Make {name}", checks=[check or f"test -f {name}"], depends_on=depends_on)


def working(commands, before_claim=lambda: None, price=None):
    """A model that runs a goal's command and claims. When sent back, it takes the next one."""

    def step(request):
        told = "\n".join(message.text for message in request.messages)
        mine = commands[re.search(r"Make (\w+)", told)[1]]
        tries = told.count("could not be merged")
        if "worked" not in request.messages[-1].text.split()[-1:]:
            command = mine[min(tries, len(mine) - 1)]
            return Call("bash", command=f"{command} && echo worked") if command else BLOCKED
        if not tries:
            before_claim()
        return claim()

    return ScriptedModel(*[step] * 60, price=price)


def batch(folder, model, goals, settings=None, **options):
    with Runtime.start(folder, model=model, disable_auditor=True, **settings or {}) as runtime:
        return runtime.batch(goals, **options).get(timeout=240)


def test_a_goal_starts_from_the_results_that_it_depends_on_or_says_why_not(repo):
    goals = {"c": spec("c", "a", "b"), "a": spec("a"), "b": spec("b"), "d": spec("d")}
    goals |= {"e": spec("e", "d"), "f": spec("f", "e"), "g": spec("g"), "h": spec("h", "a", "g")}
    commands = {
        "a": "echo 1 > a",
        "b": "echo 2 > b",
        "c": "cat a b > c",
        "d": "",
        "g": "echo 3 | tee a g",
    }
    model = working({name: [command] for name, command in commands.items()})
    for wrong, options, message in (
        ({"d": spec("d", "f")}, {}, "cycle"),
        ({}, {"into": "main/night"}, "beside the branch main"),
        ({}, {"into": "a b"}, "no name for a branch"),
    ):
        with pytest.raises(UsageError, match=message):
            batch(repo, model, goals | wrong, **options)
    assert not (repo / ".pi").exists()

    outcomes = batch(repo, model, goals)
    assert git(repo, "show", f"{outcomes['c'].branch}:c") == "1\n2"
    assert outcomes["e"].reason == "not started: it depends on d, which is blocked"
    assert outcomes["f"].reason == "not started: it depends on e, which is not started"
    assert "the result of g conflicts with the rest of its base in a;" in outcomes["h"].reason
    assert [outcomes[name].goal_id for name in "efh"] == [None] * 3


def test_a_conflict_goes_back_to_its_executor_until_it_is_resolved(repo):
    resolve = r"grep -q '^<<<<<<< HEAD' app.txt && sed -i '/^[<=>]\{7\}/d' app.txt"
    commands = {n: [f"echo {n} > app.txt; touch {n}", "true", resolve] for n in "ab"}
    model = working(commands, threading.Barrier(2, timeout=120).wait)
    goals, head = {name: spec(name) for name in "ab"}, git(repo, "rev-parse", "HEAD")
    outcomes = batch(repo, model, goals, into="night")

    assert {each.status for each in outcomes.values()} == {"complete"}
    assert sorted(git(repo, "show", "night:app.txt").split()) == ["a", "b"]
    assert git(repo, "rev-list", "--count", "main..night") == "2"
    assert (git(repo, "rev-parse", "HEAD"), git(repo, "status", "--short")) == (head, "")
    with Runtime.start(repo) as runtime:
        second = max(outcomes.values(), key=lambda each: each.loops)
        report = runtime.report(second.goal_id)
        assert [item.state for item in runtime.find_batch().status().items] == ["merged"] * 2
    assert [each.conflicts for each in report.sent_back] == [("app.txt",)] * 2
    assert [(each.added, each.removed) for each in report.changes if each.path == "app.txt"] == [
        (1, 0)
    ]
    assert len(report.changes) == 2

    tip, again = git(repo, "rev-parse", "night"), batch(repo, ScriptedModel(), goals, into="night")
    assert {each.reason for each in again.values()} == {"completed and merged by an earlier run"}
    assert git(repo, "rev-parse", "night") == tip


def test_the_branch_never_takes_work_that_breaks_a_goal_on_it(repo):
    first = {"a": spec("a", check="test -f a && ! ls b")}
    batch(repo, working({"a": ["touch a"]}), first, into="night")
    green, model = git(repo, "rev-parse", "night"), working({"b": ["touch b"]})
    outcomes = batch(repo, model, {"b": spec("b"), "c": spec("c", "b")}, into="night")

    assert outcomes["b"].status == "blocked"
    assert "not merged after 3 tries: `test -f a && ! ls b`" in outcomes["b"].reason
    assert outcomes["c"].reason == "not started: it depends on b, which is not merged"
    assert git(repo, "rev-parse", "night") == green
    told = model.requests[2].messages[-1].text
    assert "merged already: Make a" in told
    assert "`test -f a && ! ls b`" in told

    git(repo, "switch", "-q", "night")
    git(repo, "rm", "-q", "a")
    git(repo, "commit", "-qm", "Break it")
    git(repo, "switch", "-q", "main")
    outcomes = batch(repo, ScriptedModel(), {"b": spec("b")}, into="night")
    assert "fails on night even without it" in outcomes["b"].reason


def test_a_hidden_check_that_fails_on_the_branch_is_not_named():
    """A batch takes no hidden checks, so no whole run comes here."""
    failed = FailedGoal("g1", (CheckResult("./secret", "failed", 1, "", 1, kind="hidden"),))
    checks = SimpleNamespace(repository=None, first_failure=lambda *_: failed)
    queue = MergeQueue("night", checks, None, [SimpleNamespace(id="g1")])
    with pytest.raises(UsageError, match=r"^a hidden check of goal g1 fails on night even without"):
        queue._explained(failed, "tip")


def test_a_merge_that_needs_changes_to_another_goals_tests_waits_for_a_sign_off(repo):
    commit_all(write(repo, {"tests/test_a.sh": "test -f a && ! ls b\n"}))
    first = {"a": spec("a", check="sh tests/test_a.sh")}
    a = batch(repo, working({"a": ["touch a"]}), first, into="night")["a"].goal_id
    green, goals = git(repo, "rev-parse", "night"), {"b": spec("b")}
    with Runtime.start(repo) as runtime:
        assert runtime.prune(days=0) == {}

    weakening = working({"b": ["touch b", "echo true > tests/test_a.sh"]})
    outcome = batch(repo, weakening, goals, into="night")["b"]
    assert outcome.status == "paused"
    assert f"of goal {a} passes only with this goal's changes to tests/test_a.sh" in outcome.reason
    assert git(repo, "rev-parse", "night") == green

    signed = batch(repo, ScriptedModel(), goals, {"tests_may_change": True}, into="night")
    assert signed["b"].status == "complete"
    git(repo, "merge", "-q", "night")
    with Runtime.start(repo) as runtime:
        batch_id = runtime.find_batch().id
        assert runtime.prune(days=1) == {}
        assert runtime.find_batch(batch_id)
        assert set(runtime.prune(days=0)) == {a, outcome.goal_id}
        assert runtime.find_batch(batch_id) is None


@pytest.mark.slow
def test_a_shared_check_still_builds_what_the_next_one_needs(repo):
    goals = {n: GoalSpec(f"Make {n}", checks=["touch built", f"ls built {n}"]) for n in "ab"}
    model = working({name: [f"touch {name}"] for name in goals})
    outcomes = batch(repo, model, goals, into="night", jobs=1)
    assert [each.status for each in outcomes.values()] == ["complete"] * 2


@pytest.mark.slow
def test_the_total_cost_holds_for_a_goal_that_is_sent_back(repo):
    goals = {"a": spec("a", check="test -f a && ! ls b"), "b": spec("b")}
    price = Price(input=1e-5, output=5e-5, cache_read=1e-5, cache_write=1e-5)

    def run(limit):
        model = working({"a": ["touch a"], "b": ["touch b", "false"]}, price=price)
        outcomes = batch(repo, model, goals, into="night", jobs=1, total_cost_budget=limit)
        return outcomes["b"], sum(each.cost_usd for each in outcomes.values())

    stopped, total = run(0.6)  # once sent back, it never claims
    assert (stopped.status, stopped.reason) == ("budget_limited", OUT_OF_MONEY)
    assert 0.4 < total <= 0.6
    with Runtime.start(repo) as runtime:
        assert len(runtime.report(stopped.goal_id).sent_back) == 1
    assert git(repo, "ls-tree", "--name-only", "night", "a", "b") == "a"
    assert run(0.6)[1] == total
    more, raised = run(0.9)
    assert more.goal_id == stopped.goal_id
    assert 0.6 < raised <= 0.9


def test_a_detached_batch_is_followed_and_paused_from_other_processes(project, server):
    files = {"a.md": "Make a\n", "b.md": "Make b\n\n## Depends on\n- a.md\n"}
    commit_all(write(project.workspace, files))
    held = Held()
    server.script("worker", held)
    started = project.run("batch", *files, "--detach", "--disable-auditor", "--json")
    try:
        assert started.returncode == 0, started.stderr
        held.wait_until_asked()
        watching = project.start("watch")
        assert "started as" in watching.stdout.readline()
        status = project.status()
        assert (status["id"], status["runner"]) == (events(started)[0]["batch_id"], "running")
        assert [item["state"] for item in status["items"]] == ["running", "waiting"]
    finally:
        paused = project.run("pause")
    assert re.search(r"a\.md +paused.*\n *b\.md +not started", paused.stdout)
    assert "0 of 2 complete" in watching.communicate(timeout=60)[0]
    assert watching.returncode == 4
    assert "# Unfinished: 0 of 2 goals complete" in project.run("report").stdout
    page = project.run("report", "--html").stdout
    assert "<h1>0 of 2 goals complete</h1>" in page
    assert "<h1>Make a</h1>" in page
