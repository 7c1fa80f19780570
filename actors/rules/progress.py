"""A goal's timeline and trend, from what was recorded."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import pairwise

from msgspec.structs import replace

from ...storage.measures import best_of, paired_baseline
from ...storage.progress import Period, SpendSample, Timeline, TimelineMark, Trend, passing_tests
from ...storage.spec.measure import target_value
from ...storage.state.goal_record import GoalRecord

TREND_LENGTH = 16
BEHIND_A_MEASURE = "it waits for another goal's command, since a measure that varies runs alone"
_LONGEST_SILENCE = 60.0
_DIED = "its runner died"
_SLEPT = "the machine slept, or its clock was set"


def trend_of(record: GoalRecord) -> Trend | None:
    """Without a measure or an experiment, the claims and the stop show how the tests went."""
    measure, experiments = record.terms.spec.measure, record.experiments
    if measure or experiments[1:]:
        if not experiments:
            return None
        bests = (best_of(experiments[: place + 1]) for place in _spread(len(experiments)))
        values = tuple(each.value for each in bests if each and each.value is not None)
        first, last = paired_baseline(experiments), experiments[-1].value
        target = target_value(measure, first) if measure and first is not None else None
        best, count = best_of(experiments), len(experiments) - 1
        is_unconfirmed = best is not None and best.result == "unconfirmed"
        trend = Trend(measure is not None, count, first, values, last, target, is_unconfirmed)
        return trend if measure or values else None
    baseline = passing_tests(record.baseline.checks) if record.baseline else None
    counts = [baseline, *(passing_tests(each.examination.checks) for each in record.verdicts)]
    counts += [passing_tests(record.at_stop.checks)] if record.at_stop else []
    known = [count for count in counts if count is not None]
    values = tuple(known[place] for place in _spread(len(known)))
    return Trend(False, 0, baseline, values) if values else None


def _spread(count: int) -> Sequence[int]:
    """Evenly spaced places among so many, with the first and the last."""
    if count <= TREND_LENGTH:
        return range(count)
    return [place * (count - 1) // (TREND_LENGTH - 1) for place in range(TREND_LENGTH)]


def is_mark_due(last: TimelineMark, active_seconds: float) -> bool:
    """While nothing changes, marks come often enough to draw the spend of a run of any length."""
    return active_seconds - last.active_seconds >= min(1 + active_seconds / 100, _LONGEST_SILENCE)


def timeline_of(marks: Sequence[TimelineMark], running_at: datetime | None) -> Timeline:
    """`running_at` is the present time, if the goal is running."""
    if not marks:
        return Timeline()
    if running_at:
        ran = (running_at - marks[-1].time).total_seconds()
        seconds = marks[-1].active_seconds + min(ran, _LONGEST_SILENCE)
        now = replace(marks[-1], time=running_at, active_seconds=seconds, begins_run=False)
        marks = [*marks, now]
    marks = list(_never_backwards(marks))
    periods: list[Period] = []
    for period in map(_between, pairwise(marks)):
        last = periods[-1] if periods else None
        if last and (last.kind, last.reason, last.loop) == (period.kind, period.reason, None):
            periods[-1] = replace(period, start=last.start)
        else:
            periods.append(period)
    spend = tuple(SpendSample(mark.time, mark.tokens, mark.cost_usd) for mark in marks)
    return Timeline(tuple(periods), spend, marks[0].active_seconds)


def _never_backwards(marks: Sequence[TimelineMark]) -> Iterator[TimelineMark]:
    latest = marks[0].time
    for mark in marks:
        latest = max(latest, mark.time)
        yield replace(mark, time=latest)


def _between(pair: tuple[TimelineMark, TimelineMark]) -> Period:
    mark, after = pair
    if mark.kind != "stopped" and after.begins_run:
        return Period("stopped", mark.time, after.time, _DIED)
    uncounted = (
        (after.time - mark.time).total_seconds() - after.active_seconds + mark.active_seconds
    )
    if mark.kind != "stopped" and uncounted > _LONGEST_SILENCE:
        return Period("stopped", mark.time, after.time, _SLEPT)
    loop = after.loops if after.loops > mark.loops else None
    return Period(mark.kind, mark.time, after.time, mark.reason, loop)
