"""A file at a URL as a span: fetched in blocks, and all of one version."""

import functools
import itertools
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterable
from typing import Any, Protocol, TypeVar

from h5studio.core import progress
from h5studio.core.errors import FetchError, NotFoundError, ReadError, how_to_install
from h5studio.files.spans import Span
from h5studio.files.traffic import traffic
from h5studio.files.urls import DRIVERS, WEB, Url

BLOCK = 64 << 10
_BLOCKS_KEPT = 256
_LARGEST_REQUEST = 4 << 20
_FILES_KEPT = 512
# Which of these a store gives depends on its driver.
_VERSION_KEYS = ("ETag", "etag", "VersionId", "generation", "LastModified", "mtime", "created")

Result = TypeVar("Result")


def changed(url: Url) -> FetchError:
    problem = "the file has changed on the server since it was opened"
    return FetchError(problem, file=url, advice="Open it again")


class Origin(Protocol):
    size: int
    version: str  # empty where the server tells none

    def fetch(self, start: int, end: int) -> bytes:
        """Exactly these bytes of this version, or a `FetchError`."""


class RemoteFile(Span):
    def __init__(self, origin: Origin) -> None:
        from fsspec.caching import BlockCache

        self.origin, self.size = origin, origin.size
        self._cache = BlockCache(BLOCK, self._fetch, self.size, _BLOCKS_KEPT)
        self._lock = threading.Lock()
        self._latest, self._latest_start, self._in_order = b"", 0, 0

    def read_runs(self, offsets: Iterable[int], length: int, out: memoryview) -> None:
        # A long run would only push the file's structure out of the cache.
        fetch = self._cache._fetch if length <= BLOCK else self._fetch
        with self._lock:
            for offset, at in zip(offsets, itertools.count(0, length)):
                self._check_range(offset, length)
                for done in range(0, length, _LARGEST_REQUEST):
                    count = min(_LARGEST_REQUEST, length - done)
                    out[at + done : at + done + count] = fetch(offset + done, offset + done + count)

    def _fetch(self, start: int, end: int) -> bytes:
        """The longer it has been read in order, the further it reads ahead."""
        end, known = min(end, self.size), self._latest_start + len(self._latest)
        if start >= end:
            return b""
        follows = self._latest_start <= start <= known
        at = start - self._latest_start
        kept = self._latest[at : at + end - start] if follows else b""
        if len(kept) < end - start:
            self._in_order = self._in_order + len(self._latest) if follows else 0
            first = start + len(kept)
            ahead = min(self._in_order // 2, _LARGEST_REQUEST)
            fetched = self.origin.fetch(first, min(self.size, max(end, first + ahead)))
            self._latest, self._latest_start = fetched, first
            kept += fetched[: end - first]
        return kept


class _StoredFile:
    """An object in a bucket, read through its fsspec driver."""

    def __init__(self, url: Url) -> None:
        self._url = url
        self.size, self.version = self._look()

    def _look(self) -> tuple[int, str]:
        def info(store: Any, key: str) -> Any:
            store.invalidate_cache()
            return store.info(key)

        facts = _ask_store(self._url, info)
        if facts["type"] == "directory":
            raise IsADirectoryError
        return facts["size"], " ".join(str(facts[key]) for key in _VERSION_KEYS if facts.get(key))

    def fetch(self, start: int, end: int) -> bytes:
        traffic.reserve(str(self._url), self.size, end - start)
        try:
            data: bytes = _ask_store(
                self._url, lambda store, key: store.cat_file(key, start=start, end=end)
            )
            is_same = self._look() == (self.size, self.version)
        except (ReadError, IsADirectoryError):
            raise changed(self._url) from None
        traffic.count(str(self._url), len(data))
        if not is_same:
            raise changed(self._url)
        if len(data) != end - start:
            problem = "the store sent other bytes than were asked for"
            raise FetchError(problem, file=self._url, advice="Try again")
        return data


def _ask_store(url: Url, question: Callable[[Any, str], Result]) -> Result:
    import fsspec

    scheme = url.address.scheme
    try:
        driver = fsspec.get_filesystem_class(scheme)
    except (ImportError, ValueError):
        problem = f"{scheme}:// needs the driver {DRIVERS[scheme]}, which is not installed"
        raise FetchError(problem, file=url, advice=how_to_install(DRIVERS[scheme])) from None
    progress.advance(0)
    try:
        return question(driver(), url.address.geturl())
    except FileNotFoundError:
        raise NotFoundError("there is no such file", file=url, advice="Check the URL") from None
    except PermissionError:
        advice = f"Check the URL, and the credentials that {DRIVERS[scheme]} uses"
        raise ReadError("access was denied", file=url, advice=advice) from None
    except Exception as error:  # each driver has its own, whose text may quote a signed URL
        problem = f"the store could not be read ({type(error).__name__})"
        advice = f"Check the network, and the credentials that {DRIVERS[scheme]} uses"
        raise FetchError(problem, file=url, advice=advice) from None


_Found = RemoteFile | ReadError | None  # None is a folder
_known: OrderedDict[Url, _Found] = OrderedDict()
_doubted: set[Url] = set()
_lock = threading.RLock()


def look_again(url: Url | None = None) -> None:
    """Ask the server once more at the next use of this URL, or of any. Open spans are kept."""
    with _lock:
        _doubted.update(_known if url is None else [url])


def _find(url: Url) -> _Found:
    with _lock:
        if url not in _known or url in _doubted:
            _known[url] = _look_for(url, _known.get(url))
            _doubted.discard(url)
        _known.move_to_end(url)
        if len(_known) > _FILES_KEPT:
            _doubted.discard(_known.popitem(last=False)[0])
        return _known[url]


def _look_for(url: Url, before: _Found) -> _Found:
    try:
        import fsspec  # noqa: F401
    except ImportError:
        advice = how_to_install("h5studio[remote]")
        raise FetchError("reading a URL needs fsspec", file=url, advice=advice) from None
    from h5studio.files.web import WebFile

    if url.address.path.endswith("/"):
        return None
    old = before.origin if isinstance(before, RemoteFile) else None
    known = (old.size, old.version) if old and old.version else None
    kind = functools.partial(WebFile, known=known) if url.address.scheme in WEB else _StoredFile
    try:
        origin = kind(url)
    except IsADirectoryError:
        return None
    except ReadError as error:
        return error
    return before if known == (origin.size, origin.version) else RemoteFile(origin)


def remote_file(url: Url) -> RemoteFile:
    found = _find(url)
    if found is None:
        raise ReadError(
            "no model was found in this folder", file=url, advice="Give the URL of a file in it"
        )
    if isinstance(found, ReadError):
        raise found.with_traceback(None)
    return found


def is_folder(url: Url) -> bool:
    return _find(url) is None


def names_in(folder: Url) -> list[str]:
    if folder.address.scheme in WEB:
        return []
    try:
        keys = _ask_store(folder, lambda store, key: store.ls(key, detail=False))
    except ReadError:
        return []
    own = f"{folder.address.netloc}{folder.address.path}".strip("/")
    return [key.rstrip("/").rpartition("/")[2] for key in keys if key.strip("/") != own]
