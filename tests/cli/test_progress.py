"""A goal's trend and timeline, in `status`, the live view and the web page."""

import json
import re
from datetime import UTC, datetime, timedelta
from html.parser import HTMLParser
from types import SimpleNamespace
from typing import get_args

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from pigoal.actors import (
    BatchItem,
    BatchStatus,
    Call,
    DiffSize,
    Experiment,
    FileChange,
    FileDiff,
    GoalSpec,
    Runtime,
    ScriptedModel,
    Task,
    TaskList,
    Terms,
    Trend,
    events,
)
from pigoal.actors.rules.progress import is_mark_due, timeline_of, trend_of
from pigoal.cli.main import dispatch
from pigoal.cli.views.goals import goal_status
from pigoal.cli.views.html_report.batch import batch_page
from pigoal.cli.views.html_report.chart import chart_of
from pigoal.cli.views.html_report.document import goal_view, report_page
from pigoal.cli.views.html_report.experiments import RESULTS
from pigoal.cli.views.html_report.timeline import timeline_chart
from pigoal.cli.views.progress import RunProgress
from pigoal.cli.views.transcript import render
from pigoal.cli.views.trend import change, trend_line
from pigoal.storage.evidence import (
    Baseline,
    CheckedTree,
    CheckResult,
    CheckStage,
    CountedTests,
    Examination,
    Verdict,
)
from pigoal.storage.measures import ExperimentResult
from pigoal.storage.progress import TimelineMark
from pigoal.storage.state.goal_record import GoalRecord
from support.cli import approval, claim
from support.clock import FakeClock, use_clock
from support.projects import commit_all, write
from support.reports import sample

START = datetime(2026, 3, 1, 22, tzinfo=UTC)


def tried(*results, note="An idea."):
    return tuple(
        Experiment(
            number=number,
            time=START + timedelta(minutes=number),
            note=note,
            checkpoint=number + 1,
            tree="t",
            result=result,
            value=value,
            reason=note if value is None else "",
        )
        for number, (result, value) in enumerate(results)
    )


def trend_after(*results, measure="./bench", target=""):
    terms = Terms(GoalSpec("Faster", minimise=measure, target=target))
    return trend_of(
        GoalRecord(terms=terms, session_id="s", settings={}, experiments=tried(*results))
    )


def measured(*results, text=None):
    report = sample(text)
    return replace(
        report,
        spec=replace(report.spec, minimise=[text or "./bench"]),
        goal=replace(report.goal, trend=trend_after(*results)),
        experiments=tried(*results, note=text or "An idea."),
    )


def mark(second, kind, *, active=None, loops=0, reason="", begins_run=False):
    time, active = START + timedelta(seconds=second), second if active is None else active
    return TimelineMark(1, time, kind, active, second, second / 1e3, loops, reason, begins_run)


class Parsed(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), ""
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize(
    ("results", "line"),
    [
        ([("baseline", 419)], "419 · at the baseline"),
        ([("baseline", 419), ("worse", 500)], "419 · no gain · 1 experiment · latest 500"),
        (
            [("baseline", 400), ("best", 200), ("worse", 900), ("no_value", None), ("best", 0)],
            "400 → 0 █▅▅▅▁ · -100% · 4 experiments",
        ),
        ([("baseline", 8), ("unconfirmed", 6)], "8 → 6 █▁ · -25% · unconfirmed · 1 experiment"),
        ([("baseline", None), ("best", 3)], "no value → 3 · 1 experiment"),
    ],
)
def test_the_trend_follows_only_what_was_kept(results, line):
    assert trend_line(trend_after(*results)) == line


def test_a_rejected_gain_is_taken_back_in_the_trend_and_the_chart():
    results = [("baseline", 10), ("best", 2), ("rejected", 2), ("best", 8)]
    trend = trend_after(*results, target="2x")
    assert (trend.values, trend.target) == ((10, 2, 10, 8), 5)
    report = measured(*results)
    chart = chart_of(replace(report, goal=replace(report.goal, trend=trend)))
    assert chart.line == "2.0,0.0 34.0,0.0 34.0,100.0 66.0,100.0 66.0,0.0 98.0,0.0 98.0,25.0"
    assert chart.target == (62.5, "target 5")


