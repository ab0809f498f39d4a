"""Where a walk first met each object, in little memory."""

from collections import defaultdict
from collections.abc import Callable, Hashable

_KEPT_WHOLE = 5_000
_BUCKET_BITS = 16
_HASH_BITS = 32  # a false match only costs a look at the object


class FirstPaths:
    """A dictionary takes 250 bytes for each object, so the later ones are packed into text."""

    def __init__(self, identity_at: Callable[[str], Hashable]) -> None:
        self._identity_at = identity_at
        self._whole: dict[Hashable, str] = {}
        # Each entry is `//`, which no path has in it, then more of the hash, and the path.
        self._packed: dict[int, str] = defaultdict(str)

    def first(self, identity: Hashable, path: str) -> str:
        """`path` itself, if the object is new."""
        if len(self._whole) < _KEPT_WHOLE or identity in self._whole:
            return self._whole.setdefault(identity, path)
        rest, bucket = divmod(hash((identity,)) % (1 << _HASH_BITS), 1 << _BUCKET_BITS)
        mark = f"//{rest:x}/"
        for following in self._packed[bucket].split(mark)[1:]:
            earlier = "/" + following.partition("//")[0]
            if self._identity_at(earlier) == identity:
                return earlier
        self._packed[bucket] += mark + path[1:]
        return path
