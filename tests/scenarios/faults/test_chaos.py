"""The short form of `make soak`."""

from support.chaos import Chaos


def test_a_goal_completes_through_kills_pauses_budgets_and_faults(tmp_path, server, best_level):
    chaos = Chaos(tmp_path, server, best_level, seed=7)  # its plan holds every kind of ending
    for _ in range(12):
        chaos.round()
    chaos.finish()
    assert chaos.counts["kills"] >= 5
    assert chaos.counts["provider faults"] >= 1
    assert chaos.counts["commands ran"] >= 10
