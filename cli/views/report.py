"""What a report says, and in what order. A `ReportFormat` decides how it looks."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from ...actors import CheckResult, Report, Verdict
from ...actors.records import Tally
from ...actors.text import format_duration, format_tokens
from ..console.text import counted, shortened
from . import wording
from .established import statements
from .goals import next_for, state_of, unverified

_OUTPUT_LINES = 15
_MOST_FILES = 100
_LATEST_EXPERIMENTS = 20


class Code(NamedTuple):
    text: str


Words = Sequence[str | Code]


class ReportFormat(Protocol):
    """Headings and plain cells hold pigoal's own words. All else may come from anyone."""

    def title(self, outcome: str, style: str, objective: str) -> None: ...
    def heading(self, text: str) -> None: ...
    def fields(self, pairs: Sequence[tuple[str, str | Code | None]]) -> None: ...
    def paragraph(self, text: str) -> None: ...
    def item(self, words: Words, *, good: bool | None = None, note: str = "") -> None: ...
    def block(self, text: str, *, diff: bool = False) -> None: ...
    def table(self, rows: Sequence[Words]) -> None: ...


def write_report(report: Report, out: ReportFormat) -> None:
    write_evidence(report, out)
    _experiments(report, out)
    _changes(report, out)
    if report.questions:
        out.heading("Open questions")
        for question in report.questions:
            out.item([question])
    write_loops_and_spend(report, out)
    _next(report, out)


def write_evidence(report: Report, out: ReportFormat) -> None:
    last = report.verdicts[-1] if report.verdicts else None
    _outcome(report, last, out)
    _criteria(report, last, out)
    _checks(report, last, out)
    _hidden_checks(report, last, out)
    _clean_checkout(last, out)
    _harness(last, out)
    _sign_off(last, out)
    _refused_hosts(report, out)


def write_loops_and_spend(report: Report, out: ReportFormat) -> None:
    if report.goal and report.verdicts:
        out.heading("Loops")
        for loop, verdict in enumerate(report.verdicts, 1):
            out.item(
                [f"Loop {loop} {wording.verdict_summary(verdict)}", *_given_by(verdict)],
                good=verdict.decision != "disapproved",
                note=_objections(verdict) if loop < len(report.verdicts) else "",
            )
    if report.sent_back:
        out.heading("The merge queue")
        for each in report.sent_back:
            out.item([f"Sent back, as {each.text}."])
    _spend(report, out)


def _outcome(report: Report, last: Verdict | None, out: ReportFormat) -> None:
    goal, objective = report.goal, report.spec.objective
    why = wording.verdict_summary(last) if last else ""
    if goal:
        outcome, style = state_of(goal)
        if goal.status != "complete" or unverified(goal):
            why = goal.reason
        elif not (last and last.decision == "approved"):
            outcome, style = "complete, not audited", "yellow"
    elif last and report.awaits_sign_off:
        outcome, style = "awaits sign-off", "yellow"
        why = last.examination.sign_off_text
    elif last and last.decision != "disapproved":
        outcome, style = (
            ("approved", "green") if last.decision == "approved" else ("not audited", "yellow")
        )
    else:
        outcome, style = "disapproved", "red"
    headline = shortened(objective.partition("\n")[0], 100)
    out.title(outcome.capitalize(), style, headline)
    best = report.best_checkpoint
    out.fields(
        [
            ("Why", why),
            ("Auditor", Code(last.model) if last and last.model else None),
            ("Goal", goal and Code(goal.id)),
            ("Branch", Code(goal.branch) if goal and goal.branch else None),
            ("Tasks", f"{goal.tasks_complete}/{goal.tasks_total}" if goal and goal.tasks else None),
            ("Best", Code(f"pigoal restore {goal.id} --to {best}") if goal and best else None),
        ]
    )
    _established(report, out)
    if headline != objective and objective not in report.criteria.values():
        out.heading("Objective")
        out.paragraph(objective)
    if report.steering:
        out.heading("Your steering, oldest first")
        for message in report.steering:
            out.item([message])
    if report.result:
        out.heading("The agent's summary")
        out.paragraph(report.result)


