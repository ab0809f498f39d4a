"""The rows of the formats other than HDF5. Recognising one looks at little and imports less."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from h5studio.core.encodings import head_text
from h5studio.formats.format import Format, opener

KERAS_WEIGHTS = "model.weights.h5"
CHECKPOINT_MEMBER = re.compile(r"(.+)\.(?:index|meta|data-[0-9]{5}-of-[0-9]{5})", re.DOTALL)
TABLE_MAGIC = bytes.fromhex("57fb808b247547db")

_LENGTH = rb"[\x80-\xff]{0,4}[\x00-\x7f]"
# A node, which starts with its name and its operation.
_GRAPH = re.compile(rb"\x0a%b\x0a[\x80-\xff]?[\x01-\x7f][!-~]+\x12[\x01-\x7f][A-Za-z_]" % _LENGTH)
# Schema version 1, then a meta graph.
_SAVED_MODEL = re.compile(rb"\x08\x01\x12%b[\x0a\x12]" % _LENGTH)
_KERAS_MEMBERS = (KERAS_WEIGHTS, "model.weights.npz")


def _zip_names(path: Path, head: bytes) -> list[str]:
    """The base names of the members; of a truncated archive, that of the first."""
    if not head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return []
    import struct
    import zipfile

    try:
        with zipfile.ZipFile(path) as archive:
            names = [name for name in archive.namelist() if not name.startswith("__MACOSX/")]
    except (zipfile.BadZipFile, OSError, ValueError, NotImplementedError, struct.error):
        first = head[30 : 30 + int.from_bytes(head[26:28], "little")].decode("latin-1")
        names = [KERAS_WEIGHTS if first == "metadata.json" else first]
    return [re.split(r"[/\\]", name)[-1] for name in names]


def _is_keras(path: Path, head: bytes) -> bool:
    if not head:
        return os.path.isfile(path / KERAS_WEIGHTS)
    names = _zip_names(path, head)
    return any(name in names for name in _KERAS_MEMBERS) or (
        "config.json" in names and path.suffix.lower() == ".keras"
    )


def _is_npz(path: Path, head: bytes) -> bool:
    names = _zip_names(path, head)
    is_empty = head.startswith(b"PK\x05\x06") and path.suffix.lower() == ".npz"
    return is_empty or (any(name.endswith(".npy") for name in names) and "data.pkl" not in names)


def _is_npy(path: Path, head: bytes) -> bool:
    return head.startswith(b"\x93NUMPY")


def _is_shard_index(path: Path, head: bytes, ending: str) -> bool:
    text = head_text(head)
    if text.lstrip().startswith("{") and '"weight_map"' in text and f'{ending}"' in text:
        return True
    is_named = path.name.lower().endswith((f"{ending}.index.json", ending.replace(".h5", ".json")))
    return is_named and path.suffix.lower() == ".json" and "{" in text


def _is_keras_shards(path: Path, head: bytes) -> bool:
    return _is_shard_index(path, head, ".weights.h5")


def _is_safetensors(path: Path, head: bytes) -> bool:
    has_header = head[4:8] == bytes(4) and re.match(rb'\s*\{\s*["}]', head[8:]) is not None
    return has_header or _is_shard_index(path, head, ".safetensors")


def _is_saved_model(path: Path, head: bytes) -> bool:
    if not head:
        parts = ("saved_model.pb", "variables/variables.index")
        return any(os.path.isfile(path / part) for part in parts)
    if path.name in ("fingerprint.pb", "keras_metadata.pb"):
        return os.path.isfile(path.with_name("saved_model.pb"))
    return _SAVED_MODEL.match(head) is not None


def _is_checkpoint_member(path: Path, head: bytes) -> bool:
    """A data file has no signature and may begin with anything, so its name has to tell."""
    member = CHECKPOINT_MEMBER.fullmatch(path.name)
    if not member or not os.path.isfile(path) or head.startswith(b"version https://git-lfs"):
        return False
    if path.suffix == ".meta":
        return re.match(rb"\x0a%b[\x0a\x12\x22\x2a]" % _LENGTH, head) is not None
    return path.suffix != ".index" or head.startswith(b"\0\0") or _ends_as_table(path)


def _ends_as_table(path: Path) -> bool:
    with open(path, "rb") as stream:
        stream.seek(max(0, stream.seek(0, os.SEEK_END) - len(TABLE_MAGIC)))
        return stream.read() == TABLE_MAGIC


def _is_checkpoint(path: Path, head: bytes) -> bool:
    if head:
        return "model_checkpoint_path" in head_text(head).lower() or _ends_as_table(path)
    if os.path.isfile(f"{path}.index"):
        return True
    if os.path.isdir(path):
        return os.path.isfile(path / "checkpoint") or any(path.glob("?*.index"))
    return False


def _is_graph(path: Path, head: bytes) -> bool:
    return _GRAPH.match(head) is not None


def _row(
    key: str, title: str, matches: Callable[[Path, bytes], bool], module: str, name: str
) -> Format:
    return Format(key, title, matches, opener(f"h5studio.formats.{module}", name))


_CHECKPOINT = "tf-checkpoint", "TensorFlow checkpoint"
_TENSORFLOW = "tensorflow.source"

FORMATS = (
    _row(*_CHECKPOINT, _is_checkpoint_member, _TENSORFLOW, "open_checkpoint"),
    _row("keras", "Keras model", _is_keras, "keras_archive", "KerasArchive"),
    _row("npz", "NumPy archive", _is_npz, "npz", "open_npz"),
    _row("npy", "NumPy array", _is_npy, "npz", "open_npy"),
    _row("safetensors", "safetensors", _is_safetensors, "safetensors", "open_safetensors"),
    _row("keras-shards", "Sharded Keras weights", _is_keras_shards, "keras_shards", "KerasShards"),
    _row("saved_model", "TensorFlow SavedModel", _is_saved_model, _TENSORFLOW, "open_saved_model"),
    _row("graphdef", "TensorFlow graph", _is_graph, _TENSORFLOW, "open_graph"),
    _row(*_CHECKPOINT, _is_checkpoint, _TENSORFLOW, "open_checkpoint"),
)
