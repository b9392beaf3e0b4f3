"""Folders that are gone afterwards, however the program ends."""

import contextlib
import os
import signal
import tempfile
from pathlib import Path
from typing import Iterator


@contextlib.contextmanager
def scratch_folder(purpose: str) -> Iterator[Path]:
    """Under $HDE_SCRATCH, else /var/tmp: that is on disk, so syncs are real, and every user can reach it."""
    with tempfile.TemporaryDirectory(prefix=f"hde-{purpose}-", dir=os.environ.get("HDE_SCRATCH", "/var/tmp")) as path:
        yield Path(path)


def interrupt_on_sigterm() -> None:
    """Makes SIGTERM and SIGHUP unwind the stack as Ctrl-C does, so that every `with` cleans up."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
