"""The HDF5 files that a `tf_model.h5.index.json` of Transformers lists, seen as one model."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from h5studio.core import paths
from h5studio.core.encodings import head_text
from h5studio.core.records import Attribute, FileInfo, Trait
from h5studio.core.source import Original, Source
from h5studio.core.text import counted, encode
from h5studio.formats.keras_shards import KerasShards
from h5studio.formats.tensor_tree import array_attribute

_NOTE = "These shards hold named tensors, but not how the layers are connected."


def recognises(path: Path, head: bytes) -> bool:
    text = head_text(head)
    is_index = '"weight_map"' in text and '.h5"' in text
    return text.lstrip().startswith("{") and (is_index or path.name.endswith(".h5.index.json"))


def open_source(path: Path) -> Source:
    return TransformersShards(path)


class TransformersShards(KerasShards):
    def _mark_missing(self, group: str, shards: list[Path]) -> None:
        """A name in the index begins with that of the model, which the shards leave out."""
        stored = paths.normalize("/".join(paths.parts(group)[1:]))
        super()._mark_missing(group if group in self._holders else stored, shards)

    def info(self) -> FileInfo:
        return replace(
            super().info(),
            format="transformers-shards",
            title=f"Transformers weights in {counted(len(self.shards), 'shard')}",
            notes=(_NOTE,),
            traits=Trait.MODEL | Trait.PLACED,
        )

    def originals(self) -> Sequence[Original]:
        return ()

    def attributes(self, path: str) -> list[Attribute]:
        """Each shard lists its own tensors as `layer_names`. The whole lists them all."""
        found = super().attributes(path)
        if path != paths.ROOT:
            return found
        names = [encode(node.path[1:]) for node in self._nodes.values() if node.is_dataset]
        listing = array_attribute("layer_names", np.array(names, object))
        return [listing, *(item for item in found if not item.name.startswith(listing.name))]
