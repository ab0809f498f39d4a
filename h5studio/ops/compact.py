"""Rewriting a file in its own place, without the room that deleted objects took."""

import contextlib
import os
from pathlib import Path

from h5studio.core import progress
from h5studio.core.errors import RefusedError
from h5studio.core.plans import Outcome, Report
from h5studio.core.sizes import format_size
from h5studio.files import output
from h5studio.files.ownership import can_be_replaced
from h5studio.files.stamps import Stamp
from h5studio.files.write_behind import written_behind
from h5studio.hdf5.clone import clone_file
from h5studio.hdf5.transactions.access import Hold, changed


def compact(file: Path, stamp: Stamp) -> Outcome:
    """The file, which must still be as `stamp` found it, is replaced only by a smaller one."""
    with contextlib.closing(Hold(file)) as hold:
        if not stamp.is_current():
            raise changed(file)
        hold.require_closed_hdf5()
        if not can_be_replaced(hold.raw.state()):
            raise RefusedError(
                "compacting would part the file from its other hard links or its owner",
                file=file,
                advice="Repack it into a new file instead",
            )
        output.sweep(hold.raw.path.parent)
        temporary = output.temporary_in(hold.raw.path.parent)
        try:
            temporary.touch(0o600)
            progress.begin("Compacting", stamp.size)
            with written_behind(temporary):
                notes = clone_file(file, temporary)
            size = os.path.getsize(temporary)
            if size >= stamp.size:
                return Outcome(Report(f"{file.name} is compact already."), ())
            hold.pass_permissions_to(temporary)
            output.sync(temporary)
            output.require_size(temporary, size)
            if not stamp.is_current():
                raise changed(file)
            output.commit_to([(temporary, hold.raw.path)])
            hold.replace_with(temporary)
            output.require_size(hold.raw.path, size)
        except (OSError, RuntimeError, ValueError) as error:
            raise output.write_failure(error, file) from error
        finally:
            output.remove_leftovers([temporary])
    sizes = f"from {format_size(stamp.size)} to {format_size(size)}"
    return Outcome(Report(f"{file.name} went {sizes}.", notes=tuple(notes)), (file,))
