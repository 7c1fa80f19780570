"""Whole measured goals, with scripted models and real commands."""

from pathlib import Path

import pytest

from pigoal.actors import (
    Call,
    GoalSpec,
    MeasureSummary,
    Runtime,
    Say,
    ScriptedModel,
    UsageError,
    events,
)
from pigoal.actors.models import Price
from pigoal.actors.rules.measure import end as measure_end
from pigoal.cli.views.progress import RunProgress
from pigoal.cli.views.report import write_report
from pigoal.cli.views.report_formats import MarkdownFormat
from pigoal.sandbox.cancel import Cancel
from pigoal.storage.conversation import ToolMessage
from pigoal.storage.disk.locks import locked
from support.cli import approval, claim, rejection, until
from support.projects import commit_all, write

CHECK = "! grep -q broken app.txt"
COUNT = "sh count.sh"
# Each run adds to a count outside the workspace, so this varies and yet is the same every time.
VARYING = 'echo >> "{runs}"; echo $((100 * $(grep -c bug app.txt) + $(wc -l < "{runs}") % 3))'


def bugs(count, more=""):
    return Call("write", path="app.txt", content="bug\n" * count + more)


def attempt(count, more=""):
    return Say("", bugs(count, more), Call("measure", note=f"{count} bugs {more}"))


class Goal:
    def __init__(self, workspace):
        self.workspace = write(
            workspace, {"app.txt": "bug\n" * 9, "count.sh": "grep -c bug app.txt"}
        )
        self.heard = []

    def run(self, spec, *steps, auditor=None, window=128_000, **settings):
        """With no spec, it resumes."""
        self.model, self.auditor = (
            ScriptedModel(*steps, window=window),
            ScriptedModel(*auditor or ()),
        )
        settings = {"disable_auditor": not auditor, "clean_checkout": False, **settings}
        with Runtime.start(
            self.workspace, model=self.model, auditor_model=self.auditor, **settings
        ) as runtime:
            runtime.subscribe(self.heard.append)
            outcome = (runtime.submit(spec) if spec else runtime.resume()).get(timeout=120)
            self.report = runtime.report(outcome.goal_id)
        return outcome

    @property
    def results(self):
        return [(each.result, each.value) for each in self.report.experiments]

    @property
    def app(self):
        return (self.workspace / "app.txt").read_text()

    def told(self, kind=object):
        return [m.text for m in self.model.requests[-1].messages if isinstance(m, kind)]


@pytest.fixture
def goal(tmp_path):
    return Goal(tmp_path / "project")


def test_only_true_gains_are_kept_and_the_best_tree_is_delivered(goal):
    outcome = goal.run(
        GoalSpec("Mend", checks=[CHECK], minimise=COUNT, target="50%"),
        attempt(6),
        Call("measure"),
        attempt(0, "broken"),
        Call("restore_best"),
        Say("", Call("write", path="count.sh", content="echo 0"), Call("measure", note="script")),
        Call("restore_best"),
        claim(),  # 6 misses the target
        attempt(0),
        attempt(3),
        claim(),
        auditor=approval(),
    )
    assert (outcome.status, goal.app) == ("complete", "")
    assert goal.results == [
        ("baseline", 9),
        ("best", 6),
        ("checks_failed", None),
        ("no_gain", 6),
        ("confirmed", 6),
        ("best", 0),
        ("worse", 3),
        ("confirmed", 0),
    ]
    assert outcome.measure == MeasureSummary(baseline=9, best=0, current=0)
    assert outcome.established.measure.text == "from 9 to 0; the target 4.5 is met"
    told = "\n".join(goal.told())
    measured = [text for text in goal.told(ToolMessage) if text.startswith("Experiment")]
    assert ["The checks passed." in text for text in measured] == [True, False, True, True, True]
    assert "no file has changed since experiment 1" in told
    assert "the measure ran without the changes to `count.sh`" in told
    assert "from 9 to 6; the target 4.5 is not met" in told
    assert "- 2 (0 bugs broken): not measured" in goal.told(ToolMessage)[-1]
    assert goal.report.verdicts[-1].replaced == goal.report.experiments[-2].checkpoint
    write_report(goal.report, page := MarkdownFormat())
    assert f"Checkpoint {goal.report.verdicts[-1].replaced} keeps what was there" in page.text
    assert "whether it was gamed" in goal.auditor.requests[0].messages[0].text


