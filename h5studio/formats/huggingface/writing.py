"""Writing a Hugging Face folder that differs from another only in its weights."""

import json
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from h5studio.core import progress
from h5studio.core.errors import RefusedError
from h5studio.core.output_values import Alterations, OutputTensor, Turns
from h5studio.core.source import Source
from h5studio.core.text import listed
from h5studio.files.location import FileSpan, is_file, is_folder
from h5studio.formats.huggingface import SHARD, weight_files
from h5studio.formats.huggingface.source import FolderSource
from h5studio.formats.huggingface.vocabulary import json_in
from h5studio.formats.pytorch.writing import TorchWriter
from h5studio.formats.safetensors import SafetensorsWriter, write_safetensors
from h5studio.formats.selected import Selected
from h5studio.formats.writing import Writer


class FolderWriter(Writer):
    def can_copy(self, source: Source) -> bool:
        return isinstance(source, FolderSource)

    def outputs(self, source: Source, output: Path) -> tuple[Path, ...]:
        assert isinstance(source, FolderSource)
        if is_file(output):
            raise RefusedError(
                "this is a file, and a folder is to be written", file=output, advice="Rename one"
            )
        files = tuple(output / file.relative_to(source.folder) for file in source.info().files)
        there = weight_files(output) if is_folder(output) else []
        if stale := [f.name for f in there if f not in files and not SHARD.search(f.name)]:
            raise RefusedError(
                f"it holds {listed(stale)}, which could be loaded in place of the result",
                file=output,
                advice="Choose another folder",
            )
        return files

    def stage(
        self, source: Source, output: Path, add: Callable[[Path], Path], alterations: Alterations
    ) -> list[str]:
        assert isinstance(source, FolderSource)
        notes = []
        for file, place in zip(source.info().files, self.outputs(source, output), strict=True):
            if file in source.shards:
                notes += _write_shard(source.shards[file], add(place), alterations)
            elif file == source.weights and alterations.dropped:
                index = json_in(file)
                names = index["weight_map"].items()
                index["weight_map"] = {k: v for k, v in names if not alterations.drops(f"/{k}")}
                add(place).write_text(json.dumps(index, indent=2))
            else:
                with open(add(place), "wb") as stream:
                    for block in FileSpan(file).blocks():
                        stream.write(block)
                        progress.advance(0)
        inner = [f for f in source.companions if f.suffix in (".safetensors", ".bin")]
        if inner:
            names = listed([file.relative_to(source.folder).as_posix() for file in inner])
            notes.append(f"The weights in {names} are copied unchanged from {source.folder.name}.")
        return list(dict.fromkeys(notes))


def _write_shard(shard: Source, file: Path, alterations: Alterations) -> list[str]:
    nodes = {node.path: node for node in shard.walk() if node.is_dataset}
    replaced = dict.fromkeys(path for path in alterations.replaced if path in nodes)
    if TorchWriter().can_copy(shard):
        return TorchWriter().copy(shard, file, replace(alterations, replaced=list(replaced)))
    tensors, turns = [], Turns(alterations)
    for path in nodes:
        if not alterations.drops(path):
            stored = Selected.of(shard.dataset(path))
            blocks = turns.blocks_of(path) if path in replaced else None
            blocks = blocks or partial(stored.blocks, shard)
            tensors.append(OutputTensor(path, stored.shape, stored.dtype(shard), blocks))
    write_safetensors(file, tensors, SafetensorsWriter().metadata(shard))
    return []