def test_without_experiments_the_claims_and_the_stop_show_the_passing_tests():
    def checks(passed):
        tests = None if passed is None else CountedTests(passed, 1, 0)
        return (CheckResult("make", "failed", 1, "", 1, tests=tests),)

    known = {
        "baseline": Baseline("t0", checks(None), ()),
        "verdicts": (Verdict("disapproved", "", Examination("t1", checks(3))),),
    }
    stop, terms = CheckedTree("t2", checks(9)), Terms(GoalSpec("Port it"))
    record = GoalRecord(terms=terms, session_id="s", settings={}, at_stop=stop, **known)
    assert trend_line(trend_of(record)) == "no value → 9 passing tests ▁█"
    chart = chart_of(replace(sample(), checks_at_stop=stop.checks, **known))
    assert [tick.label for tick in chart.labels] == ["start", "claim 1", "stop"]
    assert {point.kind: point.y for point in chart.points} == {
        "baseline": None,
        "claim": 87.5,
        "stop": 12.5,
    }


def test_every_result_and_every_stage_of_a_check_has_its_words():
    assert set(RESULTS) == set(get_args(ExperimentResult))
    for stage in get_args(CheckStage):
        finished = events.CheckFinished(stage, CheckResult("make", "passed", 0, "", 1))
        assert ": make passed" in render(finished).plain


def test_a_long_trend_keeps_its_ends_and_one_without_counts_is_none():
    values = trend_after(("baseline", 500), *(("best", n) for n in range(499, 0, -1))).values
    assert (len(values), values[0], values[-1]) == (16, 500, 1)
    assert trend_after(("baseline", None), ("no_value", None), measure="") is None


@pytest.mark.parametrize(
    ("old", "new", "text"),
    [(419, 1, "-99.76%"), (1000, 999, "-0.10%"), (-2, -1, "+50%"), (0, 5, None), (3, 3, None)],
)
def test_a_change_is_not_rounded_to_all_or_nothing(old, new, text):
    assert change(old, new) == text


def test_time_in_which_nothing_ran_is_not_shown_as_work():
    marks = [
        mark(0, "working", begins_run=True),
        mark(50, "working"),
        mark(100, "working"),
        mark(4000, "working", active=100, begins_run=True),
        mark(4010, "verifying", active=110),
        mark(4020, "working", active=120, loops=1),
        mark(9000, "working", active=125, loops=1),
        mark(8000, "stopped", active=130, loops=1),  # the clock was set back
    ]
    found = [
        (each.kind, (each.end - each.start).seconds, each.reason, each.loop)
        for each in timeline_of(marks, None).periods
    ]
    assert found == [
        ("working", 100, "", None),
        ("stopped", 3900, "its runner died", None),
        ("working", 10, "", None),
        ("verifying", 10, "", 1),
        ("stopped", 4980, "the machine slept, or its clock was set", None),
        ("working", 0, "", None),
    ]


def test_a_night_of_steady_work_writes_under_a_thousand_marks():
    marks = [mark(0, "working")]
    for second in range(12 * 3600):
        if is_mark_due(marks[-1], second):
            marks.append(mark(second, "working"))
    assert 12 * 60 < len(marks) < 1000


def test_the_live_view_keeps_the_last_action_and_the_progress():
    live = RunProgress()
    for event in (
        events.ToolStarted("executor", "bash", "make\ntest"),
        events.ToolFinished("executor", "bash", "make\ntest", "", False),
        events.ProgressChanged(Trend(True, 1, 8, (8, 4)), DiffSize(2, 1200, 3), ("Which?",)),
    ):
        live.take(event)
    _, doing, achieved, _ = live.__rich__().plain.splitlines()
    assert doing.endswith("working  after bash make test")
    assert achieved == "  1 open question · 8 → 4 █▁ · -50% · 1 experiment · 2 files, +1,200 -3"


