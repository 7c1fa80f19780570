"""Specs, checks and verdicts as a model reads them, built only from `messages.audience`."""

from ...storage.evidence import SignOffCause
from ...storage.measures import MeasuredGain
from ...storage.text import code, fenced
from ..messages.audience import (
    AuditorSpec,
    ExecutorApproval,
    ExecutorRejection,
    ExecutorSentBack,
    ExecutorSpec,
    FailedCleanCheckout,
    RefusedSignOff,
    ShownCheck,
)
from .list_text import findings_text
from .markdown import bullets, paragraphs, section
from .measure.text import measure_line
from .sizing import clip
from .verdict import APPROVED

_FAILED_OUTPUT_TOKENS = 6_000  # shared among the checks that failed
_MOST_IGNORED = 30
_LONGEST_HARNESS_DIFF = 20_000


def spec_text(spec: ExecutorSpec | AuditorSpec) -> str:
    """The parts that both models see, with the criteria under their ids."""
    named = (
        f"{name}: {'The objective is met.' if text == spec.objective else text}"
        for name, text in spec.criteria.items()
    )
    return paragraphs(
        section("Objective", spec.objective),
        section("Criteria", bullets(named)),
        section("Details", bullets(spec.details)),
        section("Checks", bullets(map(code, spec.checks))),
        section("Measure", measure_line(spec.measure) if spec.measure else ""),
        section("Services", _services_text(spec)),
        section("Files that must not change", bullets(map(code, spec.protect))),
        section("Existing tests that may change", bullets(map(code, spec.may_change))),
    )


def _services_text(spec: ExecutorSpec | AuditorSpec) -> str:
    if not spec.services:
        return ""
    note = (
        "The runtime starts these for the checks and the audit, after it has ended your jobs. "
        "They do not run while you work: start them as background jobs when you need them."
        if isinstance(spec, ExecutorSpec)
        else "The runtime has started these, and your commands can reach them."
    )
    return paragraphs(bullets(map(code, spec.services)), note)


def check_text(check: ShownCheck, tokens: int, when: str = "") -> str:
    output = fenced(clip(check.output, tokens)) if check.output.strip() else ""
    head = " ".join(filter(None, (code(check.command), check.ending_text, when)))
    return paragraphs(f"{head}.", output, check.cure or "")


def rejection_text(rejection: ExecutorRejection) -> str:
    protected = (
        "These protected files differ from the approved ones, and must be put back:\n"
        + bullets(map(code, rejection.protected))
    )
    tokens = _FAILED_OUTPUT_TOKENS // max(1, len(rejection.failed))
    return paragraphs(
        _replaced_text(rejection.replaced),
        _gain_text(rejection.measure) if rejection.measure else "",
        protected if rejection.protected else "",
        *(f"The check {check_text(check, tokens)}" for check in rejection.failed),
        _hidden_failures_text(rejection.hidden_failed),
        _clean_checkout_text(rejection.clean_checkout) if rejection.clean_checkout else "",
        findings_text(rejection.findings, rejection.criteria),
        rejection.remarks,
    )


def _gain_text(gain: MeasuredGain) -> str:
    ignored = (
        "It ran without these files of yours, since git ignores them and the user would not "
        "receive them:\n" + bullets(map(code, gain.ignored))
    )
    text = f"Measured afresh against the baseline: {gain.text}."
    return paragraphs(text, ignored if gain.ignored else "")


def _replaced_text(checkpoint: int | None) -> str:
    if checkpoint is None:
        return ""
    return (
        "The runtime put the best tree in the workspace and judged that one, so read files again "
        f"before you edit them. Checkpoint {checkpoint} keeps what was there."
    )


def sent_back_text(why: ExecutorSentBack) -> str:
    conflicts = (
        "These files conflicted. Resolve each so that both sides' changes work, and leave no "
        "conflict marker. A file has no markers if it is binary, or one side removed it:\n"
        + bullets(map(code, why.conflicts))
    )
    whose = f"They belong to another goal, which is merged already: {why.other_goal}"
    tokens = _FAILED_OUTPUT_TOKENS // max(1, len(why.failed))
    return paragraphs(
        conflicts if why.conflicts else "Checks failed on the merge.",
        whose if why.other_goal else "",
        *(f"The command {check_text(check, tokens)}" for check in why.failed),
        _hidden_failures_text(why.hidden_failed),
    )


def _hidden_failures_text(failed: int) -> str:
    if not failed:
        return ""
    return (
        f"{failed} hidden {'check' if failed == 1 else 'checks'} failed. You cannot see them, so "
        "do not search. Read the spec again, and look for inputs and cases that your work misses."
    )


def _clean_checkout_text(failure: FailedCleanCheckout) -> str:
    built = (
        "The checks pass in your workspace, but the work fails in a clean checkout: a new folder "
        "with only the files that git would deliver, built by the Setup. It has nothing that you "
        "installed by hand, so declare each package that the work needs in the project's manifest "
        "and lock file."
    )
    ignored = (
        "You created these files, and git ignores them, so the user would not receive them. If "
        "one belongs to the work, move it, or narrow the rule in .gitignore and `git add` it:\n"
        + bullets(map(code, failure.ignored[:_MOST_IGNORED]))
    )
    tokens = _FAILED_OUTPUT_TOKENS // max(1, len(failure.failed))
    return paragraphs(
        built if failure.was_built else "The checks fail without the files that git ignores.",
        ignored if failure.ignored else "",
        *(f"The command {check_text(check, tokens, 'there')}" for check in failure.failed),
    )


def approval_report(approval: ExecutorApproval) -> str:
    """What the auditor said. It also goes in the ledger, which the executor may be able to read."""
    findings = findings_text(approval.findings, approval.criteria)
    return paragraphs(findings, approval.remarks, APPROVED)


def approval_text(approval: ExecutorApproval) -> str:
    if not approval.audited:
        return "Your claim is accepted on its checks alone. It was not audited."
    return paragraphs("The auditor approved your claim.", approval_report(approval))


def refused_sign_off_text(refusal: RefusedSignOff) -> str:
    return paragraphs(
        "Your changes to the tests need a sign-off, and the user did not sign them off. Put back "
        "the approved tests and their harness, so that all of them run, and make the checks pass.",
        *(sign_off_cause_text(cause, with_diff=True) for cause in refusal.causes),
    )


def sign_off_cause_text(cause: SignOffCause, *, with_diff: bool) -> str:
    shown = with_diff and cause.diff
    body = (
        fenced(cause.diff[:_LONGEST_HARNESS_DIFF], "diff")
        if shown
        else bullets(map(code, cause.names))
    )
    return paragraphs(f"{cause.summary[0].upper()}{cause.summary[1:]}{':' if body else '.'}", body)
