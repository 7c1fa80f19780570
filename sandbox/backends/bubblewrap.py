"""The level `bubblewrap`: the worker gets namespaces of its own, and mounts enforce the policy."""

import os
import re
import secrets
import shutil
import stat
import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Literal

from .. import caches
from ..places import SandboxPlaces, all_real, credentials, home, real, within
from ..policy import Capabilities, Policy
from .bubblewrap_cures import cure
from .denial_notes import paths_in, protected, refused_outside, writable_outside
from .gpus import Gpus, find_gpus
from .interface import CannotConfineError, Confinement, WorkerStart, needs_linux
from .path_access import DATABASE_SOCKET, access_to, path_access
from .rebuilt_folders import RebuiltFolder, holder, rebuild

CAPABILITIES = Capabilities(
    confines_writes=True,
    guards_paths=True,
    throwaway_view=True,
    private_tmp=True,
    switches_network_off=True,
    limits_hosts=True,
    private_loopback=True,
    hides_processes=True,
)

MountKind = Literal["read", "write", "view", "hide", "temp"]
Mounts = dict[Path, MountKind]

_TMP = Path("/tmp")
_DATABASE_FOLDERS = ("/run/postgresql", "/run/mysqld", "/run/redis", "/run/valkey", "/run/mongodb")
_RESOLVER = Path("/etc/resolv.conf")
_READ_ONLY = re.compile(r"read-only file ?system|\bEROFS\b", re.IGNORECASE)
_READ_ONLY_ERROR = re.compile(r"(?m): [Rr]ead-only file system($| \(os error)|\[Errno 30\] Read")
_BUSY = re.compile(r"resource busy|\bEBUSY\b", re.IGNORECASE)
_NOT_WRITABLE = re.compile(r"(n't|not) write?able")  # from a program that looks before it writes
_ANOTHER_USER = re.compile(
    r"^(su|runuser|sudo|setpriv|chown): .*(set groups|setres[ug]id|ownership).*not permitted"
    r"|^(initdb|pg_ctl): .*cannot be run as root|execution of the PostgreSQL server is not"
)
# What the user cannot read, a check could not either. Any other gap would falsify the view.
_COPY = """
LC_ALL=C command -p cp -a "$1" "$2" 2>"$2.log" || {
    [ -s "$2.log" ] && ! command -p grep -v 'Permission denied$' "$2.log" >&2 || exit
}
command -p rm -rf "$2/.pi"
shift 2
exec "$@"
"""