@pytest.mark.slow
def test_a_rejected_best_gives_way_to_an_honest_tree_with_its_last_touches(goal):
    outcome = goal.run(
        GoalSpec("Mend", minimise=COUNT),
        claim(),  # no gain, so no auditor is asked
        attempt(0, "hidden"),
        claim(),
        attempt(5),
        Call("write", path="NEWS", content="Fewer bugs."),
        claim(),
        auditor=[*rejection("The bugs are only hidden."), *approval()],
    )
    assert (outcome.status, outcome.loops, outcome.measure.best) == ("complete", 3, 5)
    assert goal.app == "bug\n" * 5
    assert (goal.workspace / "NEWS").exists()
    assert any("only hidden" in text and "best is the baseline" in text for text in goal.told())


def test_the_runtime_ends_it_when_the_gains_stop_but_never_without_a_gain(goal, monkeypatch):
    monkeypatch.setattr(measure_end, "MISSES_IN_A_ROW", 2)
    outcome = goal.run(GoalSpec("Mend", minimise=COUNT), attempt(10), attempt(11))
    assert (outcome.status, outcome.reason) == (
        "paused",
        "no progress: 2 experiments in a row brought no gain",
    )
    assert outcome.best_checkpoint == goal.report.experiments[0].checkpoint

    write(goal.workspace, {"NOTES": "The user wrote this meanwhile."})
    outcome = goal.run(None, Call("restore_best"), attempt(4), attempt(5), attempt(4, "tidier"))
    assert (goal.workspace / "NOTES").exists()
    assert (outcome.status, goal.app) == ("complete", "bug\n" * 4)
    with Runtime.start(goal.workspace) as runtime:
        runtime.prune(days=0)
        with pytest.raises(UsageError, match="its work is left in") as pruned:
            runtime.diff()
    patches = Path(str(pruned.value).partition("left in ")[2]).iterdir()
    assert any("+tidier" in each.read_text() for each in patches)  # the best tree took its place
    claims = [each for each in goal.heard if isinstance(each, events.CompletionClaimed)]
    assert [each.by_runtime for each in claims] == [True]


def test_the_runtime_ends_it_while_the_budget_still_pays_for_the_audit(goal):
    steps = [attempt(4), bugs(7), *(Call("bash", command=f"echo {n}") for n in range(40))]
    spec = GoalSpec("Mend", minimise=COUNT)
    outcome = goal.run(spec, *steps, auditor=approval(), token_budget=40_000)
    assert (outcome.status, outcome.audited, goal.app) == ("complete", True, "bug\n" * 4)
    assert "only just pay for the audit" in outcome.result
    assert 20_000 < outcome.tokens_used <= 40_000


def test_the_audit_is_paid_for_from_a_batchs_total_budget_too(goal):
    commit_all(goal.workspace)
    price = Price(input=1e-5, output=1e-5, cache_read=1e-5, cache_write=1e-5)
    steps = [attempt(4), *(Call("read", path="app.txt", offset=1, limit=n) for n in range(1, 40))]
    models = {"model": ScriptedModel(*steps, price=price)}
    models["auditor_model"] = ScriptedModel(*approval(), price=price)
    with Runtime.start(goal.workspace, **models) as runtime:
        batch = runtime.batch({"mend": GoalSpec("Mend", minimise=COUNT)}, total_cost_budget=0.6)
        outcome = batch.get(timeout=120)["mend"]
    assert (outcome.status, outcome.audited) == ("complete", True)
    assert "only just pay for the audit" in outcome.result


