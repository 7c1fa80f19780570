import os
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from pigoal.sandbox.backends import bubblewrap, gpus
from pigoal.sandbox.backends.bubblewrap_cures import cure
from pigoal.sandbox.cancel import Cancel
from pigoal.sandbox.levels import capabilities, strongest, why_not
from pigoal.sandbox.requests import Edit, Read, Replacement, Write
from pigoal.sandbox.sandbox import SandboxError
from support.processes import CONFINING_LEVELS, GUARDING_LEVELS, needs


def python(code):
    return shlex.join([sys.executable, "-S", "-c", code])


def snapshot(root):
    return {path: path.is_file() and path.read_bytes() for path in root.rglob("*")}


@pytest.fixture
def put_on_path(tmp_path, monkeypatch):
    def put(name, script):
        program = tmp_path / "tools/bin" / name
        program.parent.mkdir(parents=True, exist_ok=True)
        program.write_text(f"#!/bin/sh\n{script}\n")
        program.chmod(0o755)
        monkeypatch.setenv("PATH", f"{program.parent}:{os.environ['PATH']}")

    return put


@pytest.fixture(params=["overlay", "copy"])
def view(request, put_on_path):
    """Both kinds of throwaway view: a bwrap before 0.11 knows no overlay."""
    if request.param == "copy":
        refuse = "case $* in *--tmp-overlay*) echo 'bwrap: Unknown option' >&2; exit 1; esac"
        put_on_path("bwrap", f'{refuse}\nexec {shutil.which("bwrap")} "$@"')


@pytest.fixture(params=["plain", "worktree", "subfolder"])
def repository(request, home, git, files):
    """The workspace, and the git folder that holds its hooks."""
    main = home / "main"
    files(main, {"sub/file": "one"})
    git(main, "init")
    git(main, "add", ".")
    git(main, "commit", "-m", "First")
    git(main, "config", "commit.gpgsign", "true")
    git(main, "worktree", "add", home / "linked")
    workspaces = {"plain": main, "worktree": home / "linked", "subfolder": main / "sub"}
    return workspaces[request.param], main / ".git"


@pytest.mark.parametrize("level", CONFINING_LEVELS)
def test_writes_land_only_where_allowed(box, level, home, files, put_on_path):
    files(home, {"notes": "mine", "single": "a"})
    put_on_path("node", "")
    sandbox = box(level, writable_paths=(home / "extra", home / "single"))
    sandbox.out("touch a $TMPDIR/a ~/extra/a ~/.npm/a && mkdir ~/.cache/pip && mv a .a")
    sandbox.out(python("import multiprocessing, os; os.openpty(); multiprocessing.Lock()"))
    assert (home / ".cache/pip").is_dir()
    assert not sandbox.use(Edit("~/single", (Replacement("a", "b"),))).is_error
    assert (home / "single").read_text() == "b"
    for result in [
        sandbox.bash("echo x >~/notes"),
        sandbox.bash("rm ~/notes"),
        sandbox.bash("mv ../notes . 2>&1 | tail"),
        sandbox.bash(python(f"open('{home}/notes', 'w')")),
        sandbox.use(Write("~/notes", "x")),
    ]:
        assert result.denial.startswith(f"The sandbox refused a write to {home}/notes."), result
        assert "writable_paths" in result.text
    assert sandbox.use(Read("~/notes")).text == "mine"


@pytest.mark.parametrize("level", CONFINING_LEVELS)
def test_ordinary_failures_are_not_denials(box, level, workspace, home, files):
    log = f"touch: cannot touch '{home}/x': Read-only file system\n{home}/x: Permission denied\n"
    files(workspace, {"log": log, "script": ""})
    files(home, {"script": ""})
    sandbox = box(level)
    for command in [
        "cat log",
        "grep -n x log | head",
        "./script",
        "~/script",
        "echo 'HTTP 403: Permission denied'; false",
        "echo 'Could not resolve host: example.invalid'; false",
    ]:
        assert sandbox.bash(command).denial is None, command