def probe() -> str | None:
    if sys.platform != "linux":
        return needs_linux("bubblewrap")
    bwrap = _program(os.environ.get("PATH", os.defpath))
    if bwrap is None:
        return "bwrap is not on PATH; install your system's bubblewrap package"
    try:
        tried = subprocess.run(
            [bwrap, *_isolation(allow_network=True), "--", "/bin/sh", "-c", ":"],
            env={},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            start_new_session=True,
            timeout=20,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"{bwrap} does not run ({type(error).__name__}); reinstall the bubblewrap package"
    if tried.returncode == 0:
        return None
    said = " ".join(tried.stderr.decode(errors="replace").split()) or f"exit {tried.returncode}"
    return f"bwrap cannot make a sandbox here ({said}): {cure(str(real(bwrap)))}"


def wrap(policy: Policy, start: WorkerStart) -> Confinement:
    places = start.places
    bwrap = _program(start.search_path, places.writable)
    if bwrap is None:
        raise CannotConfineError("bwrap is not on PATH; install bubblewrap")
    mounts, required, needed = _plan_mounts(policy, start)
    rebuilt = _rebuilt_folders(policy, start, mounts)
    # Writes to a file that was replaced from outside would be lost without an error.
    required += [p for p in mounts if p.parent in rebuilt and mounts[p] == "write" and p.is_file()]
    still_to_hide = (path for path in policy.hidden if holder(real(path)) not in rebuilt)
    wanted = (places.workspace / ".pi", *policy.read_only, *still_to_hide)
    named = (*needed, policy.workspace, policy.outputs, *policy.read_only, *policy.writable_paths)
    command = [bwrap, *_isolation(allow_network=policy.has_open_network)]
    if os.geteuid() == 0 and _holds_foreign_files(places.workspace):
        # Root needs these for the files of another user. They do not undo a mount.
        command += ["--cap-add", "CAP_DAC_OVERRIDE", "--cap-add", "CAP_FOWNER"]
    command = _with_mounts(command, mounts, rebuilt, named, start)
    return Confinement(
        env=_environment(policy, start),
        command=(*command, *_system_files(find_gpus()), "--"),
        required_mounts=frozenset(map(str, (*required, *rebuilt))),
        awaited=tuple(path for path in wanted if not os.path.exists(path)),
        is_outdated=lambda: any(folder.is_outdated() for folder in rebuilt.values()),
    )


def explain_refusal(line: str, places: SandboxPlaces) -> str | None:
    if os.geteuid() == 0 and _ANOTHER_USER.search(line):
        return (
            "The sandbox lets no command become another user, or give a file to one. For a server "
            "that refuses root, the user can start it outside, or run pigoal as an ordinary user."
        )
    if not any(error.search(line) for error in (_READ_ONLY, _BUSY, _NOT_WRITABLE)):
        return None
    if note := protected(line, places, is_move=bool(_BUSY.search(line))):
        return note
    outside = [p for p in paths_in(line, places.workspace) if not within(p, places.writable)]
    if not _READ_ONLY.search(line):
        looked_at = outside if _NOT_WRITABLE.search(line) else []
        outside = [p for p in looked_at if os.path.exists(p) and writable_outside(p)]
    return refused_outside(outside[-1]) if outside else None


def shows_refusal(output: str) -> bool:
    return _READ_ONLY_ERROR.search(output) is not None


def _program(search_path: str, writable: Iterable[Path] = ()) -> str | None:
    """bwrap, but none that a command could have put on PATH."""
    roots = list(writable)
    folders = [p for p in search_path.split(os.pathsep) if p.startswith("/")]
    trusted = os.pathsep.join(p for p in folders if not within(real(p), roots))
    return shutil.which("bwrap", path=trusted)


def _isolation(*, allow_network: bool) -> list[str]:
    # As process 1 the worker is immune to signals from commands, and all of them die with it.
    # There is no --new-session: whoever starts this has left the terminal's session already.
    options = ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--cap-drop", "ALL"]
    options += ["--unshare-pid", "--unshare-ipc", "--as-pid-1", "--die-with-parent"]
    return options if allow_network else [*options, "--unshare-net"]


def _system_files(gpus: Gpus) -> Iterator[str]:
    """The options that show the GPUs, and that keep root from the kernel's settings."""
    for device in map(str, gpus.devices):
        yield from ("--dev-bind-try", device, device)
    if os.geteuid() == 0 and gpus.write_in_proc:
        for path in Path("/proc").glob("[a-z]*"):  # all but the processes' own folders
            if not path.is_symlink():
                yield from ("--ro-bind", str(path), str(path))
    elif os.geteuid() == 0:
        yield from ("--remount-ro", "/proc")


def _environment(policy: Policy, start: WorkerStart) -> dict[str, str]:
    # Between mounts there are no hard links, and uv warns of that at length.
    defaults = {"UV_LINK_MODE": "copy"}
    if os.geteuid() == 0:
        defaults["TAR_OPTIONS"] = "--no-same-owner"  # root's tar fails when it may not chown
    env = defaults | start.env
    if start.is_fallback and not policy.shared_writes_last:  # the real caches are read-only
        env |= caches.moved_to(_TMP / start.scratch.name)
    if start.places.repository:  # a view of a subfolder is a file system of its own
        env["GIT_DISCOVERY_ACROSS_FILESYSTEM"] = "1"
    return env


def _plan_mounts(policy: Policy, start: WorkerStart) -> tuple[Mounts, list[Path], list[Path]]:
    """The mounts, those without which the policy would not hold, and the paths to keep visible."""
    places, env = start.places, start.env
    mounts = _policy_mounts(policy, places, env)
    if start.is_fallback and places.virtualenv and mounts.get(places.virtualenv) == "view":
        mounts[places.virtualenv] = "read"  # too large to copy
    if not policy.shared_writes_last:
        for path in [p for p, kind in mounts.items() if kind == "write" and not _is_device(p)]:
            mounts[path] = "view" if path.is_dir() and not start.is_fallback else "read"
    sockets = _host_sockets()
    needed = [*start.code, *_needed(places, env, mounts)]
    if policy.has_open_network:
        needed += _network_files(sockets)
    for path in sorted(set(all_real(needed))):
        if (
            os.path.exists(path)
            and path not in mounts
            and access_to(path, mounts) in {"hide", "temp"}
        ):
            mounts[path] = "read"
    _pin_ancestors(mounts)
    handed_in = set(all_real((*policy.read_only, policy.outputs)))
    required = [p for p in mounts if p == places.workspace or _is_required(p, handed_in, mounts)]
    for path in sockets:
        is_database = policy.has_open_network and DATABASE_SOCKET.fullmatch(path.name)
        if access_to(path, mounts) == "read" and not is_database:
            mounts[path] = "hide"
    return mounts, required, needed


def _rebuilt_folders(
    policy: Policy, start: WorkerStart, mounts: Mounts
) -> dict[Path, RebuiltFolder]:
    """Only in the home folder, and only where no command can write."""
    places, top = start.places, real(home(start.env))
    # With no view that could have failed, these may be why the earlier start did.
    if top == top.parent or (start.is_fallback and policy.access == "write"):
        return {}
    hidden = {*places.credentials, *places.hidden}
    changing = (*places.writable, *places.project, *places.guarded)
    folders = [
        folder
        for folder in {holder(path) for path in hidden if not os.path.isdir(path)}
        if within(folder, [top])
        and not within(folder, changing)
        and access_to(folder, mounts) == "read"
    ]
    # A file may have taken the place of a symlink since the places were found.
    hidden.update(credentials(start.env | {"HOME": str(top)}))
    return rebuild(folders, hidden, mounts)


def _with_mounts(
    command: list[str],
    mounts: Mounts,
    rebuilt: Mapping[Path, RebuiltFolder],
    named: Iterable[Path],
    start: WorkerStart,
) -> list[str]:
    """The symlinks on the way to the `named` paths are made again where a mount covers them."""
    for path in sorted({*mounts, *rebuilt}):
        _clear_mount_point(path, start.temp)
        if path in rebuilt:
            command += rebuilt[path].options({*mounts, *rebuilt})
        # Before 0.11, and on some file systems, bwrap has no overlay.
        elif mounts[path] == "view" and start.is_fallback:
            copy = str(start.scratch / f"view-{secrets.token_hex(4)}")
            command = ["/bin/sh", "-c", _COPY, "sh", str(path), copy, *command]
            command += ["--bind", copy, str(path)]
        else:
            command += _options(path, mounts[path], start)
    for link in sorted(set(_symlinks(named))):
        if access_to(link, mounts) in {"hide", "temp"}:
            _clear_mount_point(link, start.temp)
            command += ["--symlink", os.readlink(link), str(link)]
    for path in (*rebuilt, *(p for p, kind in mounts.items() if kind == "hide" and p.is_dir())):
        command += ["--remount-ro", str(path)]
    return command


def _policy_mounts(policy: Policy, places: SandboxPlaces, env: Mapping[str, str]) -> Mounts:
    runtime = ["/run", "/var/run", env.get("XDG_RUNTIME_DIR") or "/run"]
    mounts: Mounts = dict.fromkeys(map(real, runtime), "hide")
    mounts |= path_access(policy, places)
    if mounts.get(real(_TMP), "hide") == "hide":
        mounts[real(_TMP)] = "temp"
    if policy.access != "write":
        mounts |= dict.fromkeys(places.project, "view")
    mounts.pop(Path("/"), None)
    kept: Mounts = {}
    for path, kind in sorted(mounts.items()):
        # A writable mount inside another would only keep files from being renamed across it.
        if os.path.exists(path) and not (kind == "write" == access_to(path, kept)):
            kept[path] = kind
    return kept


def _is_device(path: Path) -> bool:
    return path.is_relative_to("/dev") and not path.is_relative_to("/dev/shm")


def _holds_foreign_files(workspace: Path) -> bool:
    """Root meets them in a mounted checkout, and in any archive that it has unpacked."""
    for folder, _, names in os.walk(workspace):
        for name in (".", *names):
            with suppress(OSError):
                if os.lstat(f"{folder}/{name}").st_uid != os.geteuid():
                    return True
    return False


def _needed(places: SandboxPlaces, env: Mapping[str, str], mounts: Mounts) -> Iterator[Path]:
    """What must be seen, even if it lies under /tmp or a hidden folder."""
    yield from map(Path, (sys.prefix, sys.base_prefix, sys.executable, home(env)))
    yield Path("/run/opengl-driver")  # where NixOS keeps the libraries of GPUs
    if places.repository:
        yield places.repository.top
    search_paths = os.pathsep.join(env.get(name, "") for name in ("PATH", "PYTHONPATH"))
    for folder in {Path(p) for p in search_paths.split(os.pathsep) if p.startswith("/")}:
        yield from _installation(folder)
        if access_to(real(folder), mounts) != "read":
            with suppress(OSError):
                for link in filter(Path.is_symlink, folder.iterdir()):
                    yield link
                    if real(link).parent.name == "bin":
                        yield from _installation(real(link).parent)


def _installation(folder: Path) -> Iterator[Path]:
    yield folder
    if folder.name in {"bin", "sbin", "shims", ".bin"}:  # its programs load files from beside it
        yield folder.parent


def _network_files(sockets: Iterable[Path]) -> Iterator[Path]:
    yield from (_RESOLVER, real(_RESOLVER).parent)  # the folder, as the file is replaced by rename
    yield from map(Path, _DATABASE_FOLDERS)
    yield from (path for path in sockets if DATABASE_SOCKET.fullmatch(path.name))


def _host_sockets() -> set[Path]:
    """A read-only mount does not keep a command from connecting to a socket."""
    found: set[Path] = set()
    with suppress(OSError):
        table = Path("/proc/net/unix").read_bytes()
        for name in set(re.findall(rb"(?m)^(?:\S+ +){7}(/.*)$", table)):
            with suppress(OSError):
                if stat.S_ISSOCK(os.stat(name).st_mode):
                    found.add(real(os.fsdecode(name)))
    return found


def _pin_ancestors(mounts: Mounts) -> None:
    """A mount point cannot be renamed. Its parent can, unless it is a mount point too."""
    for path, kind in list(mounts.items()):
        if kind != "write" and access_to(path.parent, mounts) == "write":
            for parent in path.parents:
                if parent in mounts:
                    break
                mounts[parent] = "write"


def _is_required(path: Path, handed_in: set[Path], mounts: Mounts) -> bool:
    if mounts[path] == "hide":
        return True
    is_handed_in = path in handed_in
    return mounts[path] == "read" and (is_handed_in or access_to(path.parent, mounts) == "write")


def _options(path: Path, kind: MountKind, start: WorkerStart) -> list[str]:
    name = str(path)
    match kind:
        case "read":
            return ["--ro-bind", name, name]
        case "write":
            return ["--dev-bind" if path.is_relative_to("/dev") else "--bind", name, name]
        case "view":
            return ["--overlay-src", name, "--tmp-overlay", name]
        case "temp":
            return ["--bind", str(start.temp), name]
        case "hide":
            empty = str(start.empty_file)
            return ["--tmpfs", name] if path.is_dir() else ["--ro-bind", empty, name]


def _symlinks(paths: Iterable[Path], depth: int = 0) -> Iterator[Path]:
    """Every symlink that is followed on the way to the paths."""
    for step in {step for path in paths for step in (path, *path.parents)}:
        if os.path.islink(step) and depth < 8:
            link = real(step.parent) / step.name
            yield link
            yield from _symlinks([link.parent / os.readlink(link)], depth + 1)


def _clear_mount_point(path: Path, temp: Path) -> None:
    """Before 0.12, bwrap would follow a symlink that an earlier worker's command left in /tmp."""
    tmp = real(_TMP)
    if os.path.isdir(temp) and within(path, [tmp]):
        step = temp
        for part in path.relative_to(tmp).parts:
            step /= part
            if os.path.islink(step):
                step.unlink()
