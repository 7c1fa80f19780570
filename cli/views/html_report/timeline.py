"""The timeline: what the goal did when, under the curve of its spend."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from itertools import accumulate, groupby
from typing import NamedTuple

from ....actors import Period, Timeline, Verdict
from ....actors.text import format_duration, format_tokens
from ...console.text import shortened
from .. import wording
from .axes import AxisTick, polyline, value_axis

NAMES = {
    "baseline": "baseline",
    "working": "work",
    "waiting": "waits",
    "verifying": "checks and audits",
    "stopped": "stopped",
}
_SLOTS = 500  # however many periods there are, no more bars are drawn
_GOLDEN = 0.618034
_WIDEST_STOP = 0.06  # of the time that it ran, so that a weekend's pause does not hide the night
_MOST_NOTES = 10
_NOTABLE_WAIT = 0.02  # of the time that it ran


class Bar(NamedTuple):
    x: float
    width: float
    kind: str
    text: str


class VerdictMark(NamedTuple):
    x: float
    is_good: bool
    text: str


class TimelineNote(NamedTuple):
    time: str
    text: str


class TimelineChart(NamedTuple):
    bars: list[Bar]
    verdicts: list[VerdictMark]
    spend: str  # the curve
    amounts: list[AxisTick]
    times: list[AxisTick]
    totals: dict[str, str]  # by kind
    notes: list[TimelineNote]
    has_shortened_stops: bool


class _TimeAxis:
    def __init__(self, periods: Sequence[Period]) -> None:
        self._periods = periods
        self._starts = [period.start for period in periods]
        self.ran = sum(_seconds(period) for period in periods if period.kind != "stopped")
        widths = [
            min(_seconds(period), self.ran * _WIDEST_STOP)
            if period.kind == "stopped"
            else _seconds(period)
            for period in periods
        ]
        self.is_shortened = widths != list(map(_seconds, periods))
        scale = 100 / (sum(widths) or 1)
        self.edges = [edge * scale for edge in accumulate(widths, initial=0.0)]
        self._has_days = len({self.time(x).astimezone().date() for x in (0, 100)}) > 1
        self._has_seconds = self.ran < 600

    def place(self, time: datetime) -> float:
        index = max(bisect_right(self._starts, time) - 1, 0)
        period, (left, right) = self._periods[index], self.edges[index : index + 2]
        share = (time - period.start).total_seconds() / (_seconds(period) or 1)
        return round(left + (right - left) * min(share, 1), 2)

    def time(self, place: float) -> datetime:
        index = self.index(place)
        period, (left, right) = self._periods[index], self.edges[index : index + 2]
        return period.start + (period.end - period.start) * ((place - left) / (right - left or 1))

    def index(self, place: float) -> int:
        return min(bisect_right(self.edges, place), len(self._periods)) - 1

    def label(self, time: datetime) -> str:
        day, seconds = "%d %b " * self._has_days, ":%S" * self._has_seconds
        return time.astimezone().strftime(f"{day}%H:%M{seconds}")


def timeline_chart(timeline: Timeline, verdicts: Sequence[Verdict]) -> TimelineChart | None:
    periods = timeline.periods
    if not any(_seconds(period) for period in periods if period.kind != "stopped"):
        return None
    axis = _TimeAxis(periods)
    is_priced = bool(timeline.spend[-1].cost_usd)
    spent = [(each.cost_usd or 0) if is_priced else each.tokens for each in timeline.spend]
    amounts = value_axis(0, max(spent), steps=2, whole=not is_priced)
    places = (axis.place(each.time) for each in timeline.spend)
    totals = Counter[str]()
    for period in periods:
        totals[period.kind] += round(_seconds(period) * 1000)
    return TimelineChart(
        _bars(periods, axis),
        _verdict_marks(periods, verdicts, axis),
        polyline(zip(places, map(amounts.place, spent), strict=True)),
        amounts.ticks(wording.dollars if is_priced else lambda n: format_tokens(round(n))),
        [AxisTick(place, axis.label(axis.time(place))) for place in (0, 25, 50, 75, 100)],
        {kind: _duration(totals[kind] / 1000) for kind in NAMES if totals[kind]},
        _notes(periods, axis),
        axis.is_shortened,
    )


def _bars(periods: Sequence[Period], axis: _TimeAxis) -> list[Bar]:
    """Each slot shows the period at one point of it, so short waits take their true share.

    The points are uneven, or waits that come regularly could fall between them all.
    An audit or a stop shows however short it was.
    """
    slots = [axis.index((slot + slot * _GOLDEN % 1) * 100 / _SLOTS) for slot in range(_SLOTS)]
    for index, period in enumerate(periods):
        if period.kind in ("verifying", "stopped"):
            slots[min(int(axis.edges[index] * _SLOTS / 100), _SLOTS - 1)] = index
    bars: list[Bar] = []
    x = 0.0
    for index, run in groupby(slots):
        period, width = periods[index], len(list(run)) * 100 / _SLOTS
        text = wording.dotted(axis.label(period.start), _described(period))
        bars.append(Bar(round(x, 2), width, period.kind, text))
        x += width
    return bars


def _notes(periods: Sequence[Period], axis: _TimeAxis) -> list[TimelineNote]:
    """The longest stops and waits, in words, since a finger cannot hover."""
    notable = [
        period
        for period in periods
        if period.kind == "stopped"
        or (period.kind == "waiting" and _seconds(period) >= axis.ran * _NOTABLE_WAIT)
    ]
    longest = sorted(notable, key=_seconds)[-_MOST_NOTES:]
    return [
        TimelineNote(axis.label(period.start), _described(period))
        for period in sorted(longest, key=lambda period: period.start)
    ]


def _described(period: Period) -> str:
    doing = "taking the baseline" if period.kind == "baseline" else period.kind
    text = f"{doing.capitalize()} for {_duration(_seconds(period))}"
    return f"{text}: {shortened(period.reason, 200)}" if period.reason else text


def _verdict_marks(
    periods: Sequence[Period], verdicts: Sequence[Verdict], axis: _TimeAxis
) -> list[VerdictMark]:
    ends = {period.loop: period.end for period in periods}
    return [
        VerdictMark(
            axis.place(ends[loop]),
            verdict.decision != "disapproved",
            f"Loop {loop} {wording.verdict_summary(verdict)}",
        )
        for loop, verdict in enumerate(verdicts, 1)
        if loop in ends
    ]


def _duration(seconds: float) -> str:
    return format_duration(seconds) if seconds >= 1 else "under 1s"


def _seconds(period: Period) -> float:
    return (period.end - period.start).total_seconds()
