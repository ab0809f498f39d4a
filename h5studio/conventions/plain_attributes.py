"""An attribute's value as plain Python, however its writer stored it."""

from typing import Any

from h5studio.core.text import decode


def items(value: Any) -> list[Any]:
    if value is None:
        return []
    return value.ravel().tolist() if hasattr(value, "ravel") else [value]


def texts(value: Any) -> list[str]:
    return [decode(item).strip() for item in items(value) if isinstance(item, bytes | str)]


def one_text(value: Any) -> str:
    """Nothing for a value that is not one piece of text."""
    return found[0] if len(found := texts(value)) == 1 else ""


def whole_number(value: Any) -> int | None:
    found = items(value)
    is_whole = len(found) == 1 and type(found[0]) in (int, float) and found[0] % 1 == 0
    return int(found[0]) if is_whole else None
