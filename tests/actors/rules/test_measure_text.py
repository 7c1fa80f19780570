"""A measure, as a model reads it."""

import pytest

from pigoal.actors import GoalSpec
from pigoal.actors.rules.measure.text import measure_line


@pytest.mark.parametrize(
    ("target", "aim"),
    [
        ((), ""),
        ("0", " The target is 0."),
        ("2x", " The target is a value 2 times as good as the baseline's."),
        ("12.5 %", " The target is a value 12.5% better than the baseline's."),
    ],
)
def test_a_gain_is_not_mistaken_for_a_value_to_reach(target, aim):
    spec = GoalSpec("Speed it up", minimise="./bench", target=target)
    assert measure_line(spec.measure) == "Minimise the value of `./bench`." + aim
