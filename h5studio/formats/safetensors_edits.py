"""An edited safetensors file. Its header and its tensors both keep their order."""

import json
from pathlib import Path

from h5studio.core import progress
from h5studio.files.location import FileSpan
from h5studio.files.spans import blaming
from h5studio.formats.tensor_tree import TensorSource
from h5studio.formats.writing import Edits


def write_edited(source: TensorSource, file: Path, edits: Edits, metadata_key: str) -> None:
    span, tensors = FileSpan(source.file), source.tensors()
    at = dict(zip((tensor.name for tensor in tensors), source.paths_of(tensors), strict=True))
    with blaming(source.file):
        start = 8 + int.from_bytes(span.read(0, 8), "little")
        old = json.loads(span.read(8, start - 8))
    names = {name: edits.name_for(path, name) for name, path in at.items()}
    kept = sorted((old[name]["data_offsets"], name) for name in at if names[name] is not None)
    end = 0
    for (first, last), name in kept:
        old[name]["data_offsets"] = [end, end := end + last - first]
    header = {
        names.get(name, name): entry
        for name, entry in old.items()
        if names.get(name, name) is not None
    }
    if edits.texts is not None:
        header = {metadata_key: None} | header | {metadata_key: dict(edits.texts)}
    text = json.dumps(header, ensure_ascii=False, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    replaced = set(edits.alterations.replaced)
    progress.begin("Saving", end)
    with open(file, "wb") as stream:
        stream.write(len(text).to_bytes(8, "little") + text)
        for (first, last), name in kept:
            with blaming(source.file, at[name]):
                for block in (
                    (values.tobytes() for values in edits.alterations.values(at[name]))
                    if at[name] in replaced
                    else span.part(start + first, last - first).blocks()
                ):
                    stream.write(block)
                    progress.advance(len(block))
