"""Speaks to a receiver of the test's own, byte by byte, as no sender would."""

import socket
import ssl
import struct
from typing import Optional

from harness import Settings
from harness.receiver import Receiver

GREETING = b"hde\0" + struct.pack("<HH", 2, 2)
ZSTD_HEADER = b"\x28\xb5\x2f\xfd\x00\x38"  # with a window of 128 KiB
BLOCK = 128 * 1024
CALL_HELLO, CALL_WRITE = 1, 8


def frame(payload: bytes) -> bytes:
    return struct.pack("<I", len(payload)) + payload


def stored(data: bytes) -> bytes:
    """A zstd block that is not compressed."""
    return struct.pack("<I", len(data) << 3)[:3] + data


def zeros(n_blocks: int) -> bytes:
    """Four bytes for each 128 KiB."""
    return (struct.pack("<I", BLOCK << 3 | 2)[:3] + b"\0") * n_blocks


def message(body: bytes) -> bytes:
    return frame(stored(struct.pack("<I", len(body)) + body))


def hello(target: str, server: str = "shop", source: str = "postgresql") -> bytes:
    strings = b"".join(bytes([len(s) + 1]) + s.encode() for s in (target, "7F", server, target, source, "db"))
    return GREETING + frame(ZSTD_HEADER) + message(bytes([CALL_HELLO]) + strings + b"\0\0\1\0")


def connect(
    receiver: Receiver, tls: Optional[Settings] = None, *, version: ssl.TLSVersion = ssl.TLSVersion.TLSv1_3
) -> ssl.SSLSocket:
    context = ssl.create_default_context(cafile=receiver.authority.certificate)
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    context.maximum_version = version
    if tls:
        context.load_cert_chain(tls["cert"], tls["key"])
    plain = socket.create_connection((receiver.host, receiver.port), timeout=60)
    return context.wrap_socket(plain, server_hostname=receiver.host)


def until_closed(connection: socket.socket, data: bytes = b"") -> None:
    """Sends DATA, and returns when the receiver has hung up."""
    with connection:
        try:
            connection.sendall(data)
            while connection.recv(65536):
                pass
        except (ssl.SSLError, ConnectionError):
            pass
