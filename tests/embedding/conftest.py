import pytest

from support.projects import commit_all, write


@pytest.fixture(autouse=True)
def a_sandbox_that_works(no_settings_of_the_developer, monkeypatch, best_level):
    monkeypatch.setenv("PIGOAL_SANDBOX", best_level)


@pytest.fixture
def repo(tmp_path):
    files = {"app.txt": "old\n", ".gitignore": ".env\n", ".env": "TOKEN=1\n"}
    return commit_all(write(tmp_path / "repo", files))
