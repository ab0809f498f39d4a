"""The JSON beside a model's weights, and the words of its tokenizer."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from h5studio.core.encodings import read_text
from h5studio.core.errors import ReadError, reason
from h5studio.core.sizes import format_size
from h5studio.files.location import FileSpan, is_file
from h5studio.formats.tensor_tree import beyond_limit

MAX_BYTES = 100_000_000
MAX_TOKENS = 5_000_000
_NAMES = ("tokenizer.json", "vocab.json", "vocab.txt")
_ADVICE = "Restore the file that was saved with the model"


def text_in(file: Path) -> str:
    span = FileSpan(file)
    if span.size > MAX_BYTES:
        raise beyond_limit(file, "its size", format_size(MAX_BYTES))
    return read_text(span.read())[0]


def json_in(file: Path) -> dict[str, Any]:
    try:
        document = json.loads(text_in(file))
    except (ValueError, RecursionError) as error:
        problem = "it is nested too deeply" if isinstance(error, RecursionError) else reason(error)
        raise ReadError(f"this is not valid JSON: {problem}", file=file, advice=_ADVICE) from None
    if not isinstance(document, dict):
        raise ReadError("this is not a JSON object", file=file, advice=_ADVICE)
    return document


def vocabulary_file(folder: Path) -> Path | None:
    return next(filter(is_file, (folder / name for name in _NAMES)), None)


def read_vocabulary(file: Path) -> list[str]:
    """Each token at the place of its number. A number that has none gets an empty text."""
    words: list[str] = []
    for word, number in _tokens(file):
        if not isinstance(word, str) or type(number) is not int or not 0 <= number < MAX_TOKENS:
            problem = f"it does not map tokens to whole numbers below {MAX_TOKENS:,}"
            raise ReadError(problem, file=file, advice=_ADVICE)
        words += [""] * (number + 1 - len(words))
        words[number] = word
    if file.suffix == ".txt" and not any(words):
        raise ReadError("it lists no tokens", file=file, advice=_ADVICE)
    return words


def _tokens(file: Path) -> Iterator[tuple[Any, Any]]:
    if file.name != "tokenizer.json":
        if file.suffix == ".txt":
            lines = re.split(r"\r\n?|\n", text_in(file).rstrip("\r\n "), maxsplit=MAX_TOKENS)
            yield from ((line.rstrip(" ") or line, number) for number, line in enumerate(lines))
        else:
            yield from json_in(file).items()
        if is_file(added := file.with_name("added_tokens.json")):
            yield from json_in(added).items()
        return
    document = json_in(file)
    match document.get("model"):
        case {"vocab": dict(numbers)}:
            yield from numbers.items()
        case {"vocab": list(scored)}:  # Unigram: each piece with its score
            for number, piece in enumerate(scored):
                yield piece[0] if isinstance(piece, list) and piece else None, number
        case _:
            raise ReadError('its "model" has no "vocab"', file=file, advice=_ADVICE)
    tokens = document.get("added_tokens")
    for token in tokens if isinstance(tokens, list) else ():
        yield (token.get("content"), token.get("id")) if isinstance(token, dict) else (None, None)
