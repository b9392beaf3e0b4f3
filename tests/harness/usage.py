"""The processor time that tests use. Unlike elapsed time, it hardly depends on what else the machine is doing."""

import contextlib
import os
from pathlib import Path


def processor_seconds(pid: int) -> float:
    """The time used so far by a process and all its descendants, whether they still run or have ended."""
    seconds = 0.0
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        seconds = sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")
        for thread in os.listdir(f"/proc/{pid}/task"):
            children = Path(f"/proc/{pid}/task/{thread}/children").read_text().split()
            seconds += sum(processor_seconds(int(child)) for child in children)
    return seconds
