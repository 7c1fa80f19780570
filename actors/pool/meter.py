"""What one run has spent, and whether it may spend more."""

from msgspec.structs import replace

from ...storage.spend import Budgets, Role, Spend, Tally
from ...storage.state.folders import GoalFolder
from ..messages.requests import Reserve
from ..messages.results import BudgetSpent
from ..rules import budget
from ..services.clock import Clock

USUAL_REPLY = 500  # charged for a reply that was lost with its runner


class Meter:
    def __init__(
        self, budgets: Budgets, spend: Spend, clock: Clock, journal: GoalFolder | None = None
    ) -> None:
        self.budgets = budgets
        self.kept_back: Tally | None = None  # for the wrap-up
        self.last_request = Tally()  # what it could have cost with a usual reply
        self._spend = spend
        self._clock = clock
        self._began = clock.monotonic()
        self._journal = journal
        self._in_flight: tuple[Role, Tally, str] | None = None

    @property
    def spend(self) -> Spend:
        seconds = self._spend.seconds + self._clock.monotonic() - self._began
        return replace(self._spend, seconds=seconds)

    @property
    def out_of_time(self) -> bool:
        limit = self.budgets.seconds
        if limit is None:
            return False
        return self.spend.seconds >= (budget.working_seconds(limit) if self.kept_back else limit)

    def reserve(self, request: Reserve) -> int | BudgetSpent:
        """The cap on the reply. The request is on record first, in case its runner is killed."""
        self.settle_up()
        if self.out_of_time:
            return BudgetSpent("time")
        committed = self._spend.total + (self.kept_back or Tally())
        cap = budget.output_cap(
            self.budgets, committed, request.model, request.input_tokens, request.room
        )
        if not isinstance(cap, BudgetSpent):
            owed = budget.worst_case(request.model, request.input_tokens, min(cap, USUAL_REPLY))
            self._in_flight = (request.role, owed, request.model.name)
            self.last_request = owed
            self.record(sync=False)
        return cap

    def charge(self, role: Role, tally: Tally, model: str | None) -> None:
        self._spend, self._in_flight = self._spend.plus(role, tally, model), None
        self.record(sync=True)

    def take_over(self, spend: Spend, kept_back: Tally | None) -> None:
        """The figures of a run on another machine."""
        self._spend, self.kept_back = spend, kept_back

    def settle_up(self) -> None:
        """Charge for a request whose actor crashed before it could."""
        if self._in_flight:
            self.charge(*self._in_flight)

    def record(self, *, sync: bool) -> None:
        if self._journal:
            self._journal.write_spend(self.spend, self._in_flight, sync)
