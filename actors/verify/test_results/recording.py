"""Getting a check's runners to say which tests they ran, with the user's command unchanged."""

import os
import re
import secrets
import zlib

from msgspec.structs import replace

from ....sandbox.cancel import Cancel
from ....sandbox.protocol import MAX_TEXT_BYTES
from ....sandbox.requests import CommandResult
from ....sandbox.sandbox import Sandbox
from ..harness.reach import FileReader, package_scripts, reach
from ..harness.table import PYTEST_SETTINGS
from .junit import read_reports
from .log import CheckLog, RunnerLog
from .summaries import read_output, tests_in_ctest_log

_PYTEST = frozenset({"pytest", "py.test"})
_JVM_BUILD = re.compile(r"(?<![\w.])(?:mvnw?|gradlew?|sbt)(?![\w./-])")
_FIND_JVM_REPORTS = (
    r"find . \( -name .git -o -name node_modules -o -name src \) -prune -o -type f "
    r"-name 'TEST-*.xml' \( -path '*/target/*-reports/*' -o -path '*/build/test-results/*' \)"
)
_PRINT_EACH = r"""-exec sh -c 'for file; do cat "$file"; printf "\0"; done' sh {} +"""
_PRINT_NEWEST_CTEST_LOG = (
    'cat "$(find . -name .git -prune -o -path "*/Testing/Temporary/LastTest.log" '
    '-exec ls -t {} + | head -n 1)"'
)
_FILE_SECONDS = 60
_MOST_REPORT_BYTES = 2**27
_OWN_REPORT = re.compile(r"junit-?xml")  # pytest writes only one, and the user's comes first
_FILTERS_OUTPUT = re.compile(
    r"\|\s*(?:tail|head|e?grep|rg|sed|awk)\b|\bchronic\b|\$\([^()]*2>&1\)"
    r"|>\s*\S*(?:log|out|txt)\b(?s:.*)\b(?:cat|tail)\b"
)
_EXPECTS_FAILURE = re.compile(
    r"(?:^|[;&|(]|\bif)\s*!\s+(?!grep|rg|test|\[|git|command)|\$\?\"? +(?:-eq|==?) +\"?[1-9]"
    r"|\$\?\"? +(?:-ne|-gt|!=) +\"?0\"?(?! *\]* *(?:; *then|&&))|\bgrep\b.*(?i:fail|not ok)"
    r"|&& *(?:exit 1|false)|; *then\s+(?:exit 1|false)",
    re.MULTILINE,
)
_GO_PROGRESS = re.compile(r"^ *(?:=== (?:RUN|PAUSE|CONT|NAME) |--- PASS: |PASS$).*\n", re.MULTILINE)


def run_and_record(
    command: str,
    sandbox: Sandbox,
    read: FileReader,
    *,
    timeout: float,
    cancel: Cancel,
    env: dict[str, str],
) -> tuple[CommandResult, CheckLog]:
    found = reach([command], read)
    scripts = package_scripts(read("package.json")) if found.scripts else {}
    line = "\n".join([command, *(scripts.get(name, "") for name in found.scripts)])
    own_wrappers = [path for path in found.wrappers if not _JVM_BUILD.search(path)]
    with_wrappers = "\n".join([line, *(_text(read, path) for path in own_wrappers)])
    name = f"tests-{secrets.token_hex(8)}.xml"
    options = os.environ.get("PYTEST_ADDOPTS", "")
    settings = (_text(read, path) for path in (*PYTEST_SETTINGS, *found.makefiles))
    if not any(map(_OWN_REPORT.search, (with_wrappers, options, *settings))):
        env = env | {"PYTEST_ADDOPTS": f"{options} --junitxml=$TMPDIR/{name}".strip()}
    makes_go_verbose = "go test" in found.programs and not _FILTERS_OUTPUT.search(line)
    if makes_go_verbose:
        env = env | {"GOFLAGS": f"{_go_flags(sandbox, cancel)} -test.v".strip()}
    if is_jvm := _JVM_BUILD.search(" ".join([with_wrappers, *found.programs])):
        # Old reports would be counted, and while they are there Gradle runs no test again.
        sandbox.capture(f"{_FIND_JVM_REPORTS} -exec rm -f {{}} +", _FILE_SECONDS, cancel)

    ran = sandbox.run(command, timeout, cancel, env)

    is_whole = ran.is_whole and not _FILTERS_OUTPUT.search(with_wrappers)
    log = read_output(ran.long_output, exited_with_0=ran.exit_code == 0, is_whole=is_whole)
    if "pytest" in log.runners or not _PYTEST.isdisjoint(found.programs):
        report = _reports(f'find "$TMPDIR/{name}" -type f', sandbox, cancel)
        log = with_report(log, "pytest", report)
    if is_jvm and (report := _reports(_FIND_JVM_REPORTS, sandbox, cancel)):
        runner = next((each for each in ("Maven", "sbt") if each in log.runners), "JUnit")
        others = {key: each for key, each in log.runners.items() if key != runner}
        log = CheckLog(others | {"JUnit": report}, report.counts.failed)
    if ctest := log.runners.get("ctest"):
        printed = _captured(_PRINT_NEWEST_CTEST_LOG, sandbox, cancel).decode(errors="replace")
        ctest = replace(ctest, inner_tests=tests_in_ctest_log(printed))
        log = replace(log, runners=log.runners | {"ctest": ctest})
    if _EXPECTS_FAILURE.search(with_wrappers):
        log = replace(log, final_failures=0)
    output = re.sub(rf"(?m)^.*generated xml file: .*{name}.*\n", "", ran.output)
    if makes_go_verbose:  # or the tests that pass would crowd out the failures
        output = _GO_PROGRESS.sub("", ran.long_output)[-MAX_TEXT_BYTES:]
    return replace(ran, output=output), log


def with_report(log: CheckLog, runner: str, report: RunnerLog | None) -> CheckLog:
    """Each run overwrites the report, so after several only their summaries cover them all."""
    printed = log.runners.get(runner)
    if report is None or (printed and not printed.counts.failed and _exceeds(printed, report)):
        return log
    report = replace(report, set_aside=printed.set_aside if printed else 0)
    failures = log.final_failures if log.runners else report.counts.failed
    return CheckLog(log.runners | {runner: report}, failures)


def _exceeds(printed: RunnerLog, report: RunnerLog) -> bool:
    return printed.counts.passed > report.counts.total


def _text(read: FileReader, path: str) -> str:
    return (read(path) or b"").decode(errors="replace")


def _go_flags(sandbox: Sandbox, cancel: Cancel) -> str:
    """The variable would override those that `go env -w` has stored."""
    flags = sandbox.capture("go env GOFLAGS 2>/dev/null", _FILE_SECONDS, cancel)
    return flags.decode(errors="replace").strip()


def _reports(find: str, sandbox: Sandbox, cancel: Cancel) -> RunnerLog | None:
    reports = _captured(f"{find} {_PRINT_EACH}", sandbox, cancel)
    return read_reports(filter(None, reports.split(b"\0")))


def _captured(print_files: str, sandbox: Sandbox, cancel: Cancel) -> bytes:
    """They are read inside the sandbox, which may be the only place where they exist."""
    packed = sandbox.capture(f"{print_files} 2>/dev/null | gzip", _FILE_SECONDS, cancel)
    try:
        return zlib.decompressobj(wbits=31).decompress(packed, _MOST_REPORT_BYTES)
    except zlib.error:
        return b""
