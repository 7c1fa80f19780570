"""The user's state folder: its layout, and the files that belong to one goal."""

import hashlib
import os
import time
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from ..disk import versioned
from ..disk.durable import make_private_dir, write_atomically
from ..disk.jsonl import AppendLog, lines_backward, lines_forward
from ..disk.locks import is_held
from ..errors import UsageError
from ..progress import DiffSize, TimelineMark
from ..spend import Role, Spend, Tally
from .goal_record import GoalRecord
from .hidden_files import PRIVATE_FOLDER
from .lease import Lease
from .orders import NewSpec, Order

DIFF_SIZE_FILE = "diff_size.json"  # beside the checkpoints
WAITING_LOCK = "waiting.lock"  # there too
STORE_FOLDER = "store"  # there too, with their trees


class _SpendLine(Struct, frozen=True):
    """Running totals, so that the last whole line is all that a reader needs."""

    version: int
    spend: Spend
    in_flight: tuple[Role, Tally] | None
    in_flight_model: str | None = None


class _PostedOrder(Struct, frozen=True):
    version: int
    order: Order | NewSpec


class GoalFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.checkpoints = path / "gate"  # this name and the record's are released ones
        self.checkpoint_store = self.checkpoints / STORE_FOLDER
        self.patches = path / "patches"  # what pruning leaves of the checkpoints
        self.events = path / "events.jsonl"
        self.lease = Lease(path / "lease")
        self._record = path / "dossier.json"
        self._spend = path / "spend.jsonl"
        self._timeline = path / "timeline.jsonl"
        self._inbox = path / "inbox"

    def read_record(self) -> GoalRecord | None:
        cure = "delete it to approve the goal file afresh"
        return versioned.load(self._record, GoalRecord, cure)

    def write_record(self, record: GoalRecord) -> None:
        make_private_dir(self.path)
        write_atomically(self._record, msgspec.json.encode(record), private=True)

    def read_spend(self, *, charge_in_flight: bool) -> Spend | None:
        """A request that was in flight when its runner died may have been billed."""
        for line in lines_backward(self._spend, whole=False):
            try:
                last = versioned.decode(line, _SpendLine, self._spend)
            except ValueError:
                continue
            owed = last.in_flight if charge_in_flight else None
            return last.spend.plus(*owed, last.in_flight_model) if owed else last.spend
        return None

    def write_spend(
        self, spend: Spend, in_flight: tuple[Role, Tally, str] | None, sync: bool
    ) -> None:
        owed, model = (in_flight[:2], in_flight[2]) if in_flight else (None, None)
        line = _SpendLine(versioned.VERSION, spend, owed, model)
        AppendLog(self._spend, private=True).append(line, sync=sync)

    def read_marks(self) -> list[TimelineMark]:
        marks: list[TimelineMark] = []
        for _, line in lines_forward(self._timeline):
            with suppress(ValueError):  # torn by a crash
                marks.append(versioned.decode(line, TimelineMark, self._timeline))
        return marks

    def write_mark(self, mark: TimelineMark) -> None:
        AppendLog(self._timeline, private=True).append(mark, sync=False)

    def read_diff_size(self) -> DiffSize | None:
        """At the last checkpoint. The next one mends a damaged file."""
        with suppress(OSError, UsageError):
            return versioned.load(self.checkpoints / DIFF_SIZE_FILE, DiffSize)
        return None

    @property
    def waits_to_run_a_command(self) -> bool:
        return is_held(self.checkpoints / WAITING_LOCK)

    def post(self, order: Order | NewSpec, name: str | None = None) -> Path:
        """An order that is passed on from another inbox keeps its `name`."""
        make_private_dir(self._inbox)
        path = self._inbox / (name or f"{time.time_ns()}-{os.getpid()}.json")
        write_atomically(
            path, msgspec.json.encode(_PostedOrder(versioned.VERSION, order)), private=True
        )
        return path

    def take_order(self, order: Path) -> bool:
        """Take it out of the inbox. Of its sender and its reader, only the first gets True."""
        try:
            order.unlink()
        except FileNotFoundError:
            return False
        return True

    def orders(self) -> list[tuple[Path, Order | NewSpec]]:
        """Oldest first. The reader deletes each one once it has acted on it."""
        if not self._inbox.is_dir():
            return []
        found: list[tuple[Path, Order | NewSpec]] = []
        for path in sorted(self._inbox.glob("*.json")):
            try:
                found.append((path, versioned.decode(path.read_bytes(), _PostedOrder, path).order))
            except (ValueError, FileNotFoundError):
                continue
        return found


class StateFolder:
    """One workspace's share of the state folder."""

    def __init__(self, root: Path, workspace: Path) -> None:
        digest = hashlib.sha256(os.fsencode(workspace)).hexdigest()[:12]
        self.root = root
        self.path = root / "workspaces" / f"{workspace.name[:40]}-{digest}"
        self.sessions = self.path / "sessions"
        self.goals = self.path / "goals"

    def goal(self, goal_id: str) -> GoalFolder:
        return GoalFolder(self.goals / goal_id)

    def goals_with_hidden_checks(self) -> list[str]:
        return [path.parents[1].name for path in self.path.glob(f"goals/*/gate/{PRIVATE_FOLDER}")]
