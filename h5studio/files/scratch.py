"""Files that the window needs only while it runs."""

import atexit
from contextlib import suppress
from pathlib import Path

from h5studio.files import output
from h5studio.files.session import cache_folder


def new_scratch() -> Path:
    """An empty file that goes when the program ends, or after a crash when the next is made.

    It is not in the temporary folder, which is often held in memory.
    """
    folder = cache_folder() / "h5studio-scratch"
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        output.sweep(folder)
        file = output.temporary_in(folder)
        file.touch(0o600)
    except OSError as error:
        raise output.write_failure(error, folder) from error
    atexit.register(discard, file)
    return file


def discard(file: Path) -> None:
    with suppress(OSError):
        file.unlink()
