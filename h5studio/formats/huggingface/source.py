"""Reading a Hugging Face folder."""

import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from h5studio.core import paths
from h5studio.core.attribute_names import FOLDER_CONFIG
from h5studio.core.errors import NotFoundError, ReadError
from h5studio.core.records import FileInfo, Trait
from h5studio.core.text import counted, listed
from h5studio.files.location import files_in, is_file, is_folder, read_head, require_file
from h5studio.files.unrecognised import HEAD_BYTES, unrecognised
from h5studio.formats import pytorch, safetensors
from h5studio.formats.huggingface import CONFIGS, SHARD, weight_files
from h5studio.formats.huggingface.vocabulary import (
    json_in,
    read_vocabulary,
    text_in,
    vocabulary_file,
)
from h5studio.formats.shard_index import Shard, read_shards
from h5studio.formats.tensor_tree import TensorSource, text_attribute, total_size, with_faults

# Other copies of the weights, and the state of the run that trained them.
_NOT_COMPANIONS = re.compile(
    r".*\.(safetensors|bin|pth?|ckpt|h5|keras|msgpack|onnx|onnx_data|ot|gguf|tflite|npz|zip|tar)"
    r"(\.index(\.\w+)?\.json)?|trainer_state\.json|events\.out\..*"
)


class FolderSource(TensorSource):
    def __init__(self, path: Path) -> None:
        self.folder = path if is_folder(path) else path.parent
        self.shards: dict[Path, TensorSource] = {}
        choices = weight_files(self.folder)
        self.weights = choices[0] if path == self.folder or path.name in CONFIGS else path
        self.is_sharded = self.weights.suffix == ".json" or self.weights == path
        if self.is_sharded:
            found, shards, warnings = read_shards(self.weights, self._read)
        elif SHARD.search(self.weights.name):
            raise NotFoundError(
                f"it holds shards such as {self.weights.name}, but not their .index.json",
                file=self.folder,
                advice="Restore the index, or open one shard by itself",
            )
        else:
            found, shards, warnings = self._read(self.weights), [self.weights], []
        attributes, faults = list(found.attributes), list(found.faults)
        config: dict[str, Any] = {}
        if file := next(filter(is_file, (self.folder / name for name in CONFIGS)), None):
            try:
                config = json_in(file)
                attributes = [item for item in attributes if item.name != FOLDER_CONFIG]
                attributes.insert(0, text_attribute(FOLDER_CONFIG, text_in(file)))
            except ReadError as error:
                faults.append(f"{file.name}: {error.explanation}")
        files = (*dict.fromkeys(filter(is_file, [self.weights, *shards])), *self.companions)
        unused = [f.name for f in choices if f != self.weights and not SHARD.search(f.name)]
        info = FileInfo(
            path,
            "huggingface",
            "Hugging Face model" + f" in {counted(len(shards), 'shard')}" * self.is_sharded,
            total_size(files),
            files,
            _notes(config, self.weights.name, unused),
            tuple(warnings),
            self._facts(config),
            traits=Trait.MODEL,
            unconverted=("The tokenizer and the other files beside the weights are not converted.",)
            * bool(vocabulary_file(self.folder)),
            not_averageable=self._obstacle(config),
        )
        super().__init__(with_faults(info, faults), found.tensors, lambda: attributes)

    def _read(self, file: Path) -> Shard:
        require_file(file)
        head = read_head(file, HEAD_BYTES)
        form = next((each for each in (pytorch, safetensors) if each.recognises(file, head)), None)
        if form is None or (form is safetensors and head[4:8] != bytes(4)):
            raise unrecognised(file, head)
        source = self.shards[file] = form.open_source(file)
        return Shard(source.tensors(), source.attributes(paths.ROOT), source.info().faults)

    @cached_property
    def companions(self) -> list[Path]:
        """What a copy of the model needs beside its weights."""
        own = files_in(self.folder, "[!.]*")
        own = [file for file in own if not _NOT_COMPANIONS.fullmatch(file.name)]
        own = [file for file in own if file != self.weights and file not in self.shards]
        return [*own, *files_in(self.folder, "[0-9]_*/[!.]*")]  # Sentence Transformers' modules

    def _facts(self, config: dict[str, Any]) -> tuple[tuple[str, str], ...]:
        classes, words = config.get("architectures"), vocabulary_file(self.folder)
        facts = {
            "Architecture": listed([*map(str, classes)]) if isinstance(classes, list) else "",
            "Weights": self.weights.name,
            "Vocabulary": words.name if words else "",
        }
        return tuple((label, text) for label, text in facts.items() if text)

    def _obstacle(self, config: dict[str, Any]) -> str:
        if config.get("quantization_config"):
            return "the model is quantised, and a mean would not lie on its steps"
        found = (shard.info().not_averageable for shard in self.shards.values())
        return next(filter(None, found), "")

    def verify(self) -> None:
        for shard in self.shards.values():
            shard.verify()

    def vocabulary(self) -> Sequence[str] | None:
        return self._words

    @cached_property
    def _words(self) -> list[str] | None:
        file = vocabulary_file(self.folder)
        return read_vocabulary(file) if file else None


def _notes(config: dict[str, Any], weights: str, unused: list[str]) -> tuple[str, ...]:
    notes = ["A Hugging Face folder holds named tensors, but not how the layers are connected."]
    if config.get("tie_word_embeddings") is True:
        notes.append("Its output layer is tied to the embedding, and may not be stored again.")
    if unused:
        notes.append(f"The weights are those of {weights}. Not read: {listed(unused)}.")
    return tuple(notes)
