"""A TensorFlow checkpoint, by whichever of its names a person gives."""

import functools
import re
from pathlib import Path

from h5studio.core.encodings import head_text
from h5studio.core.errors import NotFoundError
from h5studio.core.numpy_types import TEXT
from h5studio.core.records import Attribute, FileInfo, Trait
from h5studio.files.location import FileSpan, is_file, is_folder
from h5studio.files.spans import DamageError, blaming, damage_text
from h5studio.formats.protobuf import LENGTH_PATTERN, Message
from h5studio.formats.tensor_tree import TensorSource, total_size
from h5studio.formats.tensorflow.bundle import OBJECT_GRAPH, Bundle
from h5studio.formats.tensorflow.graph import Graph
from h5studio.formats.tensorflow.graphdef import (
    CONSTANTS_NOTE,
    graph_source,
)
from h5studio.formats.tensorflow.locate import (
    CHECKPOINT_MEMBER,
    STATE_FILE,
    ends_as_table,
    find_index,
)


def recognises(path: Path, head: bytes) -> bool:
    """A data file has no signature and may begin with anything, so its name has to tell."""
    member = CHECKPOINT_MEMBER.fullmatch(path.name)
    if not member or not is_file(path) or head.startswith(b"version https://git-lfs"):
        return False
    if path.suffix == ".meta":
        return re.match(rb"\x0a%b[\x0a\x12\x22\x2a]" % LENGTH_PATTERN, head) is not None
    return path.suffix != ".index" or head.startswith(b"\0\0") or ends_as_table(path)


def resembles(path: Path, head: bytes) -> bool:
    if head:
        return "model_checkpoint_path" in head_text(head).lower() or ends_as_table(path)
    if is_file(path.parent / f"{path.name}.index"):
        return True
    if is_folder(path):
        return is_file(path / "checkpoint") or any(path.glob("?*.index"))
    return False


def open_source(path: Path) -> TensorSource:
    index, notes = find_index(path)
    meta = index.with_suffix(".meta")
    if not index.is_file():
        if path == meta:
            return _open_meta_graph(meta, index)
        raise NotFoundError(
            f"this is part of a TensorFlow checkpoint whose index, {index.name}, is missing",
            file=path,
            advice="Put that file in the same folder; it has the names and shapes",
        )
    bundle = Bundle(index)
    version = 2 if any(tensor.name == OBJECT_GRAPH for tensor in bundle.tensors) else 1
    has_meta = meta.is_file()
    graph = f"the graph is in {meta.name}" if has_meta else "it has no graph"
    notes.insert(0, f"A checkpoint holds the values of variables; {graph}.")
    # The `checkpoint` file decides which one is read, so a change to it is a change to this source.
    state = path / STATE_FILE if path.is_dir() else path
    files = tuple(dict.fromkeys([*bundle.files, *filter(is_file, (meta, state))]))
    title = f"TensorFlow {version} checkpoint"
    info = FileInfo(
        path,
        "tf-checkpoint",
        title,
        total_size(files),
        files,
        tuple(notes),
        tuple(bundle.warnings),
        traits=Trait.MODEL | Trait.VARIABLES,
        expendable=(f"/{OBJECT_GRAPH}",),
    )

    @functools.cache
    def attributes() -> list[Attribute]:
        try:
            return Graph(_read_message(meta).payload(2)).attributes() if has_meta else []
        except DamageError as error:
            return [Attribute(meta.name, None, TEXT, None, damage_text(error))]

    return TensorSource(info, bundle.tensors, attributes)


def _read_message(file: Path) -> Message:
    return Message.of(FileSpan(file))


def _open_meta_graph(meta: Path, index: Path) -> TensorSource:
    with blaming(meta):
        graph = Graph(_read_message(meta).payload(2))
    notes = (
        f"This is the graph of a checkpoint and has no trained weights: they are in {index.name} "
        f"and its data files, which are not in this folder. {CONSTANTS_NOTE}",
    )
    return graph_source(meta, "TensorFlow MetaGraph", graph, notes)