def test_status_lists_the_latest_questions_and_verbose_lists_all():
    goal = replace(sample().goal, questions=tuple(f"Question {n}?" for n in range(7)))
    assert re.findall(r"\? Question (\d)", goal_status(goal).plain) == list("23456")
    assert "7 open questions · --verbose shows them all" in goal_status(goal).plain
    assert len(re.findall(r"\? Question", goal_status(goal, verbose=True).plain)) == 7


def page_with(text):
    report = measured(("baseline", 9), ("best", 4), ("no_value", None), text=text)
    tasks = TaskList((Task("t1", text, evidence=text),), False, START)
    report = replace(report, goal=replace(report.goal, tasks=tasks, tasks_total=1))
    marks = [mark(0, "working"), mark(9, "waiting", reason=text), mark(20, "stopped")]
    diffs = [FileDiff(FileChange(text, 1, 0), "added", 1, f"diff\n@@\n+{text}\n", True)]
    return report_page(goal_view(report, timeline_of(marks, None), diffs))


def test_text_from_anyone_stays_text_in_the_page():
    text = "</title></pre><img src=x onerror='a'>\"&lt;{{ 7*7 }}"
    harmless, page = Parsed(page_with("x" * len(text))), Parsed(page_with(text))
    assert (page.tags, page.attributes) == (harmless.tags, harmless.attributes)
    assert page.text.count(text) == harmless.text.count("x" * len(text)) > 20
    assert not {"script", "link", "img"} & set(page.tags)
    assert not {"src", "href"} & page.attributes
    spelled = page_with("a\u202eb\udcff\x00").encode().decode()
    assert r"a\u202eb\udcff\x00" in spelled
    assert not {"\u202e", "\x00"} & set(spelled)


@pytest.mark.parametrize("later", [[], [("best", 4), ("worse", 7)]])
def test_the_page_names_the_checkpoint_that_the_best_tree_replaced(later):
    report = measured(("baseline", 9), *later)

    def page(replaced):
        verdicts = (replace(report.verdicts[-1], replaced=replaced),)
        return report_page(goal_view(replace(report, verdicts=verdicts), timeline_of([], None), []))

    assert "Checkpoint 7 keeps what was there" in page(7)
    assert "keeps what was there" not in page(None)


def test_the_page_of_a_batch_holds_all_of_each_goals_own():
    report, timeline = sample(), timeline_of([], None)
    runtime = SimpleNamespace(
        status=lambda _: report.goal,
        report=lambda _: report,
        timeline=lambda _: timeline,
        file_diffs=lambda _: [],
    )
    batch = BatchStatus(
        id="batch-1",
        runner="none",
        into=None,
        items=(BatchItem("a.md", "paused", (), "g1", goal=report.goal),),
        tokens_used=0,
        cost_usd=None,
        total_cost_budget=None,
        started_at=START,
        ended_at=START,
    )
    own = re.search("<main>(.*)</main>", report_page(goal_view(report, timeline, [])), re.DOTALL)[1]
    assert "Which calendar?" in own
    assert own in batch_page(runtime, batch)


VALUES = st.none() | st.floats(allow_nan=False, allow_infinity=False)


@settings(max_examples=150)
@given(st.lists(st.tuples(st.sampled_from(["best", "worse"]), VALUES), max_size=5), VALUES)
def test_any_values_lie_within_the_chart(results, baseline):
    report = measured(("baseline", baseline), *results)
    trend_line(report.goal.trend)
    if chart := chart_of(report):
        assert all(point.y is None or 0 <= point.y <= 100 for point in chart.points)
        assert 2 <= len(chart.values) <= 8


def test_an_attempt_that_went_far_wrong_does_not_flatten_the_gains():
    chart = chart_of(measured(("baseline", 10), ("worse", 5000), ("best", 6)))
    assert [tick.label for tick in chart.values] == ["6", "7", "8", "9", "10"]
    assert [point.kind for point in chart.points if point.is_off_scale] == ["no_gain"]


