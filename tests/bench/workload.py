"""What a workload is. Each file in workloads/ defines one as WORKLOAD, and the file's name is its name."""

import importlib
import pkgutil
from dataclasses import dataclass, field
from typing import Protocol

from harness import Cluster

from . import workloads


@dataclass
class Round:
    """What one measurement runs on."""

    source: Cluster
    destination: Cluster
    scale: float
    hde_first: bool

    def scaled(self, count: int) -> int:
        return max(round(count * self.scale), 1)


@dataclass
class Result:
    n_changes: int = 0  # without it, the times give no rate
    subscription_seconds: float = 0.0  # both are 0 if nothing is timed
    hde_seconds: float = 0.0
    extractor_bytes: int = 0  # peak resident memory
    sender_bytes: int = 0
    figures: dict[str, float] = field(default_factory=dict)  # whatever else there is to report; names hold the unit

    @property
    def ratio(self) -> float:
        """Above 1, hde is the faster."""
        return self.subscription_seconds / self.hde_seconds


class Workload(Protocol):
    description: str

    def measure(self, this: Round) -> Result:
        """Times both on the same work, checks both destinations, and leaves the clusters as they were."""


def find_workloads() -> dict[str, Workload]:
    names = (module.name for module in pkgutil.iter_modules(workloads.__path__))
    return {name: importlib.import_module(f"{workloads.__name__}.{name}").WORKLOAD for name in names}
