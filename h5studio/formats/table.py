"""The table of formats. A format's module is imported when it is first asked something."""

from __future__ import annotations

import importlib
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol, cast

if TYPE_CHECKING:
    from h5studio.core.source import Source
    from h5studio.formats.writing import Writer


class FormatModule(Protocol):
    """What the module or package of a format has. Importing it must not load HDF5.

    It may also have `resembles`, which is asked as `recognises` is, but only once no format
    has recognised the file.
    """

    def recognises(self, path: Path, head: bytes) -> bool:
        """Be cheap. The head is empty for a folder, and for a prefix that names no file."""

    def open_source(self, path: Path) -> Source: ...

    def writer(self) -> Writer:
        """Only where the row says `is_written`."""


@dataclass(frozen=True, slots=True)
class Format:
    key: str
    title: str
    module_name: str
    endings: tuple[str, ...]  # the first is the usual one; a folder has none
    is_written: bool = False
    is_native: bool = False  # its files have `Trait.NATIVE`
    has_any_name: bool = False  # its library loads it whatever it is called
    other_names: tuple[str, ...] = ()  # patterns for a file dialog; never given to an output

    @property
    def module(self) -> FormatModule:
        return cast(FormatModule, importlib.import_module(f"h5studio.formats.{self.module_name}"))


HDF5 = Format(
    "hdf5",
    "HDF5",
    "hdf5",
    (".h5", ".hdf5", ".hdf", ".he5", ".nc", ".nxs", ".h5ad"),
    is_written=True,
    is_native=True,
    other_names=("*.mat",),
)
# In the order in which they are asked. A checkpoint's data file may begin with anything.
FORMATS = (
    HDF5,
    Format(
        "tf-checkpoint",
        "TensorFlow checkpoint",
        "tensorflow.checkpoint",
        (".index", ".ckpt"),
        other_names=("checkpoint",),
    ),
    Format("gguf", "GGUF", "gguf", (".gguf",)),
    Format("tflite", "TFLite", "tflite", (".tflite",)),
    Format("npy", "NumPy array", "npy", (".npy",)),
    Format("safetensors", "safetensors", "safetensors", (".safetensors",), is_written=True),
    Format(
        "pytorch",
        "PyTorch",
        "pytorch",
        (".pt", ".pth", ".ckpt", ".bin", ".pth.tar"),
        is_written=True,
        has_any_name=True,
    ),
    Format("keras", "Keras model", "keras", (".keras",), is_written=True),
    Format("npz", "npz", "npz", (".npz",), is_written=True),
    Format("keras-shards", "Sharded Keras weights", "keras_shards", (".json",)),
    Format(
        "transformers-shards", "Sharded Transformers weights", "transformers_shards", (".json",)
    ),
    Format("saved_model", "TensorFlow SavedModel", "tensorflow.saved_model", (".pb",)),
    Format("graphdef", "TensorFlow graph", "tensorflow.graphdef", (".pb",)),
    Format("onnx", "ONNX", "onnx", (".onnx",), is_written=True),
    Format(
        "huggingface", "Hugging Face folder", "huggingface", (), is_written=True, has_any_name=True
    ),
)
WRITTEN = tuple(row for row in FORMATS if row.is_written and row.endings)
NAME_PATTERNS = tuple(
    dict.fromkeys(
        pattern
        for row in FORMATS
        for pattern in (*(f"*{ending}" for ending in row.endings), *row.other_names)
    )
)

# Too common, or too long, for a desktop to tell a file's kind by.
UNTELLING_ENDINGS = (".json", ".bin", ".index", ".pth.tar")


class Exported(NamedTuple):
    title: str
    delimiter: str = ""  # if it is text


# What one dataset can be written as, by the ending.
EXPORTED = {
    ".npy": Exported("NumPy (.npy)"),
    ".csv": Exported("CSV", ","),
    ".tsv": Exported("Tab-separated", "\t"),
}


def format_named(file: Path, like: Format | None = None) -> Format | None:
    """The format that a name suggests. Only a file that is yet to be written goes by this.

    Where formats share an ending, the one that it is `like` comes first.
    """
    rows = (like, *FORMATS) if like else FORMATS
    return next((row for row in rows if file.name.lower().endswith(row.endings)), None)


def is_named_as_array(file: Path) -> bool:
    return file.suffix.lower() == ".npy"


def is_named_as_data(file: Path) -> bool:
    """An array or a table, which holds one dataset. A drag has only the name to go by."""
    return file.suffix.lower() in (*EXPORTED, ".txt")


def is_named_as_hdf5(name: str) -> bool:
    """Its other endings, such as `.nc`, are also given to files that are not HDF5."""
    return name.lower().endswith(HDF5.endings[:3])