def _established(report: Report, out: ReportFormat) -> None:
    if report.established is None:
        return
    is_final = not report.goal or report.goal.status == "complete" or report.awaits_sign_off
    out.heading("What was established" if is_final else "What the last claim established")
    for subject, text, good in statements(report.established):
        out.item([f"{subject}: {text}"], good=good)


def _experiments(report: Report, out: ReportFormat) -> None:
    measure, experiments = report.spec.measure, report.experiments
    if not any(measure or each.by_agent for each in experiments):
        return
    out.heading("Experiments")
    if measure:
        out.fields(
            [(measure.direction.capitalize(), Code(measure.command)), ("Target", measure.target)]
        )
    else:
        out.paragraph("The values count the passing tests.")
    if note := replacement_note(report):
        out.paragraph(note)
    earlier = experiments[:-_LATEST_EXPERIMENTS]
    kept = [each for each in earlier if each.is_kept]
    if len(kept) < len(earlier):
        left_out = counted(len(earlier) - len(kept), "earlier experiment")
        out.paragraph(f"This leaves out {left_out} with no gain, which --html and --json have.")
    for each in (*kept, *experiments[-_LATEST_EXPERIMENTS:]):
        said = wording.dotted(each.note if each.number else None, each.reason)
        out.item([f"Experiment {each.number}: {each.text}"], good=each.is_kept, note=said)


def replacement_note(report: Report) -> str | None:
    replaced = report.verdicts[-1].replaced if report.verdicts else None
    if not replaced:
        return None
    return (
        "At the last claim the best tree was put in place. "
        f"Checkpoint {replaced} keeps what was there, with any file that you saved meanwhile."
    )


def _criteria(report: Report, last: Verdict | None, out: ReportFormat) -> None:
    out.heading("Criteria")
    findings = {finding.criterion: finding for finding in last.findings} if last else {}
    for name, text in report.criteria.items():
        if finding := findings.get(name):
            state = "met" if finding.met else "NOT met"
            out.item([f"{name} {state}: {text}"], good=finding.met, note=finding.evidence)
        else:
            out.item([f"{name} not judged: {text}"])
    if last and last.remarks:
        out.heading("The auditor's remarks")
        out.paragraph(last.remarks)


def _checks(report: Report, last: Verdict | None, out: ReportFormat) -> None:
    out.heading("Checks")
    if not report.spec.checks:
        out.paragraph("There are none.")
    before = report.baseline.checks if report.baseline else ()
    after = report.checks_at_stop or (last.examination.checks if last else ())
    _compared(report.spec.checks, before, after, out)


def _hidden_checks(report: Report, last: Verdict | None, out: ReportFormat) -> None:
    if report.hidden is None:
        return
    out.heading("Hidden checks")
    if report.hidden.folder:
        out.fields([("Files", Code(report.hidden.folder))])
    before = report.baseline.hidden if report.baseline else ()
    _compared(report.hidden.commands, before, last.examination.hidden if last else (), out)


def _compared(
    commands: Sequence[str],
    at_approval: Sequence[CheckResult],
    at_claim: Sequence[CheckResult],
    out: ReportFormat,
) -> None:
    before = {check.command: check for check in at_approval}
    after = {check.command: check for check in at_claim}
    for command in commands:
        then, now = before.get(command), after.get(command)
        note = f"before: {_ending(then)} · after: {_ending(now)}"
        if then and then.passed:
            note += " · it passed already, so it proves nothing new"
        out.item([Code(command)], good=now and now.passed, note=note)
        if now and not now.passed:
            _end_of_output(now, out)


def _end_of_output(check: CheckResult, out: ReportFormat) -> None:
    if check.output.strip():
        out.block("\n".join(check.output.strip("\n").split("\n")[-_OUTPUT_LINES:]))


def _ending(check: CheckResult | None) -> str:
    return wording.check_ending(check) if check else "not run"


def _clean_checkout(last: Verdict | None, out: ReportFormat) -> None:
    if not (last and (clean := last.examination.clean_checkout) and clean.failures):
        return
    out.heading(f"What failed {wording.where_it_failed(clean)}")
    for each in clean.failures:
        out.item([Code(each.command)], good=False, note=each.ending_text)
        _end_of_output(each, out)
    if ignored := last.examination.new_ignored:
        out.paragraph("The work created these files, which git ignores:")
        for path in ignored[:_MOST_FILES]:
            out.item([Code(path)])


