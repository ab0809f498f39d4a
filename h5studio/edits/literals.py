"""Values as people type them: `1.5`, `[1, 2]`, `["a", "b"]`, `{x: 1, y: 2}`.

Single values stay text here. What they mean depends on the type that they are fitted to.
"""

import json
import re
from typing import Any

import numpy as np

from h5studio.core.cells import cell_text
from h5studio.core.errors import RefusedError
from h5studio.core.records import DataType, Family
from h5studio.core.text import decode, printable
from h5studio.formats.delimited.pasted import parse_pasted

MOST_NESTING = 40
_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"|[\[\]{}(),;:\n]|[^\[\]{}(),;:\n"]+|"', re.DOTALL)
_CLOSERS = {"[": "]", "{": "}", "(": ")"}


def parse(text: str, type: DataType, decimal: str | None = None) -> Any:
    """`decimal` is the person's usual mark. Between brackets, a comma always separates."""
    text = text.strip()
    is_one_number = type.family is Family.COMPLEX and text.startswith("(")
    if not text.startswith(("[", "{", "(", '"')) or is_one_number:
        lines = [line.strip() for line in text.splitlines() if line.strip()] or [""]
        if type.is_real:
            lines = [
                " ".join(row) for row in parse_pasted("\n".join(lines), decimal=decimal)
            ] or lines
        return lines if len(lines) > 1 else lines[0]
    opened: list[tuple[str, list[Any]]] = [("", [])]
    for token in _TOKEN.findall(text):
        bracket, items = opened[-1]
        if token in _CLOSERS:
            if len(opened) > MOST_NESTING:
                raise _malformed(f"its brackets are nested more than {MOST_NESTING} deep")
            opened.append((token, []))
        elif token in _CLOSERS.values():
            if _CLOSERS.get(bracket) != token:
                raise _malformed(f"a {token} closes nothing")
            opened.pop()
            opened[-1][1].append(_closed(bracket, items))
        elif token.startswith('"'):
            items.append(_unquoted(token))
        elif word := token.strip(",;:").strip():
            is_spaced = type.family in (Family.FLOAT, Family.INTEGER)
            items += word.split() if is_spaced else [word]
    if len(opened) > 1:
        raise _malformed(f"a {opened[-1][0]} is never closed")
    items = opened[0][1]
    return items if len(items) > 1 else items[0]


def _closed(bracket: str, items: list[Any]) -> Any:
    if bracket != "{":
        return items
    if len(items) % 2 or not all(isinstance(name, str) for name in items[::2]):
        raise _malformed("each field needs a name and a value")
    return dict(zip(items[::2], items[1::2], strict=True))


def _unquoted(token: str) -> str:
    try:
        return str(json.loads(token, strict=False))
    except ValueError:
        raise _malformed("a quote is never closed, or holds a stray backslash") from None


def _malformed(problem: str) -> RefusedError:
    return RefusedError(problem, advice='Write a list like [1, 2.5] or ["a", "b"]')


def written(value: Any, type: DataType, limit: int) -> str:
    """What `parse` reads back as the same value. It stops a little past `limit` characters."""
    if type.family is not Family.TEXT:
        return cell_text(value, type, limit=limit + 1)
    if isinstance(value, np.ndarray):
        rows = (written(row, type, limit) for row in value[: limit // 2])
        return "[" + (",\n " if value.ndim == 1 else ",\n").join(rows) + "]"
    text = decode(value or b"")
    return json.dumps(text, ensure_ascii=not is_typable(text))


def is_typable(text: str) -> bool:
    """Whether a text box would give this text back unchanged."""
    return printable(text, keep_lines=True) == text and not re.search("[\ufdd0\ufdd1\ufffc]", text)
