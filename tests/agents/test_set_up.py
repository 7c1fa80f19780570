"""What can be wrong with a program gets one line with the cure, before anything is spent."""

import pytest

from pigoal.actors import UsageError, events
from pigoal.actors.agent.programs import claude, codex, installed
from support.driver import SPEC
from support.model_server import Call, Status

BLOCKED = Call("update_goal", status="blocked", reason="It is enough.")


def refusal(driver, **settings):
    with pytest.raises(UsageError) as caught:
        driver.run(**settings)
    assert "\n" not in str(caught.value)
    return str(caught.value)


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


@pytest.mark.quick("claude")
def test_a_program_that_cannot_work_is_refused(project, program, driver):
    assert "cannot run gemini/x" in refusal(driver, model="gemini/x")
    planted = project.workspace / "link"
    planted.symlink_to(program.path)
    assert "could change" in refusal(driver, **{f"{program.name}_path": planted})
    program.install(signed_in=False)
    assert "is not signed in: run `" in refusal(driver)
    script(program.path, "echo 0.9.0")
    assert "0.9.0 is too old" in refusal(driver)
    script(program.path, "echo 'node: not found' >&2; exit 127")
    assert "node: not found" in refusal(driver)
    program.path.unlink()
    assert "install it with `npm install -g @" in refusal(driver)
    assert not project.goal_files()


@pytest.mark.quick("codex")
def test_with_no_key_a_program_is_named_and_not_started(tmp_path, program, driver):
    script(program.path, f"touch {tmp_path}/started")
    advice = f"`--agent {program.name}`"
    assert advice in refusal(driver, agent="builtin")
    assert any(advice in each.text for each in driver.start(agent="builtin").doctor())
    assert not (tmp_path / "started").exists()
    program.path.unlink()
    assert "--agent" not in refusal(driver, agent="builtin")


def test_a_program_in_the_workspace_is_never_found(tmp_path):
    workspace, elsewhere = tmp_path / "work", tmp_path / "elsewhere"
    for folder in (workspace, elsewhere):
        script(folder / "bin/codex", "")
    environ = {"PATH": f"bin:{workspace}/bin:{elsewhere}/bin"}
    found = installed.find(codex, None, environ, lambda path: path.is_relative_to(workspace))
    assert found == elsewhere / "bin/codex"


@pytest.mark.quick("claude")
def test_a_stray_key_is_not_billed_and_a_refused_login_pauses(program, server, driver, monkeypatch):
    for name in ("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "CODEX_API_KEY"):
        monkeypatch.setenv(name, "stray-key")
    monkeypatch.setenv("GATEWAY_TOKEN", "quoted-secret")
    server.script("worker", Call("ls"), *[Status(401, "The login quoted-secret has expired")] * 9)
    outcome = driver.run(SPEC)
    assert outcome.status == "paused"
    assert "sign in again with `" in outcome.suggested_action
    assert "quoted-secret" not in outcome.reason
    assert {asked.headers["authorization"] for asked in server.requests("worker")} == {
        "Bearer dummy-login"
    }
    assert not any("stray-key" in str(asked.headers) for asked in server.requests())


def test_a_login_that_is_billed_is_announced_and_keeps_the_default_budget(
    program, server, driver, monkeypatch
):
    if program.name == "claude":
        monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
        monkeypatch.setenv("ANTHROPIC_API_KEY", "gateway-key")
    else:
        (program.home / "auth.json").write_text('{"OPENAI_API_KEY": "dummy-key-of-some-length"}')
    server.script("worker", BLOCKED)
    assert driver.run().status == "blocked"
    assert "each token is billed" in driver.notices
    assert [e.cost_budget for e in driver.heard if isinstance(e, events.RunStarted)] == [25]


@pytest.mark.parametrize(
    ("status", "environ", "on_plan"),
    [
        ('"authMethod": "claude.ai", "apiProvider": "firstParty"', {}, True),
        ('"authMethod": "third_party", "apiProvider": "bedrock"', {}, False),
        (
            '"authMethod": "claude.ai", "apiProvider": "firstParty", "apiKeySource": "x"',
            {},
            False,
        ),
        (
            '"authMethod": "oauth_token", "apiProvider": "firstParty"',
            {"ANTHROPIC_AUTH_TOKEN": "x"},
            False,
        ),
    ],
)
def test_only_an_account_at_its_maker_is_a_plan(status, environ, on_plan):
    assert (
        claude.is_on_plan(f'A warning\n{{"loggedIn": true, {status}}}\nAnother', environ) is on_plan
    )
