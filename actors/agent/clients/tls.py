"""The certificates that model clients trust, read once, since that is slow."""

import importlib
import os
import threading
from contextlib import suppress
from functools import lru_cache
from ssl import SSLContext

import httpx2

from ....storage.errors import UsageError

_READING = threading.Lock()


def tls_context() -> SSLContext:
    with _READING:
        return _context_for(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))


def start_reading_certificates() -> None:
    """OpenSSL needs no interpreter lock for it, so an SDK can be imported meanwhile."""
    importlib.import_module("httpcore2")  # httpx2 would, and two threads' imports can deadlock

    def read() -> None:
        with suppress(UsageError):  # the client meets it again
            tls_context()

    threading.Thread(target=read, name="pigoal-certificates", daemon=True).start()


@lru_cache(maxsize=1)
def _context_for(file: str | None, _folder: str | None) -> SSLContext:
    """httpx2 reads the two variables itself. They are here so that a change is noticed."""
    try:
        return httpx2.create_ssl_context()
    except OSError as error:
        source = f"SSL_CERT_FILE, {file}," if file else "the system"
        raise UsageError(
            f"the certificates of {source} cannot be read ({error.strerror}); "
            "name a PEM file of them in SSL_CERT_FILE"
        ) from None
