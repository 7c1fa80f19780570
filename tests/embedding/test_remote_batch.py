"""Batches on workers that share no folder with the user. Plain processes stand in for Ray's."""

import re
import sys
import threading
from contextlib import suppress

import pytest
from msgspec.structs import replace

from pigoal.actors import GoalSpec, Runtime, ScriptedModel, UsageError, events
from pigoal.actors.api import remote_runner
from pigoal.actors.remote.cluster import LeaseTerms
from pigoal.storage.goals.files import GoalFiles
from pigoal.storage.records import Closed
from support.cli import claim, until
from support.local_cluster import LocalCluster
from support.model_server import Call, Held
from support.processes import new_marker, sleeper, sleepers
from support.projects import commit_all, git, write

MODEL = "gpt-4.1"  # it has a price


@pytest.fixture
def repo(tmp_path):
    files = {".gitignore": ".env\nbuilt\n", "app/list.txt": "first\n", "app/old.txt": "old\n"}
    return write(commit_all(write(tmp_path / "repo", files)), {"app/.env": "secret\n"})


@pytest.fixture
def cluster(monkeypatch, server):
    """Only the workers have a key."""
    cluster = LocalCluster({"a": server.env})
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    monkeypatch.setattr(remote_runner, "RayCluster", lambda *_: cluster)
    yield cluster
    for worker in cluster.workers:
        worker.kill()


@pytest.fixture
def start(repo, server, best_level):
    def start(**settings):
        model = {"model": f"openai/{MODEL}", "api_base": server.api_base("openai")}
        own = {"disable_auditor": True, "clean_checkout": False, "sandbox": best_level}
        return Runtime.start(repo / "app", **model | own | settings)

    return start


def bash(command):
    return Call("bash", command=command)


def diff_so_far(runtime):
    with suppress(UsageError):  # no checkpoint has arrived
        return runtime.diff()
    return ""


def test_a_worker_that_is_cut_off_quits_before_another_goes_on_from_its_progress(
    repo, server, cluster, start, monkeypatch
):
    monkeypatch.setattr(remote_runner, "LeaseTerms", lambda: LeaseTerms(10, 2))
    marker, heard = new_marker(), []

    def on_the_second_worker(asked):
        assert not sleepers(marker)
        assert "Name it done." in asked.text
        return bash("cat new.txt .env built; ls; git log -1 --format=%s; touch done")

    server.script(
        MODEL,
        bash("echo kept > new.txt; git rm -q old.txt; git commit -qm Midway"),
        bash(sleeper(marker)),
        on_the_second_worker,
        claim(),
    )
    spec = GoalSpec("Finish", checks=["test -f done"], setup=["echo by-setup > built"])
    with start(copy_ignored=[".env"]) as runtime:
        runtime.subscribe(heard.append)
        batch = runtime.batch({"a": spec}, ray="here")
        until(lambda: sleepers(marker))
        until(lambda: "+kept" in diff_so_far(runtime))
        assert runtime.status().runner == "running"
        with pytest.raises(UsageError, match="running already"):
            runtime.resume(runtime.status().id)
        cluster.workers[0].cut_off()
        runtime.steer("Name it done.")
        outcome = batch.get(timeout=150)["a"]

        assert outcome.status == "complete"
        assert outcome.tokens_used == server.billed().input + server.billed().output
        assert runtime.report().steering == ("Name it done.",)
        story = [line["type"] for line in runtime.log() if "focused" not in line["type"]]
        assert story == ["goal_created", "completion_requested", "audit_skipped", "goal_completed"]
        runtime.land().get(timeout=60)
        assert list(runtime.prune(days=0)) == [outcome.goal_id]
    seen = server.requests()[-1].last.split()
    assert seen == ["kept", "secret", "by-setup", "built", "list.txt", "new.txt", "Midway"]
    assert git(repo, "ls-files", "app").split() == ["app/done", "app/list.txt", "app/new.txt"]
    assert git(repo, "log", "-1", "--format=%an", outcome.branch) == "Test"
    assert any("network is down" in e.text for e in heard if isinstance(e, events.Notice))
    assert [event for event in heard if isinstance(event, events.Outcome)] == [outcome]


