"""The note for a command that wanted one of the machine's sockets, which the sandbox hides."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from ..backends.path_access import DATABASE_SOCKET
from ..hosts import LOCALHOST, local_ports
from ..places import SandboxPlaces, real, within
from ..policy import Capabilities, Policy

_NOT_REACHED = re.compile(
    r"(?i)permission denied(?! for)|not permitted|no such file|refused|(cannot|can't|to) connect"
    r"|\b(ENOENT|EACCES|EPERM)\b"
)
_ABSOLUTE_PATH = re.compile(r"""/[^\s'"`:,;()<>\0]*[^\s'"`:,;()<>\0.]""")
# The errors of Docker's libraries and of Testcontainers, which name no path.
_NO_DOCKER = re.compile(
    r"while fetching server API version|find a (valid Docker environment|working container runtime)"
)
_ENGINE = re.compile(r"docker|podman|containerd|colima")


def hidden_socket(
    policy: Policy, capabilities: Capabilities, places: SandboxPlaces, output: str
) -> str | None:
    for path in _named_in(output):
        is_users = os.access(path, os.W_OK) and path.is_socket()
        if not is_users or within(real(path), places.writable):
            continue
        if not (policy.has_open_network and DATABASE_SOCKET.fullmatch(path.name)):
            return _how_to_allow(path, policy)
        if capabilities.private_tmp and within(real(path), [real("/tmp")]):
            return (
                f"The sandbox has a /tmp of its own, which lacks the socket {path} if its server "
                "started after the sandbox did. Connect over TCP, to localhost."
            )
    return None


def _how_to_allow(path: Path, policy: Policy) -> str:
    risk = (
        "commands can then start containers, which can change anything on this machine"
        if _ENGINE.search(str(path))
        else "whatever listens there acts outside the sandbox"
    )
    note = f"The sandbox hides the socket {path}. The setting writable_paths allows it, but {risk}."
    ports = local_ports(policy.allow_hosts or ()) if policy.uses_proxy else ()
    if ports and DATABASE_SOCKET.fullmatch(path.name):
        allowed = ", ".join(f"{LOCALHOST}:{port}" for port in ports)
        return f"{note} Over TCP, commands can already reach {allowed}."
    return note


def _named_in(output: str) -> Iterator[Path]:
    for line in filter(_NOT_REACHED.search, output.splitlines()):
        yield from map(Path, _ABSOLUTE_PATH.findall(line[:2000].replace("unix://", " ")))
    if _NO_DOCKER.search(output):
        yield Path(os.environ.get("DOCKER_HOST", "/var/run/docker.sock").removeprefix("unix://"))
