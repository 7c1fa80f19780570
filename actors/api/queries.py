"""Reading about goals. It needs no actor, and creates nothing."""

import time
from collections import deque
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ...storage.disk.jsonl import lines_backward, lines_forward
from ...storage.errors import UsageError, quoted
from ...storage.evidence import HiddenChecks
from ...storage.goals.files import Damaged, GoalFiles, GoalGoneError
from ...storage.goals.locks import is_running
from ...storage.goals.spares import SpareGoals
from ...storage.measures import summary_of
from ...storage.progress import Action, Timeline
from ...storage.records import FILE_DELETED, MARKED_COMPLETE, Active, Closed, Goal, Stopped
from ...storage.state.goal_record import GoalRecord
from ...storage.text import listed
from ..events import CheckStarted, Event, ToolStarted
from ..records import GoalStatus, Runner
from ..rules.approval import total_spend
from ..rules.progress import BEHIND_A_MEASURE, timeline_of, trend_of
from ..rules.tasks import every_task
from ..services.services import Services

_POLL = 0.1
_REPLAYED = 60
_CANCELLED = Closed("cancelled")


class _JournalledTime(msgspec.Struct):
    time: datetime | None = None


class Queries:
    def __init__(self, services: Services) -> None:
        self.files = GoalFiles(services.workspace, services.goals_dir)
        self._spares = SpareGoals(self.files, services.state.goals)
        self._services = services

    def every_goal(self) -> tuple[list[Goal], list[Damaged]]:
        """With the archived ones, and those whose files were deleted. Oldest first."""
        goals, damaged = self.files.scan(archived=True)
        goals += self._deleted({goal.id for goal in goals}).values()
        return sorted(goals, key=lambda goal: (goal.created_at, goal.id)), damaged

    def to_take_up(self, goal_id: str) -> Goal | None:
        """A goal that was open when its file was deleted, as it was then, unless it is pruned."""
        spare = self._spares.read(goal_id)
        if spare is None or isinstance(spare.document.goal.state, Closed):
            return None
        folder = self._services.state.goal(goal_id)
        record = folder.read_record()
        is_pruned = record and record.baseline and not folder.checkpoints.exists()
        return None if is_pruned or self.files.read(goal_id) else spare.document.goal

    def _deleted(self, present: Collection[str]) -> dict[str, Goal]:
        """One that was open counts as cancelled."""
        goals = (spare.document.goal for spare in self._spares.of_deleted(present).values())
        return {
            goal.id: goal if isinstance(goal.state, Closed) else replace(goal, state=_CANCELLED)
            for goal in goals
        }

    def find(self, prefix: str) -> Goal:
        """By its id, or a prefix that only it has."""
        if not prefix.strip():
            raise UsageError("the goal's id is empty: `pigoal list` shows the ids")
        everything = self.files.ids(archived=True)
        deleted = self._deleted(everything)
        everything += deleted
        matches = [i for i in everything if i == prefix] or [
            i for i in everything if i.startswith(prefix)
        ]
        if len(matches) > 1:
            raise UsageError(f"{quoted(prefix)} fits {listed(matches, 4)}: give more of the id")
        goal = deleted.get(matches[0]) or self.files.read(matches[0]) if matches else None
        if goal is None and prefix.startswith("batch-"):
            raise UsageError(
                f"there is no goal {quoted(prefix)}: `status`, `watch`, `pause` and `report` take "
                "the id of a batch, and its own command goes on with it"
            )
        if goal is None:
            raise UsageError(f"there is no goal {quoted(prefix)}: `pigoal list --all` shows them")
        return goal

    def latest(self, prefix: str | None) -> Goal:
        """For commands that only read: a running goal, or else the one that changed last."""
        if prefix is not None:
            return self.find(prefix)
        goals, damaged = self.every_goal()
        if damaged and all(isinstance(goal.state, Closed) for goal in goals):
            raise UsageError(f"{damaged[0].path} cannot be read: {damaged[0].cause}")
        if not goals:
            raise UsageError("this workspace has no goal: start one with `pigoal run`")
        return max(goals, key=lambda goal: (self.running(goal), goal.updated_at))

    def only(self, prefix: str | None, verb: str, rank: Callable[[Goal], int]) -> Goal:
        """For commands that act: the id may be left out where one open goal ranks highest."""
        if prefix is not None:
            goal = self.find(prefix)
            if isinstance(goal.state, Closed):
                raise UsageError(
                    f"goal {goal.id} is {goal.state.status}, so there is nothing to {verb}: "
                    "`pigoal list` shows the open goals"
                )
            return goal
        goals, damaged = self.files.scan()
        ranks = [rank(goal) for goal in goals]
        fitting = [goal for goal, each in zip(goals, ranks, strict=True) if each == max(ranks)]
        if len(fitting) > 1:
            ids = listed((goal.id for goal in fitting), 4)
            raise UsageError(f"{ids} are open: name the one to {verb}")
        if damaged and not any(map(self.running, fitting)):
            other = f" (or name the goal to {verb})" if fitting else ""
            raise UsageError(f"{damaged[0].path} cannot be read: {damaged[0].cause}{other}")
        if not fitting:
            if deleted := list(filter(self.to_take_up, self._deleted(()))):
                raise UsageError(f"there is no open goal to {verb}: {_take_up(deleted[-1])}")
            raise UsageError(f"there is no open goal to {verb}: start one with `pigoal run`")
        return fitting[0]

    def running(self, goal: Goal) -> bool:
        return isinstance(goal.state, Active) and is_running(self._services.goals_dir, goal.id)

    def record(self, goal: Goal) -> GoalRecord | None:
        return self._services.state.goal(goal.id).read_record()

    def hidden_checks(self) -> list[HiddenChecks]:
        """Those of every goal that may go on."""
        found: list[HiddenChecks] = []
        state = self._services.state
        for goal_id in filter(self._may_go_on, state.goals_with_hidden_checks()):
            with suppress(UsageError):  # resuming a goal names the damage to its record
                record = state.goal(goal_id).read_record()
                found += [record.hidden] if record and record.hidden else []
        return found

    def check_output_for(self, goal: Goal) -> None:
        """What the user is shown of hidden checks must not be saved where the agent works."""
        if goal.id in self._services.state.goals_with_hidden_checks() and self._may_go_on(goal.id):
            from .hiding import output_files

            output_files(self._services.workspace)

    def _may_go_on(self, goal_id: str) -> bool:
        """A damaged file can be mended, and a deleted one written again."""
        try:
            goal = self.files.read(goal_id) or self.to_take_up(goal_id)
        except UsageError:
            return True
        return goal is not None and not isinstance(goal.state, Closed)

    def status(self, goal: Goal) -> GoalStatus:
        state, running = goal.state, self.running(goal)
        try:
            record = self.record(goal)
        except UsageError:  # resuming names it; a listing has no need to
            record = None
        folder = self._services.state.goal(goal.id)
        journal = folder.read_spend(charge_in_flight=not running)
        spend = total_spend(goal, journal)
        died = isinstance(state, Active) and record is not None and record.runner_pid is not None
        runner: Runner = "running" if running else "died" if died else "none"
        backoff = record.backoff if record and not isinstance(state, Closed) else None
        backoff = backoff if backoff and backoff.until > datetime.now(UTC) else None
        stopped = state if isinstance(state, Stopped) else None
        reason = stopped.reason if stopped else backoff.reason if backoff else ""
        if state == Closed("complete") and record and not record.completed:
            reason = MARKED_COMPLETE
        phase = state.phase if running and isinstance(state, Active) else None
        if phase and folder.waits_to_run_a_command:
            phase, reason = "waiting", BEHIND_A_MEASURE
        action = stopped.suggested_action if stopped else ""
        try:
            path = self.files.path(goal.id)
        except GoalGoneError:
            if (spare := self._spares.read(goal.id)) is None:
                raise
            path = spare.path
            if not isinstance(spare.document.goal.state, Closed):
                reason = FILE_DELETED
                action = _take_up(goal.id) if self.to_take_up(goal.id) else ""
        tasks, worktree = every_task(goal.tasks), record and record.worktree
        return GoalStatus(
            id=goal.id,
            status=state.status,
            objective=goal.terms.spec.objective,
            sisyphus=goal.terms.sisyphus,
            phase=phase,
            runner=runner,
            reason=reason,
            suggested_action=action,
            waiting_until=backoff.until if backoff else None,
            loops=len(record.verdicts) if record else 0,
            tokens_used=spend.total.tokens,
            token_budget=goal.terms.token_budget,
            cost_usd=spend.total.cost_usd,
            active_seconds=int(spend.seconds),
            cache_hit_rate=spend.total.cache_hit_rate,
            tasks_total=len(tasks),
            tasks_complete=sum(task.status == "complete" for task in tasks),
            tasks=goal.tasks,
            spec=goal.terms.spec,
            path=str(path),
            branch=goal.branch,
            worktree=str(worktree.workspace) if worktree and not worktree.saved_tree else None,
            created_at=goal.created_at,
            updated_at=goal.updated_at,
            measure=summary_of(record.experiments) if record else None,
            trend=record and trend_of(record),
            last_action=_last_action(folder.events),
            diff_size=folder.read_diff_size(),
            questions=record.questions if record else (),
            session_id=record.session_id if record else None,
            in_repository=self._services.is_in_repository,
        )

    def timeline(self, goal: Goal) -> Timeline:
        marks = self._services.state.goal(goal.id).read_marks()
        return timeline_of(marks, self._services.clock.now() if self.running(goal) else None)

    def watch(self, goal: Goal) -> Iterator[Event]:
        """The latest run's start and recent events, then each new one until its runner ends."""
        path = self._services.state.goal(goal.id).events
        offset, replay = _recent(path)
        yield from _decoded(replay)
        while True:
            alive = is_running(self._services.goals_dir, goal.id)
            for end, line in lines_forward(path, offset):
                offset = end
                yield from _decoded([line])
            if not alive:
                return
            time.sleep(_POLL)


