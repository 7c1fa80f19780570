"""Tell, from what a command printed, that the sandbox refused it and which setting allows it."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from .places import Places, real, within
from .policy import Policy

_READ_ONLY = re.compile(r"read-only file ?system|\bEROFS\b", re.IGNORECASE)
_READ_ONLY_ERROR = re.compile(r"(?m): [Rr]ead-only file system($| \(os error)|\[Errno 30\] Read")
_SEARCH_HIT = re.compile(r"(?m)^([^\s:]+:)?\d+[:-].*")
_BUSY = re.compile(r"resource busy|\bEBUSY\b", re.IGNORECASE)
_REFUSED = re.compile(r"permission denied|\bEACCES\b", re.IGNORECASE)
_OFFLINE = re.compile(
    r"network is unreachable|failure in name resolution|could(n't| not) resolve (host|proxy)"
    r"|name or service not known|\b(ENETUNREACH|EAI_AGAIN|ENOTFOUND)\b|dns error",
    re.IGNORECASE,
)
_PATH = re.compile(
    r"""['"`\u2018]([^'"`\u2018\u2019]+)['"`\u2019]"""  # in quotes
    r"""|(?:^|: )([^:'"`\u2018]+): (?=[Rr]ead-only|[Pp]ermission denied|Device or)"""  # a subject
    r"""|(?<![^\s(=])([^\s:'"`()]*/[^\s:'"`(),]+)"""  # any word with a slash
)


def denial(
    policy: Policy,
    places: Places,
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
    if exit_code != 126 and (write := refused_write(policy, places, output)):  # 126: cannot run
        return write
    if not policy.allow_network and _OFFLINE.search(output):
        return "The sandbox has no network. The setting allow_network turns it on."
    if exit_code == 0:
        return None
    if policy.level == "bubblewrap" and _READ_ONLY_ERROR.search(output):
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


def refused_write(policy: Policy, places: Places, output: str) -> str | None:
    if policy.level == "process":
        return None
    for line in output.splitlines():
        line = line[:2000]
        if policy.level == "landlock":
            found = _REFUSED.search(line) and _landlock(policy, places, line)
        else:
            found = (_READ_ONLY.search(line) or _BUSY.search(line)) and _mount(policy, places, line)
        if found:
            return found
    return None


def _paths(line: str, workspace: Path) -> Iterator[Path]:
    line = re.sub(r"^\S*/bin/\S+: (?=.*: )", "", line)  # the program's own name
    for match in _PATH.finditer(line.replace("\0", "")):
        name = match[1] or match[2] or match[3]
        if not match[2] or " " not in name or os.path.lexists(workspace / name):
            yield real(workspace / name)
        else:  # words, and then the path
            yield real(workspace / name[name.find(" /") + 1 or name.rfind(" ") + 1 :])


def _mount(policy: Policy, places: Places, line: str) -> str | None:
    paths = list(_paths(line, places.workspace))
    if places.repository and ".git/" in line:  # git names its files from the repository's top
        paths[:0] = _paths(line, places.repository.top)
    for path in paths:
        holds_guarded = _BUSY.search(line) and any(p.is_relative_to(path) for p in places.guarded)
        if within(path, places.guarded) or (holds_guarded and path != places.workspace):
            name = path.relative_to(places.workspace) if within(path, [places.workspace]) else path
            return f"{name} is protected: the sandbox lets no command change it."
    outside = [path for path in paths if not within(path, places.writable(policy))]
    return _outside(outside[-1]) if outside and _READ_ONLY.search(line) else None


def _landlock(policy: Policy, places: Places, line: str) -> str | None:
    allowed = (*places.writable(policy), Path("/proc"), Path("/sys"), Path("/dev"))
    for path in _paths(line, places.workspace):
        nearest = next(p for p in (path, *path.parents) if os.path.exists(p))
        if within(path, allowed) or not os.access(nearest, os.W_OK):  # refused outside it too
            continue
        if within(path, [places.workspace]):
            return "The workspace is read-only in this sandbox."
        is_temp = path.parent == Path("/tmp")
        return _outside(path) + " Temporary files go in $TMPDIR." * is_temp
    return None


def _outside(path: Path) -> str:
    return f"The sandbox refused a write to {path}. The setting writable_paths allows it."
