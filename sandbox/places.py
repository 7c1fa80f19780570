"""Where things are on this machine: the repository, caches, credentials, protected files."""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from itertools import islice
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from . import caches
from .globs import matcher
from .policy import Capabilities, Policy

MACOS_TEMP = "/private/var/folders/*/*/T"  # a pattern for the temp folder of a user
_MAX_PROTECTED = 400  # each is a mount, and bubblewrap slows with the square of their number
_CREDENTIALS = (
    ".ssh .gnupg .aws .azure .kube .docker .oci .password-store .pki .mozilla .1password "
    ".netrc .git-credentials .pypirc .vault-token .ray "
    ".claude .claude.json .claude.json.backup .codex .gemini .pi/agent "
    ".cargo/credentials .cargo/credentials.toml .gem/credentials "
    ".terraform.d/credentials.tfrc.json "
    ".cache/huggingface/token .cache/huggingface/stored_tokens"
)
_CONFIG_CREDENTIALS = (
    "gh glab-cli gcloud git/credentials op rclone google-chrome chromium github-copilot"
)
_DATA_CREDENTIALS = "keyrings opencode"
_MACOS_CREDENTIALS = (
    "Keychains",
    "Cookies",
    "Application Support/Google/Chrome",
    "Application Support/Firefox",
)
_MOVED_CREDENTIALS = ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GH_CONFIG_DIR", "GNUPGHOME")


class GitFolders(Struct, frozen=True):
    top: Path
    git_dir: Path  # this working tree's own
    common_dir: Path  # objects, refs, hooks and config


class SandboxPlaces(Struct, frozen=True):
    """Paths with their symlinks resolved."""

    workspace: Path
    repository: GitFolders | None
    virtualenv: Path | None  # the active one, where it lies outside the workspace
    project: tuple[Path, ...]  # what the work itself changes
    writable: tuple[Path, ...]  # with the package caches and `writable_paths`
    temp: Path | None = None  # the sandbox's own, as commands see it
    # The rest is empty unless the level guards paths.
    guarded: tuple[Path, ...] = ()  # read-only
    credentials: tuple[Path, ...] = ()  # hidden, unless they are among the writable places
    hidden: tuple[Path, ...] = ()

    def is_in_temp(self, path: Path) -> bool:
        return self.temp is not None and within(path, [self.temp])


def within(path: Path, folders: Iterable[Path]) -> bool:
    """As `is_relative_to`, which is slow enough to show in the start of a sandbox."""
    parts = path.parts
    return any(parts[: len(folder.parts)] == folder.parts for folder in folders)


def real(path: Path | str) -> Path:
    return Path(os.path.realpath(path))


def all_real(paths: Iterable[Path]) -> Iterator[Path]:
    """As `real` for each, but the folders that they share are looked at once."""

    @cache
    def resolved(path: Path) -> Path:
        if path.name in ("", ".."):
            return real(path)
        inside = resolved(path.parent) / path.name
        return real(inside) if os.path.islink(inside) else inside

    return map(resolved, paths)


def home(env: Mapping[str, str]) -> Path:
    return Path(env.get("HOME") or os.path.expanduser("~"))


def find_places(
    policy: Policy, capabilities: Capabilities, env: Mapping[str, str]
) -> SandboxPlaces:
    """Find the places, and make the folders that a confined command could not make itself."""
    workspace = real(policy.workspace)
    if not capabilities.confines_writes:
        return SandboxPlaces(workspace, None, None, (workspace,), (Path("/"),))
    asked = _shared(policy, env, workspace)
    for folder in asked:
        if policy.access == "write" or not within(real(folder), [workspace]):
            with suppress(OSError):
                folder.mkdir(parents=True, exist_ok=True)
    places = _unguarded_places(policy, capabilities, env, filter(os.path.exists, asked))
    if not capabilities.guards_paths:
        return places
    guarded = [workspace / ".pi", *policy.read_only, policy.outputs]
    guarded += _git_controls(places.repository, policy) if places.repository else []
    protected = all_real(islice(_protected(workspace, policy.protect), _MAX_PROTECTED))
    guarded += [path for path in protected if within(path, [workspace])]
    return replace(
        places,
        guarded=tuple(all_real(guarded)),
        credentials=tuple(all_real(credentials(env))),
        hidden=tuple(map(real, policy.hidden)),
    )


def in_writable_place(path: Path, policy: Policy, capabilities: Capabilities) -> bool:
    """Whether commands may write around this path. It makes no folder."""
    if not capabilities.confines_writes:
        return True
    env = {**os.environ, **policy.env}
    shared = _shared(policy, env, real(policy.workspace))
    return within(real(path), _unguarded_places(policy, capabilities, env, shared).writable)


