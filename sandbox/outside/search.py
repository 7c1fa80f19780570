"""grep and find, by way of `git grep --no-index`, which honours .gitignore in any folder."""

import codecs
import os
import re
from collections.abc import Callable
from pathlib import Path

import bracex

from ..protocol import MAX_TEXT_BYTES, CommandReport, Located
from ..requests import Find, Grep, ToolResult

_MAX_MATCHES = 100
_MAX_LINE_CHARACTERS = 500
_MAX_PATHS = 1000
_PATHS_AT_ONCE = 200
_LINE = re.compile(r"(?m)^([^\0\n]+)\0(\d+)\0(?:(\d+)\0)?(.*)")  # only a match has a column
_SKIPPED = frozenset({".git", ".pi"})  # unless the path of a search names them
_NO_LINE = ("-E", "-e", "a^")
_NO_REPOSITORY = f"--git-dir={os.devnull}"
_GIT_GREP = (
    *("-c", "grep.column=false", "-c", "grep.fullName=false"),
    *("-c", "submodule.recurse=false", "grep", "--no-index", "--no-color", "-z"),
)

Git = Callable[[tuple[str, ...]], CommandReport]


def search(tool: Grep | Find, place: Located, workspace: Path, run: Git) -> ToolResult:
    if isinstance(tool, Grep) and "\n" in tool.pattern:  # git would take each line for a pattern
        return ToolResult("A pattern matches within one line. Leave out its breaks.", is_error=True)
    path = Path(os.fsdecode(place.path))
    root = workspace if _is_searched(path, workspace) else path if place.is_folder else path.parent
    below = "" if path == root else str(path.relative_to(root))
    glob = tool.glob if isinstance(tool, Grep) else tool.pattern
    if glob and glob.startswith("/"):
        if not glob.startswith(f"{path}/"):
            return ToolResult("A glob is relative. Give its folder as path.", is_error=True)
        glob = glob.removeprefix(str(path))
    try:
        pathspecs = _pathspecs(below, glob if place.is_folder else None)
    except bracex.ExpansionLimitException:
        return ToolResult("The glob has too many alternatives.", is_error=True)

    def git(*options: str, paths: list[str] = pathspecs) -> CommandReport:
        return run(("git", "-C", str(root), *_GIT_GREP, *options, "--", *paths))

    matching = _NO_LINE
    if isinstance(tool, Grep):
        matching = _matching(tool, "-P", _for_windows_files(tool.pattern))

    def look(*options: str) -> CommandReport:
        nonlocal matching
        if isinstance(tool, Find):
            return git(*options, "-L", *matching)
        report = git(*options, "-la", *matching)
        if report.exit_code == 128:  # as it was given, which an error then quotes
            syntax = "-E" if b"USE_LIBPCRE" in report.head else "-P"
            matching = _matching(tool, syntax, tool.pattern)
            return git(*options, "-la", *matching)
        return report

    report = look("--exclude-standard") if place.is_folder else look()
    if place.is_folder and tool.path and path != workspace and not report.head:
        # A folder that is asked for by name is searched even if all of it is ignored.
        seen = git("--exclude-standard", "-q", "-e", "", paths=_pathspecs(below, None))
        report = look() if seen.exit_code == 1 else report
    if failure := _failure(report):
        return failure
    prefix = "" if root == workspace else f"{root}/"
    # Git's warnings come in the same stream, each ended by a newline.
    names = [os.fsdecode(name).rpartition("\n")[2] for name in report.head.split(b"\0")[:-1]]
    is_cut = report.state != "exited"
    if isinstance(tool, Grep):
        lines = ("git", _NO_REPOSITORY, "-C", str(root), *_GIT_GREP, *matching)
        return _grep(tool, names, prefix, is_cut, lambda rest: run((*lines, *rest)))
    paths = [prefix + os.fsencode(name).decode(errors="replace") for name in names]
    most = min(tool.limit or _MAX_PATHS, _MAX_PATHS)
    return ToolResult(_listing(paths, most, is_cut, "files") or "No files match.")


