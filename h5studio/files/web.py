"""Ranges of a file on a web server.

fsspec's own HTTP driver hides the status and headers of a reply. Only they tell a range from the
whole file, and one version from the next.
"""

import base64
import contextlib
import http.client
import os
import re
import ssl
import tempfile
import threading
import time
import urllib.request
import weakref
import zlib
from collections.abc import Callable, Iterator
from typing import IO, TypeVar
from urllib.parse import SplitResult, quote, unquote, urljoin, urlsplit

from h5studio import __version__
from h5studio.core import progress
from h5studio.core.errors import FetchError, NotFoundError, ReadError
from h5studio.files.fetching import BLOCK, changed
from h5studio.files.traffic import UNASKED_BYTES, traffic
from h5studio.files.urls import WEB, Url

# Well below the time after which the watchdog takes a silent process for hung.
TIMEOUT_SECONDS = 20.0
_PAUSES = (0.0, 0.1, 0.5)  # before each attempt
_MOST_REDIRECTS = 10
_AGAIN = "Check the network and try again"
_RANGE = re.compile(r"bytes (?:(\d+)-(\d+)|\*)/(\d+)")
_AS_TYPED = "%/:=&?~+!$,;'@()*[]|"

Result = TypeVar("Result")
Reply = http.client.HTTPResponse


class _Passing(Exception):
    """A failure that another attempt may not meet."""


