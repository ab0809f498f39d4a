"""A function call, to be made in a child process."""

import operator
import pickle
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeVar, cast

from h5studio.workers.remote import remote

if TYPE_CHECKING:
    from h5studio.core.records import Document
    from h5studio.core.source import Source
    from h5studio.workers import open_sources
else:
    open_sources = remote("h5studio.workers.open_sources")

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Call(Generic[Result]):
    function: Callable[..., Result]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def __call__(self) -> Result:
        return self.function(*self.args, **self.kwargs)


def call(
    function: Callable[Arguments, Result], /, *args: Arguments.args, **kwargs: Arguments.kwargs
) -> Call[Result]:
    """Pack a module-level function with its arguments."""
    return Call(function, args, kwargs)


def opened(document: "Document | Path", *, decode: bool = False) -> "Source":
    """An argument that arrives in the child as the open `Source`, with its pending edits."""
    return cast("Source", _Decoded(document) if decode else _Opened(document))


class _Opened:
    def __init__(self, document: "Document | Path") -> None:
        self._document = document

    def __reduce__(self) -> tuple[Any, ...]:
        document = self._document
        if isinstance(document, Path):
            return operator.call, (open_sources.source_for, document, 0, b"")
        changes = pickle.dumps(document.changes, protocol=5) if document.changes else b""
        return operator.call, (
            open_sources.source_for,
            document.on_disk,
            document.generation,
            changes,
        )


class _Decoded(_Opened):
    def __reduce__(self) -> tuple[Any, ...]:
        return operator.call, (open_sources.decoded_view, _Opened(self._document))
