"""The level `seatbelt`: macOS's `sandbox-exec` holds the worker to a profile."""

import os
import re
import sys
import tempfile
from pathlib import Path

from ..places import MACOS_TEMP, SandboxPlaces, home, real, within
from ..policy import Capabilities, Policy
from .denial_notes import paths_in, protected, refused_outside
from .interface import Confinement, WorkerStart
from .path_access import access_to, path_access
from .seatbelt_probe import why_unproven
from .seatbelt_profile import build_profile

# `seatbelt_probe.py` tries each of them. A test keeps the two alike.
CAPABILITIES = Capabilities(
    confines_writes=True, guards_paths=True, switches_network_off=True, limits_hosts=True
)

PROGRAM = "/usr/bin/sandbox-exec"  # never one from PATH, which a command could have written
_REFUSED = re.compile(r"operation not permitted|\bEPERM\b", re.IGNORECASE)
_REFUSED_WRITE = re.compile(r"(?m)^(touch|mkdir|rm|mv|cp|ln|\S*bash): .*: Operation not permitted$")
_MOVE = re.compile(r"\brename (.+) to (.+): ")


def probe() -> str | None:
    if sys.platform != "darwin":
        return "seatbelt needs macOS; use --sandbox auto"
    return why_unproven(PROGRAM)


def wrap(policy: Policy, start: WorkerStart) -> Confinement:
    access = path_access(policy, start.places)
    access[start.temp] = "write"
    programs = (p for p in start.env.get("PATH", "").split(os.pathsep) if p.startswith("/"))
    for path in map(real, (*start.code, sys.prefix, sys.base_prefix, *programs)):
        if access_to(path, access) == "hide":
            access.setdefault(path, "read")
    profile = build_profile(
        access,
        None if policy.has_open_network else start.open_ports,
        _system_temp(real(home(start.env))),
    )
    env = start.env
    if start.open_ports:  # Java's usual address for localhost, ::ffff:127.0.0.1, matches no rule
        options = f"{env.get('JAVA_TOOL_OPTIONS', '')} -Djava.net.preferIPv4Stack=true"
        env = env | {"JAVA_TOOL_OPTIONS": options.lstrip()}
    return Confinement(env=env, command=profile.command(PROGRAM))


def explain_refusal(line: str, places: SandboxPlaces) -> str | None:
    if not _REFUSED.search(line):
        return None
    line = _MOVE.sub(r"'\1' '\2': ", line)
    if note := protected(line, places, is_move=True):
        return note
    hidden = [p for p in (*places.credentials, *places.hidden) if not within(places.workspace, [p])]
    for path in paths_in(line, places.workspace):
        if within(path, hidden):
            return f"{path} is hidden: the sandbox lets no command read or change it."
        if not (within(path, places.writable) or places.is_in_temp(path)):
            return refused_outside(path)
    return None


def shows_refusal(output: str) -> bool:
    return _REFUSED_WRITE.search(output) is not None


def _system_temp(home: Path) -> list[Path]:
    """The user's temp and cache folders, which Apple's tools use whatever $TMPDIR says."""
    temp = real(tempfile.gettempdir())
    is_usual = temp.match(MACOS_TEMP) and not within(home, [temp])
    return [temp, temp.with_name("C")] if is_usual else []