def _last_action(path: Path) -> Action | None:
    for line in lines_backward(path, containing=b'_started"'):
        for event in _decoded([line]):
            if isinstance(event, ToolStarted | CheckStarted):
                began = msgspec.json.decode(line, type=_JournalledTime).time
                if isinstance(event, CheckStarted):
                    return Action("check", event.command, began)
                return Action(event.tool, event.subject, began)
    return None


def _recent(path: Path) -> tuple[int, list[bytes]]:
    """Where the journal's whole lines end, and the last of them that belong to the latest run.

    That run's start and its latest progress are among them, however long ago they were.
    """
    start: list[bytes] = []
    progress: list[bytes] = []
    recent: deque[bytes] = deque(maxlen=_REPLAYED)
    offset = 0
    for end, line in lines_forward(path):
        offset = end
        if line.startswith(b'{"type":"run_started"'):
            start, progress = [line], []
            recent.clear()
        else:
            recent.append(line)
            progress = [line] if line.startswith(b'{"type":"progress_changed"') else progress
    return offset, [*start, *(line for line in progress if line not in recent), *recent]


def _decoded(lines: list[bytes]) -> Iterator[Event]:
    for line in lines:
        with suppress(msgspec.DecodeError):  # torn by a crash, or from a newer pigoal
            yield msgspec.json.decode(line, type=Event)


def _take_up(goal_id: str) -> str:
    return f"`pigoal resume {goal_id}` writes its deleted file again, and goes on"
