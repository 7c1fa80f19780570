"""Spending across machines. A worker asks its coordinator before each request to a model.

The coordinator puts the request on record before it answers, so a lost worker takes no spend with
it, and the total budget is kept in one place.
"""

import threading
from collections.abc import Callable

from ...storage.spend import Budgets, Role, Spend, Tally
from ...storage.state.folders import GoalFolder
from ..messages.requests import Reserve
from ..messages.results import BudgetSpent
from ..messages.run_config import SharedBudget
from ..pool.meter import USUAL_REPLY, Meter
from ..pool.shared_limits import BatchBudget, SharedLimits, TotalBudget
from ..rules.budget import worst_case
from ..rules.measure.end import BatchShare
from ..services.clock import Clock
from .messages import AccountStatement, Grant

_JOURNAL_EVERY = 5.0


class CoordinatorAccount:
    """One goal's spend, which only its coordinator writes down."""

    def __init__(
        self, folder: GoalFolder, spend: Spend, total: BatchBudget | None, clock: Clock
    ) -> None:
        self.spend = spend
        self._folder, self._total = folder, total
        self._meter = Meter(Budgets(), spend, clock)
        self._in_flight: tuple[Role, Tally, str] | None = None
        self._journalled: tuple[object, ...] = ()
        if total:
            total.join(folder.path.name, self._meter)

    def answer(self, statement: AccountStatement) -> Grant | None:
        """None also while the requests of other goals leave too little."""
        self.spend, grant = statement.spend, None
        self._meter.take_over(statement.spend, statement.kept_back)
        if not statement.has_unbilled_grant:
            self._release()
            grant = statement.asking and self._grant(statement.asking)
        self._journal()
        return grant

    def close(self) -> None:
        """The worker is gone, and a request that it did not report may have been billed."""
        if self._in_flight:
            self.spend = self.spend.plus(*self._in_flight)
        self._meter.take_over(self.spend, None)
        self._release()
        self._folder.write_spend(self.spend, None, sync=True)

    def _grant(self, request: Reserve) -> Grant | None:
        cap = self._total.reserve(self._meter, request) if self._total else request.room
        if isinstance(cap, int):
            # Only the dearest reply keeps the total a ceiling, however many workers are lost.
            reply = cap if self._total else min(cap, USUAL_REPLY)
            owed = worst_case(request.model, request.input_tokens, reply)
            self._in_flight = request.role, owed, request.model.name
        return None if cap is None else Grant(request, cap, self._total and self._total.share())

    def _release(self) -> None:
        self._in_flight = None
        if self._total:
            self._total.release(self._meter)

    def _journal(self) -> None:
        money = self.spend.total, self._in_flight
        latest = *money, self.spend.seconds // _JOURNAL_EVERY
        if latest != self._journalled:
            self._folder.write_spend(self.spend, self._in_flight, money != self._journalled[:2])
            self._journalled = latest


class WorkerAccount:
    """Stands in for the batch's total budget on a worker. It never blocks the goal's session."""

    def __init__(self, spend: Spend, wake: Callable[[], object]) -> None:
        self._at_first, self._wake = spend, wake
        self._lock = threading.Lock()
        self._meter: Meter | None = None
        self._asking: Reserve | None = None
        self._grant: Grant | None = None
        self._is_in_flight = False
        self.share: BatchShare | None = None  # as of the last grant

    def statement(self) -> AccountStatement:
        with self._lock:
            if self._meter is None:
                return AccountStatement(self._at_first)
            is_unbilled = self._is_in_flight or self._grant is not None
            meter = self._meter
            return AccountStatement(meter.spend, meter.kept_back, self._asking, is_unbilled)

    def receive(self, grant: Grant) -> None:
        with self._lock:
            self.share = grant.share
            if grant.request == self._asking:
                self._asking, self._grant = None, grant

    def join(self, goal_id: str, meter: Meter) -> None:
        self._meter = meter

    def reserve(self, meter: Meter, request: Reserve) -> int | BudgetSpent | None:
        meter.settle_up()
        with self._lock:
            grant, self._grant = self._grant, None
            if grant and grant.request == request:
                self._is_in_flight = isinstance(grant.answer, int)
                return grant.answer
            self._is_in_flight = False
            if self._asking != request:
                self._asking = request
                self._wake()
            return None

    def promise(self, meter: Meter, request: Reserve, cap: int) -> None:
        """The coordinator holds the whole grant until the bill comes."""

    def release(self, meter: Meter) -> None:
        meter.settle_up()
        with self._lock:
            self._asking, self._grant, self._is_in_flight = None, None, False


class WorkerLimits(SharedLimits):
    def __init__(self, clock: Clock, account: WorkerAccount) -> None:
        super().__init__(clock)
        self._account = account

    def batch(self, shared: SharedBudget | None) -> TotalBudget | None:
        return self._account

    def share_of(self, shared: SharedBudget) -> BatchShare | None:
        return self._account.share
