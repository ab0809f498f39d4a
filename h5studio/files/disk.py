"""Opening a path that may turn out to be missing, a folder, a pipe or a device."""

import os
import stat
from pathlib import Path
from typing import Any, BinaryIO

from h5studio.core.errors import NotFoundError, ReadError, reason


def open_regular(path: Path) -> BinaryIO:
    """Open a file for unbuffered reading. Anything else is refused unopened, as it could block."""
    try:
        mode = os.stat(path).st_mode
        if stat.S_ISREG(mode):
            return open(path, "rb", buffering=0)
    except (FileNotFoundError, NotADirectoryError, ValueError):
        if os.path.islink(path):
            raise NotFoundError(
                f"this is a link to {os.readlink(path)}, which does not exist",
                file=path,
                advice="Restore that file",
            ) from None
        raise NotFoundError("there is no such file", file=path, advice="Check the path") from None
    except OSError as error:
        raise ReadError(
            f"the file cannot be opened: {reason(error)}",
            file=path,
            advice="Check its path and permissions",
        ) from None
    if stat.S_ISDIR(mode):
        raise ReadError("this is a folder, not a file", file=path, advice="Choose a file in it")
    raise ReadError(
        "this is a pipe or a device, not a file", file=path, advice="Save its data to a file first"
    )


def read_fully(stream: Any, offset: int, buffer: Any) -> bool:
    """Fill a buffer from an offset on. False if the stream ends too soon."""
    rest = memoryview(buffer).cast("B")
    stream.seek(offset)
    while rest:
        count = stream.readinto(rest)
        if not count:
            return False
        rest = rest[count:]
    return True
