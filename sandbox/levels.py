"""Which levels of isolation work on this machine."""

import os
import subprocess
import sys

from . import bubblewrap
from .policy import Level


def why_not(level: Level) -> str | None:
    """None if the level works here, else the cause and the cure."""
    if level == "process":
        return None if os.name == "posix" else "pigoal needs Linux or macOS; on Windows use WSL 2"
    if sys.platform != "linux":
        return f"{level} needs Linux; use --sandbox process"
    return _why_not_bubblewrap() if level == "bubblewrap" else _why_not_landlock()


def strongest() -> Level:
    if why_not("bubblewrap") is None:
        return "bubblewrap"
    return "landlock" if why_not("landlock") is None else "process"


def _why_not_bubblewrap() -> str | None:
    bwrap = bubblewrap.program(os.environ.get("PATH", os.defpath))
    if bwrap is None:
        return "bwrap is not on PATH; install your system's bubblewrap package"
    try:
        probe = subprocess.run(
            [bwrap, *bubblewrap.isolation(allow_network=True), "--", "/bin/sh", "-c", ":"],
            env={},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            start_new_session=True,
            timeout=20,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"{bwrap} does not run ({type(error).__name__}); reinstall the bubblewrap package"
    if probe.returncode == 0:
        return None
    said = " ".join(probe.stderr.decode(errors="replace").split()) or f"exit {probe.returncode}"
    return (
        f"bwrap cannot make a sandbox here ({said}); allow it user namespaces: on Ubuntu with an "
        "AppArmor profile, in a container with the container's security options"
    )


def _why_not_landlock() -> str | None:
    from landlock import landlock_abi_version  # pyright: ignore[reportMissingTypeStubs]

    try:
        landlock_abi_version()
    except (OSError, ValueError):  # the library trips over some kernels' version strings
        return "this kernel offers no Landlock; use Linux 5.13 or later with landlock in lsm="
    return None