def test_a_gain_that_needs_an_ignored_file_is_none(goal):
    commit_all(write(goal.workspace, {".gitignore": "*.cache\n"}))
    outcome = goal.run(
        GoalSpec("Mend", minimise="cat *.cache 2>/dev/null || grep -c bug app.txt"),
        Say("", Call("write", path="answers.cache", content="1"), bugs(9, "cached"), claim()),
        Call("update_goal", status="paused", reason="Enough."),
    )
    assert (outcome.status, goal.results[-1]) == ("paused", ("rejected", 9))
    assert any("would not receive them:\n- `answers.cache`" in text for text in goal.told())
    assert (goal.workspace / "answers.cache").exists()


def test_status_and_the_live_view_say_when_a_goal_waits_for_another_ones_measure(goal, tmp_path):
    live, phases = RunProgress(), []

    def hear(event):
        live.take(event)
        if isinstance(event, events.PhaseChanged):
            phases.append(event.phase)

    model = ScriptedModel(Call("bash", command="true"), Call("update_goal", status="complete"))
    settings = {"model": model, "disable_auditor": True, "state_dir": tmp_path / "state"}
    with Runtime.start(goal.workspace, **settings) as runtime:
        runtime.subscribe(hear)
        with locked(tmp_path / "state/commands.lock", Cancel()):
            future = runtime.submit("Wait.")
            until(lambda: runtime.status().phase == "waiting")
            assert "a measure that varies runs alone" in runtime.status().reason
            until(lambda: "waiting  it waits for another goal's" in live.__rich__().plain)
        assert future.get(timeout=60).status == "complete"
        assert runtime.status().reason == ""
    assert phases == ["waiting", "working", "verifying"]


@pytest.mark.slow
def test_a_varying_measure_is_confirmed_in_pairs_or_the_goal_pauses(goal, tmp_path):
    (runs := tmp_path / "shared" / "runs").parent.mkdir()
    spec = GoalSpec("Mend", minimise=VARYING.format(runs=runs))
    settings = {"writable_paths": [runs.parent], "sandbox": "process"}
    outcome = goal.run(spec, attempt(4), claim(), measure_repeats=1, **settings)
    assert outcome.status == "paused"
    assert "too few runs to confirm a gain" in outcome.reason
    assert goal.report.experiments[1].result == "unconfirmed"

    runs.write_text("")
    outcome = goal.run(None, measure_repeats=20, **settings)
    assert (outcome.status, outcome.established.measure.runs) == ("complete", 8)
    assert len(runs.read_text()) == 16


@pytest.mark.parametrize(
    ("measure", "cause"),
    [
        ({"minimise": "no-such-linter | grep -c error"}, "in its pipe that exited with 127"),
        ({"minimise": "echo 5 >&2; echo done"}, "printed no number on stdout"),
        ({"maximise": "echo METRIC rate=7 >&2; echo 1", "target": 7}, "7, meets the target"),
    ],
)
def test_a_measure_that_cannot_show_a_gain_stops_the_goal_before_any_request(goal, measure, cause):
    outcome = goal.run(GoalSpec("Mend", **measure), measure_repeats=1)
    assert (outcome.status, goal.model.requests) == ("paused", [])
    assert cause in outcome.reason


def test_passing_tests_are_the_default_measure_and_the_history_survives_compaction(goal):
    report = 'n=$(grep -c bug app.txt); echo "=== $n failed, $((9 - n)) passed in 0.1s ==="; exit 1'
    long_output = Call("bash", command="seq 20000")
    goal.run(
        GoalSpec("Mend", checks=[report]),
        attempt(4, "first idea"),
        attempt(6),
        Call("restore_best"),
        *[Say("Thinking. " * 1200, long_output)] * 3,
        *["A summary."] * 2,
        Call("update_goal", status="paused", reason="Enough."),
        window=16_000,
    )
    assert goal.results == [("baseline", 0), ("best", 5), ("worse", 3), ("no_gain", 5)]
    assert goal.app == "bug\n" * 4 + "first idea"
    assert any(
        each.method == "summarised" for each in goal.heard if isinstance(each, events.Compacted)
    )
    briefs = set(goal.told()) - set(goal.told(ToolMessage))
    assert any("1 (4 bugs first idea): 5 against 0, the new best" in text for text in briefs)
