"""The quick ways to resolve paths and to find processes give what the plain ones do."""

import itertools
import os
import signal
import subprocess
import sys

import psutil

from pigoal.sandbox.cleanup import descendants
from pigoal.sandbox.places import all_real, real

# A grandchild of its main thread, and a child of another thread.
FAMILY = """
import subprocess, threading, time
def start(script):
    subprocess.Popen(["sh", "-c", script])
    time.sleep(60)
threading.Thread(target=start, args=["echo; exec sleep 60"]).start()
start("sleep 60 & echo; wait")
"""


def test_paths_that_are_resolved_together_lead_where_each_would_alone(tmp_path):
    (tmp_path / "folder/deep").mkdir(parents=True)
    (tmp_path / "link").symlink_to("folder/deep")
    (tmp_path / "folder/link").symlink_to(tmp_path / "missing")
    (tmp_path / "folder/deep/link").symlink_to("..")
    steps = itertools.product(["folder", "deep", "link", "missing", ".."], repeat=4)
    paths = [tmp_path.joinpath(*each) for each in steps]
    assert list(all_real(paths)) == [real(path) for path in paths]


def test_descendants_include_grandchildren_and_the_children_of_threads():
    command = [sys.executable, "-c", FAMILY]
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as parent:
        try:
            assert parent.stdout.read(2) == b"\n\n"
            found = descendants(parent.pid)
            assert len(found) == 3
            assert set(found) == set(psutil.Process(parent.pid).children(recursive=True))
        finally:
            os.killpg(parent.pid, signal.SIGKILL)
    assert descendants(parent.pid) == []
