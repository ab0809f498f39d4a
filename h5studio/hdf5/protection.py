"""What no output may replace: an input, a file that an input names, or anything unasked."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any, ParamSpec

from h5studio.core.plans import Work
from h5studio.core.source import Source
from h5studio.files.output import check_outputs
from h5studio.files.plan import Plan
from h5studio.files.stamps import Stamp
from h5studio.files.urls import is_url, local

Arguments = ParamSpec("Arguments")


def protected(planner: Callable[Arguments, Plan[Work]]) -> Callable[Arguments, Plan[Work]]:
    """Every operation's `plan` has this, so none gives a plan that must not be carried out."""
    checked = protected_reading(planner)

    @functools.wraps(planner)
    def on_this_computer(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Plan[Work]:
        _refuse_urls([args, kwargs])
        return checked(*args, **kwargs)

    return on_this_computer


def _refuse_urls(given: Any) -> None:
    """Wherever they are among the arguments, or in a record of options."""
    if is_url(given):
        local(given)
    elif isinstance(given, Source):
        local(given.file)
    elif isinstance(given, dict):
        _refuse_urls(list(given.values()))
    elif is_dataclass(given):
        _refuse_urls([getattr(given, field.name) for field in fields(given)])
    elif isinstance(given, list | tuple):
        for each in given:
            _refuse_urls(each)


def protected_reading(planner: Callable[Arguments, Plan[Work]]) -> Callable[Arguments, Plan[Work]]:
    """`protected`, for an operation that reads only through a `Source`, and so takes a URL."""

    @functools.wraps(planner)
    def checked(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Plan[Work]:
        plan = planner(*args, **kwargs)
        if not plan.is_in_place:
            on_disk = [stamp for stamp in plan.inputs if not is_url(stamp.file)]
            naming = on_disk if plan.follows_links else ()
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
