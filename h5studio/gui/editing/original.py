"""Keeping the contents that unsaved edits were made on, whatever becomes of the file."""

import contextlib
import shutil
import tempfile
import threading
import weakref
from pathlib import Path

from h5studio.core.errors import Error
from h5studio.files import journal, output
from h5studio.files.location import OpenSpan
from h5studio.files.stamps import Stamp

MOST_COPIED_BYTES = 256 << 20


class Original:
    """A small file is copied. On Linux a larger one is held open, which outlasts its name."""

    def __init__(self, stamp: Stamp) -> None:
        self.stamp = stamp
        self._kept: Stamp | None = None
        self._held = contextlib.ExitStack()
        self.keeping = threading.Thread(target=self._keep, name="h5studio-original", daemon=True)
        self.keeping.start()
        weakref.finalize(self, self._held.close)

    def find(self) -> Stamp | None:
        """A file that still has those contents."""
        return next((each for each in (self.stamp, self._kept) if each and each.is_current()), None)

    def _keep(self) -> None:
        file, size = self.stamp.file, self.stamp.size
        with contextlib.suppress(OSError, Error), contextlib.ExitStack() as held:
            folder = Path(tempfile.gettempdir())
            if size <= min(MOST_COPIED_BYTES, shutil.disk_usage(folder).free // 4):
                output.sweep(folder)
                kept = output.temporary_in(folder)
                held.callback(output.remove_leftovers, [kept])
                kept.touch(0o600, exist_ok=False)
                shutil.copyfile(file, kept)
            elif name := held.enter_context(OpenSpan(file)).raw.lasting_name():
                kept = name
            else:
                return
            found = Stamp.of(kept)
            if self.stamp.is_current() and not journal.find(file):
                self._kept = found
                self._held.push(held.pop_all())
