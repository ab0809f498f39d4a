"""An operation that has been checked: what it reads, in which state, and what it will write."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic

from h5studio.core.plans import Report, Sealed, Work
from h5studio.files.stamps import Stamp


@dataclass(frozen=True)
class Plan(Generic[Work]):
    report: Report
    inputs: tuple[Stamp, ...]
    outputs: tuple[Path, ...]
    work: Sealed[Work]
    force: bool = False
    details: Any = None  # a record for this operation's own wizard; its module imports no h5py
    needed_bytes: int = 0
    is_in_place: bool = False  # it changes its first input, through a transaction
    follows_links: bool = True  # not where the inputs are only bytes, and name no other files
