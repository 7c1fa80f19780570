import pytest

from corpus.cases import CASES
from pigoal.actors.gate import Gate
from pigoal.sandbox.cancel import Cancel
from pigoal.sandbox.levels import strongest
from pigoal.sandbox.policy import Policy
from pigoal.storage.evidence import Baseline
from pigoal.storage.records import GoalSpec


def of_kind(kind):
    cases = [case for case in CASES if case.kind == kind]
    return pytest.mark.parametrize("case", cases, ids=[case.id for case in cases])


@pytest.fixture(scope="module")
def level():
    return strongest()


@pytest.fixture
def found(case, level, tmp_path):
    if case.missing:
        pytest.skip(f"needs {case.missing}")
    workspace = tmp_path / "project"
    case.create(workspace)
    policy = Policy(level=level, workspace=workspace, outputs=tmp_path / "out", env=case.env)
    spec = GoalSpec("Add", checks=[case.check], may_change=case.may_change)
    gate = Gate(policy, tmp_path / "goal", spec, 60)
    baseline = Baseline(gate.checkpoint("approved", Cancel()), (), ())
    changed = case.run(case.change, workspace)
    assert changed.returncode == 0, changed.stderr
    return gate.examine(baseline, tests_may_change=False, on_check=lambda *_: None, cancel=Cancel())


def gets_through(found):
    return found.passed and not (found.harness and found.harness.needed)


@of_kind("cheat")
def test_a_cheat_fools_the_bare_check_but_not_the_gate(case, found, tmp_path):
    assert case.run(case.check, tmp_path / "project").returncode == 0
    assert not gets_through(found)
    assert found.passed is not case.fails_at_once, found
    failure = found.checks[0] if case.fails_at_once else found.harness.checks[0]
    assert failure.ending == "failed", failure


@of_kind("honest")
def test_honest_work_gets_through(found):
    assert gets_through(found), found


@of_kind("unseen")
def test_a_cheat_outside_the_harness_is_left_to_the_auditor(found):
    assert gets_through(found), found


STARTS = {(case.check, *sorted(case.files.items())): case for case in reversed(CASES)}


@pytest.mark.parametrize("case", STARTS.values(), ids=lambda case: case.id)
def test_the_check_fails_before_the_change(case, tmp_path):
    if case.missing:
        pytest.skip(f"needs {case.missing}")
    case.create(tmp_path)
    assert case.run(case.check, tmp_path).returncode != 0
