"""What an operation says before it writes and after. The command line and wizards show these."""

import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

Work = TypeVar("Work")


@dataclass(frozen=True, slots=True)
class Table:
    title: str
    columns: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]


@dataclass(frozen=True, slots=True)
class Report:
    """Plain text throughout; whoever shows it makes it printable."""

    headline: str
    facts: tuple[tuple[str, str], ...] = ()
    tables: tuple[Table, ...] = ()
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()  # the result may be wrong or useless


class Sealed(Generic[Work]):
    """A value that passes through the window's process without being unpacked there.

    It may be large, and its class may live in a module that loads HDF5.
    """

    def __init__(self, work: Work) -> None:
        self._packed = pickle.dumps(work, protocol=5)

    def open(self) -> Work:
        work: Work = pickle.loads(self._packed)
        return work


@dataclass(frozen=True, slots=True)
class Outcome:
    """What was done. It does not repeat the plan's tables and warnings."""

    report: Report
    outputs: tuple[Path, ...]
