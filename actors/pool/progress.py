"""Keeps a run's timeline, and tells subscribers how far the goal has come."""

from collections.abc import Callable
from contextlib import suppress

from ...storage.disk.versioned import VERSION
from ...storage.progress import PeriodKind, TimelineMark
from ...storage.records import Phase
from ...storage.spend import Spend
from ...storage.state.folders import GoalFolder
from ...storage.text import valid_unicode
from ..events import Event, PhaseChanged, ProgressChanged
from ..rules.progress import BEHIND_A_MEASURE, is_mark_due, trend_of
from ..rules.run_state import Ended, RunState, TakingBaseline
from ..services.clock import Clock

_LONGEST_REASON = 300


class ProgressRecorder:
    def __init__(self, folder: GoalFolder, clock: Clock, emit: Callable[[Event], None]) -> None:
        self._folder = folder
        self._clock = clock
        self._emit = emit
        self._doing: tuple[Phase, str] = ("working", "")
        self._mark: TimelineMark | None = None
        self._announced = ProgressChanged(None, None, ())
        self._is_behind_a_measure = False  # as subscribers last heard

    def enter(self, phase: Phase, reason: str) -> None:
        if phase != self._doing[0] or reason:
            self._is_behind_a_measure = False
        self._doing = (phase, reason)

    def update(self, state: RunState, spend: Spend) -> None:
        """Call it whenever something may have changed. It is not allowed to stop a run."""
        self._write_mark(state, spend)
        self._announce(state)
        if not state.ending:
            with suppress(OSError):
                self._announce_wait()

    def _write_mark(self, state: RunState, spend: Spend) -> None:
        kind: PeriodKind
        kind, reason = self._doing
        if isinstance(state.stage, Ended):
            kind, reason = "stopped", state.ending.reason if state.ending else ""
        elif isinstance(state.stage, TakingBaseline) or state.record.baseline is None:
            kind, reason = "baseline", ""
        reason, loops = valid_unicode(reason[:_LONGEST_REASON]), len(state.record.verdicts)
        last, total = self._mark, spend.total
        is_same = last and (last.kind, last.reason, last.loops) == (kind, reason, loops)
        if last and is_same and not is_mark_due(last, spend.seconds):
            return
        self._mark = TimelineMark(
            VERSION,
            self._clock.now(),
            kind,
            round(spend.seconds, 3),
            total.tokens,
            total.cost_usd,
            loops,
            reason,
            begins_run=last is None,
        )
        with suppress(OSError):
            self._folder.write_mark(self._mark)

    def _announce(self, state: RunState) -> None:
        record, size = state.record, self._folder.read_diff_size()
        progress = ProgressChanged(trend_of(record), size, record.questions)
        if progress != self._announced:
            self._announced = progress
            self._emit(progress)

    def _announce_wait(self) -> None:
        """It is no phase of the run's own, so the goal's file and the timeline do not show it."""
        phase, waits = self._doing[0], self._folder.waits_to_run_a_command
        if phase != "waiting" and waits != self._is_behind_a_measure:
            self._is_behind_a_measure = waits
            self._emit(PhaseChanged("waiting", BEHIND_A_MEASURE) if waits else PhaseChanged(phase))
