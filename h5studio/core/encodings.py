"""Turning the bytes of text that a person saved into that text."""

import math
import re

WESTERN = "cp1252"
_UNMARKED = ("utf_16_le", "utf_16_be")
_PREFERRED = ["utf_8", "utf_32", "utf_16", *_UNMARKED, WESTERN]
# Ends where none of these encodings is in the middle of a character.
_WHOLE_CHARACTERS = re.compile(rb"(?:....)*..[\0-\x7f]{2}", re.DOTALL)


def read_text(raw: bytes, *, is_cut: bool = False) -> tuple[str, str | None]:
    """The text and its encoding. With none, the text is only good for a glance."""
    from charset_normalizer import from_bytes

    if is_cut and (whole := _WHOLE_CHARACTERS.match(raw)):
        raw = whole[0]
    # The library ranks by likeness to prose, by which a short table in UTF-8 passes for Chinese
    # in UTF-16. So it is asked for every possible reading, and UTF-16 must give lines.
    possible = [name for name in _PREFERRED if b"\0" in raw or name not in _UNMARKED]
    found = from_bytes(raw, cp_isolation=possible, threshold=math.inf, preemptive_behaviour=False)
    readings = [
        (str(match), match.encoding)
        for match in found
        if match.encoding not in _UNMARKED or _has_lines(str(match))
    ]
    return min(
        readings,
        key=lambda reading: ("\0" in reading[0], _PREFERRED.index(reading[1])),
        default=(raw.decode(errors="replace"), None),
    )


def head_text(head: bytes) -> str:
    """The first bytes of a file as text, to tell what it is."""
    return read_text(head, is_cut=len(head) >= 4096)[0]


def _has_lines(text: str) -> bool:
    return "\n" in text or "\r" in text
