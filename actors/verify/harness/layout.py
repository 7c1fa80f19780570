"""The table, applied to one project and its checks."""

import itertools
import posixpath
import re
import sys
from collections.abc import Iterator, Sequence

from .generated import is_always_output
from .manifests import Key
from .reach import FileReader, reach, sounds_like_checking
from .table import (
    LINTERS,
    PYTEST_SETTINGS,
    RUNNER_MODULES,
    SHIMS,
    TABLE,
    Language,
    Row,
    Use,
    pattern,
)

_JS_SETTINGS = (
    "package.json",
    *(f"{tool}.config.{end}" for tool in ("jest", "vitest") for end in ("js", "mjs", "ts", "json")),
    ".mocharc.json",
)
_MODULE = re.compile(r"(?:(.*)/)??(\w+)(?:\.pyc?|(?:\.[\w-]+)?\.so|/__(?:init|main)__\.pyc?)")
_JVM_PRODUCT = pattern("src/main/{java,kotlin,scala,groovy}/")  # a package may be named `test`
_SCRIPT_SUFFIXES = (".js", ".cjs", ".mjs", ".jsx", ".ts", ".cts", ".mts", ".tsx")


class Layout:
    """Tells each path's role. It needs only a few files, so it serves for a live folder too."""

    def __init__(self, checks: Sequence[str], read: FileReader) -> None:
        self.reach = found = reach(checks, read)
        programs = found.programs - (set() if found.makefiles else {"make"})
        self._rows = [row for row in TABLE if not row.when or programs & {*row.when.split()}]
        self._in_table = pattern(" ".join(row.globs for row in self._rows)).search
        self._extensions = found.extensions | {
            p for p in _hooks_in_settings(read) if read(p) is not None
        }
        folders = filter(sounds_like_checking, _values(read, PYTEST_SETTINGS, "testpaths"))
        named = [*found.tests, *map(posixpath.normpath, folders)]
        self._test_folders = tuple(f"{path}/" for path in named)
        globs = [*_values(read, PYTEST_SETTINGS, "python_files"), *found.tests]
        plain = (each for each in globs if re.fullmatch(r"[\w*./-]+\.\w+", each))
        self._named_test = pattern(" ".join(filter(sounds_like_checking, plain)) or "\0").search
        self.script_folders = {posixpath.dirname(p) for p in found.wrappers if p.endswith(".py")}

    def row(self, path: str) -> Row | None:
        row = self._row(path)
        if row is None or is_always_output(path):
            return None
        is_product = row.role in {Use.SUPPORT, Use.FIXTURE} and _JVM_PRODUCT.search(path)
        return None if is_product else row

    def _row(self, path: str) -> Row | None:
        if path in SHIMS:
            return Row("javascript", Use.STAND_IN, path)
        if path in self._extensions:
            return Row("any", Use.STAND_IN, path)
        if path in self.reach.makefiles:
            return Row("make", Use.WRAPPER, path)
        listed = None
        if self._in_table(path):
            listed = next(row for row in self._rows if pattern(row.globs).search(path))
        if listed and listed.role not in {Use.SUPPORT, Use.FIXTURE}:
            return listed
        if path in self.reach.wrappers:
            return Row("any", Use.WRAPPER, path)
        if self._named_test(path):
            return Row(_language_of(path), Use.TEST, path)
        if path.startswith(self._test_folders):
            return Row("any", Use.SUPPORT, path)
        if path in self.reach.fixtures:
            return listed or Row("any", Use.FIXTURE, path)
        return listed or (Row("python", Use.SHADOW, path) if self.module_hidden_by(path) else None)

    def module_hidden_by(self, path: str) -> str | None:
        """The runner's or the standard library's module that this file would be imported as."""
        module = _MODULE.fullmatch(path)
        folder, name = (module[1] or "", module[2]) if module else ("", path)
        in_the_way = not folder or folder in self.script_folders
        # A bare name may be a link to a package. The standard library's are too common for that.
        hides = name in RUNNER_MODULES or (module and name in sys.stdlib_module_names)
        return name if in_the_way and hides else None

    def keys(self, row: Row) -> list[Key]:
        """Where a manifest holds what is the runner's."""
        keys = [tuple(part.split(".")) for part in row.parts.split()]
        for linter in sorted(self.reach.programs & LINTERS):
            keys += [("tool", linter), (f"{linter}*",)]
        return keys


def _language_of(path: str) -> Language:
    if path.endswith(".py"):
        return "python"
    return "javascript" if path.endswith(_SCRIPT_SUFFIXES) else "any"


def _values(read: FileReader, files: Sequence[str], key: str) -> Iterator[str]:
    """The words of a setting, in INI, TOML, JSON or source code alike."""
    setting = re.compile(
        rf"""\b(?:{key})["']?\s*[=:][ \t]*(\[[^]]*\]|.*(?:\n[ \t]+[^=:\n]+$)*)""", re.MULTILINE
    )
    for name in files:
        for value in setting.findall((read(name) or b"").decode(errors="replace")):
            yield from re.findall(r"[\w*./-]+", value.replace("<rootDir>", "."))


def _hooks_in_settings(read: FileReader) -> Iterator[str]:
    options = list(_values(read, PYTEST_SETTINGS, "addopts"))
    plugins = [name for flag, name in itertools.pairwise(options) if flag == "-p"]
    plugins += _values(read, ("conftest.py",), "pytest_plugins")
    yield from (name.replace(".", "/") + ".py" for name in plugins)
    scripts = _values(read, _JS_SETTINGS, r"setupFiles\w*|globalSetup|testResultsProcessor")
    yield from map(posixpath.normpath, scripts)
