"""The two calls that carry out an operation in a child process."""

from collections.abc import Mapping
from typing import Any

from h5studio.core.plans import Outcome
from h5studio.files.plan import Plan
from h5studio.ops.table import Operation
from h5studio.workers.calls import Call, call
from h5studio.workers.remote import remote


def planning(
    operation: Operation, values: Mapping[str, Any], *, is_preview: bool
) -> Call[Plan[Any]]:
    planner = getattr(remote(f"h5studio.ops.{operation.name}"), operation.planner)
    more = {operation.previews: is_preview} if operation.previews else {}
    return call(planner, **operation.given(values), **more)


def running(operation: Operation, plan: Plan[Any], *more: object) -> Call[Outcome]:
    return call(remote(f"h5studio.ops.{operation.name}").run, plan, *more)
