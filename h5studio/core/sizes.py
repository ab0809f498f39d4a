"""Sizes and durations, as people type and read them."""

import math
import operator
import re

from h5studio.core.errors import RefusedError

_SIZE = r"([0-9.,][0-9.,_' ]{0,39}?) *(?:([kmgt])(i?)(?:b|bytes?)?|b|bytes?)?"
_GROUPED = r"[1-9][0-9]{0,2}([.,_' ])[0-9]{3}(?:\1[0-9]{3})*(?:(?!\1)[.,][0-9]+)?"
_PLAIN = r"[0-9]+[.,]?[0-9]*|[.,][0-9]+"
_EXAMPLE = "Write it like 90MiB, 100 MB, 1.5 GB or a number of bytes"


def parse_size(size: int | float | str) -> int:
    """Bytes in a size. kB, MB and GB (or k, M and G) count in 1000s; KiB, MiB and GiB in 1024s."""
    if isinstance(size, str):
        value = _parse_text(size)
    elif isinstance(size, float) and math.isfinite(size):
        value = int(size)
    elif isinstance(size, bool) or not hasattr(size, "__index__"):
        raise RefusedError(f"{size!r} is not a size", advice=_EXAMPLE)
    else:
        value = operator.index(size)
    if value < 1:
        raise RefusedError(f'the size "{size}" is less than one byte', advice=_EXAMPLE)
    return value


def _parse_text(text: str) -> int:
    # Every process imports this module as it starts, and few parse a size.
    import unicodedata
    from decimal import Decimal

    match = re.fullmatch(_SIZE, unicodedata.normalize("NFKC", text).strip().lower())
    if not match:
        raise RefusedError(f'"{text}" is not a size', advice=_EXAMPLE)
    number, prefix, binary = match.groups()
    grouped, plain = re.fullmatch(_GROUPED, number), re.fullmatch(_PLAIN, number)
    if grouped and plain and prefix:
        raise RefusedError(
            f'"{text}" is ambiguous: "{grouped[1]}" may mark thousands or decimals',
            advice=f"Write {number.replace(grouped[1], '')} for the first, or use a smaller unit",
        )
    if grouped:
        number = number.replace(grouped[1], "")
    elif not plain:
        raise RefusedError(f'"{text}" is not a size', advice=_EXAMPLE)
    scale = (1024 if binary else 1000) ** ("kmgt".index(prefix) + 1) if prefix else 1
    return int(Decimal(number.replace(",", ".")) * scale)


def format_size(size: float) -> str:
    """Three digits, in powers of 1000: `812 B`, `38.2 kB`, `1.07 GB`."""
    for unit in ("B", "kB", "MB", "GB", "TB", "PB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:,.0f} EB"


def format_duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(1, round(seconds))} s"
    if seconds < 90 * 60:
        return f"{round(seconds / 60)} min"
    return f"{seconds / 3600:,.1f} h"
