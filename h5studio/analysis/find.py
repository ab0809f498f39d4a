"""Finding objects by name, glob or attribute."""

import fnmatch
import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain

from h5studio.analysis.batching import hand_out
from h5studio.core import paths, progress
from h5studio.core.errors import ReadError, RefusedError
from h5studio.core.outline import Outline, is_stored
from h5studio.core.records import Attribute, Family, Kind, Node
from h5studio.core.source import Source
from h5studio.core.text import printable

MAX_HITS = 1000
_MAX_SEARCHED_TEXT = 10_000_000  # characters of one attribute
_CONTEXT = 30
_HELP = "Type part of a name, a glob such as conv*/kernel, @attribute or @attribute=value"

Test = Callable[[str], bool]


@dataclass(frozen=True, slots=True)
class Hit:
    path: str
    kind: Kind
    detail: str = ""  # the attribute that matched
    name: str = ""  # the author's, in a model; `path` is then a key of its outline


@dataclass(frozen=True, slots=True)
class Search:
    hits: tuple[Hit, ...]
    capped: bool  # there are more
    unreadable: int

    @property
    def count(self) -> int:
        return len(self.hits)


def find(source: Source, query: str, *, limit: int = MAX_HITS) -> Search:
    """Search the file, ignoring case. Hits also go to `progress.partial`, in lists.

    Plain text is looked for in names, or in paths if it holds a `/`. A glob must match a whole
    name, or the end of a path. `@name`, `@name=value` and `@=value` search attributes alike.
    In a model, the names that its author gave count as well.
    """
    outline = _outline(source)
    match = _matcher(source, query.strip(), outline)
    hits: list[Hit] = []
    unreadable = 0
    capped = False

    def search() -> Iterator[Hit | None]:
        nonlocal unreadable, capped
        blocks = (Node(key, Kind.GROUP) for key in outline.entries if not is_stored(key))
        for node in chain([source.node(paths.ROOT)], blocks, source.walk()):
            progress.advance()
            is_damaged = node.is_damaged
            try:
                detail = match(node)
            except ReadError:
                detail, is_damaged = None, True
            unreadable += is_damaged
            if detail is None:
                yield None
            elif len(hits) == limit:
                capped = True
                return
            else:
                name = (
                    outline.name_of(node.path)
                    if is_stored(node.path)
                    else outline.entries[node.path].name
                )
                hits.append(Hit(node.path, node.kind, detail, name))
                yield hits[-1]

    progress.begin("Searching", None, "objects")
    hand_out(search())
    return Search(tuple(hits), capped, unreadable)


def _outline(source: Source) -> Outline:
    from h5studio.models import is_model
    from h5studio.models.outline import read_outline

    try:
        found = read_outline(source) if is_model(source) else None
    except ReadError:
        found = None
    return found if found and not found.is_as_stored else Outline()


def _matcher(source: Source, query: str, outline: Outline) -> Callable[[Node], str | None]:
    def spellings(node: Node) -> list[str]:
        """Its stored path, and the author's name as one."""
        entry = outline.entries.get(node.path)
        return [node.path] * is_stored(node.path) + ([f"/{entry.name}"] if entry else [])

    if query in ("", "@", "@="):
        raise RefusedError("there is nothing to search for", advice=_HELP)
    if "/" in query and not query.startswith("@"):
        in_path = _test(query, before="" if query.startswith("/") else "*/")
        return lambda node: "" if any(map(in_path, spellings(node))) else None
    in_name = _test(query)
    if not query.startswith("@"):
        return lambda node: "" if any(in_name(paths.name(x)) for x in spellings(node)) else None
    name, _, value = (part.strip() for part in query[1:].partition("="))
    wants_name, value = _test(name), value.strip("\"'")

    def match(node: Node) -> str | None:
        if not is_stored(node.path):
            return None
        if node.kind is not Kind.LINK and any(map(wants_name, source.attribute_names(node.path))):
            for attribute in source.attributes(node.path):
                if wants_name(attribute.name) and (text := _value_match(attribute, value)):
                    return f"{attribute.name} = {text}"
        return "" if in_name(node.name) else None

    return match


def _value_match(attribute: Attribute, wanted: str) -> str:
    """The value's text around the match, or nothing."""
    from h5studio.core import cells  # the window imports this module before NumPy

    limit = _MAX_SEARCHED_TEXT if wanted else 3 * _CONTEXT
    text = cells.attribute_text(attribute, pretty=False, limit=limit) or '""'
    if attribute.type.family in (Family.INTEGER, Family.FLOAT) and _number(wanted) is not None:
        # 1 is no part of 10, and 1e-3 is 0.001.
        numbers = (m for m in re.finditer(r"[^\[\], ]+", text) if _number(m[0]) == _number(wanted))
        at = next((number.start() for number in numbers), -1)
    else:
        at = max(0, _folded(text).find(_folded(wanted))) if _test(wanted)(text) else -1
    if at < 0:
        return ""
    start, stop = max(0, at - _CONTEXT), at + 2 * _CONTEXT
    return "…" * (start > 0) + text[start:stop] + "…" * (stop < len(text))


def _number(text: str) -> int | float | None:
    for parse in (int, float):
        try:
            number: int | float = parse(text)
        except ValueError:
            continue
        return number if number == number else None
    return None


def _test(wanted: str, *, before: str = "") -> Test:
    """Names can hold `[` and `*` themselves, so a glob is tried as plain text too."""
    wanted = _folded(wanted)
    is_glob = any(char in wanted for char in "*?[")
    glob = re.compile(fnmatch.translate(before + wanted)) if is_glob else None

    def test(text: str) -> bool:
        folded = _folded(text)
        if wanted in folded or (glob and glob.match(folded)):
            return True
        return "\\" in wanted and wanted in _folded(printable(text))

    return test


def _folded(text: str) -> str:
    return text.lower() if text.isascii() else unicodedata.normalize("NFC", text.casefold())
