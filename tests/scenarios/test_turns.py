"""When the executor goes on, when it stops, and which of its calls run."""

import pytest

from pigoal.actors import GoalSpec
from support.cli import approval, claim, rejection
from support.driver import put, solve
from support.model_server import Call, CutOff, RawCall, Say
from support.processes import CONFINING_LEVELS

ANYTHING = GoalSpec("Work.")


def stop(status, reason="The price list is missing."):
    return Call("update_goal", status=status, reason=reason, suggested_action="Send it.")


def test_after_a_stop_only_the_calls_that_read_are_run(project, server, driver):
    late = [put("late", ""), Call("bash", command="touch later"), claim()]
    server.script("worker", Say("", stop("blocked"), *late, Call("read", path="answer.txt")))
    outcome = driver.run(ANYTHING)
    assert (outcome.status, outcome.reason) == ("blocked", "The price list is missing.")
    assert outcome.suggested_action == "Send it."
    assert project.story() == ["goal_created", "goal_blocked"]
    assert not list(project.workspace.glob("late*"))

    server.script("worker", stop("paused"))
    assert driver.resume().status == "paused"
    _, *refused, read = server.requests("worker")[1].results
    assert [text[:7] for text in refused] == ["Not run"] * 3
    assert read.strip() == "41"


def test_a_write_after_the_claim_is_not_part_of_it(project, server, driver):
    server.script("worker", Say("", claim(), solve()))
    assert "max_loops" in driver.run(max_loops=1).reason
    assert (project.workspace / "answer.txt").read_text() == "41\n"


def test_a_faulty_call_is_not_run_and_the_model_learns_why(project, server, driver):
    faults = {
        "not a valid JSON": RawCall("write", '{"path": "made", "content": '),
        "`content`": Call("write", path="made"),
        "no tool named": Call("finish"),
        "cut off": CutOff(put("made", "whole, as far as JSON can tell")),
        "output limit": CutOff(claim()),
        "needs a reason": stop("blocked", " "),
        "'done'": Call("update_goal", status="done"),
    }
    server.script("worker", *faults.values(), stop("paused"))
    assert driver.run(ANYTHING).status == "paused"
    for why, result in zip(faults, server.requests("worker")[-1].results, strict=True):
        assert why in result
    assert not (project.workspace / "made").exists()
    assert project.story() == ["goal_created", "goal_paused"]


LIMITS = {
    "max_turns": ({"max_turns": 2}, [put("plan1", ""), "Planned.", put("plan2", ""), "Planned."]),
    "max_idle_turns": ({}, ["It is done.", Call("ls"), "Done.", *["It is all done."] * 3]),
    "auto_continue": ({"auto_continue": False}, [solve(), "Solved."]),
    "max_loops": ({"max_loops": 2}, [claim(), Say("", put("a", ""), claim())]),
    "the same tree": ({}, [claim()] * 3),
}


@pytest.mark.parametrize("cause", LIMITS)
def test_a_limit_pauses_the_goal_and_is_named(project, server, driver, cause):
    settings, steps = LIMITS[cause]
    server.script("worker", *steps)
    outcome = driver.run(**settings)
    assert outcome.status == "paused"
    assert cause in outcome.reason
    assert project.ledger()[-1]["reason"] == outcome.reason
    assert len(server.requests()) == len(steps)


def test_success_on_the_last_allowed_round_is_success(server, driver):
    server.script("worker", claim(), claim())
    server.script("judge", *rejection(), *approval())
    outcome = driver.run(ANYTHING, max_loops=2, max_turns=2, max_idle_turns=2)
    assert (outcome.status, outcome.loops) == ("complete", 2)


def test_a_resume_keeps_the_conversation_and_the_settings_and_counts_afresh(server, driver):
    server.script("other", put("a", ""), "First.", put("b", ""), "Second.")
    first = driver.run(ANYTHING, model="openai/other", max_turns=1)
    second = driver.resume()
    assert "max_turns" in second.reason
    assert second.session_id == first.session_id
    assert second.tokens_used > first.tokens_used
    asked = server.requests("other")
    assert len(asked) == 4
    assert asked[2].extends(asked[1])
    assert "First." in asked[2].text


@pytest.mark.parametrize("level", CONFINING_LEVELS)
def test_a_refused_write_names_its_setting_to_model_and_user(
    project, server, driver, monkeypatch, level
):
    target = project.home / "data/out.txt"
    target.parent.mkdir()
    # On PATH, the folder stays in sight under a private /tmp.
    monkeypatch.setenv("PATH", f"{project.env['PATH']}:{target.parent}")
    write = Call("bash", command=f"echo made > {target}")
    server.script("worker", write, stop("blocked"), write, stop("blocked"))
    driver.run(GoalSpec("Work.", checks=[f"touch {target}"]), sandbox=level)
    assert "writable_paths" in server.requests("worker")[1].last
    assert driver.notices.count("writable_paths") == 2  # for the baseline, and for the call
    assert not target.exists()

    driver.resume(writable_paths=[str(target.parent)])
    assert target.read_text() == "made\n"


def test_a_withheld_variable_names_its_setting_to_model_and_user(server, driver):
    server.script("worker", Call("bash", command='echo "${OPENAI_API_KEY:?}"'), stop("blocked"))
    driver.run(ANYTHING)
    told = server.requests("worker")[1].last
    assert "pass_env" in told
    assert server.env["OPENAI_API_KEY"] not in told
    assert "pass_env" in driver.notices
