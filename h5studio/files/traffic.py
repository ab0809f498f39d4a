"""How much this process has fetched, and how much it may fetch unasked."""

import threading
from collections import Counter

from h5studio.core.errors import NotAllowedError
from h5studio.core.sizes import format_size

UNASKED_BYTES = 8_000_000


class Traffic:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._unreported: Counter[str] = Counter()
        self.restart(None)

    def restart(self, allowed: frozenset[str] | None) -> None:
        """Begin a call, which may read all of the `allowed` URLs. With None, of any."""
        self._allowed, self._spent = allowed, 0
        self.announced = 0  # the bytes that the current stage says it will read

    def reserve(self, url: str, size: int | None, amount: int) -> None:
        """Refuse `amount` more of a file of `size` bytes, if the user must be asked first."""
        if self._allowed is None or url in self._allowed:
            return
        self._spent += amount
        if max(self._spent, min(self.announced, size or 0)) > UNASKED_BYTES:
            self._spent -= amount
            whole = f"up to {format_size(size)}" if size else "all of the file"
            raise NotAllowedError(
                f"this would fetch {whole}", file=url, advice="Choose Fetch to allow that"
            )

    def count(self, url: str, amount: int) -> None:
        with self._lock:
            self._unreported[url] += amount

    def report(self) -> dict[str, int]:
        """The bytes fetched from each URL since the last report."""
        with self._lock:
            counts, self._unreported = self._unreported, Counter()
        return dict(counts)


traffic = Traffic()
