"""Copying a commit of the user's repository into the checkpoint store."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from ..cancellation import Cancellation
from ..git.objects import LINK, UNSTORED, TreeEntry, TreeFiles, blob_id
from ..git.repository import Repository
from .trees import Trees

_LFS_POINTER = b"version https://git-lfs.github.com/spec/"


class CommitCopier:
    """Brings a commit into the store, with its files as a checkout here would have them."""

    def __init__(
        self,
        workspace: Path,
        trees: Trees,
        present: TreeFiles,
        left_out: Callable[[str], bool],
        largest: int,
        cancel: Cancellation,
    ) -> None:
        self._workspace = workspace
        self._trees = trees
        self._present = present
        self._left_out = left_out
        self._largest = largest
        self._cancel = cancel

    def copy(self, repository: Repository, commit: str, prefix: str = "") -> dict[str, TreeEntry]:
        entries: dict[str, TreeEntry] = {}
        missing: dict[str, TreeEntry] = {}
        for name, entry in repository.listing(commit, self._cancel).items():
            path = prefix + name
            now = self._present.entries.get(path)
            if self._left_out(path):
                continue
            if not entry.stored:
                entries |= self._submodule(path, entry.id)
            elif now and now.id == entry.id:
                entries[path] = entry if now.stored else now
            else:
                missing[path] = entry
        contents = repository.blobs([entry.id for entry in missing.values()], self._cancel)
        for (path, entry), content in zip(missing.items(), contents, strict=True):
            if self._checked_out_as_present(path, content):
                entries[path] = self._present.entries[path]
            else:
                mode = entry.mode if len(content) <= self._largest else UNSTORED
                entries[path] = TreeEntry(mode, blob_id(content))
        self._trees.write([data for data in contents if len(data) <= self._largest], self._cancel)
        return entries

    def _submodule(self, path: str, commit: str) -> dict[str, TreeEntry]:
        folder = self._workspace / path
        nested = Repository.around(folder) if (folder / ".git").exists() else None
        if nested and nested.commit(commit):
            return self.copy(nested, commit, f"{path}/")
        return {}

    def _checked_out_as_present(self, path: str, content: bytes) -> bool:
        """Whether only line endings or Git LFS tell the file from the committed bytes."""
        now = self._present.entries.get(path)
        if now is None or now.mode == LINK:
            return False
        if not content.startswith(_LFS_POINTER):
            return b"\n" in content and now.id == blob_id(content.replace(b"\n", b"\r\n"))
        with suppress(OSError), open(self._workspace / path, "rb") as file:
            digest = hashlib.sha256()
            while chunk := file.read(1 << 20):
                self._cancel.check()
                digest.update(chunk)
            return digest.hexdigest().encode() in content
        return False
