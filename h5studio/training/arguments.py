"""Checks on the arguments that `Batches` and `Appender` have in common."""

import operator
from collections.abc import Mapping, Sequence
from typing import Any

from h5studio.core import paths
from h5studio.core.errors import RefusedError

Axes = int | Mapping[str, int] | None


def whole_number(value: Any, name: str, *, least: int | None = None) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise RefusedError(f"{name} is {value!r}", advice="Give a whole number")
    if least is not None and operator.index(value) < least:
        raise RefusedError(f"{name} is {value}", advice=f"Give {least} or more")
    return operator.index(value)


def dataset_paths(names: str | Sequence[str]) -> tuple[str, ...]:
    given = [names] if isinstance(names, str) else names
    if isinstance(given, Sequence) and given and all(isinstance(name, str) for name in given):
        return tuple(paths.normalize(name) for name in given)
    raise RefusedError(
        f"{names!r} does not name datasets",
        advice='Give one name or a list of them, such as ["images", "labels"]',
    )


def axes_by_path(axis: Axes, datasets: Sequence[str]) -> dict[str, int]:
    """The axis that was asked for, for each dataset that has one."""
    if axis is None:
        return {}
    if not isinstance(axis, Mapping):
        return dict.fromkeys(datasets, whole_number(axis, "axis"))
    axes = {paths.normalize(str(name)): whole_number(each, "axis") for name, each in axis.items()}
    for path in axes.keys() - set(datasets):
        raise RefusedError(
            f"an axis is given for {path}, which is not among the datasets", advice="Check the name"
        )
    return axes
