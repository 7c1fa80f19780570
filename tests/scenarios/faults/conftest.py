import pytest

from support.bench import Bench


@pytest.fixture
def bench(tmp_path, server, best_level, monkeypatch):
    for name, value in server.env.items():
        monkeypatch.setenv(name, value)
    bench = Bench(tmp_path, server, best_level)
    yield bench
    bench.close()
