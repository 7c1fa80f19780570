"""The trees in a private git store: reading, comparing, amending and writing them out."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Collection, Generator, Iterable, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from msgspec import Struct

from ..cancellation import NEVER, Cancellation
from ..disk.durable import make_private_dir
from ..evidence import FileChange, FileVerb
from ..git.command import joined, printable, run_git, split
from ..git.objects import TreeEntry, TreeFiles, index_info, parse_listing

_CONFIG = """\
[core]
repositoryformatversion = 0
protectNTFS = false
protectHFS = false
quotePath = false
excludesFile = /dev/null
attributesFile = /dev/null
compression = 1
fsync = objects,index
fsyncMethod = batch
"""
# This file outranks every .gitattributes: no conversion, and no text passed off as binary.
_ATTRIBUTES = "* -text -filter -ident !eol !working-tree-encoding !diff\n"
_COMPARE = ("diff-tree", "-r", "--no-renames")
_ANSWERS_KEPT = 4


class Difference(Struct, frozen=True):
    path: str
    old: TreeEntry | None
    new: TreeEntry | None

    @property
    def stored(self) -> bool:
        return all(entry is None or entry.stored for entry in (self.old, self.new))

    @property
    def verb(self) -> FileVerb:
        return "added" if not self.old else "changed" if self.new else "deleted"


class Trees:
    def __init__(self, store: Path) -> None:
        self.store = store.absolute()
        self._answers: dict[tuple[str, ...], bytes] = {}

    def create(self) -> None:
        """Lay the store out by hand, since `git init` would copy the user's templates."""
        if (self.store / "HEAD").exists():
            return
        for folder in ("objects", "refs", "info", "scratch"):
            make_private_dir(self.store / folder)
        (self.store / "config").write_text(_CONFIG)
        (self.store / "info/attributes").write_text(_ATTRIBUTES)
        (self.store / "HEAD").write_text("ref: refs/heads/unused\n")

    def git(
        self,
        *arguments: str,
        cwd: Path | None = None,
        work_tree: Path | None = None,
        index: Path | None = None,
        stdin: bytes = b"",
        cancel: Cancellation = NEVER,
        accept: Sequence[int] = (0,),
    ) -> subprocess.CompletedProcess[bytes]:
        cwd = cwd or self.store / "scratch"
        env = {
            "GIT_DIR": str(self.store),
            "GIT_WORK_TREE": str(work_tree or cwd),
            "GIT_INDEX_FILE": str(index or self.store / "index"),
            "GIT_CONFIG_GLOBAL": os.devnull,
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_ATTR_NOSYSTEM": "1",
        }
        return run_git(arguments, cwd, env=env, stdin=stdin, cancel=cancel, accept=accept)

    def entries(self, tree: str, cancel: Cancellation = NEVER) -> dict[str, TreeEntry]:
        return parse_listing(self._ask_once("ls-tree", "-r", "-z", tree, cancel=cancel))

    def read(self, entry: TreeEntry, cancel: Cancellation = NEVER) -> bytes:
        return self.git("cat-file", "blob", entry.id, cancel=cancel).stdout

    def files(self, tree: str, cancel: Cancellation = NEVER) -> TreeFiles:
        return TreeFiles(self.entries(tree, cancel), lambda entry: self.read(entry, cancel))

    def write(self, contents: Collection[bytes], cancel: Cancellation = NEVER) -> None:
        """Store each under its `blob_id`."""
        if contents:
            stream = b"".join(b"blob\ndata %d\n%b\n" % (len(data), data) for data in contents)
            self.git("fast-import", "--quiet", stdin=stream, cancel=cancel)

    def amend(
        self,
        tree: str | None,
        entries: Mapping[str, TreeEntry | None],
        cancel: Cancellation = NEVER,
    ) -> str:
        """The tree, or an empty one, with these paths replaced, or removed where None."""
        if tree and not entries:
            return tree
        with self._index_of(tree, cancel) as index:
            changes = index_info(entries)
            self.git(
                "update-index", "-z", "--index-info", index=index, stdin=changes, cancel=cancel
            )
            return self.git("write-tree", index=index, cancel=cancel).stdout.decode().strip()

    def differences(self, old: str, new: str, cancel: Cancellation = NEVER) -> list[Difference]:
        if old == new:
            return []
        fields = split(self._ask_once(*_COMPARE, "-z", "--raw", old, new, cancel=cancel))
        found: list[Difference] = []
        for header, path in zip(fields[::2], fields[1::2], strict=True):
            old_mode, new_mode, old_id, new_id, status = header.removeprefix(":").split()
            before = None if status == "A" else TreeEntry(old_mode, old_id)
            after = None if status == "D" else TreeEntry(new_mode, new_id)
            found.append(Difference(path, before, after))
        return found

    def changes(self, old: str, new: str, cancel: Cancellation = NEVER) -> tuple[FileChange, ...]:
        unstored = {each.path for each in self.differences(old, new, cancel) if not each.stored}
        found: list[FileChange] = []
        for line in split(self._compare(old, new, "-z", "--numstat", cancel=cancel)):
            added, removed, path = line.split("\t", 2)
            counted = added != "-" and path not in unstored
            counts = (int(added), int(removed)) if counted else (None, None)
            found.append(FileChange(printable(path), *counts))
        return tuple(found)

    def diff(self, old: str, new: str, cancel: Cancellation = NEVER, *, exact: bool = False) -> str:
        """To read, or `exact` for `git apply`: binary files too, and stray bytes as surrogates."""
        notes, new = self._without_unstored(old, new, cancel)
        patch = self._compare(old, new, "--binary" if exact else "--patch", cancel=cancel)
        return notes + patch.decode(errors="surrogateescape" if exact else "replace")

    def diff_start(self, old: str, new: str, limit: int, cancel: Cancellation) -> tuple[str, int]:
        """The first characters of `diff`, and how many there are in all. It holds no more."""
        notes, new = self._without_unstored(old, new, cancel)
        with (
            self.patch_file(old, new, cancel) as path,
            path.open(encoding="utf-8", errors="replace", newline="") as patch,
        ):
            text = notes + patch.read(limit)
            return text[:limit], len(text) + sum(map(len, iter(lambda: patch.read(2**16), "")))

    @contextmanager
    def patch_file(self, old: str, new: str, cancel: Cancellation) -> Generator[Path]:
        with tempfile.TemporaryDirectory(dir=self.store / "scratch") as folder:
            self._compare(old, new, "--patch", f"--output={folder}/patch", cancel=cancel)
            yield Path(folder, "patch")

    def _without_unstored(self, old: str, new: str, cancel: Cancellation) -> tuple[str, str]:
        """A line for each changed file that has no content here, and `new` without that change."""
        unstored = [each for each in self.differences(old, new, cancel) if not each.stored]
        notes = "".join(
            f"{printable(each.path)}: {each.verb}; too large or unreadable, so not stored\n"
            for each in unstored
        )
        return notes, self.amend(new, {each.path: each.old for each in unstored}, cancel)

    def export(
        self,
        tree: str,
        folder: Path,
        cancel: Cancellation = NEVER,
        only: Iterable[str] | None = None,
    ) -> None:
        """Write the tree's stored files, or only these, where nothing stands in their way."""
        if only is None:
            only = (path for path, entry in self.entries(tree, cancel).items() if entry.stored)
        folder.mkdir(parents=True, exist_ok=True)
        with self._index_of(tree, cancel) as index:
            command = ("checkout-index", "-z", "--stdin")
            self.git(
                *command, cwd=folder.absolute(), index=index, stdin=joined(only), cancel=cancel
            )

    def _compare(self, old: str, new: str, *options: str, cancel: Cancellation) -> bytes:
        return self.git(*_COMPARE, *options, old, new, cancel=cancel).stdout

    def _ask_once(self, *arguments: str, cancel: Cancellation) -> bytes:
        """A tree never changes, and each step of an examination asks the same about it."""
        cancel.check()
        answer = self._answers.get(arguments)
        if answer is None:
            answer = self.git(*arguments, cancel=cancel).stdout
            self._answers = dict([*self._answers.items(), (arguments, answer)][-_ANSWERS_KEPT:])
        return answer

    @contextmanager
    def _index_of(self, tree: str | None, cancel: Cancellation) -> Generator[Path]:
        folder = Path(tempfile.mkdtemp(dir=self.store / "scratch"))
        try:
            self.git("read-tree", tree or "--empty", index=folder / "index", cancel=cancel)
            yield folder / "index"
        finally:
            shutil.rmtree(folder)
