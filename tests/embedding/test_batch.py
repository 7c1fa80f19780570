import re
import threading
import time

import pytest

from pigoal.actors import Call, GoalSpec, ModelError, Runtime, ScriptedModel, UsageError, events
from pigoal.actors.models import Price
from support.cli import claim
from support.model_server import Held
from support.projects import commit_all, git, write

PRICE = Price(input=1e-5, output=5e-5, cache_read=1e-6, cache_write=1e-5)


def specs(*names):
    return {name: GoalSpec(f"Make {name}", checks=[f"test -f {name}"]) for name in names}


def name_in(text):
    return re.search(r"Make (\w+)", text)[1]


def honest(request):
    if len(request.messages) == 1:
        return Call("write", path=name_in(request.messages[0].text), content="1")
    return claim()


def batch(folder, goals, step, *, price=None, listener=None, **options):
    model = ScriptedModel(*[step] * 500, price=price)
    with Runtime.start(folder, model=model, disable_auditor=True) as runtime:
        runtime.subscribe(listener or (lambda _event: None))
        return runtime.batch(goals, **options).get(timeout=120), model


def test_goals_run_side_by_side_up_to_jobs_and_a_failure_stays_its_own(repo):
    together, heard = threading.Barrier(3, timeout=60), []

    def step(request):
        name = name_in(request.messages[0].text)
        if name in "abc" and len(request.messages) == 1:
            together.wait()
        return ModelError("refused", "no") if name == "b" else honest(request)

    outcomes, _ = batch(repo, specs(*"abcde"), step, jobs=3, listener=heard.append)
    assert [each.status for each in outcomes.values()] == ["complete", "paused", *["complete"] * 3]
    for name in "acde":
        assert git(repo, "diff", "--name-only", "HEAD", outcomes[name].branch) == name
    running = most = 0
    for event in heard:
        running += isinstance(event, events.RunStarted) - isinstance(event, events.Outcome)
        most = max(most, running)
    assert most == 3


def test_one_bad_spec_starts_nothing(repo):
    with pytest.raises(UsageError, match=r"^empty: .*objective"):
        batch(repo, specs("a") | {"empty": GoalSpec(" ")}, honest)
    assert not (repo / ".pi").exists()
    assert git(repo, "branch", "--list", "pigoal/*") == ""


def test_a_rate_limit_holds_back_every_goal(repo):
    together, waiting, asked = threading.Barrier(2, timeout=60), threading.Event(), []

    def step(request):
        name = name_in(request.messages[0].text)
        asked.append(time.time())
        if len(asked) <= 2:
            together.wait()
            if name == "a":
                return ModelError("rate_limit", "slow down", retry_after=1.5)
            assert waiting.wait(60)
        return honest(request)

    holds = []

    def listen(event):
        if isinstance(event, events.PhaseChanged) and event.until:
            holds.append(event)
            waiting.set()

    outcomes, _ = batch(repo, specs("a", "b"), step, listener=listen)
    assert {each.status for each in outcomes.values()} == {"complete"}
    assert min(asked[2:]) >= holds[0].until.timestamp()


def test_the_total_cost_is_a_ceiling_over_all_goals_and_all_tries(repo):
    def forever(request):
        return Call("bash", command=f"echo {len(request.messages)}") if request.tools else "Spent."

    def total(outcomes):
        return sum(each.cost_usd or 0 for each in outcomes.values())

    goals = specs(*"abcd")
    first, _ = batch(repo, goals, forever, price=PRICE, jobs=3, total_cost_budget=0.6)
    assert {each.status for each in first.values()} == {"budget_limited"}
    assert 0.4 < total(first) <= 0.6
    assert first["d"].goal_id is None

    same, model = batch(repo, goals, forever, price=PRICE, jobs=3, total_cost_budget="$0.60")
    assert (total(same), model.requests) == (total(first), [])

    in_turn, _ = batch(repo, goals, forever, price=PRICE, jobs=1, total_cost_budget=0.6)
    assert in_turn["c"].reason.startswith("not started")
    for name, earlier in first.items():
        now = in_turn[name]
        assert (now.cost_usd, now.tokens_used) == (earlier.cost_usd, earlier.tokens_used)
        assert (now.goal_id, now.branch, now.loops) == (
            earlier.goal_id,
            earlier.branch,
            earlier.loops,
        )

    more, _ = batch(repo, goals, forever, price=PRICE, jobs=4, total_cost_budget=1)
    assert 0.75 < total(more) <= 1


def test_a_total_cost_needs_a_price(repo):
    with pytest.raises(UsageError, match="no known price"):
        batch(repo, specs("a"), honest, total_cost_budget=5)


def test_an_edited_spec_is_a_new_goal(repo):
    first, _ = batch(repo, specs("a", "b"), honest)
    again, _ = batch(repo, specs("a") | {"b": specs("c")["c"]}, honest)
    assert again["a"].goal_id == first["a"].goal_id
    assert git(repo, "diff", "--name-only", "HEAD", again["b"].branch) == "c"


def test_after_a_kill_the_same_command_takes_up_what_is_unfinished(project, server):
    files = {f"{name}.md": f"Make {name}\n\n## Checks\n- `test -f {name}`\n" for name in "abc"}
    commit_all(write(project.workspace, files))
    command = ["batch", *files, "--jobs", "1", "--disable-auditor"]
    held = Held()
    server.script("worker", Call("bash", command="touch a"), claim())
    server.script("worker", Call("bash", command="echo once >> b"), held)
    process = project.start(*command)
    held.wait_until_asked()
    process.kill()
    process.wait()

    server.script("worker", claim(), Call("update_goal", status="blocked", reason="Stuck."))
    assert project.run(*command).returncode == 3
    server.script("worker", Call("bash", command="touch c"), claim())
    assert project.run(*command).returncode == 0

    asked = [name_in(request.text) for request in server.requests("worker")]
    assert "".join(asked) == "aabbbccc"
    branches = git(project.workspace, "branch", "--list", "--format=%(refname)", "pigoal/*").split()
    assert len(branches) == 3
    assert git(project.workspace, "show", f"{branches[1]}:b") == "once"
