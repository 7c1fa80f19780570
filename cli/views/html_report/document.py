"""Fills the templates. `frame.html` is any page's frame, and `goal.html` has a goal's sections."""

import re
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple, cast

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from ....actors import DiffSize, FileDiff, Report, Runtime, Timeline
from ....actors.text import format_duration, format_tokens
from ...console.text import counted, safe
from .. import trend, wording
from ..goals import next_for
from ..report import Code, replacement_note, write_evidence, write_loops_and_spend
from .chart import Chart, chart_of
from .diffs import ShownFile, shown_files
from .experiments import ExperimentRow, experiment_rows
from .sections import SectionFormat
from .timeline import NAMES, TimelineChart, timeline_chart


class Figure(NamedTuple):
    name: str
    value: str
    note: str


class GoalView(NamedTuple):
    """All that the macros of `goal.html` show of one goal."""

    report: Report
    evidence: SectionFormat
    loops_and_spend: SectionFormat
    figures: list[Figure]
    next_command: str | None
    chart: Chart | None
    timeline: TimelineChart | None
    unrecorded_seconds: float
    experiments: list[ExperimentRow]
    replacement_note: str | None
    files: list[ShownFile]


def report_page(view: GoalView) -> str:
    return render("report.html", view=view)


def read_goal(runtime: Runtime, goal_id: str | None) -> GoalView:
    goal_id = runtime.status(goal_id).id
    report = runtime.report(goal_id)
    diffs = runtime.file_diffs(goal_id) if report.changes else []
    return goal_view(report, runtime.timeline(goal_id), diffs)


def goal_view(report: Report, timeline: Timeline, diffs: Sequence[FileDiff]) -> GoalView:
    evidence, loops_and_spend = SectionFormat(), SectionFormat()
    write_evidence(report, evidence)
    write_loops_and_spend(report, loops_and_spend)
    return GoalView(
        report,
        evidence,
        loops_and_spend,
        _figures(report),
        report.goal and next_for(report.goal, sign_off=report.awaits_sign_off),
        chart_of(report),
        timeline_chart(timeline, report.verdicts),
        timeline.unrecorded_seconds,
        experiment_rows(report.experiments),
        replacement_note(report),
        shown_files(diffs),
    )


def render(template: str, **values: object) -> str:
    environment = Environment(
        loader=PackageLoader(__package__ or "", "."),
        autoescape=True,
        finalize=_without_controls,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    helpers: dict[str, object] = {
        "counted": counted,
        "duration": format_duration,
        "kind_of": _kind_of,
        "period_names": NAMES,
        "split_code": _split_code,
    }
    cast("dict[str, object]", environment.globals).update(helpers)
    now = datetime.now().astimezone()
    return environment.get_template(template).render(values, now=now)


def _without_controls(value: object) -> object:
    """Escaping would let a bidi character through, which can make a diff read as other code."""
    return safe(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _kind_of(part: object) -> str:
    return type(part).__name__


def _split_code(text: str) -> list[str | Code]:
    pieces = re.split(r"`([^`\n]+)`", text)
    return [Code(piece) if index % 2 else piece for index, piece in enumerate(pieces)]


def _figures(report: Report) -> list[Figure]:
    goal, total, figures = report.goal, report.spend.total, list[Figure]()
    if known := goal and goal.trend:
        figures.append(Figure(trend.subject(known), trend.course(known), trend.gain(known)))
    loops = wording.loops(len(report.verdicts)) or "no claim yet"
    figures.append(Figure("Time", format_duration(report.spend.seconds), loops))
    tokens = f"{format_tokens(total.tokens)} tokens"
    if total.cost_usd is None:
        figures.append(Figure("Spend", tokens, "price unknown"))
    else:
        figures.append(Figure("Spend", wording.dollars(total.cost_usd), tokens))
    if report.changes is not None:
        size = DiffSize.of(report.changes)
        figures.append(Figure("Diff", trend.lines_changed(size), counted(size.files, "file")))
    return figures
