"""Goals, tasks and the set-up, laid out for a person."""

from collections.abc import Iterable, Sequence
from itertools import groupby

from ...actors import GoalStatus, Health, Task, TaskList, render_spec
from ...actors.text import format_duration, format_tokens
from ..console.text import Page, Span, counted, one_line, shortened
from . import trend, wording

_MOST_QUESTIONS = 5
_TASK_MARKS = {"pending": ("○ ", ""), "complete": ("✓ ", "green"), "skipped": ("~ ", "dim")}
_HEALTH_MARKS = {"ok": ("✓", "green"), "warning": ("!", "yellow"), "problem": ("✗", "red")}


def unverified(goal: GoalStatus) -> bool:
    """Its file says that it is complete, and no verdict does."""
    return goal.status == "complete" and bool(goal.reason)


def state_of(goal: GoalStatus) -> tuple[str, str]:
    """A word or two, and their style."""
    if goal.runner == "died":
        return "runner died", "red"
    if unverified(goal):
        return "unverified", "red"
    if goal.status == "active":
        return goal.phase or "not running", wording.STATUS_STYLES["active"]
    return goal.status.replace("_", " "), wording.STATUS_STYLES[goal.status]


def goal_table(goals: Sequence[GoalStatus], focused: str | None = None) -> Page:
    """`focused` is the id of a goal to point out."""
    branched = any(goal.branch for goal in goals)
    titles = ("ID", "STATUS", "TASKS", "TOKENS", *["BRANCH"] * branched, "OBJECTIVE")
    rows: list[Sequence[Span]] = [[(title, "dim") for title in titles]]
    rows += (
        (
            (f"{goal.id} *", "bold") if goal.id == focused else goal.id,
            state_of(goal),
            f"{goal.tasks_complete}/{goal.tasks_total}" if goal.tasks_total else "-",
            format_tokens(goal.tokens_used),
            *[goal.branch or "-"] * branched,
            shortened(goal.objective, 160),
        )
        for goal in goals
    )
    return Page().columns(rows, right=(2, 3))


def next_for(goal: GoalStatus, *, sign_off: bool = False, in_shell: bool = False) -> str | None:
    if goal.runner == "running":
        return None if in_shell else f"pigoal watch {goal.id}"
    if goal.status == "complete" and (goal.branch or goal.in_repository) and not unverified(goal):
        return f"pigoal land {goal.id}"
    if goal.status in ("complete", "cancelled"):
        return f"pigoal diff {goal.id}"
    if sign_off:
        return f"pigoal resume {goal.id} --tests-may-change"
    if in_shell:
        return "/goal-resume"
    return wording.resume_command(goal.id, goal.suggested_action)


def goal_status(goal: GoalStatus, *, verbose: bool = False, in_shell: bool = False) -> Page:
    state, style = state_of(goal)
    if goal.runner == "running":
        state = f"active, running ({state})"
    elif goal.status == "active":
        state = "active, but its runner died" if goal.runner == "died" else "active, not running"
    spent = wording.dotted(
        wording.spending(goal.tokens_used, goal.cost_usd),
        wording.cached(goal.cache_hit_rate) if goal.tokens_used else None,
        format_duration(goal.active_seconds),
        wording.loops(goal.loops),
    )
    wakes = goal.waiting_until
    page = Page().fields(
        [
            ("Goal", (shortened(goal.objective, 300), "bold")),
            ("Id", goal.id + (" (Sisyphus)" if goal.sisyphus else "")),
            ("Status", (state, style)),
            ("Reason", goal.reason),
            ("Wakes", wakes and f"in {wording.countdown(wakes)}, at {wording.local_time(wakes)}"),
            ("Branch", goal.branch),
            ("Worktree", goal.worktree),
            ("Tasks", f"{goal.tasks_complete}/{goal.tasks_total}" if goal.tasks_total else None),
            ("Trend", goal.trend and trend.trend_line(goal.trend)),
            ("Action", goal.last_action and trend.action_line(goal.last_action)),
            ("Diff", goal.diff_size and trend.diff_line(goal.diff_size)),
            ("Spent", spent),
            ("Budget", f"{format_tokens(goal.token_budget)} tokens" if goal.token_budget else None),
            ("Created", wording.local_time(goal.created_at) if verbose else None),
            ("Updated", wording.local_time(goal.updated_at) if verbose else None),
            ("File", goal.path if verbose else None),
            ("Advice", goal.suggested_action),
            ("Next", next_for(goal, in_shell=in_shell)),
        ]
    )
    page.extend(_open_questions(goal.questions, verbose))
    if goal.tasks:
        page.gap().extend(task_tree(goal.tasks, verbose=verbose))
    if verbose:
        page.gap().add(render_spec(goal.spec), lead="  ")
    return page


def _open_questions(questions: Sequence[str], verbose: bool) -> Page:
    if not questions:
        return Page()
    shown = questions if verbose else questions[-_MOST_QUESTIONS:]
    more = None if shown == questions else "--verbose shows them all"
    title = wording.dotted(counted(len(questions), "open question"), more)
    page = Page().gap().add((title, "bold"))
    for question in shown:
        page.add(question if verbose else shortened(question, 300), lead=("? ", "bold yellow"))
    return page


def task_tree(tasks: TaskList, *, verbose: bool = False) -> Page:
    """The verbose form adds each task's contract and evidence."""
    return _tasks(tasks.tasks, verbose)


def _tasks(tasks: Iterable[Task], verbose: bool) -> Page:
    page = Page()
    for task in tasks:
        title = (one_line(task.title), "" if task.status == "pending" else "dim")
        page.add((f"{one_line(task.id)} ", "dim"), title, lead=_TASK_MARKS[task.status])
        notes = {"proof": task.contract, "evidence": task.evidence} if verbose else {}
        for label, note in (notes | {"skipped": task.skip_reason}).items():
            if note:
                page.add((f"{label}: {note}", "dim"), lead="  ")
        page.extend(_tasks(task.subtasks, verbose), "  ")
    return page


def health_lines(findings: Sequence[Health]) -> Page:
    page = Page()
    width = max((len(health.subject) for health in findings), default=0)
    for model, lines in groupby(findings, lambda health: health.model):
        if model:
            page.gap().add((model, "bold"))
        for health in lines:
            mark, style = _HEALTH_MARKS[health.level]
            cost = wording.spending(health.tokens_used, health.cost_usd)
            text = wording.dotted(health.text, cost if health.tokens_used else None)
            page.add(text, lead=(f"{mark} {health.subject:<{width}}  ", style))
    return page
