"""When a checkpoint is due while the agent works, and which one is worth going back to."""

import re
from collections.abc import Sequence

from msgspec import Struct

from ...storage.evidence import Checkpoint

LONGEST_GAP = 45.0  # seconds, which leaves the snapshot itself time to end within the minute
_SHARE_OF_TIME = 0.03  # a snapshot runs two gits at once, so it takes more than that of one core
# A run's first steps are saved too, until they have taken this many snapshots or seconds.
_FIRST_SNAPSHOTS, _FIRST_SECONDS = 10, 2.0
_DISCARDS_WORK = re.compile(r"\bgit\b[^\n;&|]*\s(checkout|restore|reset|clean|stash|switch)\b")


class CheckpointPace(Struct, frozen=True):
    """The times are monotonic seconds."""

    began: float
    last: float  # when the latest snapshot started
    spent: float = 0.0
    snapshots: int = 0

    def after(self, started: float, ended: float) -> "CheckpointPace":
        return CheckpointPace(self.began, started, self.spent + ended - started, self.snapshots + 1)

    def can_afford(self, now: float) -> bool:
        head_start = _FIRST_SECONDS if self.snapshots < _FIRST_SNAPSHOTS else 0.0
        return self.spent < head_start + _SHARE_OF_TIME * (now - self.began)

    def seconds_until_due(self, now: float) -> float:
        return max(0.0, self.last + LONGEST_GAP - now)


def may_discard_work(command: str) -> bool:
    return _DISCARDS_WORK.search(command) is not None


def better_than(present: str, checkpoints: Sequence[Checkpoint]) -> Checkpoint | None:
    """The latest of those that pass the most checks, if the present tree is known to pass fewer."""
    passed = {each.tree: each.score.passed for each in checkpoints if each.score}
    if present not in passed or passed[present] == max(passed.values()):
        return None
    scored = (each for each in checkpoints if each.score)
    return max(scored, key=lambda each: (passed[each.tree], each.number))
