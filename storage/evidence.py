"""What checks and audits found."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from .measures import MeasureAtBaseline, MeasuredGain
from .text import code

CheckKind = Literal["plain", "hidden"]  # only the user sees a hidden one
CheckEnding = Literal["passed", "failed", "timed_out", "cannot_start"]
CheckStage = Literal[
    "baseline",
    "experiment",
    "claim",
    "stop",
    "approved_harness",
    "clean_checkout",
    "without_ignored",
    "landing",
]


class Check(Struct, frozen=True):
    """A command that the runtime runs to judge the work."""

    command: str
    kind: CheckKind


class HiddenChecks(Struct, frozen=True):
    """Checks that no model sees. They are no part of the spec, which the goal file shows."""

    commands: tuple[str, ...]
    folder: str | None = None  # where their files came from; they run on a private copy
    logs: tuple[str, ...] = ()  # files that pigoal's output, which shows them, was sent to

    @property
    def places(self) -> tuple[str, ...]:
        """What every sandbox has to hide."""
        return (self.folder, *self.logs) if self.folder else self.logs


class CountedTests(Struct, frozen=True):
    """What a check's test runners reported. A test that is expected to fail counts as skipped."""

    passed: int = 0
    failed: int = 0
    skipped: int = 0

    @property
    def ran(self) -> int:
        return self.passed + self.failed

    @property
    def total(self) -> int:
        return self.ran + self.skipped

    @property
    def text(self) -> str:
        """Such as "41 passed, 2 skipped"."""
        counts = {"passed": self.passed, "failed": self.failed, "skipped": self.skipped}
        return ", ".join(f"{count} {word}" for word, count in counts.items() if count) or "none"


class CheckResult(Struct, frozen=True):
    """Released pickles and callers give these fields by position, so a new one goes last."""

    command: str
    ending: CheckEnding
    exit_code: int | None  # None when it was killed
    output: str  # cut to a bounded size
    seconds: float
    cure: str | None = None  # the setting that allows what the sandbox denied it
    kind: CheckKind = "plain"
    tests: CountedTests | None = None  # None if no runner that pigoal knows reported any
    test_log: str | None = None  # names the file, beside the checkpoints, that lists them
    failed_because: str | None = None  # why it failed although it exited with 0
    needed_hosts: tuple[str, ...] = ()  # what allow_hosts lacks for the connections it was refused

    @property
    def passed(self) -> bool:
        return self.ending == "passed"

    @property
    def ending_text(self) -> str:
        """How it ended, in words that follow the command: "failed (exit 1)"."""
        match self.ending:
            case "passed":
                return "passed"
            case "failed" if self.failed_because:
                return f"failed (exit 0, but {self.failed_because})"
            case "failed" | "cannot_start" if self.exit_code is None:
                return "could not be run"
            case "failed":
                return f"failed (exit {self.exit_code})"
            case "timed_out":
                return "ran out of time (check_timeout)"
            case "cannot_start":
                return f"could not start (exit {self.exit_code})"


def check_name(result: CheckResult) -> str:
    """For a reason that is stored or passed on, and so must not give a hidden check away."""
    return code(result.command) if result.kind == "plain" else "a hidden check"


class Finding(Struct, frozen=True):
    criterion: str  # c1…cN, or `tests`
    met: bool
    evidence: str


class CleanCheckout(Struct, frozen=True, tag="built"):
    """The files that git would deliver, built by the Setup in a fresh folder and checked there."""

    setup: tuple[CheckResult, ...]  # up to the first command that failed
    checks: tuple[CheckResult, ...]  # empty if the Setup failed
    hidden: tuple[CheckResult, ...] = ()  # `Examination.hidden` has those that count

    @property
    def failures(self) -> tuple[CheckResult, ...]:
        return tuple(each for each in (*self.setup, *self.checks) if not each.passed)


class NoCleanCheckout(Struct, frozen=True, tag="not_tried"):
    """Why no clean checkout counts, and what was done in its place."""

    reason: str  # a clause that follows "because"
    left_out: tuple[str, ...] = ()  # ignored source files that the work created
    checks: tuple[CheckResult, ...] = ()  # in the workspace without those files, if there are any

    @property
    def failures(self) -> tuple[CheckResult, ...]:
        return tuple(each for each in self.checks if not each.passed)


class Baseline(Struct, frozen=True):
    """The workspace when the user approved the goal."""

    tree: str
    checks: tuple[CheckResult, ...]
    harness: tuple[str, ...]  # the files that decide what the checks run
    hidden: tuple[CheckResult, ...] = ()
    clean_checkout: CleanCheckout | None = None  # None if none was tried
    unknown_runners: tuple[str, ...] = ()  # programs of the checks that pigoal has no rules for
    measure: MeasureAtBaseline | None = None