@pytest.mark.parametrize("level", CONFINING_LEVELS)
def test_git_commit_works(box, level, repository, git):
    workspace, git_dir = repository
    sandbox = box(level, workspace=workspace)
    sandbox.out("echo two >new && git add new && git commit -qm Second")
    assert git(workspace, "log", "-1", "--format=%s") == "Second"
    assert sandbox.out("git status --porcelain") == ""
    if capabilities(level).guards_paths:
        assert "protected" in sandbox.bash("git config core.pager evil").denial
        assert "protected" in sandbox.bash(f"touch {git_dir}/hooks/pre-commit").denial
        assert sandbox.bash(f"mv {git_dir} {git_dir}2").is_error
        assert sandbox.bash("echo x >$(git rev-parse --show-toplevel)/.git").is_error


@pytest.mark.parametrize("level", CONFINING_LEVELS)
def test_a_git_file_cannot_open_up_another_repository(box, level, workspace, home, git):
    git(home, "init", "other")
    (workspace / ".git").write_text(f"gitdir: {home}/other/.git\n")
    assert box(level).bash("touch ~/other/.git/x").denial


@pytest.mark.parametrize("level", CONFINING_LEVELS)
def test_the_active_virtualenv_is_writable_unless_it_is_pigoals(box, level, home, monkeypatch):
    environment = home / "env"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", environment], check=True)
    monkeypatch.setenv("VIRTUAL_ENV", str(environment))
    box(level).out("touch $VIRTUAL_ENV/lib/package")
    assert (environment / "lib/package").exists()
    monkeypatch.setattr(sys, "prefix", str(environment))
    assert "writable_paths" in box(level).bash("touch $VIRTUAL_ENV/lib/other").denial


@pytest.mark.parametrize("level", CONFINING_LEVELS)
@pytest.mark.parametrize(("name", "is_writable"), [(".pnpm-store", True), ("documents", False)])
def test_pnpm_keeps_its_store(box, level, workspace, home, files, name, is_writable):
    record = f"storeDir: {home}/{name}/v3\n"
    files(workspace, {"pnpm-lock.yaml": "", "node_modules/.modules.yaml": record})
    (home / name).mkdir()
    sandbox = box(level)
    assert sandbox.out("echo $npm_config_store_dir") == f"{home}/{name}"
    assert sandbox.bash("touch $npm_config_store_dir/x").is_error != is_writable


@pytest.mark.parametrize(
    "level", [pytest.param(n, marks=needs(n)) for n in ("bubblewrap", "landlock")]
)
def test_the_device_files_of_gpus_are_usable_and_no_others(box, level, home, files, monkeypatch):
    usable, others = ["nvidia0", "nvidia-caps/1", "dri/renderD128", "kfd"], ["sda", "dri/card0"]
    files(home / "dev", dict.fromkeys(usable + others, ""))
    monkeypatch.setattr(gpus, "_DEVICES", home / "dev")
    sandbox = box(level)
    opened = [name for name in usable + others if not sandbox.bash(f": <>~/dev/{name}").is_error]
    assert opened == usable
    sandbox.out("printf cuda >/proc/$$/task/$$/comm")
    if level == "bubblewrap":
        sandbox.out("test ! -w /proc/sys/kernel/hostname")
    assert sandbox.bash("rm ~/dev/nvidia-caps/1").is_error
    assert sandbox.bash("touch /proc/self/root/$HOME/through-proc").is_error


@needs("landlock")
def test_hatch_may_write_its_settings_only_the_first_time(box, home, put_on_path):
    put_on_path("hatch", ":")
    write = "echo >>~/.config/hatch/config.toml"
    assert [box("landlock").bash(write).is_error for _ in range(2)] == [False, True]


@needs("landlock")
def test_landlock_can_make_the_workspace_read_only(box, workspace):
    sandbox = box("landlock", access="read")
    assert "read-only" in sandbox.bash("touch $TMPDIR/a && touch a").denial
    assert os.listdir(workspace) == [".pi"]


