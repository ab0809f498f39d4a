"""The JSON in which Keras describes a model, from attributes or from a file of its own."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from h5studio.core.attribute_names import CONFIG
from h5studio.core.errors import ReadError, reason
from h5studio.core.sizes import format_size
from h5studio.core.text import decode
from h5studio.files.location import OpenSpan

MAX_NESTING = 200
_MAX_JSON_BYTES = 64 << 20
# Keras's counters: in the names of layers, and in its numbering of shared objects.
COUNTERS = re.compile(r'(?<=[a-zA-Z0-9])(_[0-9]+)+(?=(_input)?")|(?<="shared_object_id": )[0-9]+')


def text_of(value: Any) -> str | None:
    """The text of an attribute that holds one string, however it is stored."""
    if getattr(value, "size", None) == 1:
        value = value.item()
    return decode(value) if isinstance(value, str | bytes) else None


def read_documents(attrs: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """The attributes that are JSON objects, and notes on a configuration that is not."""
    documents, notes = {}, []
    for name, value in attrs.items():
        text = (text_of(value) or "").encode("utf-8", "surrogatepass")
        try:
            document = json.loads(text) if b"{" in text else None
        except (ValueError, RecursionError):
            document = None
        if isinstance(document, dict) and _is_shallow(document):
            documents[name] = document
        elif name == CONFIG:
            notes.append(
                f"The model's configuration is not JSON of at most {MAX_NESTING} levels, "
                "so classes and connections are not taken from it."
            )
    return documents, notes


def _is_shallow(document: Any) -> bool:
    level = [document]
    for _ in range(MAX_NESTING):
        level = [
            child
            for item in level
            for child in (item.values() if isinstance(item, dict) else item)
            if isinstance(child, dict | list)
        ]
        if not level:
            return True
    return False


def read_file(file: Path, advice: str) -> Any:
    """The model configuration in a JSON file. None if the file is of another kind."""
    if not file.is_file():
        return None
    with OpenSpan(file) as span:
        head = span.head(4096)
        starts_so = head.lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n").startswith(b"{")
        if not starts_so and file.suffix.lower() != ".json":
            return None
        data = span.head(min(span.size, _MAX_JSON_BYTES + 1))
    if len(data) > _MAX_JSON_BYTES:
        problem = f"it is beyond the limit of {format_size(_MAX_JSON_BYTES)} for a configuration"
        raise ReadError(problem, file=file, advice=advice)
    try:
        text = json.dumps(json.loads(data.decode(json.detect_encoding(data), "replace")))
    except (ValueError, RecursionError) as error:
        problem = "it is nested too deeply" if isinstance(error, RecursionError) else reason(error)
        raise ReadError(f"this is not valid JSON: {problem}", file=file, advice=advice) from None
    return read_documents({CONFIG: text})[0].get(CONFIG, {})