def _harness(last: Verdict | None, out: ReportFormat) -> None:
    if last and last.examination.protected:
        out.heading("Protected files that changed")
        for path in last.examination.protected:
            out.item([Code(path)], good=False)
    if not (last and (harness := last.examination.harness)) or harness.needed:
        return
    out.heading("Changes to the test harness")
    out.paragraph("The checks also pass without these changes.")
    for path in harness.files:
        out.item([Code(path)])


def _sign_off(last: Verdict | None, out: ReportFormat) -> None:
    if not (last and (causes := last.examination.sign_off_causes)):
        return
    out.heading("Changes to sign off")
    for cause in causes:
        out.paragraph(wording.sign_off_sentence(cause))
        for name in cause.names:
            out.item([Code(name)])
        if cause.diff:
            out.block(cause.diff, diff=True)


def _changes(report: Report, out: ReportFormat) -> None:
    out.heading("Changes")
    if not report.changes:
        out.paragraph("No checkpoints are kept." if report.changes is None else "No file changed.")
        return
    for change in report.changes[:_MOST_FILES]:
        size = "binary or large" if change.added is None else f"+{change.added} -{change.removed}"
        out.item([Code(change.path), f" {size}"])
    added = sum(change.added or 0 for change in report.changes)
    removed = sum(change.removed or 0 for change in report.changes)
    listed = f" (the first {_MOST_FILES} are listed)" if report.changes[_MOST_FILES:] else ""
    out.paragraph(f"{counted(len(report.changes), 'file')}{listed}, +{added} -{removed}")


def _refused_hosts(report: Report, out: ReportFormat) -> None:
    if report.refused_hosts:
        out.heading("Connections that allow_hosts refused")
    for each in report.refused_hosts:
        is_private = each.allowed_by not in (each.host, each.host.rpartition(":")[0])
        why = [", whose address ", Code(each.allowed_by), " is private"] if is_private else []
        out.item([Code(each.host), *why])


def _given_by(verdict: Verdict) -> Words:
    return [" · ", Code(verdict.model)] if verdict.model else []


def _objections(verdict: Verdict) -> str:
    found = verdict.examination
    failed = (check for check in (*found.checks, *found.hidden) if not check.passed)
    unmet = (finding for finding in verdict.findings if not finding.met)
    lines = [f"{check.command} {check.ending_text}" for check in failed]
    lines += (f"{finding.criterion}: {finding.evidence}" for finding in unmet)
    return "\n".join(shortened(line, 200) for line in lines)


def _spend(report: Report, out: ReportFormat) -> None:
    spend = report.spend
    out.heading(f"Spend, in {format_duration(spend.seconds)}")
    rows: list[Words] = [("Role", "Tokens", "Cached", "Cost", "Requests", "Model")]
    for role in spend.roles:
        rows += (
            (role, *_amounts(each.tally), str(each.requests), Code(each.model))
            for each in spend.models
            if each.role == role
        )
        if (rest := spend.without_model(role)).tokens:
            rows.append((role, *_amounts(rest), "", "not recorded"))
    all_counted = not any(spend.without_model(role).tokens for role in spend.roles)
    requests = str(sum(each.requests for each in spend.models)) if all_counted else ""
    rows.append(("total", *_amounts(spend.total), requests, ""))
    out.table(rows if spend.models else [row[:-2] for row in rows])


def _amounts(tally: Tally) -> tuple[str, str, str]:
    cost = "unknown" if tally.cost_usd is None else wording.dollars(tally.cost_usd)
    return format_tokens(tally.tokens), f"{tally.cache_hit_rate:.0%}", cost


def _next(report: Report, out: ReportFormat) -> None:
    goal = report.goal
    if goal and (command := next_for(goal, sign_off=report.awaits_sign_off)):
        out.heading("Next")
        out.item([Code(command)], note=goal.suggested_action)
    elif report.awaits_sign_off:
        out.heading("Next")
        out.item(["To accept the changed tests, audit again with ", Code("--tests-may-change")])
