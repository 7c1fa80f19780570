"""Real toolchains in a new home folder, with no network. Each is skipped where it is missing."""

import os
import shutil
import tempfile
import zipfile
from pathlib import Path

import pytest

from pigoal.sandbox.cancel import Cancel
from support.processes import CONFINING_LEVELS

pytestmark = [
    pytest.mark.slow,
    pytest.mark.timeout(600),
    pytest.mark.parametrize("level", CONFINING_LEVELS),
]

REAL_HOME = os.path.expanduser("~")
JAVA = """public class Main {
    public static void main(String[] arguments) throws Exception {
        java.io.File.createTempFile("some", "file");
        System.out.println("it " + "works");
    }
}"""
JUNIT = """public class MainTest {
    @org.junit.Test public void runs() throws Exception { Main.main(null); }
}"""
POM = """<project><modelVersion>4.0.0</modelVersion>
<groupId>a</groupId><artifactId>b</artifactId><version>1</version>
<properties>
<maven.compiler.source>8</maven.compiler.source><maven.compiler.target>8</maven.compiler.target>
</properties>
<dependencies><dependency>
<groupId>junit</groupId><artifactId>junit</artifactId><version>4.x</version><scope>test</scope>
</dependency></dependencies></project>"""
DEBIANS_MAVEN = Path("/usr/share/maven-repo")
MAVEN_PLUGINS = ("resources", "compiler", "surefire", "jar", "install")
MAVEN_SETTINGS = f"""<settings><mirrors><mirror>
<id>debian</id><mirrorOf>*</mirrorOf><url>{DEBIANS_MAVEN.as_uri()}</url>
</mirror></mirrors></settings>"""
CARGO = '[package]\nname = "a"\nversion = "1.0.0"\nedition = "2021"'
CMAKE = "cmake_minimum_required(VERSION 3.10)\nproject(a C)\nadd_executable(a a.c)"
HOOK = """repos:
- repo: local
  hooks: [{id: a, name: a, entry: echo it works, language: system, verbose: true, always_run: true}]
"""
PYPROJECT = '[project]\nname = "a"\nversion = "1"\n[tool.hatch.envs.default]\nskip-install = true'
# The program, the project's files, and a command that prints "it works".
PROJECTS = {
    "gradle": (
        {
            "settings.gradle": "",
            "build.gradle": "apply plugin: 'application'\napplication { mainClass = 'Main' }",
            "src/main/java/Main.java": JAVA,
        },
        "gradle --offline -q run",
    ),
    "uvx": ({}, "uvx --offline --from ./tool-1-py3-none-any.whl tool"),
    "hatch": ({"pyproject.toml": PYPROJECT}, "hatch run echo it works"),
    "pnpm": (
        {
            "package.json": '{"dependencies": {"b": "file:b"}}',
            "b/package.json": '{"name": "b", "version": "1.0.0"}',
            "b/index.js": "console.log('it works')",
        },
        "pnpm install --offline && pnpm install --offline && pnpm exec node -r b -e 0 && "
        "test ! -e .pnpm-store",
    ),
    "cmake": (
        {"CMakeLists.txt": CMAKE, "a.c": '#include <stdio.h>\nint main() { puts("it works"); }'},
        "cmake -B build && cmake --build build && build/a",
    ),
    "chromium": (
        {"a.html": "<script>document.write('it ' + 'works')</script>"},
        # Root needs that flag outside a sandbox too.
        f"chromium --headless {'--no-sandbox' * (os.geteuid() == 0)} --dump-dom a.html",
    ),
    "pyenv": (
        {},
        "export PYENV_VERSION=$(pyenv versions --bare | tail -1) && "
        "PATH=$PYENV_ROOT/shims:$PATH && pip install -q --no-index --target lib *.whl && "
        "PYTHONPATH=lib python -c 'import tool; tool.main()'",
    ),
    "rustup": (
        {"Cargo.toml": CARGO, "src/main.rs": 'fn main() { println!("it works"); }'},
        "cargo run --offline",
    ),
    "pre-commit": (
        {".pre-commit-config.yaml": HOOK},
        "git init -q && git add . && pre-commit run --all-files",
    ),
}


@pytest.fixture(autouse=True)
def as_in_a_new_account(home, monkeypatch):
    monkeypatch.setenv("JAVA_TOOL_OPTIONS", f"-Duser.home={home}")  # Java ignores $HOME
    with tempfile.TemporaryDirectory(dir="/tmp") as short:  # a socket's path must be
        monkeypatch.setattr(tempfile, "tempdir", short)
        yield


@pytest.fixture(autouse=True)
def with_the_users_version_managers(monkeypatch):
    for variable, name in (("PYENV_ROOT", ".pyenv"), ("RUSTUP_HOME", ".rustup")):
        monkeypatch.setenv(variable, os.environ.get(variable, f"{REAL_HOME}/{name}"))


def write_wheel(folder):
    with zipfile.ZipFile(folder / "tool-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tool.py", "def main(): print('it works')")
        for name, text in {
            "METADATA": "Metadata-Version: 2.1\nName: tool\nVersion: 1\n",
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            "entry_points.txt": "[console_scripts]\ntool = tool:main\n",
            "RECORD": "",
        }.items():
            wheel.writestr(f"tool-1.dist-info/{name}", text)


@pytest.mark.parametrize("program", PROJECTS)
def test_a_small_project_builds_and_runs(box, level, program, workspace, files):
    if not shutil.which(program):
        pytest.skip(f"{program} is missing")
    project, command = PROJECTS[program]
    files(workspace, project)
    write_wheel(workspace)
    result = box(level).run(command, 500, Cancel())
    assert (result.exit_code, result.denial) == (0, None), result.output
    assert "it works" in result.output


def test_maven_fills_its_repository_then_compiles_and_tests(box, level, home, workspace, files):
    needed = ["junit", *(f"org/apache/maven/plugins/maven-{name}-plugin" for name in MAVEN_PLUGINS)]
    if not (shutil.which("mvn") and all((DEBIANS_MAVEN / name).exists() for name in needed)):
        pytest.skip("Debian's packages of Maven, its plugins or JUnit are missing")
    files(home, {".m2/settings.xml": MAVEN_SETTINGS})
    files(workspace, {"pom.xml": POM, "src/main/java/Main.java": JAVA})
    files(workspace, {"src/test/java/MainTest.java": JUNIT})
    # Debian has no checksums, and Maven prints a stack trace for each that is missing.
    result = box(level).run("set -o pipefail; mvn -B install | grep 'Tests\\|ERROR'", 500, Cancel())
    assert (result.exit_code, result.denial) == (0, None), result.output
    assert "Tests run: 1, Failures: 0, Errors: 0, Skipped: 0" in result.output
    assert (home / ".m2/repository/a/b/1/b-1.jar").exists()


def test_npm_is_not_told_of_pnpms_store(box, level):
    if not (shutil.which("npm") and shutil.which("pnpm")):
        pytest.skip("npm or pnpm is missing")
    assert "store-dir" not in box(level).out("npm init --yes")
