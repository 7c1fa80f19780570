"""The entries of git's trees, and the formats in which git reads and writes them."""

import hashlib
from collections.abc import Callable, Collection, Mapping

from msgspec import Struct

from .command import joined, split

FILE, PROGRAM, LINK = "100644", "100755", "120000"
# git's mode for a submodule is the only one whose object may be absent. Here it marks a file that
# is too large or unreadable, and its id changes when the file does.
UNSTORED = "160000"


class TreeEntry(Struct, frozen=True):
    mode: str
    id: str

    @property
    def stored(self) -> bool:
        return self.mode != UNSTORED


class TreeFiles:
    """One tree's files, each read when it is first asked for."""

    def __init__(self, entries: dict[str, TreeEntry], read: Callable[[TreeEntry], bytes]) -> None:
        self.entries = entries
        self._read = read
        self._contents: dict[str, bytes] = {}

    @property
    def paths(self) -> Collection[str]:
        return self.entries.keys()

    def read(self, path: str) -> bytes | None:
        entry = self.entries.get(path)
        if entry is None:
            return None
        if path not in self._contents:
            self._contents[path] = self._read(entry) if entry.stored else b""
        return self._contents[path]


def blob_id(content: bytes) -> str:
    return hashlib.sha1(b"blob %d\0%b" % (len(content), content), usedforsecurity=False).hexdigest()


def index_info(entries: Mapping[str, TreeEntry | None]) -> bytes:
    """Input for `git update-index -z --index-info`. None removes a path."""
    gone = [f"0 {'0' * 40}\t{path}" for path, entry in entries.items() if entry is None]
    kept = [f"{entry.mode} {entry.id}\t{path}" for path, entry in entries.items() if entry]
    return joined(gone + kept)


def parse_listing(output: bytes) -> dict[str, TreeEntry]:
    """The output of `git ls-tree -r -z`."""
    entries: dict[str, TreeEntry] = {}
    for line in split(output):
        fields, _, path = line.partition("\t")
        mode, _, object_id = fields.split()
        entries[path] = TreeEntry(mode, object_id)
    return entries
