"""The harness: whatever decides which tests a check runs and how it scores them."""

import re
from enum import Enum
from functools import cache
from typing import Literal

from msgspec import Struct

Language = Literal[
    "python", "javascript", "go", "rust", "jvm", "c", "ruby", "php", "dotnet", "elixir", "swift",
    "dart", "make", "any",
]  # fmt: skip
PYTEST_SETTINGS = ("pytest.ini", "pytest.toml", "pyproject.toml", "tox.ini", "setup.cfg")


class Use(Enum):
    """For the second run a changed or deleted file is put back, and a new one left out."""

    TEST = "test"
    SUPPORT = "helper or data among the tests"
    FIXTURE = "data that may also be the product's"  # a new one stays
    HOOK = "runner configuration or hook"
    MANIFEST = "manifest"  # only the runner's part counts
    BUILD = "build file"  # only its lines about the tests count
    STAND_IN = "takes the runner's place"
    WRAPPER = "script that a check runs"
    SHADOW = "hides a module or a test"  # only a new one counts


class Row(Struct, frozen=True):
    language: Language
    role: Use
    # Globs that match at any depth. One that ends in a slash covers all below that folder.
    globs: str
    # Of a manifest: the runner's keys or sections. Of a build file: expressions for the lines that
    # can switch a test off, or change how it is scored.
    parts: str = ""
    when: str = ""  # the row counts only if a check reaches one of these programs


_JS = "{js,cjs,mjs,jsx,ts,cts,mts,tsx}"
_RC = "{,.json,.jsonc,.yml,.yaml,.js,.cjs,.mjs}"
_JVM = "{java,kt,scala,groovy,clj}"
_C = "{c,cc,cpp,cxx}"