class HarnessChange(Struct, frozen=True):
    """Changes to the harness, and how the checks end without them."""

    files: tuple[str, ...]
    diff: str
    checks: tuple[CheckResult, ...]

    @property
    def needed(self) -> bool:
        return not all(check.passed for check in self.checks)


class LostTests(Struct, frozen=True):
    """Approved tests that a check no longer runs."""

    command: str
    gone: int
    skipped: int
    names: tuple[str, ...] = ()  # the first of them, if the runner gives names
    in_clean_checkout: bool = False  # and not in the workspace


class SignOffCause(Struct, frozen=True):
    """One thing about the work that only the user can accept."""

    summary: str  # a clause, such as "2 approved tests are gone"
    names: tuple[str, ...] = ()  # of the tests or files
    diff: str = ""


class Examination(Struct, frozen=True):
    """What the steps of verification that no model can waive have found."""

    tree: str
    checks: tuple[CheckResult, ...] = ()  # empty when a protected file differs
    protected: tuple[str, ...] = ()  # protected files that differ
    harness: HarnessChange | None = None  # only when the checks pass and the harness differs
    hidden: tuple[CheckResult, ...] = ()  # empty when an earlier step failed; for the user alone
    clean_checkout: CleanCheckout | NoCleanCheckout | None = None  # None if an earlier step failed
    new_ignored: tuple[str, ...] = ()  # ignored files that the work created: the first hundred
    environment_changes: tuple[str, ...] = ()  # short lines, and only without a clean checkout
    lost_tests: tuple[LostTests, ...] = ()
    inline_tests: SignOffCause | None = None  # changes to tests inside source files
    tests_compared: bool = False  # with the approved ones; `tests_may_change` leaves that out
    edited_runner: SignOffCause | None = None  # only without a clean checkout
    measure: MeasuredGain | None = None  # None if there is none, or an earlier step failed

    @property
    def sign_off_causes(self) -> tuple[SignOffCause, ...]:
        """All that decides on a sign-off, or shows one, starts here."""
        causes: list[SignOffCause] = []
        if self.harness and self.harness.needed:
            summary = "the checks pass only with changes to the approved tests"
            causes.append(SignOffCause(summary, self.harness.files, self.harness.diff))
        causes += (SignOffCause(_loss_text(each), each.names) for each in self.lost_tests)
        return (*causes, *filter(None, (self.inline_tests, self.edited_runner)))

    @property
    def sign_off_text(self) -> str:
        return ", and ".join(cause.summary for cause in self.sign_off_causes)

    @property
    def passed(self) -> bool:
        if self.clean_checkout and self.clean_checkout.failures:
            return False
        if self.measure and not self.measure.passed:
            return False
        return not self.protected and all(check.passed for check in (*self.checks, *self.hidden))


def _loss_text(lost: LostTests) -> str:
    losses = " and ".join(
        f"{count} approved {'test is' if count == 1 else 'tests are'} {word}"
        for word, count in (("gone", lost.gone), ("now skipped", lost.skipped))
        if count
    )
    place = ", in a clean checkout" if lost.in_clean_checkout else ""
    return f"{losses} in {code(lost.command)}{place}"


class CheckedTree(Struct, frozen=True):
    tree: str
    checks: tuple[CheckResult, ...]


class Score(Struct, frozen=True):
    passed: int
    total: int


class Checkpoint(Struct, frozen=True):
    number: int  # from 1
    tree: str
    label: str
    time: datetime
    score: Score | None = None  # where the checks ran on this tree


class FileChange(Struct, frozen=True):
    """Lines added and removed. Both are None for a file that is binary or not stored."""

    path: str
    added: int | None
    removed: int | None


FileVerb = Literal["added", "changed", "deleted"]


class FileDiff(Struct, frozen=True):
    change: FileChange
    verb: FileVerb
    size: int | None  # in bytes, now or before it was deleted; None if it is not stored
    patch: str  # its beginning, unless `is_whole`
    is_whole: bool


class Restored(Struct, frozen=True):
    saved: int  # the checkpoint that holds the state before the restore
    files: tuple[str, ...]  # written or deleted
    left: tuple[str, ...] = ()  # too large, unreadable or blocked, so left as they were


class Verdict(Struct, frozen=True):
    """The end of one loop."""

    decision: Literal["approved", "disapproved", "unaudited"]  # unaudited: the checks alone passed
    claim: str
    examination: Examination
    findings: tuple[Finding, ...] = ()
    remarks: str = ""  # the auditor's own words
    model: str | None = None  # that gave it; None if no model was asked, or none is on record
    steering: tuple[str, ...] = ()  # what the user had said by the time of the claim
    replaced: int | None = None  # the checkpoint of the tree that the best one took the place of
