"""Telling a run that goes nowhere from one that works."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

PATIENCE = 8  # barren steps before a warning, and as many again before a pause
_MEMORY = 500


class Act(Struct, frozen=True):
    fingerprint: int  # of a call and its result
    erred: bool


class Stall(Struct, frozen=True):
    seen: tuple[int, ...] = ()
    barren: int = 0  # steps in a row that only repeated or erred
    tree: str | None = None  # the workspace when it was last looked at in this streak

    def after(self, acts: Sequence[Act]) -> "Stall":
        barren = all(act.erred or act.fingerprint in self.seen for act in acts)
        fresh = (act.fingerprint for act in acts if act.fingerprint not in self.seen)
        seen = (*self.seen, *fresh)[-_MEMORY:]
        return Stall(seen, self.barren + 1, self.tree) if barren else Stall(seen)

    @property
    def wants_tree(self) -> bool:
        """A command can repeat its output and still do work, which only the tree shows."""
        return self.barren > 0 and self.barren % (PATIENCE // 2) == 0

    def looked_at(self, tree: str) -> "Stall":
        moved = self.tree is not None and tree != self.tree
        return Stall(self.seen) if moved else Stall(self.seen, self.barren, tree)

    @property
    def response(self) -> Literal["warn", "pause"] | None:
        if self.barren >= 2 * PATIENCE:
            return "pause"
        return "warn" if self.barren == PATIENCE else None
