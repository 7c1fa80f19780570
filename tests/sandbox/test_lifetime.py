import os
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from pigoal.sandbox import cleanup
from pigoal.sandbox.cancel import Cancel, CancelledError
from pigoal.sandbox.requests import Bash, Wait
from pigoal.sandbox.sandbox import SandboxError
from support.processes import LEVELS, alive, needs, new_marker, sleepers, wait_until

SETSID = (
    f"{sys.executable} -S -c 'import os,sys; os.setsid(); os.execvp(sys.argv[1], sys.argv[1:])'"
)
TREE_SIZE = 3


def tree(marker):
    """A child that ignores SIGTERM, and two daemons, on Linux one with no environment."""
    bare = "env -i" if sys.platform == "linux" else ""
    daemons = f"({SETSID} sleep {marker} &); ({SETSID} {bare} sleep {marker} &)"
    return f"trap '' TERM; {daemons}; sleep {marker} &"


def grown(marker):
    wait_until(lambda: len(sleepers(marker)) == TREE_SIZE)


@pytest.mark.parametrize("level", LEVELS)
def test_cancel_and_timeout_end_one_tree_and_spare_earlier_servers(box, level):
    sandbox, earlier, marker, cancel = box(level), new_marker(), new_marker(), Cancel()
    sandbox.out(tree(earlier))
    grown(earlier)
    with ThreadPoolExecutor() as pool:
        call = pool.submit(sandbox.call, Bash(f"{tree(marker)} wait"), 600, cancel)
        grown(marker)
        cancel.set()
        with pytest.raises(CancelledError):
            call.result()
    assert not alive(marker)
    assert sandbox.run(f"{tree(marker)} wait", 0.2, Cancel()).exit_code is None
    assert not alive(marker)
    assert len(sleepers(earlier)) == TREE_SIZE
    sandbox.out("echo kept >$TMPDIR/file")
    sandbox.stop_processes()
    assert not alive(earlier)
    assert sandbox.out("cat $TMPDIR/file") == "kept"


def test_cancel_wakes_a_wait_and_spares_the_job(box):
    sandbox, cancel = box(), Cancel()
    sandbox.bash("sleep 600", background=True)
    threading.Timer(0.05, cancel.set).start()
    with pytest.raises(CancelledError):
        sandbox.call(Wait(), 600, cancel)
    with pytest.raises(CancelledError):
        sandbox.call(Bash("touch ran"), 600, cancel)
    assert "still running" in sandbox.use(Wait(1, 0)).text
    assert sandbox.out("ls") == ""


@pytest.mark.parametrize("level", LEVELS)
def test_close_from_another_thread_leaves_nothing(box, level, tmp_path):
    me, marker = psutil.Process(), new_marker()
    before = (me.num_fds(), set(me.children()))
    sandbox = box(level)
    with ThreadPoolExecutor() as pool:
        pool.submit(sandbox.out, "mkdir -p $TMPDIR/a/b && chmod 0 $TMPDIR/a").result()
    with ThreadPoolExecutor() as pool:  # the thread that started the worker has ended
        call = pool.submit(sandbox.bash, f"{tree(marker)} wait")
        grown(marker)
        processes = set(me.children(recursive=True)) - before[1]
        sandbox.close()
        assert not alive(marker)
        with pytest.raises(SandboxError, match="closed"):
            call.result()
    assert not [process for process in processes if process.is_running()]
    assert me.num_fds() <= before[0]
    assert not os.listdir(tmp_path / "temp")
    sandbox.close()
    sandbox.stop_processes()
    with pytest.raises(SandboxError, match="closed"):
        sandbox.bash("true")


def test_stop_processes_ends_a_command_in_flight(box):
    sandbox, marker = box(), new_marker()
    with ThreadPoolExecutor() as pool:
        check = pool.submit(sandbox.run, f"{tree(marker)} wait", 600, Cancel())
        grown(marker)
        sandbox.stop_processes()
        assert not alive(marker)
        assert check.result().exit_code == 137


@pytest.mark.parametrize("level", LEVELS)
def test_closing_while_the_worker_starts_leaves_nothing(box, level, tmp_path):
    before = set(psutil.Process().children())
    for delay in range(0, 60, 6):
        sandbox = box(level)
        sandbox.start()
        time.sleep(delay / 1000)
        sandbox.close()
        assert not alive(str(tmp_path))
        assert set(psutil.Process().children()) <= before
        assert not os.listdir(tmp_path / "temp")