def _is_searched(path: Path, workspace: Path) -> bool:
    """Whether a search of the whole workspace enters the folder that it lies in."""
    return path.is_relative_to(workspace) and _SKIPPED.isdisjoint(path.relative_to(workspace).parts)


def _matching(tool: Grep, syntax: str, regex: str) -> tuple[str, ...]:
    pattern = ("-F", "-e", tool.pattern) if tool.literal else (syntax, "-e", regex)
    return (*pattern, *["-i"] * tool.ignore_case)


def _for_windows_files(regex: str) -> str:
    """To git, a byte order mark is the start of a line, and the CR of a CRLF is its end."""
    if regex.startswith("^"):
        regex = f"^(?:{os.fsdecode(codecs.BOM_UTF8)})?+{regex[1:]}"
    return f"(*ANYCRLF){regex}" if "$" in regex else regex


def _failure(report: CommandReport) -> ToolResult | None:
    if report.state == "timed out":
        return ToolResult("The search ran out of time. Narrow it with path.", is_error=True)
    if (report.exit_code or 0) > 1:
        return ToolResult(report.head[-2000:].decode(errors="replace").strip(), is_error=True)
    return None


def _grep(tool: Grep, names: list[str], prefix: str, is_cut: bool, git: Git) -> ToolResult:
    """The lines of the files that are known to match.

    Inside a repository, git takes any file that .gitattributes marks `-diff` for a binary one.
    So `git` runs as if there were none, and goes by a file's content.
    """
    most = min(tool.limit or _MAX_MATCHES, _MAX_PATHS)
    options = ("-nI", *(("--column", f"-C{tool.context}") if tool.context else ()), "--")
    lines: list[str] = []
    matches = 0
    for start in range(0, len(names), _PATHS_AT_ONCE):
        paths = [f":(literal){name}" for name in names[start : start + _PATHS_AT_ONCE]]
        report = git((*options, *paths))
        if failure := _failure(report):
            return failure
        for path, number, column, text in _LINE.findall(report.head.decode(errors="replace")):
            is_match = bool(column) or not tool.context
            matches += is_match
            if matches > most:
                break
            mark = ":" if is_match else "-"
            lines.append(f"{prefix}{path}{mark}{number}{mark} {_shortened(text)}")
        if matches > most or report.state != "exited":
            is_cut = True
            break
    noun = "lines" if tool.context else "matches"
    return ToolResult(_listing(lines, len(lines), is_cut, noun) or "No matches.")


def _pathspecs(below: str, glob: str | None) -> list[str]:
    skipped = [":(exclude,glob)**/.pi/**", ":(exclude,glob)**/.git"]
    if not glob:
        return [f":(literal){below}" if below else ".", *skipped]
    folder = re.sub(r"[*?[\\]", r"\\\g<0>", below) + "/" if below else ""
    globs = [text.removeprefix("./") for text in bracex.expand(glob, keep_escapes=True, limit=200)]
    wanted = [
        f":(glob){folder}{'' if '/' in text.rstrip('/') else '**/'}{text.strip('/')}"
        + "/**" * text.endswith("/")
        for text in globs
        if not text.startswith("!")
    ]
    unwanted = [
        f":(exclude,glob){folder}**/{text[1:]}{inside}"
        for text in globs
        if text.startswith("!")
        for inside in ("", "/**")
    ]
    return [*(wanted or _pathspecs(below, None)), *unwanted, *skipped]


def _shortened(line: str) -> str:
    line = line.rstrip("\r")
    return line if len(line) <= _MAX_LINE_CHARACTERS else f"{line[:_MAX_LINE_CHARACTERS]} [cut]"


def _listing(lines: list[str], limit: int, is_cut: bool, noun: str) -> str:
    shown: list[str] = []
    room = MAX_TEXT_BYTES
    for line in lines[:limit]:
        room -= len(line.encode(errors="replace")) + 1
        if room < 0:
            break
        shown.append(line)
    if is_cut or len(shown) < len(lines):
        shown.append(f"\n[Only the first {len(shown)} {noun} are shown. Narrow the search.]")
    return "\n".join(shown)
