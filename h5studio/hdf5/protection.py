"""What no output may replace: an input, a file that an input names, or anything unasked."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import ParamSpec

from h5studio.core.plans import Work
from h5studio.files.output import check_outputs
from h5studio.files.plan import Plan
from h5studio.files.stamps import Stamp

Arguments = ParamSpec("Arguments")


def protected(planner: Callable[Arguments, Plan[Work]]) -> Callable[Arguments, Plan[Work]]:
    """Every operation's `plan` has this, so none gives a plan that must not be carried out."""

    @functools.wraps(planner)
    def checked(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Plan[Work]:
        plan = planner(*args, **kwargs)
        if not plan.is_in_place:
            naming = plan.inputs if plan.follows_links else ()
            protect(plan.outputs, plan.inputs, naming, force=plan.force, size=plan.needed_bytes)
        return plan

    return checked


def protect(
    outputs: Sequence[Path],
    inputs: Sequence[Stamp],
    naming: Sequence[Stamp],
    *,
    force: bool,
    size: int = 0,
) -> None:
    """`naming` are the files whose links and virtual datasets must still lead somewhere."""
    check_outputs(outputs, inputs, force=force, needed_bytes=size)
    if naming and (existing := [output for output in outputs if output.is_file()]):
        # Only an output that exists costs a walk, and the loading of HDF5.
        from h5studio.hdf5.reading.named_files import protect_named_files

        protect_named_files(existing, naming)
