import pytest

from support.driver import Driver


@pytest.fixture
def driver(project, server, monkeypatch):
    """The project holds a wrong answer. The command and the driver share its state folder."""
    project.write("answer.txt", "41\n")
    for name in ("XDG_CONFIG_HOME", "XDG_STATE_HOME"):
        monkeypatch.delenv(name)
    for name, value in project.env.items():
        monkeypatch.setenv(name, value)
    driver = Driver(project)
    yield driver
    driver.close()
    assert not server.refusals
