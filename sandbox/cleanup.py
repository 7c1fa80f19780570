"""Ending process trees, and removing what they leave."""

import math
import os
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress

import psutil

from .protocol import MARK

# Linux hands orphans to a subreaper. Elsewhere only their environment says whose they are.
ORPHANS_ARE_ADOPTED = sys.platform == "linux"
SYSTEM_PATH = f"{os.defpath}:/run/current-system/sw/bin"  # NixOS has nothing in /bin
_CHILDREN_ARE_LISTED = os.path.exists("/proc/thread-self/children")  # by most builds of Linux
_KILL_SECONDS = 5.0  # for a process that is stuck in the kernel


def kill_all(find: Callable[[], list[psutil.Process]]) -> None:
    """Kill what `find` returns until it returns nothing alive, since a process may have forked."""
    deadline = time.monotonic() + _KILL_SECONDS
    quiet_rounds = 0
    # A listing is not atomic: it can miss a process whose parent is dying just then.
    while quiet_rounds < 2 and time.monotonic() < deadline:
        if sum(_kill(process) for process in find()):
            quiet_rounds = 0
            time.sleep(0.002)
        else:
            quiet_rounds += 1


def _kill(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        process.kill()
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def descendants(pid: int) -> list[psutil.Process]:
    found: list[psutil.Process] = []
    if not _CHILDREN_ARE_LISTED:
        with suppress(psutil.Error):
            found = psutil.Process(pid).children(recursive=True)
        return found
    left = _children(pid)
    while left:
        with suppress(psutil.Error):
            found.append(psutil.Process(child := left.pop()))
            left += _children(child)
    return found


def _children(pid: int) -> list[int]:
    """psutil would read a file of every process on the machine."""
    children: list[int] = []
    with suppress(OSError):
        for thread in os.listdir(f"/proc/{pid}/task"):
            with suppress(OSError), open(f"/proc/{pid}/task/{thread}/children", "rb") as file:
                children += map(int, file.read().split())
    return children


def marked(prefix: str) -> list[psutil.Process]:
    return [process for process in psutil.process_iter() if mark_of(process).startswith(prefix)]


def left_by(pid: int, mark: str) -> list[psutil.Process]:
    """Every process of the sandbox whose worker or reaper is `pid`."""
    return descendants(pid) + ([] if ORPHANS_ARE_ADOPTED else marked(mark))


def tree_of(leader: int, mark: str, other_sessions: set[int]) -> list[psutil.Process]:
    """In the worker: one command's processes, with those that detached, and no other's."""
    born = math.inf
    with suppress(psutil.Error):
        born = psutil.Process(leader).create_time()

    def belongs(process: psutil.Process) -> bool:
        with suppress(psutil.Error, OSError):
            session = os.getsid(process.pid)
            if session == leader or session in other_sessions:
                return session == leader
            if its_mark := mark_of(process):
                return its_mark == mark
            return process.create_time() >= born
        return False

    roots = [child for child in psutil.Process().children() if belongs(child)]
    if not ORPHANS_ARE_ADOPTED:
        roots += marked(mark)
    return roots + [process for root in roots for process in descendants(root.pid)]


def mark_of(process: psutil.Process) -> str:
    with suppress(psutil.Error, OSError):
        return process.environ().get(MARK, "")
    return ""


def remove_tree(folder: str) -> None:
    """Remove a folder, however deep, and though parts of it were made read-only."""
    script = 'rm -rf -- "$1" || { chmod -R u+rwx "$1"; rm -rf -- "$1"; }'
    subprocess.run(
        ["/bin/sh", "-c", script, "sh", folder],
        env={"PATH": SYSTEM_PATH},
        stdin=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        check=False,
    )


def main(scratch: str) -> None:
    """What the reaper does once the runtime has died."""
    kill_all(lambda: left_by(os.getpid(), os.path.basename(scratch)))
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    remove_tree(scratch)
