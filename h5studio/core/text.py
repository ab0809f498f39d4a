"""Text from a file, made safe to show."""

import re
from collections.abc import Iterable

# Controls, line separators, direction overrides, and bytes that were not UTF-8.
_UNSAFE = "[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
_SURROGATE = re.compile("[\ud800-\udfff]")
_NAMED = {"\n": "\\n", "\r": "\\r", "\t": "\\t"}
_DIGITS = re.compile("([0-9]+)")


def decode(raw: bytes | str) -> str:
    """Decode UTF-8 so that `encode` gives the same bytes back, whatever they are."""
    return raw if isinstance(raw, str) else raw.decode("utf-8", "surrogateescape")


def encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def printable(text: object, *, keep_lines: bool = False, limit: int | None = None) -> str:
    """Spell out whatever would steer a terminal or break a widget."""

    def spell(match: re.Match[str]) -> str:
        char = match.group()
        code = ord(char)
        if char in _NAMED:
            return char if keep_lines and char != "\r" else _NAMED[char]
        if 0xDC80 <= code <= 0xDCFF:
            return f"\\x{code - 0xDC00:02x}"
        return f"\\x{code:02x}" if code < 0x100 else f"\\u{code:04x}"

    shown = str(text)
    if limit is not None and len(shown) > limit:
        shown = shown[: limit - 1] + "…"
    return shown if shown.isprintable() else re.sub(_UNSAFE, spell, shown)


def json_text(text: str) -> str:
    """Spell bytes that were not UTF-8 as `printable` does: strict JSON has no lone surrogates."""
    return text if text.isascii() else _SURROGATE.sub(lambda match: printable(match[0]), text)


def natural_key(name: str) -> tuple[str, str]:
    """Sort `dense_9` before `dense_10`, ignoring case."""
    pieces = _DIGITS.split(name.casefold())
    for index in range(1, len(pieces), 2):
        digits = pieces[index].lstrip("0")
        pieces[index] = f"0{chr(len(digits) + 1)}{digits}"
    return "".join(pieces), name


def words_of(name: str) -> set[str]:
    return {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[0-9]+", name)}


def counted(count: int, noun: str, plural: str | None = None) -> str:
    """`1 part`, `1,200 parts`."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def listed(names: list[str] | tuple[str, ...], *, most: int = 5) -> str:
    """`a, b and c`, or `a, b and 7 more`."""
    shown = [*names[:most], f"{len(names) - most:,} more"] if len(names) > most else list(names)
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def several(names: str | Iterable[str] | None) -> tuple[str, ...]:
    """A Python caller may give one name, many or none."""
    return (names,) if isinstance(names, str) else tuple(names or ())


def shape_text(shape: tuple[int, ...] | None) -> str:
    if shape is None:
        return "null"
    return " × ".join(map(str, shape)) if shape else "scalar"
