"""Files that differ in nothing but their values, as folds mostly do, are listed only once."""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import xxhash

from h5studio.core.placement import Placement
from h5studio.core.records import Node
from h5studio.files.spans import Span

_MOST_FILES, _MOST_NODES = 32, 5000


class Listing(NamedTuple):
    nodes: Sequence[Node]
    placement: Placement


_known: deque[Listing] = deque(maxlen=_MOST_FILES)


def remember(span: Span, nodes: Sequence[Node], placement: Placement) -> Listing:
    if not placement.is_self_contained or len(nodes) > _MOST_NODES:
        return Listing(nodes, placement)
    _known.append(listing := Listing(nodes, replace(placement, digest=_digest(span, placement))))
    return listing


def recall(span: Span) -> Listing | None:
    digests: dict[tuple[range, ...], bytes] = {}
    for listing in list(_known):
        if (gaps := listing.placement.structure)[-1].stop == span.size:
            digests[gaps] = digests.get(gaps) or _digest(span, listing.placement)
            if digests[gaps] == listing.placement.digest:
                return listing
    return None


def _digest(span: Span, placement: Placement) -> bytes:
    gaps = (span.read(gap.start, len(gap)) for gap in placement.structure if gap)
    return xxhash.xxh3_128_digest(b"".join(gaps))