def _unguarded_places(
    policy: Policy, capabilities: Capabilities, env: Mapping[str, str], shared: Iterable[Path]
) -> SandboxPlaces:
    workspace = real(policy.workspace)
    repository, virtualenv = _repository(workspace), _virtualenv(env, workspace)
    git_dir = repository.common_dir if repository else None
    project = (workspace, *(p for p in (git_dir, virtualenv) if p and not within(p, [workspace])))
    shared = tuple(all_real(shared))
    apart = tuple(path for path in shared if not within(path, project))
    if policy.access == "write":
        writable = (*project, *shared)
    elif capabilities.throwaway_view:
        writable = (*project, *apart)
    elif policy.access == "read":
        writable = tuple(path for path in apart if not workspace.is_relative_to(path))
    else:  # no checkpoint covers a git folder outside the workspace
        writable = (workspace, *filter(None, [virtualenv]), *apart)
    return SandboxPlaces(workspace, repository, virtualenv, project, writable)


def _shared(policy: Policy, env: Mapping[str, str], workspace: Path) -> list[Path]:
    asked = [workspace / os.path.expanduser(path) for path in policy.writable_paths]
    return asked + [
        path for path in caches.folders(env, home(env), workspace) if path.is_absolute()
    ]


def _repository(workspace: Path) -> GitFolders | None:
    """Commands can write a `.git` file, so one counts only if what it names agrees with it."""
    top = next((p for p in (workspace, *workspace.parents) if os.path.exists(p / ".git")), None)
    if top is None:
        return None
    dot_git = top / ".git"
    with suppress(OSError, ValueError):
        if dot_git.is_dir():
            git_dir = real(dot_git)
            is_ours = within(git_dir, [top]) and (git_dir / "HEAD").exists()
            return GitFolders(top, git_dir, git_dir) if is_ours else None
        git_dir = real(top / _first_line(dot_git).removeprefix("gitdir: "))
        if within(git_dir, [top]) or within(git_dir, (p / ".git/modules" for p in top.parents)):
            return GitFolders(top, git_dir, git_dir)
        points_back = real(git_dir / _first_line(git_dir / "gitdir")) == dot_git
        if points_back and git_dir.parent.name == "worktrees":
            return GitFolders(top, git_dir, git_dir.parent.parent)
    return None


def _first_line(path: Path) -> str:
    if not path.is_file():
        raise ValueError(path)
    with path.open("rb") as file:
        return os.fsdecode(file.readline(8192)).rstrip("\r\n")


def _git_controls(repository: GitFolders, policy: Policy) -> list[Path]:
    """The files through which a command could make the user's own git run its code."""
    common = repository.common_dir
    if policy.access == "write":
        with suppress(OSError):  # a path that is missing cannot be made read-only
            (common / "hooks").mkdir(exist_ok=True)
    git_dirs = {common, repository.git_dir}
    for pattern in ("modules/*/HEAD", "modules/*/*/HEAD"):
        git_dirs |= {head.parent for head in common.glob(pattern)}
    names = ("hooks", "config", "config.worktree", "commondir")
    controls = [folder / name for folder in git_dirs for name in names]
    pointer = [repository.top / ".git"] if (repository.top / ".git").is_file() else []
    return [path for path in (*controls, *pointer) if os.path.exists(path)]


def _protected(workspace: Path, globs: Sequence[str]) -> Iterator[Path]:
    """The topmost paths that the globs cover, outside installed packages that they don't name."""
    if not globs:
        return
    matches = matcher(globs)
    named = {part for glob in globs for part in glob.split("/")}
    for folder, folders, names in os.walk(workspace):
        prefix = "" if folder == str(workspace) else f"{os.path.relpath(folder, workspace)}/"
        yield from (Path(folder, name) for name in names if matches(prefix + name))
        for name in list(folders):
            path = Path(folder, name)
            is_installed = name == "node_modules" or os.path.exists(path / "pyvenv.cfg")
            if name in {".git", ".pi"} or (is_installed and name not in named):
                folders.remove(name)
            elif matches(f"{prefix}{name}/"):
                folders.remove(name)
                yield path


def _virtualenv(env: Mapping[str, str], workspace: Path) -> Path | None:
    """Never pigoal's own, or a command could rewrite the program that judges it."""
    is_named_conda = env.get("CONDA_DEFAULT_ENV", "base") != "base"
    active = env.get("VIRTUAL_ENV") or (is_named_conda and env.get("CONDA_PREFIX"))
    if not active:
        return None
    path = real(active)
    is_environment = any(os.path.exists(path / name) for name in ("pyvenv.cfg", "conda-meta"))
    is_ours = any(within(real(p), [path]) for p in (sys.prefix, sys.base_prefix, __file__))
    return path if is_environment and not is_ours and not within(path, [workspace]) else None


def credentials(env: Mapping[str, str]) -> list[Path]:
    config = Path(env.get("XDG_CONFIG_HOME") or home(env) / ".config")
    data = Path(env.get("XDG_DATA_HOME") or home(env) / ".local/share")
    return [
        *(home(env) / name for name in _CREDENTIALS.split()),
        *(config / name for name in _CONFIG_CREDENTIALS.split()),
        *(data / name for name in _DATA_CREDENTIALS.split()),
        *(home(env) / "Library" / name for name in _MACOS_CREDENTIALS),
        *(Path(env[name]) for name in _MOVED_CREDENTIALS if os.path.isabs(env.get(name, ""))),
    ]
