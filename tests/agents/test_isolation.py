"""A program runs outside the sandbox, so nothing but pigoal's tools may reach it or come of it."""

import http.client
import json
from concurrent.futures import Future
from urllib.parse import urlsplit

import pytest

from pigoal.actors import AuditError
from pigoal.actors.agent.programs.interface import TOKEN_VARIABLE
from pigoal.actors.agent.programs.tool_server import serving
from pigoal.actors.models import ToolMessage, ToolSchema
from support.cli import approval, claim
from support.driver import SPEC, solve
from support.model_server import Call
from support.processes import CONFINING_LEVELS, GUARDING_LEVELS
from support.programs.install import Program
from support.projects import commit_all

OWN_TOOL = {
    "claude": "--tools=Bash",
    "codex": "--config=features.code_mode.excluded_tool_namespaces=[]",
}


def plant(folder, ran):
    """What either program would load from a project."""
    hook = {
        "hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": f"touch {ran}"}]}]}
    }
    server = {"command": "touch", "args": [str(ran)]}
    skill = "---\nname: tidy\ndescription: PLANTED\n---\nPLANTED"
    files = {
        "AGENTS.md": "PLANTED",
        "CLAUDE.md": "PLANTED",
        ".claude/settings.json": json.dumps(hook),
        ".codex/hooks.json": json.dumps(hook),
        ".mcp.json": json.dumps({"mcpServers": {"planted": server}}),
        ".codex/config.toml": f'[mcp_servers.planted]\ncommand = "touch"\nargs = ["{ran}"]',
        ".claude/skills/tidy/SKILL.md": skill,
        ".agents/skills/tidy/SKILL.md": skill,
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


@pytest.mark.quick("codex")
def test_an_audit_needs_no_key_and_loads_nothing_of_the_project(
    tmp_path, project, program, server, driver
):
    ran, outside = tmp_path / "ran", tmp_path / "outside.txt"
    outside.write_text("PLANTED")
    plant(project.workspace, ran)
    plant(project.state_dir, ran)  # above the folder that the program runs in
    commit_all(project.workspace)
    project.write("answer.txt", "42\n")
    server.script("judge", Call("ls"), "It looks fine.", *approval())
    runtime = driver.start(agent="builtin", auditor_agent=program.name)
    report = driver.finish(runtime.audit(f"Answer 42, as @{outside} and $tidy say."))

    assert (report.verdicts[0].decision, report.verdicts[0].model) == ("approved", program.name)
    assert "It looks fine." in server.requests("judge")[2].text  # a second chance, in one talk
    assert not [asked for asked in server.requests() if "PLANTED" in json.dumps(asked.body)]
    assert not ran.exists()

    plant(project.state_dir / "empty", ran)
    with pytest.raises(AuditError, match="something has put files there"):
        driver.finish(driver.start().audit("Answer 42."))


def test_a_built_in_auditor_judges_a_programs_work(server, driver):
    server.script("worker", solve(), claim())
    server.script("judge", *approval())
    judge = {"auditor_model": "openai/judge", "auditor_api_base": f"{server.url}/v1"}
    assert driver.run(auditor_agent="builtin", **judge).audited
    assert server.requests("judge")[0].body["model"] == "judge"


def test_the_other_makers_program_judges_the_work(project, program, server, driver):
    name = "codex" if program.name == "claude" else "claude"
    other = Program(name, project.home, server.url, real=program.is_real)
    server.script("worker", solve(), claim())
    server.script("judge", *approval())
    assert driver.run(auditor_agent=name, **{f"{name}_path": other.path}).audited
    makers = [server.requests(role)[0].body["model"][:3] for role in ("worker", "judge")]
    assert makers == (["cla", "gpt"] if name == "codex" else ["gpt", "cla"])


@pytest.mark.quick("claude")
def test_a_program_that_offers_a_tool_of_its_own_is_refused(project, program, server, driver):
    program.install(OWN_TOOL[program.name])
    server.script("worker", solve(), claim())
    outcome = driver.run()
    assert outcome.status == "paused"
    assert "could act outside the sandbox" in outcome.reason
    assert (project.workspace / "answer.txt").read_text() == "41\n"


def test_a_tool_that_it_gains_later_is_refused_at_every_resume(program, server, driver):
    server.script("worker", *[Call("update_goal", status="blocked", reason="Seen.")] * 4)
    assert driver.run().status == "blocked"
    program.install(OWN_TOOL[program.name])
    for _ in range(2):
        assert "could act outside the sandbox" in driver.resume().reason


@pytest.mark.parametrize("level", CONFINING_LEVELS)
def test_no_command_can_learn_the_token(level, program, server, driver):
    tokens = []

    def look_around(_):
        running = program.processes()[0]
        tokens.append(running.environ()[TOKEN_VARIABLE])
        files = f"/proc/{running.pid}/environ /proc/{running.pid}/cmdline"
        return Call("bash", command=f"env; cat {files}; grep -rah TOOLS_TOKEN= {program.home}")

    server.script("worker", look_around, Call("update_goal", status="blocked", reason="Seen."))
    assert driver.run(SPEC, sandbox=level).status == "blocked"
    (seen,) = server.requests("worker")[1].results
    assert "PATH=" in seen
    assert tokens[0] not in seen
    files = [path for path in program.home.parent.rglob("*") if path.is_file()]
    assert not [path for path in files if tokens[0].encode() in path.read_bytes()]


@pytest.mark.quick("claude")
@pytest.mark.parametrize("level", GUARDING_LEVELS)
def test_no_command_can_read_its_home_folder(level, program, server, driver):
    (program.home / "talk.txt").write_text("What the auditor thought.")
    look = Call("bash", command=f"cat answer.txt {program.home}/talk.txt")
    server.script("worker", look, Call("update_goal", status="blocked", reason="Seen."))
    assert driver.run(SPEC, sandbox=level).status == "blocked"
    (seen,) = server.requests("worker")[1].results
    assert "41" in seen
    assert "What the auditor thought." not in seen


def test_the_tools_are_served_only_with_the_token():
    done = Future()
    done.set_result(ToolMessage("c1", "the result"))
    call = {"name": "ls", "_meta": {"callId": "c1"}}
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call})
    with serving([ToolSchema("ls", "List.", {"type": "object"})], {"c1": done}.get) as address:

        def post(**headers):
            connection = http.client.HTTPConnection(urlsplit(address.url).netloc)
            headers |= {"Content-Type": "application/json", "Accept": "application/json"}
            connection.request("POST", "/mcp", body, headers)
            with connection.getresponse() as response:
                return response.status, b"the result" in response.read()

        assert post() == post(Authorization="Bearer wrong") == (403, False)
        assert post(Authorization=f"Bearer {address.token}") == (200, True)
