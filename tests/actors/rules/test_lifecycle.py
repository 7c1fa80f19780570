from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from pigoal.actors.rules.lifecycle import MOVES, IllegalMoveError, move
from pigoal.storage.records import Active, Closed, Goal, GoalSpec, Party, Status, Stopped, Terms

THEN = datetime(2030, 1, 1, tzinfo=UTC)
NOW = THEN + timedelta(hours=1)
GOAL = Goal("g", Terms(GoalSpec("Work")), Active(), THEN, THEN, revision=7, tokens_used=9)
STATES = [
    *map(Active, ("working", "waiting", "verifying")),
    *(Stopped(status, "runtime", "why") for status in ("paused", "blocked", "budget_limited")),
    *map(Closed, ("complete", "cancelled")),
]
ATTEMPTS = st.lists(
    st.tuples(st.sampled_from(STATES), st.sampled_from(get_args(Party))), max_size=30
)


def moves_made(attempts):
    goal = GOAL
    for to, by in attempts:
        with suppress(IllegalMoveError):
            before, goal = goal, move(goal, to, by, NOW)
            yield before, by, goal


@given(ATTEMPTS)
def test_each_status_is_reached_only_by_its_owner(attempts):
    for before, by, after in moves_made(attempts):
        assert not isinstance(before.state, Closed)
        if after.state.status in ("complete", "budget_limited"):
            assert (before.state.status, by) == ("active", "runtime")
        if after.state.status == "cancelled" or isinstance(before.state, Stopped):
            assert by == "user"
        if by == "agent":
            assert after.state.status in ("paused", "blocked")


@given(ATTEMPTS)
def test_a_move_changes_nothing_but_the_state(attempts):
    for _, _, after in moves_made(attempts):
        assert after.updated_at == NOW
        assert replace(after, state=GOAL.state, updated_at=THEN, auto_continue=True) == GOAL
        if after.state.status in ("active", "paused"):  # pi goes on by this flag
            assert after.auto_continue is (after.state.status == "active")


@given(ATTEMPTS)
def test_the_user_can_always_resume_or_clear_an_open_goal(attempts):
    for _, _, goal in moves_made(attempts):
        if not isinstance(goal.state, Closed):
            for state in (Active(), Closed("cancelled")):
                assert move(goal, state, "user", NOW).state == state


def test_every_status_can_be_reached_from_active():
    assert {to for start, to in MOVES if start == "active"} == set(get_args(Status))


def test_a_refused_move_names_the_goal_and_both_statuses():
    paused = replace(GOAL, state=Stopped("paused", "user"))
    with pytest.raises(IllegalMoveError, match="goal g is paused, so it cannot become complete"):
        move(paused, Closed("complete"), "runtime", NOW)
