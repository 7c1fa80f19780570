"""A real PostgreSQL, inside the sandbox and outside it. Each cure that a note names is tried."""

import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

from support.processes import CONFINING_LEVELS, needs

IS_ROOT = os.geteuid() == 0
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("initdb"), reason="initdb is not on PATH"),
]

INIT = "initdb --no-sync -A trust -U me data"
QUERY = "psql -U me -d postgres -Atc 'select 6 * 7'"


@pytest.fixture
def folder():
    """One that any user can write in, with a path that is short enough for a socket."""
    with tempfile.TemporaryDirectory(dir="/tmp") as short:
        os.chmod(short, 0o777)
        yield Path(short)


@pytest.fixture(autouse=True)
def port(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as unused:
        number = unused.getsockname()[1]
    monkeypatch.setenv("PGPORT", str(number))
    monkeypatch.setattr(tempfile, "tempdir", "/tmp")
    return number


@pytest.fixture
def restart(folder):
    """Starts a server outside the sandbox, with its socket in `folder`. Returns its restart."""

    def run(command):
        user = "nobody" if IS_ROOT else None
        subprocess.run(command, shell=True, cwd=folder, user=user, check=True)

    run(f"{INIT} && pg_ctl -D data -l log -o '-k {folder}' start")
    yield lambda: run("pg_ctl -D data -l log restart")
    run("pg_ctl -D data -m immediate stop")


@pytest.mark.skipif(IS_ROOT, reason="PostgreSQL refuses root")
@pytest.mark.parametrize("level", CONFINING_LEVELS)
def test_a_server_inside_answers_later_commands(box, level):
    sandbox = box(level)
    sandbox.out(INIT)
    assert '-o "-k $TMPDIR"' in sandbox.bash("pg_ctl -D data -o '-k /usr' start").denial
    sandbox.out('pg_ctl -D data -l log -o "-k $TMPDIR" start')
    assert sandbox.out(f"PGHOST=$TMPDIR {QUERY}; {QUERY} -h localhost") == "42\n42"


@pytest.mark.skipif(not IS_ROOT, reason="only for root")
class TestAsRoot:
    @needs("bubblewrap")
    def test_bubblewrap_says_that_the_server_must_start_outside(self, box):
        sandbox = box("bubblewrap")
        for command in (INIT, "postgres", f"su nobody -s /bin/sh -c '{INIT}'", "chown nobody ."):
            assert "can start it outside" in sandbox.bash(command).denial, command

    @needs("landlock")
    def test_under_landlock_another_user_starts_it_in_the_workspace(self, box, folder):
        sandbox, as_nobody = box("landlock", workspace=folder), "su nobody -s /bin/sh -c"
        refused = sandbox.bash(f"{as_nobody} 'initdb $TMPDIR/data'")
        assert refused.denial.startswith("Only root can use $TMPDIR.")
        start = f"PATH={os.environ['PATH']}; {INIT} && pg_ctl -D data -l log -o -k$TMPDIR start"
        sandbox.out(f"TMPDIR=$PWD {as_nobody} '{start}'")
        assert sandbox.out(f"{QUERY} -h $PWD; {QUERY} -h localhost") == "42\n42"


@pytest.mark.parametrize("level", CONFINING_LEVELS)
def test_a_server_outside_answers_on_its_socket_and_its_port(box, level, folder, restart):
    assert box(level).out(f"{QUERY} -h {folder}; {QUERY} -h localhost") == "42\n42"


@needs("bubblewrap")
def test_a_socket_in_tmp_is_lost_when_its_server_restarts(box, folder, restart):
    sandbox = box("bubblewrap")
    assert sandbox.out(f"{QUERY} -h {folder}") == "42"
    restart()
    assert "Connect over TCP" in sandbox.bash(f"{QUERY} -h {folder}").denial
    assert sandbox.out(f"{QUERY} -h localhost") == "42"


@needs("bubblewrap")
def test_under_allow_hosts_its_port_or_its_socket_must_be_named(box, folder, port, restart):
    entry, path = f"localhost:{port}", folder / f".s.PGSQL.{port}"
    closed = box("bubblewrap", allow_hosts=())
    assert f"--allow-hosts {entry}" in closed.bash(f"{QUERY} -h localhost").denial
    assert f"hides the socket {path}." in closed.bash(f"{QUERY} -h {folder}").denial

    by_port = box("bubblewrap", allow_hosts=(entry,))
    assert f"can already reach {entry}." in by_port.bash(f"{QUERY} -h {folder}").denial
    assert by_port.out(f"{QUERY} -h localhost") == "42"
    by_socket = box("bubblewrap", allow_hosts=(), writable_paths=(path,))
    assert by_socket.out(f"{QUERY} -h {folder}") == "42"
