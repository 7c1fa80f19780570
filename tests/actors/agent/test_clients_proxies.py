"""Each client behind the proxy that the environment names."""

import contextlib
import select
import socket
import socketserver
import threading

import pytest

from pigoal.storage.errors import UsageError
from support.model_clients import LITELLM_WARNINGS, connected

pytestmark = LITELLM_WARNINGS

CLIENTS = ["openai-openai", "responses-auto", "anthropic-anthropic", "openai-litellm"]


class Socks5(socketserver.BaseRequestHandler):
    """Relays to the port that is asked for, on loopback only."""

    def handle(self):
        client = self.request
        client.recv(257)
        client.sendall(b"\x05\x00")
        port = int.from_bytes(client.recv(262)[-2:])
        self.server.ports.append(port)
        with socket.create_connection(("127.0.0.1", port)) as far, contextlib.suppress(OSError):
            client.sendall(b"\x05\x00\x00\x01" + bytes(6))
            while True:
                source = select.select([client, far], [], [])[0][0]
                if not (data := source.recv(65536)):
                    return
                (far if source is client else client).sendall(data)


@pytest.fixture
def proxy():
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Socks5) as proxy:
        proxy.daemon_threads, proxy.ports = True, []
        threading.Thread(target=proxy.serve_forever, args=(0.02,), daemon=True).start()
        yield proxy
        proxy.shutdown()


@pytest.mark.parametrize("exempt", [False, True])
@pytest.mark.parametrize("client", CLIENTS)
def test_a_socks_proxy_is_used_unless_the_host_is_exempt(monkeypatch, proxy, client, exempt):
    with connected(monkeypatch, *client.split("-")) as connection:
        if connection.client == "litellm":  # it keeps the choice for the whole process
            connection.open("other")
            monkeypatch.setattr("litellm.disable_aiohttp_transport", False)
        monkeypatch.setenv("ALL_PROXY", f"socks5://127.0.0.1:{proxy.server_address[1]}")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1" if exempt else "elsewhere.invalid")
        assert connection.ask("Hi.").message.text == "Hi."
        assert bool(proxy.ports) != exempt


@pytest.mark.parametrize(
    ("variable", "address"),
    [
        ("ALL_PROXY", "socks://me:secret@127.0.0.1:1"),
        ("all_proxy", "socks4://127.0.0.1:1"),
        ("HTTPS_PROXY", "http://127.0.0.1:port"),
        ("http_proxy", "http://[::1"),
        ("HTTP_PROXY", "http://127.0.0.1:1\r"),
    ],
)
def test_a_proxy_that_cannot_be_used_is_named_in_one_line(monkeypatch, variable, address):
    with connected(monkeypatch, "responses", "auto") as connection:
        monkeypatch.setenv(variable, address)
        with pytest.raises(UsageError, match=f"^{variable} is not a proxy.*unset it$") as caught:
            connection.open()
        assert "secret" not in str(caught.value)
        monkeypatch.setenv("NO_PROXY", "*")
        assert connection.ask("Hi.").message.text == "Hi."


@pytest.mark.parametrize("client", CLIENTS[:3])
def test_certificates_that_cannot_be_read_are_named(monkeypatch, tmp_path, client):
    file = tmp_path / "company.pem"
    with connected(monkeypatch, *client.split("-")) as connection:
        monkeypatch.setenv("SSL_CERT_FILE", str(file))
        with pytest.raises(UsageError, match=r"SSL_CERT_FILE, .*company\.pem.*No such file"):
            connection.open()
        file.write_text("not a certificate")
        with pytest.raises(UsageError, match=r"company\.pem.*no certificate"):
            connection.open()
