"""What checkpoints need to know about the user's own repository. Nothing here changes it."""

import io
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ..cancellation import NEVER, Cancellation
from ..errors import UsageError
from .command import GitError, run_git, split
from .objects import TreeEntry, TreeFiles, parse_listing


class Repository:
    def __init__(self, folder: Path, top: Path) -> None:
        self.folder = folder
        self.top = top

    @classmethod
    def around(cls, folder: Path) -> "Repository | None":
        try:
            top = run_git(["rev-parse", "--show-toplevel"], folder).stdout
        except GitError:
            return None
        return cls(folder, Path(os.fsdecode(top.removesuffix(b"\n"))))

    def ask(self, *arguments: str) -> str:
        """git's answer, or "" where it has none."""
        output = run_git(arguments, self.folder, accept=(0, 1)).stdout
        return os.fsdecode(output).removesuffix("\n")

    def path(self, name: str) -> Path:
        """A file of git's own, wherever a linked worktree keeps it."""
        return self.folder / self.ask("rev-parse", "--git-path", name)

    def tracked(self, cancel: Cancellation) -> list[str]:
        return split(run_git(["ls-files", "-z"], self.folder, cancel=cancel).stdout)

    def ignores_folder(self) -> bool:
        """Whether it disowns the whole folder, as one for the dotfiles of a home folder does."""
        return self.folder != self.top and bool(self.ask("check-ignore", str(self.folder)))

    def private_ignores(self) -> bytes:
        """The ignore rules that are in no .gitignore, weakest first."""
        config = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
        users = self.ask("config", "--path", "core.excludesFile") or config / "git/ignore"
        rules = b""
        for path in (self.top / users, self.path("info/exclude")):
            with suppress(OSError):
                rules += path.read_bytes() + b"\n"
        return rules

    def commit(self, ref: str) -> str | None:
        name = f"{ref}^{{commit}}"
        with suppress(GitError, ValueError):  # git dies on some bad names, Python on a NUL
            return self.ask("rev-parse", "--quiet", "--verify", "--end-of-options", name) or None
        return None

    def listing(self, commit: str, cancel: Cancellation) -> dict[str, TreeEntry]:
        command = ["ls-tree", "-r", "-z", commit]
        return parse_listing(run_git(command, self.folder, cancel=cancel).stdout)

    def files(self, commit: str, cancel: Cancellation) -> TreeFiles:
        """The folder's part of the commit."""
        entries = self.listing(commit, cancel)
        return TreeFiles(entries, lambda entry: self.blobs([entry.id], cancel)[0])

    def blobs(self, ids: Sequence[str], cancel: Cancellation = NEVER) -> list[bytes]:
        names = "".join(f"{each}\n" for each in ids).encode()
        answer = run_git(["cat-file", "--batch"], self.folder, stdin=names, cancel=cancel)
        stream = io.BytesIO(answer.stdout)
        contents: list[bytes] = []
        for each in ids:
            size = stream.readline().split()[-1]
            if not size.isdigit():
                raise UsageError(f"The repository lacks the object {each}: run `git fetch`.")
            contents.append(stream.read(int(size) + 1)[:-1])
        return contents
