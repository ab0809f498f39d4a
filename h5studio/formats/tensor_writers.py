"""Writing tensors as safetensors, .npz or .npy, one bounded block at a time."""

import json
import math
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from h5studio.core import progress
from h5studio.core.errors import ReadError
from h5studio.core.numpy_types import is_extra
from h5studio.core.records import Shape
from h5studio.formats.safetensors import METADATA_KEY, TYPES

_CODES = {name: code for code, name in TYPES.items()}


@dataclass(frozen=True, slots=True)
class OutputTensor:
    """`blocks()` gives arrays which, flattened and joined, are the values in C order."""

    path: str
    shape: Shape
    dtype: np.dtype[Any]
    blocks: Callable[[], Iterable[NDArray[Any]]]

    @property
    def name(self) -> str:
        return self.path.removeprefix("/")

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def flat_blocks(self, dtype: np.dtype[Any]) -> Iterator[NDArray[Any]]:
        """The values in this type. A wrong number of them would corrupt the file, so it fails."""
        left = math.prod(self.shape)
        for block in self.blocks():
            flat = np.ascontiguousarray(block, dtype).reshape(-1)
            left -= flat.size
            if left < 0:
                break
            yield flat
            progress.advance(flat.size * self.dtype.itemsize)
        if left:
            raise ReadError("its values do not fit its shape", path=self.path, advice="Try again")


def _write_values(stream: IO[bytes], tensor: OutputTensor, dtype: np.dtype[Any]) -> None:
    for block in tensor.flat_blocks(dtype):
        if block.nbytes:
            stream.write(block.view(np.uint8).data)


def safetensors_holds(dtype: np.dtype[Any]) -> bool:
    return dtype.name in _CODES


def write_safetensors(
    file: Path, tensors: Sequence[OutputTensor], metadata: Mapping[str, str] | None = None
) -> None:
    # Widest types first, so that every tensor is aligned for readers that map the file.
    placed = sorted(range(len(tensors)), key=lambda index: -tensors[index].dtype.itemsize)
    starts, end = {}, 0
    for index in placed:
        starts[index] = end
        end += tensors[index].nbytes
    header: dict[str, Any] = {METADATA_KEY: dict(metadata)} if metadata else {}
    for index, tensor in enumerate(tensors):
        header[tensor.name] = {
            "dtype": _CODES[tensor.dtype.name],
            "shape": list(tensor.shape),
            "data_offsets": [starts[index], starts[index] + tensor.nbytes],
        }
    text = json.dumps(header, ensure_ascii=False, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    with open(file, "wb") as stream:
        stream.write(len(text).to_bytes(8, "little") + text)
        for index, tensor in enumerate(tensors):
            stream.seek(8 + len(text) + starts[index])
            is_big = tensor.dtype.str[0] == ">"
            _write_values(
                stream, tensor, tensor.dtype.newbyteorder("<") if is_big else tensor.dtype
            )


def npy_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The type that .npy stores these values in. float32 holds every short float exactly."""
    if dtype.names is not None:
        return np.dtype([(name, npy_dtype(dtype[name])) for name in dtype.names])
    if dtype.subdtype is not None:
        return np.dtype((npy_dtype(dtype.base), dtype.shape))
    return np.dtype(np.float32 if is_extra(dtype) else dtype.str)


def _write_array(stream: IO[bytes], tensor: OutputTensor) -> None:
    dtype = npy_dtype(tensor.dtype)
    fields = {"descr": np.lib.format.dtype_to_descr(dtype), "fortran_order": False}
    text = repr(fields | {"shape": tuple(map(int, tensor.shape))}).encode()
    version = 3 if not text.isascii() else 2 if len(text) > 65_000 else 1
    width = 2 if version == 1 else 4
    text += b" " * (-(len(text) + 9 + width) % 64) + b"\n"
    stream.write(np.lib.format.magic(version, 0) + len(text).to_bytes(width, "little") + text)
    _write_values(stream, tensor, dtype)


def write_npy(file: Path, tensor: OutputTensor) -> None:
    with open(file, "wb") as stream:
        _write_array(stream, tensor)


def write_npz(file: Path, tensors: Sequence[OutputTensor]) -> None:
    with zipfile.ZipFile(file, "w") as archive:
        for tensor in tensors:
            with archive.open(f"{tensor.name}.npy", "w", force_zip64=True) as stream:
                _write_array(stream, tensor)
