"""Waiting for a condition."""

import inspect
import time
from typing import Callable, Optional, TypeVar

T = TypeVar("T")

# Far above what anything takes: it only ends a wait that has already failed.
TIMEOUT = 90.0


def wait_for(
    condition: Callable[[], Optional[T]],
    what: str = "",
    *,
    timeout: float = TIMEOUT,
    explain: Optional[Callable[[], object]] = None,
    longest_pause: float = 0.25,
) -> T:
    """Returns the first true value of CONDITION. If none comes, the failure shows what EXPLAIN returns."""
    deadline = time.monotonic() + timeout
    pause = 0.01
    while True:
        began = time.monotonic()
        value = condition()
        if value:
            return value
        if time.monotonic() > deadline:
            what = what or inspect.getsource(condition).strip()
            detail = f"\n{explain()}" if explain else ""
            raise AssertionError(f"Waited {timeout:g} s in vain for: {what}\nIts last value was {value!r}.{detail}")
        # A condition that runs a program would take the processor from what it waits for.
        time.sleep(min(max(pause, 2 * (time.monotonic() - began)), longest_pause))
        pause = min(pause * 1.5, longest_pause)