def test_a_goal_is_paused_on_a_worker_resumed_here_and_sent_out_again(
    repo, server, cluster, start, monkeypatch
):
    there, here = Held(), Held()
    server.script(MODEL, bash("echo there >> list.txt"), there)
    server.script(MODEL, bash("echo here >> list.txt"), here, claim())
    specs = {"a": GoalSpec("Finish", checks=["grep -q there list.txt"])}
    with start() as runtime:
        batch = runtime.batch(specs, ray="here")
        until(lambda: len(server.requests()) == 2)
        runtime.tweak(GoalSpec("Finish well", checks=["grep -q here list.txt"]))
        assert runtime.pause(reason="lunch").runner == "none"
        paused = batch.get(timeout=60)["a"]
        assert (paused.status, paused.reason) == ("paused", "lunch")

        monkeypatch.setenv("OPENAI_API_KEY", server.env["OPENAI_API_KEY"])
        resumed = runtime.resume()
        until(lambda: len(server.requests()) == 4)
        runtime.pause()
        resumed.get(timeout=60)

        outcome = runtime.batch(specs, ray="here").get(timeout=120)["a"]
        assert runtime.report().spec.objective == "Finish well"
    assert (outcome.status, outcome.goal_id) == ("complete", paused.goal_id)
    assert git(repo, "show", f"{outcome.branch}:app/list.txt").split() == ["first", "there", "here"]
    assert server.requests()[-1].extends(server.requests()[0])


@pytest.mark.slow
def test_a_conflict_goes_back_to_a_worker_on_the_new_base(repo, server, cluster, start):
    together = threading.Barrier(2, timeout=120)

    def work(asked):
        if asked.last.endswith("worked"):
            return claim()
        if "could not be merged" in asked.last:
            return bash(r"grep -q '^<<<' list.txt && sed -i '/^[<=>]/d' list.txt; printf worked")
        together.wait()
        return bash(
            f"echo {re.search(r'Add (.)', asked.messages[0].text)[1]} >> list.txt; printf worked"
        )

    server.script(MODEL, *[work] * 6)
    specs = {name: GoalSpec(f"Add {name}", checks=[f"grep -qx {name} list.txt"]) for name in "xy"}
    with start() as runtime:
        outcomes = runtime.batch(specs, into="night", ray="here").get(timeout=150)
    assert [each.status for each in outcomes.values()] == ["complete", "complete"]
    assert sorted(git(repo, "show", "night:app/list.txt").split()) == ["first", "x", "y"]


@pytest.mark.slow
def test_a_goal_marked_complete_by_hand_pauses_and_can_go_on(repo, server, cluster, start):
    server.script(MODEL, bash("touch done"), Held(), claim())
    specs = {"a": GoalSpec("Finish", checks=["test -f done"])}
    with start() as runtime:
        batch = runtime.batch(specs, ray="here")
        until(lambda: len(server.requests()) == 2)
        files = GoalFiles(repo / "app", repo / "app/.pi/goals")
        with files.lock(goal_id := runtime.status().id):
            files.save(replace(files.read(goal_id), state=Closed("complete")))
        assert "without a verdict" in batch.get(timeout=60)["a"].reason
        assert runtime.status(goal_id).status == "paused"
        outcome = runtime.batch(specs, ray="here").get(timeout=120)["a"]
    assert (outcome.status, outcome.goal_id) == ("complete", goal_id)


def test_workers_stop_at_the_total_budget(server, cluster, start):
    def forever(asked):
        return bash(f"echo {len(asked.messages)}") if asked.tools else "Spent."

    server.script(MODEL, *[forever] * 100)
    specs = {name: GoalSpec(f"Make {name}") for name in "abc"}
    with start() as runtime:
        outcomes = runtime.batch(specs, jobs=2, total_cost_budget=0.03, ray="here").get(timeout=150)
    assert {each.status for each in outcomes.values()} == {"budget_limited"}
    assert 0.01 < sum(each.cost_usd or 0 for each in outcomes.values()) <= 0.03
    assert outcomes["c"].goal_id is None


def test_a_node_without_a_key_is_named_before_anything_starts(repo, cluster, start):
    cluster.nodes["b"] = {}
    with start(api_base=None) as runtime, pytest.raises(UsageError) as refusal:
        runtime.batch({"one.md": "Finish"}, ray="here")
    assert re.fullmatch(r"one.md: not every .*:\n  b: .*OPENAI_API_KEY.*", str(refusal.value))
    assert not (repo / "app/.pi").exists()


@pytest.mark.slow
def test_a_goal_pauses_when_one_worker_after_another_refuses_it(cluster, start, monkeypatch):
    monkeypatch.setattr(cluster, "problems", lambda _: {})  # the node joins after the check
    monkeypatch.setattr(remote_runner, "version", lambda _: "0.0.1")
    with start() as runtime:
        outcome = runtime.batch({"one.md": "Finish"}, ray="here").get(timeout=120)["one.md"]
        assert (runtime.status().status, runtime.status().runner) == ("paused", "none")
    assert re.match(r"3 workers in a row .* a: it needs pigoal 0.0.1, but has", outcome.reason)


def test_what_cannot_go_to_ray_is_refused(start, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with start() as runtime, pytest.raises(UsageError, match=r"-m pip install '\.\[ray\]'"):
        runtime.batch({"a": "Finish"}, ray="auto")
    with start(model=ScriptedModel()) as runtime, pytest.raises(UsageError, match="own models"):
        runtime.batch({"a": "Finish"}, ray="auto")
