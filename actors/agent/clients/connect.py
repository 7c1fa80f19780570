"""Opens models. Importing this is cheap: a client's library is loaded when a model needs it."""

import os
import threading
from collections.abc import Mapping
from typing import TYPE_CHECKING

from msgspec.structs import replace

from ....storage.errors import UsageError
from ...models import Model
from .catalog import CatalogEntry, listed
from .endpoint import PROVIDERS, Endpoint, check_form
from .proxies import check_proxies
from .routing import ClientKind, client_kind, may_lack_responses

if TYPE_CHECKING:
    from .loop import LoopThread
    from .streamed import Client

__all__ = ["Clients", "Endpoint", "default_model"]

_ADDRESS_VARIABLES = {
    "openai": ("OPENAI_BASE_URL", "OPENAI_API_BASE"),
    "anthropic": ("ANTHROPIC_API_BASE", "ANTHROPIC_BASE_URL"),
}


def default_model(environ: Mapping[str, str]) -> str:
    for name, provider in PROVIDERS.items():
        if any(environ.get(variable, "").strip() for variable in provider.keys):
            return f"{name}/{provider.default_model}"
    raise UsageError(
        "no model is chosen and no key is set; set ANTHROPIC_API_KEY, OPENAI_API_KEY or "
        "GEMINI_API_KEY, or pass --model (with --api-base for a local server)"
    )


class Clients:
    """The models of one runtime, and the thread on which their requests run."""

    def __init__(self, idle_seconds: float = 300.0) -> None:
        self._idle_seconds = idle_seconds
        self._opening = threading.Lock()  # held through a slow import, so `close` avoids it
        self._lock = threading.Lock()
        self._models: dict[Endpoint, Model] = {}
        self._clients: list[Client] = []
        self._loop: LoopThread | None = None
        self._closed = False

    def open(self, endpoint: Endpoint) -> Model:
        """Check the endpoint without using the network. Raises `UsageError`."""
        with self._opening:
            if endpoint not in self._models:
                self._models[endpoint] = self._new_model(_with_address(endpoint, os.environ))
            return self._models[endpoint]

    def close(self) -> None:
        """Requests in flight, and any made later, raise `CancelledError`."""
        with self._lock:
            self._closed = True
            loop, self._loop = self._loop, None
        if loop is not None:
            loop.close([client.close for client in self._clients])

    def _new_model(self, endpoint: Endpoint) -> Model:
        from .gateway import GatewayModel

        check_form(endpoint)
        check_proxies(os.environ)
        provider, _, name = endpoint.name.partition("/")
        entry = listed(provider, name.removeprefix("responses/")) if provider == "openai" else {}
        kind = client_kind(endpoint, entry)
        model = self._streamed(_new_client(kind, endpoint, entry))
        if kind == "responses" and may_lack_responses(endpoint):
            return GatewayModel(model, self._streamed(_new_client("chat", endpoint, entry)))
        return model

    def _streamed(self, client: "Client") -> Model:
        from .loop import LoopThread
        from .streamed import StreamedModel

        with self._lock:
            if self._closed:
                raise RuntimeError("these clients are closed")
            self._loop = self._loop or LoopThread()
            self._clients.append(client)
            return StreamedModel(client, self._loop, self._idle_seconds)


def _with_address(endpoint: Endpoint, environ: Mapping[str, str]) -> Endpoint:
    provider = endpoint.name.partition("/")[0]
    variables = _ADDRESS_VARIABLES.get(provider, ()) if endpoint.api_base is None else ()
    addresses = (environ[variable] for variable in variables if environ.get(variable))
    return replace(endpoint, api_base=next(addresses, endpoint.api_base))


def _new_client(kind: ClientKind, endpoint: Endpoint, entry: CatalogEntry) -> "Client":
    environ = os.environ
    if kind != "litellm":
        from .tls import start_reading_certificates

        start_reading_certificates()
    match kind:
        case "anthropic":
            from .anthropic.sdk_client import AnthropicClient

            return AnthropicClient(endpoint, environ)
        case "chat":
            from .chat.sdk_client import SdkClient

            return SdkClient(endpoint, entry, environ)
        case "responses":
            from .responses.client import ResponsesClient

            return ResponsesClient(endpoint, entry, environ)
        case "litellm":
            from .chat.litellm_client import LitellmClient

            return LitellmClient(endpoint, environ)
