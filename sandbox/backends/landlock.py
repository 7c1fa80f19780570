"""The level `landlock`: the worker has the kernel refuse writes outside the writable places."""

import os
import re
import sys
from functools import partial
from pathlib import Path

from ..places import SandboxPlaces, within
from ..policy import Capabilities, Policy
from ..worker.landlock import restrict_writes
from .denial_notes import REFUSED_MOVE, paths_in, refused_outside, writable_outside
from .gpus import find_gpus
from .interface import Confinement, WorkerStart, needs_linux

CAPABILITIES = Capabilities(confines_writes=True)

_DEVICES = ("null", "zero", "full", "random", "urandom", "tty", "ptmx", "pts")
_REFUSED = re.compile(r"permission denied|\bEACCES\b", re.IGNORECASE)
_ROOTS_TEMP = (
    "Only root can use $TMPDIR. If this ran as another user, give that user a folder in the "
    "workspace, and set TMPDIR to it."
)


def probe() -> str | None:
    if sys.platform != "linux":
        return needs_linux("landlock")
    try:
        _version()
    except (OSError, ValueError):  # the library trips over some kernels' version strings
        return "this kernel offers no Landlock; use Linux 5.13 or later with landlock in lsm="
    return None


def wrap(policy: Policy, start: WorkerStart) -> Confinement:
    gpus = find_gpus()
    system = (*(f"/dev/{name}" for name in _DEVICES), *map(str, gpus.devices))
    writable = (*map(str, start.places.writable), str(start.temp), "/dev/shm")
    # Chromium makes its own sandbox by writing there. For root, it holds the kernel's settings too.
    if os.geteuid() != 0 or gpus.write_in_proc:
        system += ("/proc",)
    return Confinement(env=start.env, restrict=partial(restrict_writes, writable, system))


def explain_refusal(line: str, places: SandboxPlaces) -> str | None:
    if REFUSED_MOVE.search(line) and _version() == 1:
        return (
            "Before Linux 5.19, the landlock sandbox lets no file be renamed or linked into "
            "another folder. `mv` copes with that. For other programs, install bubblewrap."
        )
    if not _REFUSED.search(line):
        return None
    allowed = (*places.writable, Path("/proc"), Path("/sys"), Path("/dev"))
    paths = list(paths_in(line, places.workspace))
    for path in paths:
        if places.is_in_temp(path) or within(path, allowed) or not writable_outside(path):
            continue
        if within(path, [places.workspace]):
            return "The workspace is read-only in this sandbox."
        is_temp = path.parent == Path("/tmp")
        return refused_outside(path) + " Temporary files go in $TMPDIR." * is_temp
    return _ROOTS_TEMP if os.geteuid() == 0 and any(map(places.is_in_temp, paths)) else None


def shows_refusal(output: str) -> bool:
    return False  # "permission denied" has too many other causes


def _version() -> int:
    from landlock import landlock_abi_version  # pyright: ignore[reportMissingTypeStubs]

    return landlock_abi_version()
