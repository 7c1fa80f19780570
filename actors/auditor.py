"""The auditor actor, new for each attempt: the checks, then a fresh conversation."""

from pathlib import Path

from ..storage.dossier import Verdict
from ..storage.evidence import CheckResult
from ..storage.records import GoalSpec, Terms
from .agent.audit import AUDIT_AGAIN, Audit, audit_brief
from .desk import Desk
from .events import CheckFinished, CheckStage, CheckStarted, Notice
from .gate import Gate, OnCheck
from .messages import (
    AuditBegins,
    BaselineTaken,
    Result,
    Subject,
    TakeBaseline,
    Verified,
    Verify,
    Work,
)
from .rules.settle import Failed
from .rules.verdict import criteria
from .view import interrupted_in
from .worker import Worker, gate_for

_TRIES_ON_A_MOVING_TREE = 3


class Auditor(Worker):
    def perform(self, desk: Desk, work: Work) -> Result:
        assert desk.subject is not None
        gate = gate_for(desk, desk.subject)
        if isinstance(work, TakeBaseline):
            _clear_up_after_others(desk, desk.subject, self.around.state.path)
        match work:
            case TakeBaseline(None):
                return BaselineTaken(gate.baseline(_announcer(desk), desk.cancel))
            case TakeBaseline(str(ref)):
                return BaselineTaken(gate.baseline_from(ref, _announcer(desk), desk.cancel))
            case Verify():
                return _verify(desk, gate, desk.subject.terms, work)
            case _:
                raise TypeError(f"{work} is not an auditor's work")


def _clear_up_after_others(desk: Desk, subject: Subject, state: Path) -> None:
    """A view that was killed in place left its own tree there, which must not be approved."""
    for folder in (*state.glob("audits/*"), *state.glob("goals/*/gate")):
        if folder != subject.folder and interrupted_in(folder) == desk.rig.policy.workspace:
            gate_for(desk, Subject(Terms(GoalSpec("")), folder)).unswap(desk.cancel)


def _announcer(desk: Desk) -> OnCheck:
    def announce(stage: CheckStage, command: str, result: CheckResult | None) -> None:
        desk.emit(CheckFinished(stage, result) if result else CheckStarted(stage, command))

    return announce


def _verify(desk: Desk, gate: Gate, terms: Terms, work: Verify) -> Verified | Failed:
    """An approval counts only for the tree that it saw."""
    gate.recover()
    signed = work.claim.unsigned
    if signed and signed.decision == "unaudited" and work.audit:
        signed = None  # the audit was switched on again since
    for _ in range(_TRIES_ON_A_MOVING_TREE):
        verdict, signed = signed or _judge(desk, gate, terms, work), None
        tree = verdict.examination.tree
        if verdict.decision == "disapproved" or gate.tree(desk.cancel) == tree:
            return Verified(verdict, gate.changes(work.baseline.tree, tree, desk.cancel))
        desk.emit(Notice("The workspace has changed since it was verified.", warning=True))
    return Failed("the workspace kept changing while it was verified", AUDIT_AGAIN)


def _judge(desk: Desk, gate: Gate, terms: Terms, work: Verify) -> Verdict:
    summary, baseline = work.claim.summary, work.baseline
    found = gate.examine(
        baseline,
        tests_may_change=desk.rig.settings.tests_may_change,
        on_check=_announcer(desk),
        cancel=desk.cancel,
    )
    if not found.passed:
        return Verdict("disapproved", summary, found)
    if not work.audit:
        return Verdict("unaudited", summary, found)
    diff = gate.diff(baseline.tree, found.tree, 1_000_000, desk.cancel)
    brief = audit_brief(terms, summary, baseline, found, diff, desk.rig.auditor.model.info.window)
    with gate.view(baseline, desk.cancel) as view:
        desk.ask(AuditBegins())
        return Audit(desk, view, criteria(terms, found), brief).conduct(summary, found)