class WebFile:
    """A server that gives no ranges sends all of it once, into a nameless temporary file."""

    def __init__(self, url: Url, known: tuple[int, str] | None = None) -> None:
        """If it still has the `known` size and version, the caller has its bytes already."""
        self._url = url
        self._target = url.address  # where its redirects led last time
        self._copy: IO[bytes] | None = None
        self._head = b""
        self.size, self.version = 0, ""
        self._persist(lambda: self._open(known))

    def fetch(self, start: int, end: int) -> bytes:
        if end <= len(self._head):
            return self._head[start:end]
        if not self._copy:
            traffic.reserve(str(self._url), self.size, end - start)
        try:
            return self._persist(lambda: self._fetch(start, end))
        except ReadError as error:
            raise FetchError(error.problem, file=self._url, advice=error.advice) from None

    def _open(self, known: tuple[int, str] | None) -> None:
        with self._get(f"bytes=0-{BLOCK - 1}") as reply:
            if self._target.path.endswith("/") and reply.headers.get_content_type() == "text/html":
                raise IsADirectoryError
            self.version = _version(reply)
            stated = _RANGE.fullmatch(reply.getheader("Content-Range", ""))
            if reply.status == 416 and (not stated or stated[3] == "0"):
                return
            if reply.status == 200:
                self.size = 0 if _encoding(reply) else reply.length or 0
                if known != (self.size, self.version):
                    self._download(reply)
                return
            if stated and not _encoding(reply):
                self.size = int(stated[3])
                self._head = self._range(reply, 0, min(BLOCK, self.size))
                return
        # A range of compressed bytes is of no use.
        with self._get(None) as reply:
            self.version = _version(reply)
            self._download(reply)

    def _fetch(self, start: int, end: int) -> bytes:
        data = b""
        while not self._copy and (first := start + len(data)) < end:
            with self._get(f"bytes={first}-{end - 1}") as reply:
                if _version(reply) != self.version or reply.status == 416:
                    raise changed(self._url)
                if reply.status == 206:
                    data += self._range(reply, first, end)
                else:
                    self._download(reply, self.size)
        if not self._copy:
            return data
        self._copy.seek(start)
        return self._copy.read(end - start)

    def _range(self, reply: Reply, start: int, end: int) -> bytes:
        """A server may give only the first part of what is asked."""
        stated = _RANGE.fullmatch(reply.getheader("Content-Range", ""))
        if stated and int(stated[3]) != self.size:
            raise changed(self._url)
        if stated and stated[1] and int(stated[1]) == start and not _encoding(reply):
            wanted, data = int(stated[2]) + 1 - start, bytearray()
            for piece in self._pieces(reply) if 0 < wanted <= end - start else ():
                data += piece
                if len(data) > wanted:
                    break
            if 0 < len(data) == wanted:
                return bytes(data)
        raise _Passing("the server sent other bytes than were asked for")

    def _download(self, reply: Reply, expected: int | None = None) -> None:
        encoding, length, name = _encoding(reply), reply.length, str(self._url)
        if encoding not in ("", "gzip", "x-gzip", "deflate") or reply.status != 200:
            problem = "the server sends the file in an encoding that cannot be read"
            raise FetchError(problem, file=self._url, advice="Download it, and open the copy")
        traffic.reserve(name, length, length or 0)
        if (length or 0) > UNASKED_BYTES:
            progress.notice(f"The server gives no ranges, so all of {self._url.name} is fetched.")
        decoder = zlib.decompressobj(zlib.MAX_WBITS | 32) if encoding else None
        with contextlib.ExitStack() as held:
            copy = held.enter_context(tempfile.TemporaryFile())
            for piece in self._pieces(reply):
                traffic.reserve(name, length, 0 if length else len(piece))
                self._keep(copy, decoder.decompress(piece) if decoder else piece)
            if decoder and (not decoder.eof or decoder.unused_data):
                raise zlib.error
            if expected not in (None, copy.tell()):
                raise changed(self._url)
            weakref.finalize(self, held.pop_all().close)
        self._copy, self.size = copy, copy.tell()

    def _keep(self, copy: IO[bytes], data: bytes) -> None:
        try:
            copy.write(data)
            copy.flush()
        except OSError as error:
            problem = f"the server gives no ranges, and no copy can be kept ({error.strerror})"
            advice = f"Free some space in {tempfile.gettempdir()}"
            raise FetchError(problem, file=self._url, advice=advice) from None

    def _pieces(self, reply: Reply) -> Iterator[bytes]:
        while piece := reply.read1(1 << 18):
            traffic.count(str(self._url), len(piece))
            progress.advance(0)
            yield piece
        if reply.length:
            raise ConnectionResetError
        reply.close()

    def _persist(self, attempt: Callable[[], Result]) -> Result:
        """The messages are our own, since those of libraries may quote the URL."""
        for pause in _PAUSES:
            time.sleep(pause)
            progress.advance(0)
            try:
                return attempt()
            except IsADirectoryError:
                raise
            except TimeoutError:
                problem = f"timed out: the server did not answer for {_timeout():g} s"
                break
            except ssl.SSLCertVerificationError as error:
                problem = f"the server's certificate is not trusted ({error.verify_message})"
                advice = "If you trust it, name its authority's file in SSL_CERT_FILE"
                raise FetchError(problem, file=self._url, advice=advice) from None
            except _Passing as error:
                problem = str(error)
            except zlib.error:
                problem = "the server's compressed reply cannot be decoded"
            except (ConnectionResetError, ConnectionAbortedError, http.client.HTTPException):
                problem = "the connection was dropped before the reply was complete"
            except (OSError, ValueError) as error:
                cause = getattr(error, "strerror", None) or type(error).__name__
                problem = f"the server cannot be reached ({cause})"
        raise FetchError(problem, file=self._url, advice=_AGAIN)

    @contextlib.contextmanager
    def _get(self, byte_range: str | None) -> Iterator[Reply]:
        headers = {"Accept-Encoding": "identity", "User-Agent": f"h5studio/{__version__}"}
        headers |= {"Range": byte_range} if byte_range else {}
        own, place = self._url.address, self._target
        self._target = own  # a redirect can expire, so after a failure it is asked for anew
        is_remembered = place != own
        for _ in range(_MOST_REDIRECTS):
            is_home = _server(place) == _server(own) and "@" in own.netloc
            login = _login("Authorization", own if is_home else place)
            with _exchange(place, headers | login) as reply:
                if reply.status in (200, 206, 416):
                    self._target = place
                    yield reply
                    return
                onward = reply.getheader("Location") if 300 < reply.status < 400 else None
            if not onward:
                refusal = self._refusal(reply.status)
                raise _Passing(str(refusal.args[0])) if is_remembered else refusal
            before, place = place, urlsplit(urljoin(place.geturl(), onward))
            if place.scheme not in (WEB if before.scheme == "http" else ("https",)):
                problem = f"the server redirects from {before.scheme}:// to {place.scheme[:20]}://"
                raise FetchError(f"{problem}, which is not followed", file=self._url, advice=_ASK)
        raise FetchError("the server redirects in a circle", file=self._url, advice=_ASK)

    def _refusal(self, status: int) -> Exception:
        said = f"HTTP {status} {http.client.responses.get(status, '')}".strip()
        if status in (404, 410):
            problem = f"there is no such file ({said})"
            return NotFoundError(problem, file=self._url, advice="Check the URL")
        if status in (408, 429) or status >= 500:
            return _Passing(f"the server failed ({said})")
        advice = "Check the URL, and that its password or token is there and has not expired"
        return ReadError(f"the server refused it ({said})", file=self._url, advice=advice)