def test_short_regular_waits_take_their_share_of_the_timeline():
    marks = [mark(n * 4, "working" if n % 20 else "waiting") for n in range(10_001)]
    bars = timeline_chart(timeline_of(marks, None), ()).bars
    assert 4 <= sum(bar.width for bar in bars if bar.kind == "waiting") <= 6  # of 100


def test_the_page_stays_small_after_a_long_night():
    results = [
        ("baseline", 1e4),
        *(("best" if n % 9 else "worse", 1e4 - n) for n in range(1, 3000)),
    ]
    marks = [mark(n * 4, "waiting" if n % 2 else "working") for n in range(10_000)]
    patch = "diff\n@@\n" + "+a\n" * 300
    diffs = [FileDiff(FileChange(f"f{n}", 300, 0), "added", 1, patch, True) for n in range(400)]
    report = replace(measured(*results), changes=tuple(each.change for each in diffs))
    page = report_page(goal_view(report, timeline_of(marks, None), diffs))
    assert page.count("<rect") <= 500
    assert page.count("<circle") < 300
    assert page.count('class="added"') < 14_000
    assert page.count("<li") - page.count("<line") == 3000
    assert "200 more files changed" in page


TESTS = """\
import unittest, sums

class Sums(unittest.TestCase):
    def test_one(self): assert sums.ONE == 1
    def test_two(self): assert sums.TWO == 2
    def test_six(self): assert sums.SIX == 6
"""


def test_a_whole_goal_shows_its_night(tmp_path, best_level, monkeypatch, capsys):
    work = commit_all(write(tmp_path / "work", {"test_sums.py": TESTS, "sums.py": "ONE = 1\n"}))
    monkeypatch.chdir(work)
    clock, heard = FakeClock(), []

    def start(*steps):
        models = {"model": ScriptedModel(*steps), "auditor_model": ScriptedModel(*approval())}
        runtime = Runtime.start(work, sandbox=best_level, clean_checkout=False, **models)
        use_clock(runtime, clock)
        runtime.subscribe(heard.append)
        return runtime

    def printed(*arguments):
        assert dispatch(list(arguments)) == 0
        return capsys.readouterr().out

    with start(
        Call("write", path="sums.py", content="ONE = 1\nTWO = 2\n"),
        Call("ask_user", question="Is <six> needed?"),
        claim(),
        *(Call("ls", limit=number) for number in range(1, 25)),
        Call("update_goal", status="blocked", reason="Six is hard."),
    ) as runtime:
        spec = GoalSpec("Add the sums.", checks=["python3 -B -m unittest"])
        assert runtime.submit(spec).get(timeout=60).status == "blocked"
        watched = [each for each in runtime.watch() if isinstance(each, events.ProgressChanged)]
    status = printed("status")
    assert "Trend   1 → 2 passing tests ▁█ · 1 experiment\nAction  update_goal" in status
    assert re.search(r"Diff +1 file, \+1 -0\n(.|\n)*1 open question\n\? Is <six> needed\?", status)
    assert watched == [each for each in heard if isinstance(each, events.ProgressChanged)][-1:]

    clock.skipped += 3600
    with start(
        Call("write", path="sums.py", content="ONE, TWO, SIX = 1, 2, 6\n"), claim()
    ) as again:
        assert again.resume().get(timeout=60).status == "complete"
        periods = again.timeline().periods
    assert [(each.kind, each.loop) for each in periods if each.kind != "working"][:4] == [
        ("baseline", None),
        ("verifying", 1),
        ("stopped", None),
        ("verifying", 2),
    ]
    size = json.loads(printed("status", "--json"))["diff_size"]
    assert size == {"files": 1, "added": 1, "removed": 1}
    text = Parsed(printed("report", "--html").partition("<body>")[2]).text
    in_order = [
        "Complete",
        "1 → 3",
        "Is <six> needed?",
        "Evidence",
        "2: 3 · new best",
        "Six is hard.",
    ]
    assert re.search(".*".join(map(re.escape, [*in_order, "+ONE, TWO, SIX"])), text, re.DOTALL)
