"""The JSON file that says which shard holds what, as Keras and Hugging Face write it."""

import json
from pathlib import Path, PureWindowsPath
from typing import Any

from h5studio.core.encodings import head_text
from h5studio.core.errors import ReadError
from h5studio.core.sizes import format_size
from h5studio.files.location import FileSpan
from h5studio.formats.tensor_tree import beyond_limit

MAX_INDEX_BYTES = 100_000_000
_ADVICE = "Restore the index that was saved with the shards, or open one shard by itself"


def read_weight_map(file: Path) -> dict[str, list[Path]]:
    """The shards of each name. They are looked for beside the index, and nowhere else."""
    span = FileSpan(file)
    if span.size > MAX_INDEX_BYTES:
        raise beyond_limit(file, "the index's size", format_size(MAX_INDEX_BYTES))
    try:
        index = json.loads(bytes(span.read()), object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        problem = f"line {error.lineno}, column {error.colno} is not valid JSON ({error.msg})"
        raise ReadError(problem, file=file, advice=_ADVICE) from None
    except RecursionError:
        raise ReadError("its JSON is nested too deeply", file=file, advice=_ADVICE) from None
    except ValueError as error:
        raise ReadError(str(error), file=file, advice=_ADVICE) from None
    weight_map = index.get("weight_map") if isinstance(index, dict) else None
    if not isinstance(weight_map, dict) or not weight_map:
        raise ReadError('it has no "weight_map" that lists shards', file=file, advice=_ADVICE)
    return {name: _shards(file, name, value) for name, value in weight_map.items()}


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    for key, value in pairs:
        if key in merged and merged[key] != value:
            raise ValueError(f'"{key}" is given twice, with different values')
        merged[key] = value
    return merged


def _shards(file: Path, name: str, value: object) -> list[Path]:
    names = value if isinstance(value, list) else [value]
    bases = [PureWindowsPath(item.strip()).name if isinstance(item, str) else "" for item in names]
    if not bases or not all(base and base.isprintable() and len(base) < 256 for base in bases):
        raise ReadError(f'"{name}" is not mapped to a file name', file=file, advice=_ADVICE)
    return [file.parent / base for base in bases]


def is_shard_index(path: Path, head: bytes, ending: str) -> bool:
    text = head_text(head)
    if text.lstrip().startswith("{") and '"weight_map"' in text and f'{ending}"' in text:
        return True
    is_named = path.name.lower().endswith((f"{ending}.index.json", ending.replace(".h5", ".json")))
    return is_named and path.suffix.lower() == ".json" and "{" in text
