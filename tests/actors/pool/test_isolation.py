"""One goal's trouble is its own, and no failure leaves a future waiting or a lock held."""

import logging
import subprocess
import sys
import threading

import pykka
import pytest

from pigoal.actors import Call, Runtime, ScriptedModel, events, system
from pigoal.actors.executor.actor import Executor
from pigoal.actors.pool import actor as pool
from pigoal.actors.supervisor import Supervisor
from pigoal.storage.goals import files, locks
from pigoal.storage.state.folders import GoalFolder
from support.processes import wait_until
from support.projects import commit_all, write
from support.sessions import PATIENCE, PAUSE, Gate

DONE = Call("update_goal", status="complete", completion_summary="Nothing to do.")
HOLD = (
    "import fcntl, sys; f = open(sys.argv[1], 'a'); fcntl.flock(f, 2); print(flush=True); input()"
)


@pytest.fixture
def repo(tmp_path):
    return commit_all(write(tmp_path / "repo", {"app.txt": "old\n"}))


def start(repo, *steps):
    model = ScriptedModel(*steps)
    return Runtime.start(repo, model=model, sandbox="process", disable_auditor=True)


def assert_unlocked(repo, goal_id):
    assert not locks.is_running(repo / ".pi/goals", goal_id)
    locks.hold_tree(repo).release()


def test_a_log_that_cannot_be_closed_stops_only_its_goal(repo):
    first, second, heard = Gate(Call("ls")), Gate(DONE), []
    with start(repo, first, second) as runtime:
        runtime.subscribe(heard.append)
        troubled = runtime.submit("One")
        first.reached()
        (log,) = runtime._services.state.sessions.glob("*.jsonl")
        other = runtime.submit("Two", worktree=True)
        second.reached()
        log.unlink()
        log.mkdir()
        first.open()
        outcome = troubled.get(timeout=PATIENCE)
        assert (outcome.status, outcome.reason) == ("paused", f"Is a directory: {log}")
        assert_unlocked(repo, troubled.goal_id)
        second.open()
        assert other.get(timeout=PATIENCE).status == "complete"
    assert any("could not be closed" in e.text for e in heard if isinstance(e, events.Notice))


def test_a_lock_that_another_process_holds_delays_only_its_goal(repo, monkeypatch):
    monkeypatch.setattr(files, "LOCK_WAIT", 600)  # so only the release below can end the wait
    first, heard_stop = Gate(PAUSE), threading.Event()
    with start(repo, first, Call("ls"), DONE) as runtime:
        runtime.subscribe(lambda e: isinstance(e, events.ToolFinished) and heard_stop.set())
        locked = runtime.submit("One")
        first.reached()
        path = repo / f".pi/goals/.locks/{locked.goal_id}.lock"
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen([sys.executable, "-c", HOLD, path], **pipes) as holder:
            holder.stdout.readline()
            first.open()
            assert heard_stop.wait(PATIENCE)
            assert runtime.submit("Two", worktree=True).get(timeout=PATIENCE).status == "complete"
            assert not locked.done()
            holder.communicate(b"\n")
        assert locked.get(timeout=PATIENCE).reason == "That is all for now."


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(system, "_SESSION_PATIENCE", 0.1)
    monkeypatch.setattr(system, "_LAST_PATIENCE", 0.1)
    monkeypatch.setattr("pigoal.actors.api.runtime._THREAD_PATIENCE", 0.1)
    monkeypatch.setattr("pigoal.actors.work_actor._PATIENCE", 0.1)


def test_a_session_that_was_given_up_writes_nothing_later(repo, impatient):
    asked, goal_files = Gate(), files.GoalFiles(repo, repo / ".pi/goals")
    runtime = start(repo, asked)
    stuck = runtime.submit("One")
    asked.reached()
    (session,) = pykka.ActorRegistry.get_by_class_name("SessionActor")
    with goal_files.lock(stuck.goal_id):
        runtime.close()
        assert_unlocked(repo, stuck.goal_id)
        before = goal_files.path(stuck.goal_id).read_bytes()
    assert session.actor_stopped.wait(PATIENCE)
    assert goal_files.path(stuck.goal_id).read_bytes() == before


