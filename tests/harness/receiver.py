"""Certificates, and a far machine's installation of hde."""

import re
from pathlib import Path
from typing import Optional

from .config import Settings
from .hde import Hde, Worker
from .process import run

NEW_KEY = ["-newkey", "ed25519", "-noenc"]


class Authority:
    """Keeps its files in FOLDER. With a PARENT it is an intermediate authority."""

    def __init__(self, folder: Path, parent: Optional["Authority"] = None) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.certificate, self._key = folder / "ca.crt", folder / "ca.key"
        files: list[Path | str] = ["-keyout", self._key, "-out", self.certificate]
        if parent:
            files += ["-CA", parent.certificate, "-CAkey", parent._key]
        run(["openssl", "req", "-x509", *NEW_KEY, "-subj", f"/CN={folder.name}", "-days", "365", *files])

    def issue(self, name: str, *, host: str = "", days: int = 365, file: str = "") -> Settings:
        """The setting `tls` for a sender or, with HOST ("IP:127.0.0.1"), for a receiver."""
        key, request, certificate = (self.folder / f"{file or name}.{kind}" for kind in ("key", "csr", "crt"))
        uses = ["-addext", f"extendedKeyUsage={'serverAuth' if host else 'clientAuth'}"]
        uses += ["-addext", f"subjectAltName={host}"] if host else []
        run(["openssl", "req", "-new", *NEW_KEY, "-subj", f"/CN={name}", *uses, "-keyout", key, "-out", request])
        signer: list[Path | str] = ["-CA", self.certificate, "-CAkey", self._key, "-copy_extensions", "copy"]
        run(["openssl", "x509", "-req", "-in", request, *signer, "-days", str(days), "-out", certificate])
        return {"ca": self.certificate, "cert": certificate, "key": key}


class Receiver(Hde):
    """For the length of a `with`. Its destinations allow the certificate `sender_tls`, unless they say otherwise."""

    SENDER = "head-office"

    def __init__(self, folder: Path, host: str = "127.0.0.1", build: Optional[Path] = None) -> None:
        super().__init__(folder, build)
        self.host, self.port = host, 0
        self.authority = Authority(folder / "ours")
        self.sender_tls = self.authority.issue(self.SENDER)
        self.receive: Settings = {"tls": self.authority.issue("far", host=f"IP:{host}")}
        self.settings.update(servers=None, tables=None, receive=self.receive)

    def __enter__(self) -> "Receiver":
        return self

    def add_destination(self, name: str, url: str, **settings: object) -> Settings:
        settings.setdefault("allow", (self.SENDER,))
        return super().add_destination(name, url, **settings)

    def entry(self, name: str) -> Settings:
        entries: list[Settings] = self.settings["destinations"]
        return next(entry for entry in entries if entry["name"] == name)

    def listen(self) -> Worker:
        """Starts `process`: on a free port the first time, and then on the same again."""
        self.receive["listen"] = f"{self.host}:{self.port}"
        self.process = self.spawn("hded", "receive")
        self.port = int(re.findall(r"started on \S+:(\d+)", self.process.wait_for_message("HDE00012-I"))[0])
        return self.process

    def connect(self, near: Hde, name: str, *, to: str = "", port: int = 0, **settings: object) -> Settings:
        """Gives NEAR the destination NAME, which leads to this one's of that name, or to TO."""
        url = f"hde://{self.host}:{port or self.port}/{to or name}"
        settings.setdefault("tls", self.sender_tls)
        return near.add_destination(name, url, **settings)

    def serve_alone(self, near: Hde, name: str) -> None:
        """Starts listening, and makes this one's destination NAME the only one that NEAR has."""
        self.listen()
        near.settings["destinations"].clear()
        self.connect(near, name)
