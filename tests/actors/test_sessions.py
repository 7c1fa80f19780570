import pytest

from pigoal.actors import Call, GoalSpec, UsageError
from support.cli import claim
from support.sessions import PATIENCE, PAUSE, Attended, Gate, propose

SPEC = GoalSpec("Tidy up")


def say(work, text):
    assert work.session.say(text) == "began"
    work.next()


def test_text_steers_a_running_goal_at_its_next_step(tmp_path):
    gate = Gate(Call("ls"))
    with Attended(tmp_path, gate, PAUSE) as work:
        outcome = work.session.submit(SPEC)
        gate.reached()
        assert work.session.say("use tabs") == "steered"
        gate.open()
        outcome.get(timeout=PATIENCE)
        assert "use tabs" in work.told()


def test_text_typed_during_a_reply_is_answered_too(tmp_path):
    gate = Gate("First.")
    with Attended(tmp_path, gate, "Second.") as work:
        work.session.say("one")
        gate.reached()
        assert work.session.say("two") == "joined"
        gate.open()
        work.next()
        assert [m.text for m in work.session.transcript()][-3:] == ["First.", "two", "Second."]


def test_ending_an_audit_completes_without_it(tmp_path):
    audit = Gate()
    with Attended(tmp_path, claim(), auditor=[audit]) as work:
        outcome = work.session.submit(SPEC)
        audit.reached()
        assert work.session.state().doing == "verifying"
        work.session.end_audit("complete")
        ended = outcome.get(timeout=PATIENCE)
        assert (ended.status, ended.audited) == ("complete", False)
        assert work.ledger("audit_skipped")[0]["reason"] == "user_aborted"
        with pytest.raises(UsageError, match="no audit"):
            work.session.end_audit("complete")


def test_ending_an_audit_goes_back_to_work(tmp_path):
    audit = Gate()
    with Attended(tmp_path, claim(), PAUSE, auditor=[audit]) as work:
        outcome = work.session.submit(SPEC)
        audit.reached()
        work.session.end_audit("work")
        assert outcome.get(timeout=PATIENCE).status == "paused"
        assert "sent your claim back" in work.told()
        assert work.ledger("audit_skipped") == work.ledger("audit_result") == []


def test_each_session_has_its_own_focus_which_no_goal_file_holds(tmp_path):
    with Attended(tmp_path, PAUSE, PAUSE) as work:
        first = work.session.submit(SPEC).get(timeout=PATIENCE).goal_id
        second = work.session.submit(GoalSpec("Other")).get(timeout=PATIENCE).goal_id
        files = {path: path.read_bytes() for path in tmp_path.glob(".pi/goals/*.md")}
        other = work.runtime.session()
        assert other.state().focus is None
        other.focus(first)
        assert (other.state().focus, work.session.state().focus) == (first, second)
        work.session.focus(None)
        assert len(files) == 2
        assert files == {path: path.read_bytes() for path in files}


@pytest.mark.parametrize(
    ("goals", "setting", "focused"), [(1, True, True), (1, False, False), (2, True, False)]
)
def test_auto_select_single_goal(tmp_path, goals, setting, focused):
    with Attended(tmp_path, PAUSE, PAUSE, auto_select_single_goal=setting) as work:
        for _ in range(goals):
            work.session.submit(SPEC).get(timeout=PATIENCE)
        state = work.runtime.session().state()
        assert (state.focus is not None, state.doing) == (focused, "nothing")


def test_restoring_brings_back_talk_and_focus_and_starts_nothing(tmp_path):
    gate = Gate()
    with Attended(tmp_path, "Noted.", gate) as before:
        say(before, "remember the walrus")
        goal_id = before.session.submit(SPEC).goal_id
        gate.reached()
        before.session.focus(None)  # which leaves the goal active
        before.session.focus(goal_id)
    with Attended(tmp_path, PAUSE, session_id=before.session.id[:-2]) as work:
        state = work.session.state()
        assert (state.focus, state.doing, work.model.requests) == (goal_id, "nothing", [])
        assert work.runtime.status().status == "active"
        work.session.resume().get(timeout=PATIENCE)
        assert "remember the walrus" in work.told()


def test_focus_and_draft_follow_a_branch(tmp_path):
    with Attended(tmp_path, "A.", PAUSE, "B.", propose("One"), propose("Two"), "C.") as work:
        say(work, "first")
        goal_id = work.session.submit(SPEC).goal_id
        work.next()
        say(work, "second")
        work.session.draft("third")
        work.next()
        say(work, "fourth")
        trunk = work.session
        assert trunk.typed() == ["first", "second", "third", "fourth"]
        early, middle, late = trunk.fork(0), trunk.fork(1), trunk.fork(3)
        assert (early.state().focus, early.transcript()) == (None, [])
        assert (middle.state().focus, middle.state().draft) == (goal_id, None)
        assert late.proposed().proposal.terms.spec.objective == "One"
        assert trunk.proposed().proposal.terms.spec.objective == "Two"
        work.session = middle
        say(work, "elsewhere")
        assert middle.typed() == ["first", "elsewhere"]
        assert "third" not in [message.text for message in work.model.requests[-1].messages]
        with pytest.raises(UsageError, match="4 messages"):
            trunk.fork(4)


def test_a_session_is_open_in_one_place_and_an_empty_one_is_not_kept(tmp_path):
    with Attended(tmp_path, "Hello.") as work:
        say(work, "hello")
        with pytest.raises(UsageError, match="open elsewhere"):
            work.runtime.session(work.session.id)
        with pytest.raises(UsageError, match="is no session"):
            work.runtime.session("nonsense")
        work.runtime.session().close()
        assert [summary.title for summary in work.runtime.sessions()] == ["hello"]
        assert work.session.history_file().stat().st_mode & 0o777 == 0o600
