"""For bubblewrap: the folders that hold hidden files, built again from their other entries.

Linux drops a mount over a file that is replaced from outside, and a missing file cannot have one.
In a rebuilt folder, commands see only what was put there at the start.
"""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path

from msgspec import Struct

MAX_ENTRIES = 200  # each is a mount, and bubblewrap slows with the square of their number
_COPIES = (".tmp", ".new", ".lock", ".backup")  # endings of the copies that programs make of a file

Entries = dict[str, int | str]  # by name: the inode, or the target of a symlink


class RebuiltFolder(Struct, frozen=True):
    path: Path
    hidden_names: frozenset[str]
    entries: Entries

    def is_outdated(self) -> bool:
        return _entries(self.path, self.hidden_names) != self.entries

    def options(self, mounted: Collection[Path]) -> Iterator[str]:
        """For bwrap. The `mounted` paths get their own options later."""
        yield from ("--tmpfs", str(self.path))
        for name, entry in self.entries.items():
            path = self.path / name
            if isinstance(entry, str):
                yield from ("--symlink", entry, str(path))
            elif path not in mounted:
                yield from ("--ro-bind-try", str(path), str(path))  # it may have gone by then


def holder(path: Path) -> Path:
    """The folder in which this path, or the first missing step to it, would appear."""
    return next((folder for folder in path.parents if os.path.isdir(folder)), path)


def rebuild(
    folders: Iterable[Path], hidden: Collection[Path], mounted: Collection[Path]
) -> dict[Path, RebuiltFolder]:
    """Those of the folders that can be rebuilt."""
    # To bind a mount point, bwrap must ask its file system, whose server may be gone.
    with_mount_points = {path.parent for path in _mount_points() if path not in mounted}
    found: dict[Path, RebuiltFolder] = {}
    for folder in set(folders) - with_mount_points:
        names = frozenset(path.name for path in hidden if path.parent == folder)
        if (entries := _entries(folder, names)) is not None:
            found[folder] = RebuiltFolder(folder, names, entries)
    sizes = {folder: len(each.entries) for folder, each in found.items()}
    return {folder: found[folder] for folder in within_limit(sizes)}


def within_limit(sizes: Mapping[Path, int]) -> Iterator[Path]:
    """The topmost folder comes first, and then the smallest."""
    room = MAX_ENTRIES
    top = min(sizes, key=lambda folder: (len(folder.parts), folder), default=None)
    for folder in sorted(sizes, key=lambda folder: (folder != top, sizes[folder], folder)):
        if sizes[folder] <= room:
            room -= sizes[folder]
            yield folder


def _entries(folder: Path, hidden_names: frozenset[str]) -> Entries | None:
    """None if the folder cannot be read. It stops once it is past the limit."""
    if not os.access(folder, os.R_OK | os.X_OK):
        return None
    copies = tuple(name + ending for name in hidden_names for ending in _COPIES)
    entries: Entries = {}
    try:
        with os.scandir(folder) as listing:
            shown = (
                entry
                for entry in listing
                if entry.is_symlink()  # what it leads to is hidden in its own place
                or not (entry.name in hidden_names or entry.name.startswith(copies))
            )
            for entry in islice(shown, MAX_ENTRIES + 1):
                with suppress(FileNotFoundError):
                    is_link = entry.is_symlink()
                    entries[entry.name] = os.readlink(entry) if is_link else entry.inode()
    except OSError:
        return None
    return entries


def _mount_points() -> Iterator[Path]:
    for line in Path("/proc/self/mounts").read_bytes().split(b"\n")[:-1]:
        name = re.sub(rb"\\(\d{3})", lambda code: bytes([int(code[1], 8)]), line.split(b" ")[1])
        yield Path(os.fsdecode(name))
