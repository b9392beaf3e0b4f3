"""A small real disk that can be filled, and whose power can be cut."""

import ctypes
import errno
import functools
import os
from pathlib import Path

from .hde import ROOT
from .process import run

TOOL = ROOT / "tests/tools/scratch-disk"
SYSTEM_PATH = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}
CLONE_NEWNS = 0x20000


@functools.cache
def why_no_disks() -> str:
    """Empty if disks can be made here.

    This thread then has mounts of its own, which its later children share. So a disk goes away with the last of them,
    and no other sandbox gets a copy of the mount, which would keep a dead file system from being mounted anew.
    """
    if os.geteuid() != 0 or not os.path.exists("/dev/loop-control"):
        return "power cuts and full disks need root and loop devices"
    if ctypes.CDLL(None).unshare(CLONE_NEWNS) != 0:
        return "power cuts and full disks need the right to mount"
    run(["mount", "--make-rslave", "/"], env=SYSTEM_PATH)
    return ""


class Disk:
    """Mounted on FOLDER for the length of a `with`."""

    def __init__(self, folder: Path, mebibytes: int) -> None:
        self.folder = folder
        self._mebibytes = mebibytes
        self._ballast = folder / "ballast"

    def _tool(self, verb: str, *arguments: str) -> None:
        run([TOOL, verb, self.folder, *arguments], env=SYSTEM_PATH)

    def __enter__(self) -> "Disk":
        if reason := why_no_disks():
            raise RuntimeError(reason)
        self._tool("create", str(self._mebibytes))
        return self

    def __exit__(self, *exception: object) -> None:
        self._tool("destroy")

    def cut(self) -> None:
        """What was not synced is lost, and all further I/O fails."""
        self._tool("cut")

    def restore(self) -> None:
        """As after a reboot. Nobody may have a file open on it."""
        self._tool("restore")

    def fill(self, leave_bytes: int = 0) -> None:
        with self._ballast.open("ab") as file:
            size = 1 << 30
            while size >= 4096:
                try:
                    os.posix_fallocate(file.fileno(), os.fstat(file.fileno()).st_size, size)
                except OSError as error:
                    if error.errno != errno.ENOSPC:
                        raise
                    size //= 8
            file.truncate(max(os.fstat(file.fileno()).st_size - leave_bytes, 0))

    def empty(self) -> None:
        """Gives back what fill() took, so that no power cut fills it again."""
        self._ballast.unlink(missing_ok=True)
        run(["sync", self.folder])