def test_a_level_that_cannot_work_says_why(box, put_on_path):
    with pytest.raises(SandboxError, match="only bubblewrap or seatbelt can turn the network off"):
        box("process", allow_network=False).start()
    if sys.platform == "linux":
        put_on_path("bwrap", "echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1")
        assert "uid map" in why_not("bubblewrap")
        assert strongest() != "bubblewrap"
        with pytest.raises(SandboxError, match="cannot start: bwrap: setting up uid map"):
            box("bubblewrap").bash("true")


@pytest.mark.parametrize("level", GUARDING_LEVELS)
def test_protected_paths_withstand_every_way_round(box, level, workspace, files, git):
    names = ["db/migrations/1.sql", "a/b/uv.lock", ".pi/goal.md", "real", "node_modules/x.lock"]
    files(workspace, dict.fromkeys(names, "approved"))
    (workspace / "linked.lock").symlink_to("real")
    git(workspace, "init")
    shutil.rmtree(workspace / ".git/hooks", ignore_errors=True)
    sandbox = box(level, protect=("db/migrations/**", "*.lock", "missing/file"))
    sandbox.out("touch db/other a/b/other node_modules/x.lock && rm db/other a/b/other")
    before = snapshot(workspace)
    for command in [
        "echo x >a/b/uv.lock",
        "rm a/b/uv.lock",
        "touch db/migrations/2.sql",
        "mv db db2",
        "mv a/b a/c",
        "echo x >linked.lock",
        "echo x >.pi/goal.md",
        "touch .git/hooks/pre-commit",
    ]:
        assert "is protected" in (sandbox.bash(command).denial or ""), command
    assert "`pre-commit install`" in sandbox.bash("echo x >.git/hooks/pre-commit").denial
    assert sandbox.bash("ln a/b/uv.lock hard").is_error
    assert "protected" in sandbox.bash("cd db/migrations && touch x").denial
    assert "is protected" in sandbox.use(Write("a/b/uv.lock", "x")).denial
    assert snapshot(workspace) == before
    assert not (workspace / "missing").exists()


@pytest.mark.parametrize("level", GUARDING_LEVELS)
def test_secrets_are_hidden_and_tools_are_not(box, level, home, state, files, put_on_path):
    secrets = {".ssh/id": "hush", ".netrc": "hush", ".config/gh/hosts.yml": "hush"}
    secrets |= {".claude.json": "hush", ".local/share/opencode/auth.json": "hush"}
    files(home, secrets | {"state/log": "hush", "state/work/a": "work"})
    files(home.parent, {"tools/lib/data": "loaded", "stranger": "hush"})
    put_on_path("tool", 'cat "${0%/*}/../lib/data"')
    base = state / "base"
    sandbox = box(level, workspace=state / "work", read_only=(base,))
    assert "hush" not in sandbox.bash("grep -r hush ~").text
    assert sandbox.out("tool; cat a; touch b") == "loadedwork"
    files(base, {"late": "late"})
    assert sandbox.out(f"cat {base}/late") == "late"
    for folder in (base, state, state / "outputs"):
        assert sandbox.bash(f"touch {folder}/x").is_error


@pytest.mark.parametrize("level", GUARDING_LEVELS)
def test_a_workspace_named_through_a_symlink(box, level, workspace, tmp_path):
    (tmp_path / "link").symlink_to(workspace)
    box(level, workspace=tmp_path / "link").out(f"touch {tmp_path}/link/a")
    assert (workspace / "a").exists()


