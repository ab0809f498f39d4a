"""Pages of pictures, from arrays or from PNG and JPEG files held as bytes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from h5studio.analysis.class_names import Labels
from h5studio.analysis.previews.folds import Fold, smoothest
from h5studio.analysis.previews.orders import Order, gather
from h5studio.analysis.previews.pixels import to_pixels
from h5studio.analysis.previews.sampling import PATIENCE, Values, at_most
from h5studio.core import progress
from h5studio.core.errors import Error, RefusedError
from h5studio.core.records import Family, Node
from h5studio.core.sizes import format_size
from h5studio.core.slicing import Slicing
from h5studio.core.source import Source

LARGEST_FILE = 128 << 20
_LARGEST_PAGE = 24 << 20
_SIGNATURES = {b"\x89PNG\r\n\x1a\n": "PNG", b"\xff\xd8\xff": "JPEG"}
_SMALLEST_FILE = 60
_THUMBNAIL_PIXELS = 1_500_000  # on a whole page
_JUDGED_VALUES = 100_000


@dataclass(frozen=True)
class Page:
    items: Sequence[int]
    pictures: NDArray[np.uint8] | list[bytes]  # pixels, or files still to be decoded
    captions: list[str]
    note: str = ""
    is_cut_short: bool = False  # it holds fewer than were asked for
    fold: Fold | None = None  # of flat pictures


def is_one_file(node: Node) -> bool:
    """Whether the whole dataset is a row of bytes, as opposed to holding a file in each element."""
    is_bytes = node.type is not None and node.type.name in ("uint8", "int8")
    return is_bytes and len(node.shape or ()) == 1


def encoding_of(source: Source, node: Node) -> str:
    """PNG or JPEG if the first bytes say so."""
    element = node.type
    if element is None or node.shape is None or not node.count:
        return ""
    if is_one_file(node) and node.count >= _SMALLEST_FILE:
        head = source.read_region(node.path, (range(8),)).tobytes()
    elif len(node.shape) <= 1 and (
        element.family in (Family.OPAQUE, Family.TEXT)
        or (element.family is Family.RAGGED and element.base and element.base.itemsize == 1)
    ):
        first = source.read_region(node.path, (range(1),) * len(node.shape))
        head = _bytes_of(first.reshape(-1)[0])
    else:
        return ""
    return encoding_in(head)


def encoding_in(file: bytes) -> str:
    return next((name for start, name in _SIGNATURES.items() if file.startswith(start)), "")


def _bytes_of(value: Any) -> bytes:
    if isinstance(value, bytes):
        return bytes(value)
    return value.tobytes() if isinstance(value, np.ndarray | np.generic) else b""


def read_file(source: Source, path: str, item: int | None) -> bytes:
    """The encoded picture at `item`, or the only one."""
    node = source.dataset(path)
    if item is None and node.nbytes > LARGEST_FILE:
        raise RefusedError(
            f"a picture of {format_size(node.nbytes)} is too large to show",
            file=source.file,
            path=path,
            advice="Export the dataset and open it in an image viewer",
        )
    value = source.read(path, () if item is None else item)
    if isinstance(value, np.ndarray) and value.dtype.kind in "OS" and not value.ndim:
        value = value[()]
    return _bytes_of(value)


def read_files(
    source: Source, path: str, places: range, labels: str, order: Order | None = None
) -> Page:
    items = _items(places, order)
    files: list[bytes] = []
    while len(files) < len(items) and sum(map(len, files)) < _LARGEST_PAGE:
        files.append(read_file(source, path, items[len(files)]))
        progress.advance(len(files[-1]))
    read = items[: len(files)]
    return Page(read, files, *read_captions(source, labels, read), is_cut_short=read != items)


def _items(places: range, order: Order | None) -> Sequence[int]:
    return order.rows(places).tolist() if order else places


def read_page(
    source: Source,
    path: str,
    slicing: Slicing,
    places: range,
    labels: str,
    order: Order | None = None,
    fold: Fold | None = None,
) -> Page:
    """`slicing` shows the item, y and x axes, and the channel axis if there is one.

    For flat pictures it shows two axes, and without a `fold` the likeliest is taken.
    """
    values, items, axis = Values.of(source, path), _items(places, order), slicing.shown[0]
    is_flat = len(slicing.shown) == 2
    if is_flat and fold is None:
        few = range(min(values.shape[axis], max(1, _JUDGED_VALUES // slicing.sizes[1])))
        fold = smoothest(slicing.arrange(values.read(slicing.region(few))))
    side = int((_THUMBNAIL_PIXELS / max(1, len(items))) ** 0.5)
    height, width = fold[:2] if fold else slicing.sizes[1:3]
    step = at_most(range(max(height, width)), side).step
    pixel_spans, asked = (range(0, height, step), range(0, width, step)), len(items)
    spans = () if is_flat else pixel_spans

    def cost(rows: Sequence[int]) -> int:
        spanned = values.cost(slicing.region(range(min(rows), max(rows) + 1), *spans))
        return min(spanned, len(rows) * values.cost(slicing.region(range(1), *spans)))

    # Fewer pictures, rather than a long wait, where each one costs a large chunk.
    budget = max(PATIENCE, 2 * values.cost(slicing.region(range(1))))
    while len(items) > 1 and cost(items) > budget:
        items = items[: len(items) // 2]
    pictures = slicing.arrange(gather(values, slicing.region(places, *spans), axis, items))
    if fold:
        pictures = fold.pictures(pictures)[:, ::step, ::step]
    pixels, note = to_pixels(pictures, colour=pictures.ndim == 4)
    captions, problem = read_captions(source, labels if slicing.shown[0] == 0 else "", items)
    reduced = f"Reduced: 1 pixel in {step} each way." if step > 1 else ""
    words = " ".join(filter(None, [reduced, note, problem]))
    return Page(items, np.ascontiguousarray(pixels), captions, words, len(items) < asked, fold)


def read_captions(source: Source, labels: str, items: Sequence[int]) -> tuple[list[str], str]:
    """The captions, or why there are none, and what to know about them."""
    if not labels:
        return [], ""
    try:
        naming, dataset = Labels(source, labels), Values.of(source, labels)
        region = tuple(map(range, dataset.shape))
        if dataset.element.family is not Family.TEXT:
            return naming.captions(gather(dataset, region, 0, items)), naming.note
        read = partial(dataset.read_texts, limit=200)
        rows = gather(dataset, region, 0, items, read).reshape(len(items), -1)
        return [", ".join(row[:8]) for row in rows], naming.note
    except Error as error:
        return [], f"No captions: {error}"
