"""Who owns a file, on the systems where files have owners."""

import os
from pathlib import Path


def give_owner(file: Path, like: os.stat_result) -> None:
    """Anyone but an administrator can only set the group, and only to one of their own."""
    if hasattr(os, "chown"):
        os.chown(file, like.st_uid if os.geteuid() == 0 else -1, like.st_gid)


def can_be_replaced(state: os.stat_result) -> bool:
    """A new file would be parted from the other hard links, and might not get the owner."""
    if state.st_nlink > 1:
        return False
    if not hasattr(os, "geteuid") or os.geteuid() == 0:
        return True
    return state.st_uid == os.geteuid() and state.st_gid in {os.getegid(), *os.getgroups()}