def test_closing_waits_for_an_order_that_is_under_way(repo, monkeypatch):
    disk, change = Gate(), pool.stored_goals.change
    with start(repo, PAUSE) as runtime:
        runtime.submit("One").get(timeout=PATIENCE)
        monkeypatch.setattr(pool.stored_goals, "change", lambda *a: disk(None) and change(*a))
        waiting = system._wait_for_all
        monkeypatch.setattr(
            system, "_wait_for_all", lambda events, s: (events and disk.open(), waiting(events, s))
        )
        wait_until(lambda: not pykka.ActorRegistry.get_by_class_name("SessionActor"))
        clearing = threading.Thread(target=runtime.clear)
        clearing.start()
        disk.reached()
    clearing.join()
    with start(repo) as runtime:
        assert runtime.log()[-1]["type"] == "goal_aborted"


def test_a_crash_whose_text_is_not_unicode_still_pauses_the_goal(repo, monkeypatch):
    def crash(*_):
        raise ValueError("caf\udce9.txt")

    monkeypatch.setattr(Executor, "_turn", crash)
    monkeypatch.setattr(logging.getLogger("pykka"), "disabled", True)  # xdist cannot send its log
    with start(repo) as runtime:
        assert "caf\ufffd.txt" in runtime.submit("One").get(timeout=PATIENCE).reason
        assert runtime.status().status == "paused"


def test_work_that_a_failed_supervisor_never_read_gets_a_result(repo, monkeypatch):
    reading = Gate()
    monkeypatch.setattr(Supervisor, "on_receive", lambda *_: reading(None) / 0)
    with start(repo) as runtime:
        runtime.session().close()  # its last message keeps the supervisor busy
        reading.reached()
        future = runtime.submit("One")
        reading.open()
        assert future.get(timeout=PATIENCE).crashed


def test_a_disk_that_hangs_delays_only_its_goal_and_closing_gives_it_up(
    repo, monkeypatch, impatient
):
    first, disk, write_spend = Gate(Call("ls")), Gate(), GoalFolder.write_spend
    with start(repo, first, DONE) as runtime:
        stuck = runtime.submit("One")
        first.reached()

        def hanging(folder, *arguments):
            if folder.path.name == stuck.goal_id:
                disk(None)
            write_spend(folder, *arguments)

        monkeypatch.setattr(GoalFolder, "write_spend", hanging)
        first.open()
        disk.reached()
        assert runtime.submit("Two", worktree=True).get(timeout=PATIENCE).status == "complete"
    try:
        assert "still waited for its lock or its disk" in stuck.get(timeout=0).reason
        assert_unlocked(repo, stuck.goal_id)
    finally:
        disk.open()


@pytest.mark.parametrize("actor", ["Pool", "SessionActor", "Supervisor"])
def test_when_an_actor_fails_the_goal_is_paused_and_unlocked(repo, actor):
    asked = Gate()
    with start(repo, asked) as runtime:
        future = runtime.submit("One")
        asked.reached()
        pykka.ActorRegistry.get_by_class_name(actor)[-1].tell("a message that it cannot read")
        outcome = future.get(timeout=PATIENCE)
        assert (outcome.status, outcome.crashed) == ("paused", True)
        assert "a message that it cannot read" in outcome.reason
        assert_unlocked(repo, future.goal_id)
    with start(repo, DONE) as runtime:
        assert runtime.status().status == "paused"
        assert runtime.resume().get(timeout=PATIENCE).status == "complete"


def test_when_the_pool_fails_a_batch_and_a_draft_still_resolve(repo):
    drafting, working = Gate(), Gate()
    with start(repo, drafting, working) as runtime:
        draft = runtime.draft("Plan something")
        drafting.reached()
        batch = runtime.batch({"one": "One", "two": "Two"}, jobs=1)
        working.reached()
        pykka.ActorRegistry.get_by_class_name("Pool")[-1].tell("a message that it cannot read")
        assert [each.status for each in batch.get(timeout=PATIENCE).values()] == ["paused"] * 2
        assert draft.get(timeout=PATIENCE) is None
