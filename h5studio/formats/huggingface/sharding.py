"""Dividing tensors among the shards that Transformers loads, and the index that lists them."""

import json
import re
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from pathlib import Path

from h5studio.core.attribute_names import FOLDER_CONFIG
from h5studio.core.output_values import OutputTensor
from h5studio.core.source import Source
from h5studio.files.location import is_file
from h5studio.formats.huggingface import CONFIGS, weight_files
from h5studio.formats.huggingface.source import FolderSource
from h5studio.formats.safetensors import SafetensorsWriter, header_bytes

INDEX = "model.safetensors.index.json"
PREFERRED_TO_INDEX = "model.safetensors"
SHARD_NAME = re.compile(r"model-[0-9]{5,}-of-[0-9]{5,}\.safetensors")


class ShardWriter(SafetensorsWriter):
    def metadata(self, source: Source) -> dict[str, str]:
        """Transformers 4 refuses a file that does not name its framework."""
        found = {"format": "pt"} | super().metadata(source)
        if isinstance(source, FolderSource):
            found.pop(FOLDER_CONFIG, None)  # it is copied as a file
        return found


def shard_name(number: int, count: int) -> str:
    return f"model-{number:05}-of-{count:05}.safetensors"


def most_bytes(tensors: Sequence[OutputTensor], metadata: Mapping[str, str]) -> list[int]:
    """What an empty shard takes, and then what each tensor adds to one at the most."""
    empty = len(header_bytes([], {}, metadata)) + 8  # the padding varies
    end = sum(tensor.nbytes for tensor in tensors)
    entries = (len(header_bytes([tensor], {0: end}, {})) - 8 for tensor in tensors)
    return [empty, *(entry + t.nbytes for entry, t in zip(entries, tensors, strict=True))]


def starts_within(sizes: Sequence[int], room: int) -> list[int]:
    """Where each shard starts, if tensors keep their order and none is larger than `room`."""
    starts, used = [0], 0
    for index, size in enumerate(sizes):
        if used + size > room:
            starts.append(index)
            used = 0
        used += size
    return starts


def starts_of_count(sizes: Sequence[int], count: int) -> list[int]:
    """As `starts_within`, for `count` shards of which the largest is as small as it can be."""
    rooms = range(max(sizes), sum(sizes) + 1)
    least = bisect_left(rooms, True, key=lambda room: len(starts_within(sizes, room)) <= count)
    starts = set(starts_within(sizes, rooms[least]))
    spare = sorted(set(range(len(sizes))) - starts, key=lambda index: -sizes[index])
    return sorted([*starts, *spare[: count - len(starts)]])


def index_text(shards: Sequence[Sequence[OutputTensor]]) -> bytes:
    names = {
        tensor.name: shard_name(number, len(shards))
        for number, shard in enumerate(shards, 1)
        for tensor in shard
    }
    total = sum(tensor.nbytes for shard in shards for tensor in shard)
    return json.dumps({"metadata": {"total_size": total}, "weight_map": names}, indent=2).encode()


def companions(source: Source) -> dict[Path, Path]:
    """The configuration and tokenizer that lie with the weights, by their place in the folder."""
    if not isinstance(source, FolderSource):
        folder = source.file.parent
        has_config = any(is_file(folder / name) for name in CONFIGS)
        if not has_config or source.file not in weight_files(folder):
            return {}
        with FolderSource(folder) as whole:
            return companions(whole)
    return {file.relative_to(source.folder): file for file in source.companions}
