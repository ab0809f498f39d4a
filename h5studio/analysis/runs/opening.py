"""Opening a checkpoint for the views."""

from collections.abc import Sequence

from h5studio.analysis.listing import nodes_at, open_summary
from h5studio.core import paths
from h5studio.core.errors import ReadError
from h5studio.core.records import FileInfo, Node
from h5studio.core.source import Source
from h5studio.files.stamps import Stamp


def summary_with(source: Source, wanted: Sequence[str]) -> tuple[FileInfo, Node, tuple[Stamp, ...]]:
    """Refuses a checkpoint in which the views could not go on showing the `wanted` objects."""
    if source.info().is_truncated:
        raise ReadError("the file is cut short", file=source.file)
    for node in nodes_at(source, [paths.ROOT, *wanted]):
        if node.problem:
            raise ReadError(f"{node.path}: {node.problem}", file=source.file)
    return open_summary(source)
