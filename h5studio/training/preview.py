"""The batches of a loader and the balance of its classes, made small enough to show."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from h5studio.analysis.class_names import MOST_CLASSES, Labels
from h5studio.analysis.previews.pixels import plottable, to_pixels
from h5studio.conventions import fuel as splits
from h5studio.core import progress, regions
from h5studio.core.errors import RefusedError
from h5studio.core.source import Source
from h5studio.core.text import natural_key
from h5studio.formats.detect import open_source
from h5studio.training.columns import ColumnSet, Segment, find_columns
from h5studio.training.gather import Gatherer
from h5studio.training.loader import Loader
from h5studio.training.schedule import Schedule

_PAGES = 16
_MOST_SHOWN = 256
_SHOWN_BYTES = 48 << 20
_LONGEST_SIDE = 160
_MOST_FEATURES = 1024
_CHANNELS = (1, 3, 4)


@dataclass(frozen=True, slots=True)
class Page:
    """One batch. Pictures are (n, y, x) or (n, y, x, colour) bytes; other rows are (n, values)."""

    size: int
    rows: tuple[int, ...]  # of those shown, in the dataset
    values: NDArray[Any] | list[bytes]  # the list is of PNG or JPEG files
    captions: tuple[str, ...]
    classes: dict[str, int]  # over the whole batch
    note: str


@dataclass(frozen=True, slots=True)
class Pages:
    count: int  # of batches in an epoch
    pages: dict[int, Page]
    notes: tuple[str, ...]
    warnings: tuple[str, ...]


def split_names(source: Source, datasets: Sequence[str]) -> list[str]:
    """The splits that cover all these datasets."""
    shares = splits.read_splits(source)
    pairs = {(share.split, share.path) for share in shares}
    names = splits.split_names(shares)
    return [name for name in names if all((name, path) in pairs for path in datasets)]


def pages(loader: Loader, epoch: int, number: int) -> Pages:
    """This batch and some near it, which cost little more because they share its chunks."""
    found = find_columns([loader.file], loader.datasets, {}, loader.split)
    schedule = Schedule(found, loader.batch_size, loader.shuffle, _SHOWN_BYTES)
    if not schedule.count:
        raise RefusedError("there are no rows to make batches of", advice="Append some first")
    column = found.segments[0].columns[0]
    room = max(1, _SHOWN_BYTES // column.row_bytes)
    shown = min(loader.batch_size, _MOST_SHOWN, room)
    together = 1 if loader.shuffle == "exact" else min(_PAGES, room // shown)
    first = min(number, schedule.shard.count - 1) // together * together
    numbers = range(schedule.shard.count)[first : first + together]
    order = schedule.order(loader.seed, epoch)
    batches = [order.rows(span.start, span.stop) for span in map(schedule.shard.batch, numbers)]

    progress.begin("Reading batches")
    gatherer = _gatherer(found, 0)
    if gatherer.sizes(np.concatenate([rows[:shown] for rows in batches])).sum() > _SHOWN_BYTES:
        at = min(number - first, len(batches) - 1)
        numbers, batches = numbers[at : at + 1], [batches[at]]
        shown = next(regions.runs(gatherer.sizes(batches[0][:shown]), _SHOWN_BYTES)).stop
    data = _gathered(found, 0, [rows[:shown] for rows in batches])
    naming = _labels_of(loader) if loader.labels else None
    labels = _gathered(found, 1, batches) if naming else []
    notes = (*found.notes, *filter(None, [naming.note if naming else ""]))
    made = {}
    for place, rows in enumerate(batches):
        values, note = _shrunk(data[place])
        if len(values) < len(rows):
            note = f"The first {len(values):,} of {len(rows):,} rows. {note}"
        captions = naming.captions(labels[place][:_MOST_SHOWN]) if naming else []
        classes = naming.count(labels[place]) if naming else {}
        ranks = np.argsort(np.argsort(rows[:shown]))
        stored = column.stored_rows(np.sort(rows[:shown]))[ranks].tolist()
        page = Page(
            len(rows), tuple(stored), values, tuple(captions[:shown]), classes, note.strip()
        )
        made[numbers[place]] = page
    return Pages(schedule.shard.count, made, notes, tuple(found.warnings))


def balance(loader: Loader) -> dict[str, int]:
    """The exact count of each class over all rows; empty where the labels are not classes."""
    found = find_columns([loader.file], loader.datasets, {}, loader.split)
    column, labels = found.segments[0].columns[1], _labels_of(loader)
    step = max(1, regions.BLOCK_BYTES // max(16, column.row_bytes))
    counts: Counter[str] = Counter()
    gatherer = _gatherer(found, 1)
    progress.begin("Counting classes", column.count * column.row_bytes)
    for start in range(0, column.count, step):
        rows = np.arange(start, min(start + step, column.count))
        for run in regions.runs(gatherer.sizes(rows)):
            more = labels.count(*gatherer.gather(rows[run]))
            counts.update(more)
            if not more or len(counts) > MOST_CLASSES:
                return {}
    return {name: counts[name] for name in sorted(counts, key=natural_key)}


def _gatherer(found: ColumnSet, place: int) -> Gatherer:
    segment = found.segments[0]
    alone = Segment(segment.file, segment.columns[place : place + 1])
    return Gatherer([alone], [found.dtypes[place]], _SHOWN_BYTES, watch=False)


def _gathered(found: ColumnSet, place: int, batches: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
    (values,) = _gatherer(found, place).gather(np.concatenate(batches))
    return np.split(values, np.cumsum([len(rows) for rows in batches])[:-1])


def _shrunk(values: NDArray[Any]) -> tuple[NDArray[Any] | list[bytes], str]:
    if values.dtype.kind in "OS" or values.dtype.name.startswith("void"):
        return [bytes(value) for value in values], ""
    if values.ndim < 3:
        table = values.reshape(len(values), -1)
        is_cut = table.shape[1] > _MOST_FEATURES
        note = f"The first {_MOST_FEATURES:,} values of each row." * is_cut
        return plottable(table[:, :_MOST_FEATURES]), note
    notes = []
    if values.ndim == 4 and values.shape[3] not in _CHANNELS and values.shape[1] in _CHANNELS:
        values = np.moveaxis(values, 1, 3)
    has_channels = values.ndim > 3 and values.shape[-1] in _CHANNELS
    while values.ndim > 3 + has_channels:
        values, notes = values[:, 0], ["The first plane of each row."]
    step = -(-max(values.shape[1:3]) // _LONGEST_SIDE)
    notes += [f"Reduced: 1 pixel in {step} each way."] * (step > 1)
    values = values[:, ::step, ::step]
    colour = has_channels and values.shape[-1] > 1
    pixels, scaling = to_pixels(
        values if colour else values.reshape(values.shape[:3]), colour=colour
    )
    return pixels, " ".join([*notes, scaling])


def _labels_of(loader: Loader) -> Labels:
    with open_source(loader.file) as source:
        return Labels(source, loader.labels)
