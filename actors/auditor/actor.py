"""The auditor actor, new for each attempt: the examination, then a fresh conversation."""

from functools import partial
from pathlib import Path

from msgspec.structs import replace

from ...storage.checkpoints.swap import interrupted_in
from ...storage.evidence import HiddenChecks, Verdict
from ...storage.records import GoalSpec, Terms
from ..events import Notice
from ..messages.requests import AuditBegins
from ..messages.results import BaselineTaken, Failed, Result, Verified
from ..messages.work import Subject, TakeBaseline, Verify, Work
from ..rules.audience import evidence_for_auditor, spec_for_auditor
from ..rules.measure.end import unconfirmed_at_the_end
from ..rules.verdict import AUDIT_AGAIN
from ..verify.baseline import baseline_from_commit, forget_approval, is_approved, take_baseline
from ..verify.check_runner import CheckRunner
from ..verify.clean.step import CleanCheckouts
from ..verify.examination import examine
from ..verify.goal_checkpoints import GoalCheckpoints
from ..verify.hidden_checks import HiddenRun
from ..verify.measure.experiments import Experiments, baseline_experiment
from ..work_actor import WorkActor
from ..work_context import WorkContext
from ..work_parts import check_runner_for, checkpoints_for, experiments_for, policy_for
from .measuring import put_best_in_place, with_measure
from .start import say_how_it_was_read, stop_for_clean_checkout, stop_for_setup

_TRIES_ON_A_CHANGING_TREE = 3


class Auditor(WorkActor):
    def perform(self, context: WorkContext, work: Work) -> Result:
        subject = context.subject
        assert subject is not None
        checkpoints = checkpoints_for(context, subject)
        match work:
            case TakeBaseline():
                _clear_up_after_others(context, subject, self.services.state.path)
                return _take_baseline(context, checkpoints, subject.terms.spec, work)
            case Verify():
                return _verify(context, checkpoints, subject.terms, work)
            case _:
                raise TypeError(f"{work} is not an auditor's work")


def _clear_up_after_others(context: WorkContext, subject: Subject, state: Path) -> None:
    """A view that was killed in place left its own tree there, which must not be approved."""
    for folder in (*state.glob("audits/*"), *state.glob("goals/*/gate")):
        if folder != subject.folder and interrupted_in(folder) == context.config.policy.workspace:
            theirs = checkpoints_for(context, Subject(Terms(GoalSpec("")), folder))
            theirs.put_files_back(context.cancel)


def _hidden_run(
    context: WorkContext,
    hidden: HiddenChecks | None,
    checkpoints: GoalCheckpoints,
    runner: CheckRunner,
) -> HiddenRun | None:
    def warn(text: str) -> None:
        context.emit(Notice(text, warning=True))

    return hidden and HiddenRun(hidden, policy_for(context), checkpoints, runner, warn)


def _clean_checkouts(
    context: WorkContext,
    spec: GoalSpec,
    checkpoints: GoalCheckpoints,
    runner: CheckRunner,
    hidden: HiddenRun | None,
) -> CleanCheckouts:
    settings = context.config.settings
    return CleanCheckouts(
        spec,
        checkpoints,
        runner,
        settings.clean_checkout,
        settings.copy_ignored,
        lambda text: context.emit(Notice(text)),
        hidden,
    )


def _take_baseline(
    context: WorkContext, checkpoints: GoalCheckpoints, spec: GoalSpec, work: TakeBaseline
) -> BaselineTaken | Failed:
    ref, runner = work.ref, check_runner_for(context, checkpoints)
    approved_before = is_approved(checkpoints)
    if ref is None:
        baseline = take_baseline(spec, checkpoints, runner)
    else:
        baseline = baseline_from_commit(ref, spec, checkpoints, runner)
    if hidden := _hidden_run(context, work.hidden, checkpoints, runner):
        baseline = hidden.add_to_baseline(baseline)
    say_how_it_was_read(context, spec, baseline, checkpoints)
    stop = stop_for_setup(context, spec, baseline) if ref is None else None
    baseline = stop or with_measure(context, baseline, checkpoints, runner)
    clean = _clean_checkouts(context, spec, checkpoints, runner, hidden)
    if not isinstance(baseline, Failed):
        baseline = clean.add_to_baseline(baseline, ref)
        baseline = stop_for_clean_checkout(context, baseline) or baseline
    if isinstance(baseline, Failed):
        # What the user now sets up is no part of the work.
        if ref is None and not approved_before:
            forget_approval(checkpoints)
            clean.forget_approval()
        return baseline
    first = baseline_experiment(baseline, checkpoints)
    return BaselineTaken(baseline, None if first.value is None else first)


