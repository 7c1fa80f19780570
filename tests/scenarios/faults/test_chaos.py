"""The short form of `make soak`."""

from support.chaos import Chaos


def test_a_goal_completes_through_kills_pauses_budgets_and_faults(tmp_path, server, best_level):
    chaos = Chaos(tmp_path, server, best_level, seed=7)  # its plan holds every kind of ending
    for rounds in range(1, 41):  # how much work a run does before its kill depends on timing
        chaos.round()
        if rounds >= 12 and chaos.commands_seen_to_run >= 10 and chaos.counts["provider faults"]:
            break
    chaos.finish()
    assert chaos.counts["kills"] >= 5
    assert chaos.counts["provider faults"] >= 1
    assert chaos.counts["commands ran"] >= 10
