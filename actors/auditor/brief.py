"""What the auditor is told. It is built from the auditor's own types, and nothing else."""

from ...storage.text import code, fenced
from ..agent import prompts
from ..messages.audience import AuditorEvidence, AuditorSpec, ComparedCheck
from ..rules.markdown import bullets, paragraphs, section
from ..rules.model_text import check_text, sign_off_cause_text, spec_text
from ..rules.sizing import clip
from .change_text import change_text


def audit_brief(spec: AuditorSpec, evidence: AuditorEvidence, window: int) -> str:
    """Each input gets a share of the window, so that the auditor has room to look for itself."""
    share = min(window // 8, 24_000)
    check_share = share // max(1, 2 * len(evidence.checks))
    checks = paragraphs(*(_before_and_now(check, check_share) for check in evidence.checks))
    change = change_text(evidence.files, share)
    is_cut = not all(file.is_whole and file.patch in change for file in evidence.files)
    clean = "They also passed on a clean checkout." if evidence.passed_on_clean_checkout else ""
    return prompts.fill(
        "audit",
        spec=paragraphs(spec_text(spec), _steering_text(spec)),
        claim=fenced(evidence.claim) if evidence.claim else "No summary was given.",
        checks=paragraphs(
            paragraphs(checks, clean) or "There are none, so all rests on what you find.",
            _measure_text(evidence),
        ),
        diff=paragraphs(change, _outside_the_diff(evidence, share // 8)),
        harness=_sign_off_text(evidence, share, check_share, diff_is_cut=is_cut),
    )


def _steering_text(spec: AuditorSpec) -> str:
    return prompts.fill("audit_steering", messages=bullets(spec.steering)) if spec.steering else ""


def _measure_text(evidence: AuditorEvidence) -> str:
    if (gain := evidence.measure) is None:
        return ""
    names = ", ".join(map(code, gain.left_out[:20]))
    left_out = f" The work changed {names}, and the measure ran without those changes."
    return prompts.fill("audit_measure", gain=gain.text, left_out=left_out if names else "")


def _outside_the_diff(evidence: AuditorEvidence, tokens: int) -> str:
    def listed(title: str, why: str, items: str) -> str:
        return section(title, items and paragraphs(why, clip(items, tokens)))

    return paragraphs(
        listed(
            "New files that git ignores",
            "No commit will hold these. Make sure that the work does not need them.",
            bullets(map(code, evidence.new_ignored)),
        ),
        listed(
            "Changes to the installed packages",
            "No commit will hold these either. Make sure that the project declares each package "
            "that the work needs, and that no package was patched.",
            bullets(evidence.environment_changes),
        ),
    )


def _test_counts(check: ComparedCheck) -> str:
    if check.tests_before is None and check.tests_now is None:
        return ""
    before, now = (
        tests.text if tests else "not counted" for tests in (check.tests_before, check.tests_now)
    )
    return f"Tests before: {before}. Tests now: {now}."


def _before_and_now(check: ComparedCheck, tokens: int) -> str:
    if check.before is None:
        return paragraphs(check_text(check.now, tokens, "now"), _test_counts(check))
    proves_nothing = "This check passed before too, so its exit status alone proves nothing new."
    return paragraphs(
        check_text(check.before, tokens, "before the work"),
        check_text(check.now, tokens, "now"),
        _test_counts(check),
        proves_nothing if check.before.passed else "",
    )


def _sign_off_text(
    evidence: AuditorEvidence, share: int, check_share: int, *, diff_is_cut: bool
) -> str:
    if not evidence.sign_off:
        return ""
    tokens = share // 2 // len(evidence.sign_off)
    causes = (sign_off_cause_text(cause, with_diff=diff_is_cut) for cause in evidence.sign_off)
    second_run = evidence.harness.checks if evidence.harness else ()
    return prompts.fill(
        "audit_harness",
        causes=paragraphs(*(clip(cause, tokens) for cause in causes)),
        checks=paragraphs(
            *(check_text(check, check_share, "with the earlier harness") for check in second_run)
        ),
    )
