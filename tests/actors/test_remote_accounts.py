from pigoal.actors.messages.requests import Reserve
from pigoal.actors.messages.results import BudgetSpent
from pigoal.actors.messages.run_config import SharedBudget
from pigoal.actors.models import ModelInfo, Price
from pigoal.actors.pool.shared_limits import BatchBudget
from pigoal.actors.remote.accounts import CoordinatorAccount, WorkerAccount, WorkerLimits
from pigoal.actors.remote.messages import AccountStatement
from pigoal.actors.rules.budget import worst_case
from pigoal.actors.rules.measure.end import BatchShare
from pigoal.actors.services.clock import Clock
from pigoal.storage.spend import Spend
from pigoal.storage.state.folders import GoalFolder

MODEL = ModelInfo("m", 100_000, price=Price(1e-5, 5e-5, 1e-6, 1e-5))
REQUEST = Reserve("executor", MODEL, "m", "server", input_tokens=2_000, room=5_000)


def account_in(folder, total, spend=Spend()):  # noqa: B008
    folder.mkdir(exist_ok=True)
    return CoordinatorAccount(GoalFolder(folder), spend, total, Clock())


def test_the_total_holds_though_every_request_is_lost_with_its_worker_or_its_coordinator(tmp_path):
    billed, kills = 0.0, 0
    while True:
        spend = GoalFolder(tmp_path).read_spend(charge_in_flight=True) or Spend()
        account = account_in(tmp_path, BatchBudget(SharedBudget("b", 1.0, {})), spend)
        cap = account.answer(AccountStatement(spend, asking=REQUEST)).answer
        if isinstance(cap, BudgetSpent):
            break
        billed += worst_case(MODEL, REQUEST.input_tokens, cap).cost_usd
        if (kills := kills + 1) % 2:  # or else the coordinator dies too
            account.close()
    assert kills > 2
    assert 0.95 < billed <= 1.0


def test_a_goal_waits_for_the_bill_of_another_node_when_little_is_left(tmp_path):
    total = BatchBudget(SharedBudget("b", 0.4, {}))
    one, other = account_in(tmp_path / "a", total), account_in(tmp_path / "b", total)
    asking = AccountStatement(Spend(), asking=REQUEST)

    assert one.answer(asking).answer == 5_000
    one.answer(AccountStatement(Spend(), has_unbilled_grant=True))
    assert other.answer(asking) is None
    one.answer(AccountStatement(Spend().plus("executor", worst_case(MODEL, 2_000, 10))))
    assert other.answer(asking).answer == 5_000


def test_a_worker_learns_its_share_of_the_total_with_each_grant(tmp_path):
    shared, worker = SharedBudget("b", 4.0, {"earlier": 1.0}), WorkerAccount(Spend(), lambda: None)
    coordinator = account_in(tmp_path, BatchBudget(shared))
    worker.receive(coordinator.answer(AccountStatement(Spend(), asking=REQUEST)))
    assert WorkerLimits(Clock(), worker).share_of(shared) == BatchShare(4.0, 1.0)
