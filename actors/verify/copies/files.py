"""Copying a workspace, with its ignored files and packages, so that the copy works by itself."""

import os
import re
import shutil
import stat
import tempfile
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from ....sandbox.cancel import Cancel
from ....storage.checkpoints.scope import VIRTUALENV_MARKS
from ....storage.git.git_folder_copy import copy_git_folder
from ....storage.git.repository import Repository

MOST_BYTES = 2 * 2**30
MOST_FILES = 200_000
# Where installers write a project's path: launchers, and the links of editable installs.
_LAUNCHER = re.compile(r"(^|/)node_modules/\.bin/[^/]+$")
EDITABLE_LINK = re.compile(r"-packages/([^/]+\.(pth|egg-link)|_[^/]*\.py|[^/]+/direct_url\.json)$")
_LARGEST_SCRIPT = 2**20


class Listing(Struct):
    """Paths in the workspace, parents first."""

    folders: list[str] = []
    files: list[str] = []  # and symlinks
    repositories: list[str] = []  # the folders that hold a `.git`


def list_files(
    workspace: Path, without: Collection[str], cancel: Cancel, *, limited: bool = True
) -> Listing | None:
    """None if that is too much to copy."""
    room = min(MOST_BYTES, shutil.disk_usage(tempfile.gettempdir()).free // 2)
    listing = Listing()
    for path, status in _walk(workspace, "", without, cancel):
        if path.rpartition("/")[2] == ".git":
            listing.repositories.append(path.rpartition("/")[0])
        elif stat.S_ISDIR(status.st_mode):
            listing.folders.append(path)
        elif stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
            listing.files.append(path)
            room -= status.st_size
        if limited and (room < 0 or len(listing.files) > MOST_FILES):
            return None
    return listing


def copy_files(workspace: Path, listing: Listing, root: Path, cancel: Cancel) -> Path:
    """The copy has the workspace's own path below `root`, and is returned."""
    copy = below_root(root, workspace)
    copy.mkdir(parents=True)
    repository = Repository.around(workspace)
    if repository and repository.ignores_folder():
        repository = None
    _link_surroundings(workspace, root, repository.top if repository else workspace)
    if repository:
        copy_git_folder(repository, below_root(root, repository.top) / ".git")
    for path in listing.folders:
        (copy / path).mkdir()
    for path in filter(None, listing.repositories):
        nested = Repository.around(workspace / path)
        if nested and nested.top == workspace / path:
            copy_git_folder(nested, copy / path / ".git")
    for path in listing.files:
        cancel.check()
        with suppress(FileNotFoundError, PermissionError):  # what a check could not read either
            _copy_file(workspace, path, root, copy / path)
    return copy


def below_root(root: Path, path: Path) -> Path:
    return root / path.relative_to(path.anchor)


def mentions_of(workspace: Path) -> re.Pattern[bytes]:
    return re.compile(rb"(?<![\w.-])" + re.escape(os.fsencode(workspace)) + rb"(?![\w.-])")


def _walk(
    workspace: Path, prefix: str, without: Collection[str], cancel: Cancel
) -> Iterator[tuple[str, os.stat_result]]:
    cancel.check()
    try:
        names = os.listdir(workspace / prefix)
    except OSError:
        return
    for name in names:
        if (path := prefix + name) in without:
            continue
        with suppress(OSError):
            yield path, (status := os.lstat(f"{workspace}/{path}"))
            if stat.S_ISDIR(status.st_mode) and name != ".git":
                yield from _walk(workspace, f"{path}/", without, cancel)


def _link_surroundings(workspace: Path, root: Path, top: Path) -> None:
    """So that `../library` leads where it always does."""
    for folder in workspace.parents:
        # uv would install the copy into the virtualenv that a repository's projects share.
        unlinked = (".git", ".venv") if folder.is_relative_to(top) else (".git",)
        with suppress(PermissionError):
            for name in set(os.listdir(folder)).difference(unlinked):
                with suppress(FileExistsError):
                    (below_root(root, folder) / name).symlink_to(folder / name)


def _copy_file(workspace: Path, path: str, root: Path, target: Path) -> None:
    source = workspace / path
    if source.is_symlink():
        link = os.readlink(source)
        target.symlink_to(f"{root}{link}" if Path(link).is_relative_to(workspace) else link)
        return
    if _may_name_the_workspace(source, path):
        text = source.read_bytes()
        moved = mentions_of(workspace).sub(lambda found: os.fsencode(root) + found[0], text)
        if moved != text and b"\0" not in text:
            target.write_bytes(moved)
            shutil.copymode(source, target)
            return
    shutil.copy2(source, target)


def _may_name_the_workspace(file: Path, path: str) -> bool:
    is_launcher = _LAUNCHER.search(path) or (
        file.parent.name == "bin"
        and any(os.path.exists(file.parents[1] / mark) for mark in VIRTUALENV_MARKS)
    )
    return bool(is_launcher or EDITABLE_LINK.search(path)) and file.stat().st_size < _LARGEST_SCRIPT