RUNTIME = """
import sys
from pathlib import Path
from pigoal.sandbox.cancel import Cancel
from pigoal.sandbox.policy import Policy
from pigoal.sandbox.sandbox import Sandbox

policy = Policy(level=sys.argv[1], workspace=Path.cwd(), outputs=Path.home() / "outputs")
Sandbox(policy).run(sys.stdin.read(), 600, Cancel())
"""


@pytest.mark.parametrize("level", LEVELS)
def test_nothing_outlives_a_killed_runtime(level, workspace, tmp_path):
    marker = new_marker()
    env = os.environ | {"TMPDIR": str(tmp_path / "temp")}
    command = [sys.executable, "-c", RUNTIME, level]
    with subprocess.Popen(command, cwd=workspace, env=env, stdin=subprocess.PIPE) as runtime:
        runtime.stdin.write(f"kill -STOP $PPID; {tree(marker)} wait".encode())
        runtime.stdin.close()
        try:
            grown(marker)
            assert os.listdir(tmp_path / "temp")
        finally:
            runtime.kill()
    wait_until(lambda: not alive(marker) and not alive(str(tmp_path)))
    assert not os.listdir(tmp_path / "temp")


def test_a_start_removes_abandoned_folders_and_no_others(box, tmp_path):
    temp, running = tmp_path / "temp", box()
    running.out("echo kept >$TMPDIR/file")
    for name in ("pigoal-sandbox-0123456789", "pigoal-sandbox-notes"):
        (temp / name / "tmp").mkdir(parents=True)
    for folder in temp.iterdir():
        os.utime(folder, (0, 0))
    box().start()
    assert not (temp / "pigoal-sandbox-0123456789").exists()
    assert (temp / "pigoal-sandbox-notes").exists()
    assert running.out("cat $TMPDIR/file") == "kept"


@pytest.mark.parametrize("level", LEVELS[1:])
def test_a_worker_that_a_command_kills_is_replaced(box, level):
    sandbox, marker = box(level), new_marker()
    sandbox.bash(f"{tree(marker)} wait", background=True)
    grown(marker)
    result = sandbox.bash("echo kept >$TMPDIR/file; kill -9 $PPID; sleep 600")
    assert result.is_error
    assert "worker was lost" in result.text
    assert not alive(marker)
    assert sandbox.bash("cat $TMPDIR/file").text == "kept\n"
    assert "Job 1 is gone" in sandbox.use(Wait(1)).text
    assert "job 2" in sandbox.bash("true", background=True).text
    assert sandbox.run("kill -9 $PPID; sleep 600", 30, Cancel()).exit_code == 137


@needs("bubblewrap")
def test_under_bubblewrap_a_command_cannot_kill_the_worker(box):
    assert box("bubblewrap").bash("kill -9 $PPID; kill -INT $PPID; echo on").text == "on\n"


def test_cancel_does_not_wait_for_a_frozen_worker(box):
    sandbox, marker, cancel = box(), new_marker(), Cancel()
    with ThreadPoolExecutor() as pool:
        call = pool.submit(sandbox.run, f"kill -STOP $PPID; {tree(marker)} wait", 600, cancel)
        grown(marker)
        cancel.set()
        with pytest.raises(CancelledError):
            call.result()
    assert not alive(marker)
    assert sandbox.out("echo again") == "again"


def test_without_a_subreaper_a_daemon_is_found_by_its_environment():
    marker = new_marker()
    env = os.environ | {"PIGOAL_COMMAND": f"{marker}:1:"}
    with subprocess.Popen(["sleep", marker], env=env, start_new_session=True) as daemon:
        wait_until(lambda: sleepers(marker))
        cleanup.kill_all(lambda: cleanup.marked(marker))
        assert daemon.wait(5) == -9


@pytest.mark.parametrize("level", LEVELS)
def test_a_vanished_workspace_is_named(box, level, workspace):
    sandbox = box(level)
    sandbox.out("true")
    shutil.rmtree(workspace)
    with pytest.raises(SandboxError, match="my project no longer exists"):
        sandbox.bash("true")