@pytest.mark.parametrize("level", GUARDING_LEVELS)
def test_host_sockets_are_hidden_but_for_databases(box, level, monkeypatch):
    def reaches(sandbox, server):
        code = f"import socket; socket.socket({server.family:d}).connect"
        return not sandbox.bash(python(f"{code}({server.getsockname()!r})")).is_error

    with (
        tempfile.TemporaryDirectory(dir="/tmp") as short,  # a socket's path must be
        socket.create_server(f"{short}/agent", family=socket.AF_UNIX) as agent,
        socket.create_server(f"{short}/.s.PGSQL.1", family=socket.AF_UNIX) as database,
        socket.create_server(("127.0.0.1", 0)) as tcp,
    ):
        monkeypatch.setenv("HOME", short)
        online, offline = box(level), box(level, allow_network=False)
        assert [reaches(online, s) for s in (agent, database, tcp)] == [False, True, True]
        assert [reaches(offline, s) for s in (agent, database, tcp)] == [False] * 3
        failed = offline.bash("echo 'Could not resolve host: example.invalid'; false")
        assert "allow_network" in failed.denial


@pytest.mark.parametrize("level", GUARDING_LEVELS)
def test_allowed_hosts_open_only_the_named_ports_of_the_machine(box, level):
    with (
        socket.create_server(("127.0.0.1", 0)) as named,
        socket.create_server(("127.0.0.1", 0)) as other,
    ):
        ports = [server.getsockname()[1] for server in (named, other)]
        sandbox = box(level, allow_hosts=(f"localhost:{ports[0]}",))
        results = [sandbox.bash(f": </dev/tcp/127.0.0.1/{port}") for port in ports]
    assert [result.is_error for result in results] == [False, True]
    assert "localhost:" in results[1].denial


@pytest.mark.parametrize("level", GUARDING_LEVELS)
def test_a_hidden_socket_is_named_with_what_it_gives_away(box, level, monkeypatch):
    with (
        tempfile.TemporaryDirectory(dir="/tmp") as short,
        socket.create_server(path := f"{short}/docker.sock", family=socket.AF_UNIX),
    ):
        monkeypatch.setenv("DOCKER_HOST", f"unix://{path}")
        connect = python(f"import socket; socket.socket(socket.AF_UNIX).connect({path!r})")
        sandbox = box(level)
        for error in [
            f"Cannot connect to the Docker daemon at unix://{path}. Is the docker daemon running?",
            f"dial unix {path}: connect: permission denied",
            "Could not find a valid Docker environment.",
        ]:
            note = sandbox.bash(f"{connect} 2>/dev/null || ! echo '{error}'").denial
            assert note.startswith(f"The sandbox hides the socket {path}. The setting writable_")
            assert "start containers" in note
        assert sandbox.bash(f"echo '{path}.absent: No such file'; false").denial is None
        box(level, writable_paths=(Path(path),)).out(connect)


@pytest.mark.parametrize(
    ("machine", "advice"),
    [
        (
            {"proc/sys/kernel/apparmor_restrict_unprivileged_userns": "1\n"},
            "bwrap /bin/bwrap flags",
        ),
        ({"proc/sys/user/max_user_namespaces": "0\n"}, "sysctl -w user.max_user_namespaces="),
        ({".dockerenv": "", "proc/sys/user/max_user_namespaces": "0"}, "seccomp=unconfined"),
        ({"proc/sys/kernel/apparmor_restrict_unprivileged_userns": "0\n"}, "something on this"),
    ],
)
def test_the_cure_for_bubblewrap_fits_the_machine(tmp_path, files, machine, advice):
    files(tmp_path, machine)
    assert advice in cure("/bin/bwrap", tmp_path)


