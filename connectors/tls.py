"""TLS contexts from a source's settings."""

import ssl
from collections.abc import Iterator
from contextlib import contextmanager

from storage.config.sources import Tls
from storage.errors import HeadraceError


def client_context(tls: Tls) -> ssl.SSLContext:
    with _naming_files(tls):
        context = ssl.create_default_context(cafile=tls.ca)
        if tls.cert:
            context.load_cert_chain(tls.cert, tls.key, password="")  # With none, OpenSSL would ask the terminal.
    return context


def server_context(tls: Tls) -> ssl.SSLContext:
    """With `ca`, every client must show a certificate that it signed."""
    if not tls.cert:
        raise HeadraceError("the listener needs tls_cert to use TLS")
    with _naming_files(tls):
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=tls.ca)
        context.load_cert_chain(tls.cert, tls.key, password="")
    if tls.ca:
        context.verify_mode = ssl.CERT_REQUIRED
    return context


@contextmanager
def _naming_files(tls: Tls) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        files = ", ".join(filter(None, (tls.ca, tls.cert, tls.key)))
        raise HeadraceError(f"cannot load the TLS files {files}: {error.strerror}") from error
