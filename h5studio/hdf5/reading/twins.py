"""Files that differ in nothing but their values, as folds mostly do, are listed only once."""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import xxhash

from h5studio.core.placement import Placement
from h5studio.core.records import Node
from h5studio.files.spans import Span

_MOST_FILES, _MOST_NODES = 32, 5000


class Listing(NamedTuple):
    nodes: Sequence[Node]
    placement: Placement


_known: deque[tuple[bytes, Listing]] = deque(maxlen=_MOST_FILES)


def remember(span: Span, listing: Listing) -> None:
    if listing.placement.is_self_contained and len(listing.nodes) <= _MOST_NODES:
        _known.append((_digest(span, listing.placement), listing))


def recall(span: Span) -> Listing | None:
    for digest, listing in _known:
        is_as_long = listing.placement.structure[-1].stop == span.size
        if is_as_long and _digest(span, listing.placement) == digest:
            return listing
    return None


def _digest(span: Span, placement: Placement) -> bytes:
    gaps = (span.read(gap.start, len(gap)) for gap in placement.structure if gap)
    return xxhash.xxh3_128_digest(b"".join(gaps))