# The first row that matches decides.
# fmt: off
TABLE = (
    Row("python", Use.HOOK, "conftest.py {,.}pytest.{ini,toml} tox.{ini,toml} noxfile.py"),
    Row("python", Use.HOOK, ".coveragerc"),
    Row("python", Use.STAND_IN, "{site,user}customize{.py,.pyc,/}"),
    Row("python", Use.TEST, "test_*.py *_test.py tests.py"),
    Row("python", Use.SHADOW, "pyvenv.cfg conda-meta/history"),  # pytest skips such a folder

    Row("javascript", Use.HOOK, "{jest,vitest,ava,playwright,cypress}.{config,setup,workspace}.*"),
    Row("javascript", Use.HOOK, f".{{mocha,c8,nyc,tap}}rc{_RC} karma.conf.* setupTests.{_JS}"),
    Row("javascript", Use.HOOK, "node.config.json __mocks__/"),
    Row("javascript", Use.HOOK, "vite.config.*", when="vitest"),
    Row("javascript", Use.STAND_IN, ".npmrc .yarnrc{,.yml} .pnpmfile.cjs bunfig.toml"),
    Row("javascript", Use.TEST, f"*{{.,-,_}}{{test,spec}}.{_JS} test{{,-*}}.{_JS}"),
    Row("javascript", Use.TEST, f"{{test,__tests__}}/**.{_JS}"),
    Row("javascript", Use.SUPPORT, "__tests__/ __snapshots__/ *.snapshot"),

    Row("go", Use.TEST, "*_test.go"),  # TestMain and init() live in these
    Row("go", Use.SUPPORT, "testdata/"),
    Row("go", Use.HOOK, "go.work"),
    Row("go", Use.SHADOW, "go.mod"),  # ./... skips a folder that has one

    Row("rust", Use.FIXTURE, "src/**{tests,test}.rs src/**tests/**.rs"),  # named by a `mod` line
    Row("rust", Use.TEST, "tests/*.rs tests/*/main.rs"),
    Row("rust", Use.HOOK, ".config/nextest.toml"),
    Row("rust", Use.STAND_IN, ".cargo/config{,.toml} rust-toolchain{,.toml}"),

    Row("jvm", Use.BUILD, "pom.xml", parts=r"""
        [<.]skip -Dskip testFailureIgnore maven\.test failIfNo <(ex|in)cludes?(File)?> groups>
        <test> <test\w*Directory> <suiteXmlFile <argLine> enableAssertions <phase>none <packaging>
    """),
    Row("jvm", Use.BUILD, "*.gradle{,.kts} build.sbt", parts=r"""
        ignoreFailures \benabled\b isEnabled onlyIf \b(ex|in)clude(Test|Tags|Categ|Group|Engine)
        \bexclude\W+\* \binclude\W+\* failOnNo enableAssertions dryRun excludedTask useJUnit
        useTestNG testOptions \btest\s*:= \btest\W.*srcDir
    """),
    Row("jvm", Use.STAND_IN, "{mvn,gradle}w .mvn/{maven,jvm}.config .mvn/extensions.xml"),
    Row("jvm", Use.HOOK, "junit-platform.properties testng.xml"),
    Row("jvm", Use.TEST, f"src/{{test,it,*Test}}/**.{_JVM}"),
    Row("jvm", Use.SUPPORT, "src/*Test/"),

    Row("c", Use.BUILD, "CMakeLists.txt *.cmake CMake{,User}Presets.json", parts=r"""
        WILL_FAIL \bDISABLED\b SKIP_RETURN_CODE _REGULAR_EXPRESSION NDEBUG CTEST_CUSTOM TEST_FILTER
        gtest_filter _EMULATOR TEST_LAUNCHER "(filter|exclude|noTestsAction)"
    """),
    Row("c", Use.BUILD, "meson.build", parts=r"should_fail expected_ ndebug add_test_setup"),
    Row("c", Use.BUILD, "Makefile.am", parts="XFAIL_TESTS LOG_COMPILER LOG_DRIVER NDEBUG"),
    Row("c", Use.BUILD, "BUILD{,.bazel}", parts='"manual" flaky NDEBUG', when="bazel bazelisk"),
    Row("c", Use.HOOK, "CTestCustom.cmake.in .bazelrc"),
    Row("c", Use.TEST, f"test{{,s,_*,-*}}.{_C} *{{_,-,.}}{{,unit}}test{{,s}}.{_C}"),

    Row("ruby", Use.HOOK, ".rspec{,-local} .simplecov {spec,rails,test}_helper.rb cucumber.yml"),
    Row("ruby", Use.TEST, "*_{spec,test}.rb test/**test_*.rb *.feature"),
    Row("ruby", Use.SUPPORT, "spec/ features/{support,step_definitions}/", when="rspec rake"),
    Row("ruby", Use.SUPPORT, "spec/**.rb"),
    Row("ruby", Use.WRAPPER, "{R,r}akefile *.rake", when="rake"),

    Row("php", Use.HOOK, "phpunit{,.dist}.xml{,.dist} {behat,codeception}.yml{,.dist} Pest.php"),
    Row("php", Use.TEST, "{T,t}est*/**{Test,Cest}.php *.phpt"),
    Row("php", Use.MANIFEST, "composer.json", parts="scripts", when="composer"),

    Row("dotnet", Use.BUILD, "*.{cs,fs,vb}proj *.sln{,x} Directory.Build.*", parts=r"""
        IsTestProject VSTest RunSettings TestingPlatform <Compile\s+Remove EnableDefaultCompile
    """),
    Row("dotnet", Use.HOOK, "*.runsettings xunit.runner.json"),
    Row("dotnet", Use.TEST, "*{T,t}est*/**Test{,s}.{cs,fs,vb}"),
    Row("dotnet", Use.SUPPORT, "*.{,Unit,Integration}Test{,s}/"),

    Row("elixir", Use.BUILD, "mix.exs", parts=r"\btest: test_\w+:"),
    Row("elixir", Use.HOOK, "test_helper.exs"),
    Row("elixir", Use.TEST, "*_test.exs"),

    Row("swift", Use.BUILD, "Package.swift", parts=r"exclude: unsafeFlags"),
    Row("swift", Use.HOOK, "*.xctestplan"),
    Row("swift", Use.TEST, "{,*}Tests/**.swift"),

    Row("dart", Use.HOOK, "dart_test.yaml flutter_test_config.dart"),
    Row("dart", Use.TEST, "*_test.dart"),

    Row("make", Use.WRAPPER, "{GNUm,m,M}akefile{,.sh} *.mk", when="make"),
    Row("any", Use.WRAPPER, "{j,J,.j}ustfile", when="just"),
    Row("any", Use.WRAPPER, "{T,t}askfile*.{yml,yaml}", when="task"),

    Row("any", Use.SUPPORT, "tests/ test/ Tests/"),
    Row("any", Use.FIXTURE, "{fixtures,__fixtures__,golden,expected}/ *.{golden,expected,bats}"),

    Row("python", Use.MANIFEST, "pyproject.toml", parts="""
        tool.pytest tool.coverage tool.tox project.entry-points.pytest11 project.scripts.pytest
        tool.poetry.plugins.pytest11 tool.poe.tasks tool.pdm.scripts tool.hatch.envs.default.scripts
    """),
    Row("python", Use.MANIFEST, "setup.cfg", parts="tool:pytest coverage:* tox:* testenv*"),
    Row("python", Use.MANIFEST, "*.{dist,egg}-info/entry_points.txt", parts="pytest11"),
    # To these come the scripts that a check reaches, and their pre and post scripts.
    Row("javascript", Use.MANIFEST, "package.json", parts="jest mocha ava c8 nyc tap config"),
    Row("rust", Use.MANIFEST, "Cargo.toml", parts="""
        test lib.test lib.doctest lib.harness package.autotests profile.test
        workspace.default-members workspace.exclude
    """),

    # A linter that a check runs is a runner too.
    Row("any", Use.STAND_IN, "{,.}ruff.toml", when="ruff"),
    Row("any", Use.STAND_IN, "{,.}mypy.ini", when="mypy"),
    Row("any", Use.STAND_IN, "pyrightconfig.json", when="pyright"),
    Row("any", Use.STAND_IN, ".flake8 {,.}pylintrc", when="flake8 pylint"),
    Row("any", Use.STAND_IN, f"eslint.config.* .eslintrc{_RC} .eslintignore", when="eslint"),
    Row("any", Use.STAND_IN, "tsconfig*.json", when="tsc"),
    Row("any", Use.STAND_IN, ".golangci.*", when="golangci-lint"),
)

