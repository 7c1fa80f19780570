"""Until when a Ray worker on another machine may still be running a goal."""

import os
import time
from contextlib import suppress
from pathlib import Path


class Lease:
    """The file's time is the end, so that renewing it each second writes no data."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def renew(self, seconds: float) -> None:
        self._path.touch(0o600)
        os.utime(self._path, (end := time.time() + seconds, end))

    def give_back(self) -> None:
        self._path.unlink(missing_ok=True)

    def seconds_left(self) -> float:
        with suppress(FileNotFoundError):
            return max(0.0, self._path.stat().st_mtime - time.time())
        return 0.0
