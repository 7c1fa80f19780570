"""The auditor's conversation, from its brief to a verdict."""

from collections.abc import Mapping
from os.path import normpath
from pathlib import Path

from ...sandbox.requests import Bash, Find, Grep, Ls, Read, ToolResult
from ...sandbox.sandbox import Sandbox
from ...storage.conversation import UserMessage
from ...storage.dossier import Verdict
from ...storage.evidence import Baseline, CheckResult, Examination, Finding
from ...storage.records import Terms
from ...storage.sessions import Snapshot, Told
from ..desk import Desk, HaltError
from ..events import FindingRecorded
from ..rules import verdict as rules
from ..rules.context import clip
from ..rules.settle import Failed
from ..rules.wording import bullets, check_text, code, fenced, paragraphs, section, spec_text
from . import prompts
from .compaction import Compactor
from .history import History
from .steps import Stepper
from .tools import AUDITOR_TOOLS, RecordFinding, schemas

MOST_STEPS = 80
_LAST_STEPS = 5
_SECOND_CHANCES = 2
AUDIT_AGAIN = "resume to repeat the audit"


def audit_brief(
    terms: Terms, claim: str, baseline: Baseline, found: Examination, diff: str, window: int
) -> str:
    """Each input gets a share of the window, so that the auditor has room to look for itself."""
    share = min(window // 8, 24_000)
    each = share // max(1, 2 * len(found.checks))
    before = {check.command: check for check in baseline.checks}
    checks = paragraphs(*(_before_and_now(before.get(c.command), c, each) for c in found.checks))
    shown = clip(diff, share)
    harness = ""
    if found.harness and found.harness.needed:
        names = bullets(map(code, found.harness.files))
        harness = prompts.fill(
            "audit_harness",
            diff=f"These files of the diff above belong to it:\n{names}"
            if shown == diff
            else fenced(clip(found.harness.diff, share // 2), "diff"),
            checks=paragraphs(*(check_text(check, each) for check in found.harness.checks)),
        )
    rest = "The diff was cut. Compare with $PIGOAL_BASE to see the rest." if shown != diff else ""
    return prompts.fill(
        "audit",
        spec=spec_text(terms, rules.criteria(terms, found)),
        claim=fenced(claim) if claim else "No summary was given.",
        checks=checks or "The goal has no checks, so all rests on what you find.",
        diff=paragraphs(fenced(shown, "diff"), rest) if diff else "No file has changed.",
        harness=harness,
    )


def _before_and_now(before: CheckResult | None, now: CheckResult, tokens: int) -> str:
    if before is None:
        return check_text(now, tokens, "now")
    hollow = "As it passed before too, its exit status alone proves nothing new."
    return paragraphs(
        check_text(before, tokens, "before the work"),
        check_text(now, tokens, "now"),
        hollow if before.passed else "",
    )


class Audit:
    def __init__(self, desk: Desk, view: Sandbox, wanted: Mapping[str, str], brief: str) -> None:
        self._desk = desk
        self._view = view
        self._wanted = wanted
        self._brief = brief
        self._findings: dict[str, Finding] = {}
        self._inspected = False

    def conduct(self, claim: str, found: Examination) -> Verdict:
        desk = self._desk
        workspace = str(desk.rig.policy.workspace)
        system = prompts.fill("auditor", workspace=workspace, steps=str(MOST_STEPS))
        history = History(Snapshot(system, (self._restate()[0],)), schemas(AUDITOR_TOOLS))
        compactor = Compactor(history, "auditor")
        stepper = Stepper(desk, "auditor", desk.rig.auditor, history, compactor, self._restate)
        chances = _SECOND_CHANCES
        for left in range(MOST_STEPS, 0, -1):
            if left == _LAST_STEPS:
                history.add(UserMessage(f"{left} replies are left: record findings and decide."))
            reply = stepper.ask()
            if reply.message.calls:
                stepper.run_calls(reply, AUDITOR_TOOLS, self._run)
                continue
            text = reply.message.text
            answer = (
                rules.Unclear("the reply was cut off")
                if reply.cut_off
                else rules.read_answer(
                    text, self._wanted, self._findings, inspected=self._inspected
                )
            )
            if not isinstance(answer, rules.Unclear):
                findings = tuple(self._findings[n] for n in self._wanted if n in self._findings)
                return Verdict(answer, claim, found, findings, rules.without_marker(text))
            if not chances:
                raise HaltError(Failed(f"the audit gave no verdict: {answer.problem}", AUDIT_AGAIN))
            chances -= 1
            history.add(UserMessage(prompts.fill("audit_again", problem=answer.problem)))
        raise HaltError(Failed(f"the audit gave no verdict in {MOST_STEPS} steps", AUDIT_AGAIN))

    def _restate(self) -> tuple[UserMessage, Told]:
        so_far = bullets(
            f"{finding.criterion}, {'met' if finding.met else 'not met'}: {finding.evidence}"
            for finding in self._findings.values()
        )
        text = paragraphs(self._brief, section("Your findings so far", so_far))
        return UserMessage(text, "brief"), Told()

    def _run(self, call: object) -> ToolResult:
        desk = self._desk
        workspace = desk.rig.policy.workspace
        match call:
            case RecordFinding():
                return self._record(call)
            case Read(path=path) | Grep(path=path) | Find(path=path) | Ls(path=path) if (
                path and Path(normpath(workspace / path)).is_relative_to(workspace / ".pi")
            ):
                return ToolResult("Refused: .pi/ is not part of the work.", is_error=True)
            case Read() | Grep() | Find() | Ls() | Bash(background=False):
                self._inspected = True
                return self._view.call(call, desk.rig.settings.tool_timeout, desk.cancel)
            case _:
                return ToolResult("Refused: an audit has no background jobs.", is_error=True)

    def _record(self, call: RecordFinding) -> ToolResult:
        name = call.criterion.strip().lower()
        if name not in self._wanted:
            return ToolResult(
                f"Not recorded: `criterion` must be one of {', '.join(self._wanted)}. "
                "Give anything further as advice in your last reply.",
                is_error=True,
            )
        finding = self._findings[name] = Finding(name, call.met, call.evidence.strip())
        self._desk.emit(FindingRecorded(finding, self._wanted[name]))
        missing = ", ".join(other for other in self._wanted if other not in self._findings)
        return ToolResult(
            f"Recorded. Still without a finding: {missing}."
            if missing
            else "Recorded. Every criterion has a finding, so you can give your verdict."
        )
