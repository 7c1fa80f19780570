"""The files that this process's own output goes to, as with `> run.log`, `nohup` or `| tee`."""

import os
import stat
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import psutil

_STREAMS = (1, 2)


def own_output_files() -> list[Path]:
    files: list[Path] = []
    with suppress(OSError, psutil.Error):
        me, streams = psutil.Process(), [os.fstat(stream) for stream in _STREAMS]
        if any(stat.S_ISREG(each.st_mode) for each in streams):
            files += (Path(each.path) for each in me.open_files() if each.fd in _STREAMS)
        if pipes := tuple(each.st_ino for each in streams if stat.S_ISFIFO(each.st_mode)):
            for sibling in _siblings(pipes):
                files += _written_by_tee(sibling)
    return files


@lru_cache(maxsize=1)
def _siblings(_pipes: tuple[int, ...]) -> list[psutil.Process]:
    """A pipeline's commands start together, and finding them reads every process."""
    shell = psutil.Process().parent()
    return shell.children() if shell else []


def _written_by_tee(process: psutil.Process) -> list[Path]:
    """A shell gives the commands of one pipeline the same process group."""
    with suppress(OSError, psutil.Error):
        if process.name() == "tee" and os.getpgid(process.pid) == os.getpgrp():
            return [Path(each.path) for each in process.open_files() if each.fd > 0]
    return []
