"""Tell, from what a command printed, that the sandbox refused it and which setting allows it."""

import re

from ..levels import BACKENDS, capabilities
from ..places import SandboxPlaces, real, within
from ..policy import Policy
from .hidden_sockets import hidden_socket

CANNOT_RUN = 126  # the shell's exit code for a program that it could not start
OVERLAY_MOVE = "In this view, `mv` can move a folder of the workspace, but rename(2) cannot."
_SEARCH_HIT = re.compile(r"(?m)^([^\s:]+:)?\d+[:-].*")
_OFFLINE = re.compile(
    r"network is unreachable|failure in name resolution|could(n't| not) resolve (host|proxy)"
    r"|name or service not known|nodename nor servname"
    r"|\b(ENETUNREACH|EAI_AGAIN|ENOTFOUND)\b|dns error",
    re.IGNORECASE,
)
_NO_SUDO = re.compile(r"(?m)^sudo: .*no new privileges")
_NO_SOCKET_FOLDER = re.compile(
    r'could not create lock file "([^"]*)/\.s\.PGSQL\.\d+\.lock": '
    r"(Read-only|Permission|Operation not|No such)"
)
_NO_PORT = re.compile(
    r"(?is)\b(bind|listen|connect)\b.{0,200}operation not permitted"
    r"|failed to connect to (localhost|127\.0\.0\.1)"
)


def denial(
    policy: Policy,
    places: SandboxPlaces,
    withheld: frozenset[str],
    command: str,
    exit_code: int | None,
    output: str,
) -> str | None:
    # Success proves that nothing was refused, unless the shell hid a failure behind it.
    if exit_code == 0 and not re.search(r"[|;\n]", command.strip()):
        return None
    if exit_code == 0:
        output = _SEARCH_HIT.sub("", output)
    able = capabilities(policy.level)
    if able.guards_paths and (socket := hidden_socket(policy, able, places, output)):
        return socket
    if able.confines_writes and (note := _for_a_known_program(places, output)):
        return note
    if exit_code != CANNOT_RUN and (write := refused_write(policy, places, output)):
        return write
    if not (policy.has_open_network or able.private_loopback) and _NO_PORT.search(output):
        return (
            "At this level, the sandbox lets commands use no port of localhost unless the "
            "network is open, or the setting allow_hosts names it as localhost:PORT."
        )
    if not policy.allow_network and _OFFLINE.search(output):
        return "The sandbox has no network. The setting allow_network turns it on."
    if policy.uses_proxy and _OFFLINE.search(output):
        return (
            "Because of the setting allow_hosts, the only way out of the sandbox is the proxy "
            "in $HTTPS_PROXY. A program that does not use it has no network."
        )
    if exit_code == 0:
        return None
    if BACKENDS[policy.level].shows_refusal(output):
        return (
            "The sandbox refused a write. Unless the path is protected, the setting "
            "writable_paths allows it."
        )
    words = set(re.findall(r"\w+", f"{command} {output}"))
    if "Permission denied (publickey" in output:
        words.add("SSH_AUTH_SOCK")
    if names := ", ".join(sorted(withheld & words)):
        return f"The sandbox removed {names} from the environment. The setting pass_env keeps it."
    return None


def _for_a_known_program(places: SandboxPlaces, output: str) -> str | None:
    if _NO_SUDO.search(output):
        return "sudo does not work in the sandbox. Only the user can do that step, outside it."
    lock = _NO_SOCKET_FOLDER.search(output)
    if lock and not within(real(places.workspace / lock[1]), places.writable):
        return (
            f"PostgreSQL cannot keep its socket in {lock[1]} here. Give it a folder that it can "
            'write in, as with `pg_ctl -o "-k $TMPDIR"`, and give clients that folder as PGHOST.'
        )
    return None


def refused_write(policy: Policy, places: SandboxPlaces, output: str) -> str | None:
    explain = BACKENDS[policy.level].explain_refusal
    notes = (explain(line[:2000], places) for line in output.splitlines())
    return next(filter(None, notes), None)
