"""The JSON file that says which shard holds what, as Keras and Hugging Face write it."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

from h5studio.core.encodings import head_text
from h5studio.core.errors import ReadError
from h5studio.core.records import Attribute
from h5studio.core.sizes import format_size
from h5studio.core.text import listed
from h5studio.files.location import FileSpan, read_head
from h5studio.formats.tensor_tree import Tensor, beyond_limit

MAX_INDEX_BYTES = 100_000_000
_ADVICE = "Restore the index that was saved with the shards, or open one shard by itself"


class Shard(NamedTuple):
    tensors: Sequence[Tensor] = ()
    attributes: Sequence[Attribute] = ()
    faults: Sequence[str] = ()


def read_shards(index: Path, read: Callable[[Path], Shard]) -> tuple[Shard, list[Path], list[str]]:
    """All the shards as one, their files, and warnings about those that cannot be read."""
    by_shard: dict[Path, list[str]] = {}
    weight_map = read_weight_map(index)
    for name, shards in weight_map.items():
        by_shard.setdefault(shards[0], []).append(name)
    tensors: list[Tensor] = []
    attributes: dict[str, Attribute] = {}
    warnings: list[str] = []
    faults: list[str] = []
    for shard, names in by_shard.items():
        problem = f"it is not in its shard {shard.name}. Restore the shard saved with the index."
        try:
            found, metadata, flaws = read(shard)
            faults += flaws
        except ReadError as error:
            found, metadata = [], []
            problem = f"the shard {shard.name} cannot be read: {error.explanation}"
            warnings.append(problem[0].upper() + problem[1:])
        present = {tensor.name for tensor in found}
        if strays := (present & weight_map.keys()) - set(names):
            found = [item for item in found if item.name not in strays]
            faults.append(
                f"{shard.name} holds {listed(sorted(strays), most=3)}, which the index places in "
                "another shard; only that one is read. Restore the shards saved with the index."
            )
        tensors += [replace(item, facts=(("Shard", shard.name), *item.facts)) for item in found]
        tensors += [
            Tensor(name, None, None, None, problem) for name in names if name not in present
        ]
        attributes |= {item.name: item for item in metadata}
    return Shard(tensors, list(attributes.values()), faults), list(by_shard), warnings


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


def indexes_naming(shard: Path) -> list[Path]:
    """The indexes beside a file that make it one of a set."""
    name = json.dumps(shard.name).encode()
    found = (index for index in shard.parent.glob("*.index.json") if index.is_file())
    return [index for index in found if name in read_head(index, 1 << 20)]