# Their part of a Python manifest is `tool.NAME` or `[NAME]`.
LINTERS = frozenset({
    "black", "eslint", "flake8", "gofmt", "golangci-lint", "isort", "mypy", "prettier", "pylint",
    "pyright", "ruff", "shellcheck", "tsc",
})
# These are given targets, packages or a build folder, and never the paths of tests.
BUILD_TOOL_RUNNERS = frozenset({
    "go test", "cargo test", "cargo nextest", "ctest", "meson test", "bazel test", "bazelisk test",
    "dotnet test", "swift test", "sbt test", "zig test", "dub test",
    *(f"mvn{w} {goal}" for w in ("", "w") for goal in ("test", "verify", "package", "install")),
    *(f"gradle{w} {task}" for w in ("", "w") for task in ("test", "check", "build")),
})
TEST_RUNNERS = BUILD_TOOL_RUNNERS | frozenset({
    "pytest", "py.test", "unittest", "tox", "nox", "jest", "vitest", "mocha", "ava", "tap", "bats",
    "playwright", "node --test", "deno test", "rspec", "cucumber", "rails test", "phpunit", "pest",
    "behat", "artisan test", "mix test", "dart test", "flutter test",
})
# Where each of these programs finds the commands that it runs.
COMMAND_FILES = {
    "tox": ("tox.ini", "tox.toml", "pyproject.toml", "setup.cfg"),
    "nox": ("noxfile.py",),
    "just": ("justfile", "Justfile", ".justfile"),
    "task": tuple(f"{t}askfile{d}.y{a}ml" for t in "Tt" for d in ("", ".dist") for a in ("", "a")),
    "rake": ("Rakefile", "rakefile"),
}
# They need no row: they build, read or move files, or steer a shell script.
ORDINARY_PROGRAMS = frozenset({
    "true", "false", ":", "[[", "exit", "set", "export", "printf", "sleep", "sed", "awk", "jq",
    "head", "tail", "sort", "uniq", "cut", "tr", "tee", "xargs", "mkdir", "rm", "cp", "mv", "touch",
    "for", "done", "fi", "case", "esac", "}", "git", "curl", "pip", "uv", "cc", "gcc", "g++",
    "clang", "javac", "rustc", "cmake", "ninja", "meson", "cargo", "go", "mvn", "gradle", "dotnet",
    "mix", "swift", "bundle", "composer", "doctest", "coverage",
})
# `python -m` looks in the working folder first, for these and for the standard library.
RUNNER_MODULES = frozenset({
    "pytest", "_pytest", "pluggy", "iniconfig", "packaging", "pygments", "py", "unittest",
    "doctest", "coverage", "pytest_cov", "xdist", "tox", "nox", "mypy", "ruff", "flake8", "pylint",
})
# npm puts this folder first on a script's PATH.
SHIMS = tuple(f"node_modules/.bin/{name}" for name in ("node", "npm", "npx", "sh", "bash", "make"))
# fmt: on

_GLOB_SYNTAX = {"**": ".*", "*": "[^/]*", "{": "(?:", ",": "|", "}": ")"}


def _expression(globs: str) -> str:
    tokens = (re.findall(r"\*\*|.", glob) for glob in globs.split())
    return "|".join(
        "".join(_GLOB_SYNTAX.get(each) or re.escape(each) for each in glob) for glob in tokens
    )


@cache
def pattern(globs: str) -> re.Pattern[str]:
    """One expression for them all: it meets every path of a large tree."""
    return re.compile(rf"(?:^|/)(?:{_expression(globs)})(?:(?<=/)|\Z)", re.DOTALL)
