import pytest

from pigoal.actors import GoalSpec, UsageError
from support.cli import approval, claim
from support.sessions import PATIENCE, PAUSE, Attended, move, plan, propose

STEPS = GoalSpec("Migrate:\n1. Add the column\n2. Backfill it")
FIRST, SECOND = (move(f"step-{n}", evidence="I saw it.") for n in (1, 2))


@pytest.mark.parametrize("settings", [{}, {"disable_tasks": True, "disable_contracts": True}])
def test_steps_go_in_order_with_evidence_and_are_the_criteria(tmp_path, settings):
    refused = {
        "step-1 comes first": SECOND,
        "needs evidence": move("step-1"),
        "cannot be skipped": move("step-1", "skipped", reason="dull"),
        "cannot change": plan("step-2", "step-1"),
        "pending: step-1, step-2": claim(),
    }
    steps = [*refused.values(), FIRST, SECOND, claim()]
    with Attended(tmp_path, *steps, auditor=approval("c1", "c2"), **settings) as work:
        assert work.session.submit(STEPS, sisyphus=True).get(timeout=PATIENCE).audited
        for cause, result in zip(refused, work.results(), strict=False):
            assert cause in result
        assert work.runtime.report().criteria == {"c1": "Add the column", "c2": "Backfill it"}


def test_an_objective_without_steps_is_refused_with_an_example(tmp_path):
    with Attended(tmp_path) as work, pytest.raises(UsageError, match=r"such as: .1\. "):
        work.session.submit(GoalSpec("Migrate"), sisyphus=True)
    assert not (tmp_path / ".pi").exists()


def test_a_draft_needs_steps_and_takes_no_tasks_from_the_agent(tmp_path):
    own = [{"id": "mine", "title": "Mine"}]
    with Attended(tmp_path, propose("Migrate"), propose(STEPS.objective, tasks=own), PAUSE) as work:
        work.session.draft("migrate", sisyphus=True)
        work.next()
        assert "needs numbered steps" in work.results()[0]
        with pytest.raises(UsageError, match="needs numbered steps"):
            work.session.revise(GoalSpec("Migrate"))
        work.session.confirm().get(timeout=PATIENCE)
        assert list(work.progress()) == ["step-1", "step-2"]


def test_a_tweak_keeps_progress_up_to_the_first_changed_step(tmp_path):
    changed = propose("1. Add the column\n2. Index it\n3. Backfill it")
    with Attended(tmp_path, FIRST, SECOND, PAUSE, changed, PAUSE) as work:
        work.session.submit(STEPS, sisyphus=True)
        work.next()
        work.session.tweak("index it first")
        work.next()
        work.session.confirm().get(timeout=PATIENCE)
        assert list(work.progress().values()) == ["complete", "pending", "pending"]