def _verify(
    context: WorkContext, checkpoints: GoalCheckpoints, terms: Terms, work: Verify
) -> Verified | Failed:
    """An approval counts only for the tree that it saw."""
    checkpoints.recover()
    signed_off = work.claim.unsigned
    if signed_off and signed_off.decision == "unaudited" and work.audit:
        signed_off = None  # the audit was switched on again since
    if signed_off and signed_off.steering != work.steering:
        signed_off = None  # a release that showed the auditor no steering gave it
    experiments = experiments_for(context, checkpoints, work.baseline, work.experiments)
    replaced = signed_off and signed_off.replaced
    if work.baseline.measure and work.experiments and not signed_off:
        replaced = put_best_in_place(context, experiments, work.claim)
    for _ in range(_TRIES_ON_A_CHANGING_TREE):
        verdict = signed_off or _judge(context, checkpoints, terms, work, experiments)
        verdict = replace(verdict, steering=work.steering, replaced=replaced)
        found, tree, signed_off = verdict.examination, verdict.examination.tree, None
        if found.measure and found.measure.result == "unconfirmed":
            return unconfirmed_at_the_end(found.measure.text)
        if verdict.decision == "disapproved" or checkpoints.tree(context.cancel) == tree:
            if verdict != work.claim.unsigned:
                experiments.note_claim(found, approved=verdict.decision != "disapproved")
            return Verified(verdict, checkpoints.changes(work.baseline.tree, tree, context.cancel))
        context.emit(Notice("The workspace has changed since it was verified.", warning=True))
    return Failed("the workspace kept changing while it was verified", AUDIT_AGAIN)


def _judge(
    context: WorkContext,
    checkpoints: GoalCheckpoints,
    terms: Terms,
    work: Verify,
    experiments: Experiments,
) -> Verdict:
    """The examination, and if that passes the audit."""
    summary, baseline = work.claim.summary, work.baseline
    runner = check_runner_for(context, checkpoints)
    tests_may_change = context.config.settings.tests_may_change
    hidden = _hidden_run(context, work.hidden, checkpoints, runner)
    clean = _clean_checkouts(context, terms.spec, checkpoints, runner, hidden)
    measure = partial(experiments.measure_afresh, clean.undelivered_by)
    found = examine(
        terms.spec,
        baseline,
        checkpoints,
        runner,
        tests_may_change=tests_may_change,
        more_steps=[measure, *([hidden.examine] if hidden else []), clean.examine],
    )
    if not found.passed:
        return Verdict("disapproved", summary, found)
    if not work.audit:
        return Verdict("unaudited", summary, found)
    # Imported here, so that the checks alone do not pay for the model's loop.
    from .brief import audit_brief
    from .change_text import read_change
    from .conversation import Audit

    files = read_change(checkpoints, baseline.tree, found.tree, context.cancel)
    spec = spec_for_auditor(terms, found, work.steering)
    evidence = evidence_for_auditor(summary, baseline, found, files)
    brief = partial(audit_brief, spec, evidence)
    with runner.views.open(baseline.tree, None, context.cancel) as view:
        if failure := view.services.failure:
            found = replace(found, checks=(*found.checks, failure.result))
            return Verdict("disapproved", summary, found)
        context.ask(AuditBegins())
        answer = Audit(context, view.sandbox, spec.criteria, brief).conduct()
    return Verdict(answer.decision, summary, found, answer.findings, answer.remarks, answer.model)
