"""A URL that stands wherever a path does. Its text never holds its password or its query."""

from __future__ import annotations

import os
import posixpath
import re
import stat
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any
from urllib.parse import SplitResult, quote, unquote, urlsplit

from h5studio.core.errors import ReadError, RefusedError, StrPath

if TYPE_CHECKING:
    from h5studio.files.fetching import RemoteFile

    _Path = Path
else:
    _Path = type(Path())

WEB = ("http", "https")
DRIVERS = {"s3": "s3fs", "gs": "gcsfs"}
_LOOKS_LIKE_URL = re.compile(r"\s*[a-z][a-z0-9+.:-]+://", re.IGNORECASE)
_CHAINED = re.compile(r"::[a-z0-9]+://", re.IGNORECASE)


def locate(given: StrPath) -> Path:
    """What a person typed or passed. Never give it a name that was read from a file."""
    if isinstance(given, Path):
        return given
    if not is_url(given):
        return Path(given)
    text = os.fspath(given).strip()
    if text.startswith("file://"):
        from urllib.request import url2pathname

        return Path(url2pathname(urlsplit(text).path))
    return Url.parse(text)


def is_url(given: object) -> bool:
    return isinstance(given, Url) or (isinstance(given, str) and bool(_LOOKS_LIKE_URL.match(given)))


def local(given: StrPath) -> Path:
    """The path of a file that is to be written, or worked on as a whole."""
    if isinstance(found := locate(given), Url):
        raise RefusedError(
            "a URL is read-only: it can be looked at, compared and exported from",
            file=found,
            advice="For this, use a file on this computer",
        )
    return found


def typed_text(file: Path) -> str:
    """What `locate` turns back into it, credentials included. Not for showing or storing."""
    return file.address.geturl() if isinstance(file, Url) else str(file)


class Url(_Path):
    """Its neighbours are on the same server, and have the same credentials."""

    address: SplitResult

    @staticmethod
    def parse(text: str) -> Url:
        """Its errors do not repeat the text, in which a password cannot be told from the rest."""
        advice = "Give one URL that starts with https://, http://, s3:// or gs://"
        scheme = text.partition("://")[0].lower()
        if _CHAINED.search(text):
            raise RefusedError("chained URLs, with ::, are not read", advice=advice)
        if scheme not in (*WEB, *DRIVERS):
            raise RefusedError(f"{scheme}:// URLs are not read", advice=advice)
        try:
            address = urlsplit(text, allow_fragments=scheme in WEB)
            is_valid = bool(address.hostname) and address.port != 0 and text.isprintable()
        except ValueError:
            is_valid = False
        if not is_valid:
            advice = "Check it. In a password, write / as %2F, ? as %3F and # as %23"
            raise RefusedError("the URL has no valid host and port", advice=advice)
        if scheme in DRIVERS and "@" in address.netloc:
            advice = f"Set them up as {DRIVERS[scheme]} describes"
            raise RefusedError(f"{scheme}:// URLs cannot hold credentials", advice=advice)
        return Url.at(address._replace(fragment="", path=address.path or "/"))

    @staticmethod
    def at(address: SplitResult) -> Url:
        names = address.path.split("/")
        if address.scheme in WEB:
            names = [unquote(name) for name in names]
        # A name may become that of an output, so none has a separator.
        plain = (re.sub(r"[/\\:\0]|^\.\.$", "_", name) for name in names)
        url = Url(f"{address.scheme}:", address.hostname or "", *plain)
        url.address = address
        return url

    def with_segments(self, *segments: StrPath) -> Any:
        """What newer Pythons derive from it, such as `parents`, is only a name."""
        return Path(*segments)

    def __str__(self) -> str:
        if not hasattr(self, "address"):
            return super().__str__()
        scheme, place, path, *_ = self.address
        return f"{scheme}://{place.rpartition('@')[2]}{path}"

    def __repr__(self) -> str:
        return f"Url({str(self)!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return Url.at, (self.address,)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Url) and self.address == other.address

    def __hash__(self) -> int:
        return hash(self.address)

    def __truediv__(self, name: StrPath) -> Any:
        below = os.fspath(name).replace("\\", "/")
        below = quote(below, errors="replace") if self.address.scheme in WEB else below
        path = posixpath.normpath(f"/{self.address.path.strip('/')}/{below}")
        return Url.at(self.address._replace(path="/" + path.lstrip("/")))

    def joinpath(self, *names: StrPath) -> Any:
        return self / "/".join(os.fspath(name) for name in names)

    @property
    def parent(self) -> Any:
        folder = self.address.path.rstrip("/").rpartition("/")[0]
        return Url.at(self.address._replace(path=f"{folder}/"))

    def with_name(self, name: str) -> Any:
        return self.parent / name

    def with_suffix(self, suffix: str) -> Any:
        return self.with_name(self.stem + suffix)

    def relative_to(self, *other: Any, **_: Any) -> Any:
        return PurePosixPath(*self.parts).relative_to(PurePosixPath(*other[0].parts))

    def absolute(self) -> Any:
        return self

    def resolve(self, strict: bool = False) -> Any:
        return self

    def samefile(self, other_path: Any) -> bool:
        return bool(self == other_path)

    def remote(self) -> RemoteFile:
        from h5studio.files import fetching

        return fetching.remote_file(self)

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        file = self.remote()
        return os.stat_result((stat.S_IFREG, hash(self) >> 2, 0, 1, 0, 0, file.size, 0, 0, 0))

    def is_file(self, **_: Any) -> bool:
        try:
            self.remote()
        except ReadError:
            return False
        return True

    def is_dir(self, **_: Any) -> bool:
        from h5studio.files import fetching

        return fetching.is_folder(self)

    def exists(self, **_: Any) -> bool:
        return self.is_file() or self.is_dir()

    def glob(self, pattern: Any, **_: Any) -> Any:
        """Nothing on a web server, which cannot be asked what a folder holds."""
        return (file for file in self._children() if PurePosixPath(file.name).match(pattern))

    def rglob(self, pattern: Any, **_: Any) -> Any:
        yield from self.glob(pattern)
        for folder in filter(Url.is_dir, self._children()):
            yield from folder.rglob(pattern)

    def _children(self) -> Iterator[Url]:
        from h5studio.files import fetching

        return (self / name for name in fetching.names_in(self))