_ASK = "Use the file's direct link"


def _timeout() -> float:
    with contextlib.suppress(KeyError, ValueError):
        return min(100.0, max(0.05, float(os.environ["H5STUDIO_TIMEOUT"])))
    return TIMEOUT_SECONDS


def _version(reply: Reply) -> str:
    return reply.getheader("ETag", "").removeprefix("W/") + reply.getheader("Last-Modified", "")


def _encoding(reply: Reply) -> str:
    return reply.getheader("Content-Encoding", "").strip().lower().replace("identity", "")


def _server(place: SplitResult) -> tuple[str, str]:
    return place.scheme, place.netloc.rpartition("@")[2]


def _login(header: str, place: SplitResult) -> dict[str, str]:
    pair = unquote(f"{place.username}:{place.password or ''}").encode()
    return {header: f"Basic {base64.b64encode(pair).decode()}"} if "@" in place.netloc else {}


class _Idle(dict[tuple[int, str, str], http.client.HTTPConnection]):
    """Connections kept for the next request, by process and server."""

    def __del__(self) -> None:
        for connection in self.values():
            connection.close()


_idle, _idle_lock = _Idle(), threading.Lock()


@contextlib.contextmanager
def _exchange(place: SplitResult, headers: dict[str, str]) -> Iterator[Reply]:
    scheme, host = _server(place)
    target = quote(place.path or "/", _AS_TYPED) + f"?{quote(place.query, _AS_TYPED)}".rstrip("?")
    named = None if urllib.request.proxy_bypass(host) else urllib.request.getproxies().get(scheme)
    proxy = urlsplit(named if "://" in named else f"http://{named}") if named else None
    proxy_login = _login("Proxy-Authorization", proxy) if proxy else {}
    if proxy and scheme == "http":
        target, headers = f"http://{host}{target}", headers | proxy_login
    with _idle_lock:
        connection = _idle.pop(key := (os.getpid(), scheme, host), None)
    if connection is None:
        kind = http.client.HTTPSConnection if scheme == "https" else http.client.HTTPConnection
        connection = kind(_server(proxy)[1] if proxy else host, timeout=_timeout())
        if proxy and scheme == "https":
            connection.set_tunnel(host, headers=proxy_login)
    try:
        connection.request("GET", target, headers=headers)
        with connection.getresponse() as reply:
            yield reply
            is_read = reply.isclosed()
    except BaseException:
        connection.close()
        raise
    with _idle_lock:
        if not is_read or _idle.setdefault(key, connection) is not connection:
            connection.close()