@needs("bubblewrap")
class TestBubblewrap:
    def test_root_has_no_powers(self, box):
        sandbox = box("bubblewrap")
        assert sandbox.out("grep CapEff /proc/self/status").endswith("0" * 16)
        sandbox.out("test ! -w /proc/sys/kernel/hostname")

    def test_a_file_that_the_host_replaces_stays_read_only(self, box, workspace, git):
        git(workspace, "init")
        sandbox = box("bubblewrap")
        sandbox.out("true")
        git(workspace, "config", "a.b", "1")
        git(workspace, "config", "a.b", "2")
        result = sandbox.bash("git config a.b; echo x >>.git/config")
        assert result.text.startswith("2\n")
        assert "protected" in result.denial
        assert "restarted" in result.text
        assert "restarted" not in sandbox.bash("true").text

    @pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
    @pytest.mark.parametrize("foreign", [".", "vendor/lib", "vendor/lib/a"])
    def test_root_works_on_the_files_of_another_user(self, box, view, workspace, files, foreign):
        files(workspace, {"vendor/lib/a": "old", "uv.lock": "locked"})
        os.chown(workspace / foreign, 4321, 4321)
        change = "touch new vendor/lib/new && echo more >>vendor/lib/a"
        box("bubblewrap", access="throwaway").out(change)
        sandbox = box("bubblewrap", protect=("*.lock",))
        sandbox.out(change)
        assert not sandbox.use(Edit("vendor/lib/a", (Replacement("old", "new "),))).is_error
        assert (workspace / "vendor/lib/a").read_text() == "new more\n"
        assert "is protected" in sandbox.bash("echo x >uv.lock").denial

    def test_the_resolver_is_seen_through_a_hidden_folder(self, box, home, state, monkeypatch):
        (state / "resolve").mkdir(parents=True)
        (state / "resolve/stub").write_text("nameserver")
        (home / "resolv.conf").symlink_to(state / "resolve/stub")
        monkeypatch.setattr(bubblewrap, "_RESOLVER", home / "resolv.conf")
        assert box("bubblewrap").out("cat ~/resolv.conf") == "nameserver"

    def test_a_bwrap_that_a_command_could_have_written_is_not_run(self, box, tmp_path, put_on_path):
        put_on_path("bwrap", "exit 1")
        assert box("bubblewrap", workspace=tmp_path / "tools").out("echo real") == "real"

    def test_a_view_changes_nothing_real(self, box, view, repository, files):
        workspace, git_dir = repository
        files(workspace, {".pi/goal.md": "plan", "build/old": ""})
        before = snapshot(workspace) | snapshot(git_dir)
        options = {"access": "throwaway", "writable_paths": (workspace / "build",)}
        sandbox = box("bubblewrap", workspace=workspace, **options)
        sandbox.out("rm build/old && echo two >new && git add new && git commit -qm Second")
        assert sandbox.out("pwd; ls -A .pi; git log -1 --format=%s") == f"{workspace}\nSecond"
        assert snapshot(workspace) | snapshot(git_dir) == before
        sandbox.close()
        assert not os.listdir(tempfile.gettempdir())

    def test_a_new_worker_gets_the_overlaid_files_again(self, box, view, workspace, state, files):
        files(state, {"base/test": "approved"})
        files(workspace, {"test": "weakened"})
        later = state / "later"
        sandbox = box("bubblewrap", access="throwaway", read_only=(state / "base", later))
        sandbox.overlay({"test": state / "base/test"}, [], Cancel())
        later.mkdir()
        result = sandbox.bash("cat test")
        assert "restarted" in result.text
        assert result.text.startswith("approved")
        assert Path(workspace, "test").read_text() == "weakened"


@needs("bubblewrap")
@pytest.mark.usefixtures("view")
def test_a_view_can_drop_its_writes_to_shared_places(box, home, files):
    files(home, {".cache/old": "cached", "shared/old": "shared", "file": "same"})
    asked = (home / "shared", home / "file")
    sandbox = box("bubblewrap", access="throwaway", writable_paths=asked, shared_writes_last=False)
    sandbox.bash("for place in ~/.cache/new ~/shared/old ~/file; do echo changed > $place; done")
    cache = '"${XDG_CACHE_HOME:-$HOME/.cache}"'
    assert sandbox.out(f"mkdir -p {cache}/tool && cat ~/.cache/old") == "cached"
    sandbox.close()
    assert [path.name for path in (home / ".cache").iterdir()] == ["old"]
    assert [(home / name).read_text() for name in ("shared/old", "file")] == ["shared", "same"]
