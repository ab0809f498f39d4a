"""The ways in which a pickle and its storages share a file: a zip, end to end, or a tar."""

import io
import itertools
import operator
import struct
import tarfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from h5studio.core.numpy_types import named_type
from h5studio.core.sizes import format_size
from h5studio.core.text import printable
from h5studio.files.location import FileSpan
from h5studio.files.spans import Checked, DamageError, Span
from h5studio.files.zip_members import Member, list_members, new_archive
from h5studio.formats.pytorch import LEGACY_MAGIC, pickles
from h5studio.formats.pytorch.pickles import Built, LimitError, Name

STORAGE_TYPES = {
    "BoolStorage": "bool",
    "ByteStorage": "uint8",
    "CharStorage": "int8",
    "ShortStorage": "int16",
    "IntStorage": "int32",
    "LongStorage": "int64",
    "HalfStorage": "float16",
    "BFloat16Storage": "bfloat16",
    "FloatStorage": "float32",
    "DoubleStorage": "float64",
    "ComplexFloatStorage": "complex64",
    "ComplexDoubleStorage": "complex128",
    "UntypedStorage": "uint8",
    "QInt8Storage": "int8",
    "QUInt8Storage": "uint8",
    "QInt32Storage": "int32",
    "QUInt4x2Storage": "uint8",
    "QUInt2x4Storage": "uint8",
}
_ITEMSIZES = {kind: named_type(dtype).itemsize for kind, dtype in STORAGE_TYPES.items()}
_LEGACY_VERSION = 1001
_ALIGNMENT = 64  # which `torch.load(mmap=True)` counts on


@dataclass(frozen=True, slots=True)
class Storage:
    """The bytes that one or more tensors look into."""

    key: str
    kind: Name
    count: int
    device: str = "cpu"
    window: tuple[Any, ...] | None = None  # before PyTorch 0.4: a name, an offset and a count

    @property
    def nbytes(self) -> int:
        return self.count * _ITEMSIZES[self.kind.name]


class Container:
    """Raises `DamageError` or `LimitError`."""

    root: Any
    protocol: int
    pickle_bytes = 0
    is_zip = is_script = is_big_endian = False

    def __init__(self, file: Path) -> None:
        self.span = FileSpan(file)
        self._storages: dict[str, Storage] = {}
        self._members: dict[str, Member] = {}
        self._starts: dict[str, int] = {}
        # Only the storages in use keep their decoders and pages.
        self.open = lru_cache(maxsize=8)(self._open)
        if self.span.head(2) == b"PK":
            self._read_zip(file)
        elif self.span.head(1) == b"\x80":
            self._read_legacy()
        else:
            try:
                self._read_tar()
            except DamageError:
                raise
            except (tarfile.TarError, struct.error, LookupError, TypeError, ValueError):
                raise DamageError("its tar archive does not hold tensors and storages") from None

    def _storage(self, folder: str, reference: Any) -> Any:
        match reference:
            case ("module", Name() as kind, *_):  # with its source code, in the older format
                return kind
            case ("storage", Name() as kind, str(key), str(device), int(count), *rest) if (
                0 <= count < 1 << 60 and len(key + device) < 256
            ):
                if kind.name not in STORAGE_TYPES:
                    raise DamageError(f"{printable(str(kind), limit=80)} is no known storage")
                window = rest[0] if rest else None
                if window is not None and not _is_window(window):
                    raise DamageError("its pickle does not say which part of a storage it means")
                storage = Storage(folder + key, kind, count, device, window)
                if self._storages.setdefault(storage.key, storage).nbytes != storage.nbytes:
                    raise DamageError("its pickle gives one storage two sizes")
                return storage
        raise DamageError("its pickle refers to something that is not a storage")

    def _read_zip(self, file: Path) -> None:
        members = list_members(file)
        found = [name for name in members if name.rpartition("/")[2] == "data.pkl"]
        if not found:
            raise DamageError("the archive has no data.pkl")
        folder = min(found, key=len).removesuffix("data.pkl")
        self._members = {
            name.removeprefix(folder): member
            for name, member in members.items()
            if name.startswith(folder)
        }
        if any(member.is_repeated for member in self._members.values()):
            raise DamageError("the archive has two members of one name")
        self.is_zip, self.is_script = True, "constants.pkl" in self._members
        self.is_big_endian = "byteorder" in self._members and self._whole("byteorder") == b"big"
        self.root = self._load("data")
        state = getattr(self.root, "state", None)
        # Freezing a script moves its weights there.
        if self.is_script and isinstance(state, Built) and (constants := self._load("constants")):
            state.pairs.append(["constants", constants])
        for key, storage in self._storages.items():
            shown = printable(key, limit=80)
            if key not in self._members:
                raise DamageError(f"the archive lacks {shown}, which holds a tensor's values")
            if self._members[key].entry.file_size < storage.nbytes:
                raise DamageError(f"{shown} in the archive is shorter than its pickle says")

    def _whole(self, name: str) -> bytes:
        span = self._member(name)
        if span.size > pickles.MAX_BYTES:
            raise LimitError("the size of its pickle", format_size(pickles.MAX_BYTES))
        return span.read()

    def _member(self, name: str) -> Span:
        member = self._members[name]
        # PyTorch can be told to leave checksums at zero.
        return member.open_checked() if member.entry.CRC else member.open()

    def _load(self, name: str) -> Any:
        raw = self._whole(f"{name}.pkl")
        self.protocol = _protocol(raw)
        self.pickle_bytes += len(raw)
        return pickles.load(io.BytesIO(raw), partial(self._storage, f"{name}/"))

    def _read_legacy(self) -> None:
        length = 1 << 20
        while True:
            stream = io.BytesIO(self.span.head(min(length, self.span.size)))
            try:
                *_, self.root, keys = (
                    pickles.load(stream, partial(self._storage, "")) for _ in range(5)
                )
                break
            except DamageError:
                if stream.tell() < length:
                    raise
            if length >= pickles.MAX_BYTES:
                raise LimitError("the size of its pickle", format_size(pickles.MAX_BYTES))
            length *= 16
        self.protocol = _protocol(stream.getvalue())
        end = self.pickle_bytes = stream.tell()
        is_listed = isinstance(keys, list) and all(isinstance(key, str) for key in keys)
        if not is_listed or sorted(keys) != sorted(self._storages):
            raise DamageError("its list of storages does not fit its tensors")
        for key in keys:
            self._starts[key] = end + 8
            end += 8 + self._storages[key].nbytes
        if end > self.span.size:
            raise DamageError(f"it has {self.span.size:,} of its {end:,} bytes")

    def _read_tar(self) -> None:
        """The format of 2017, in which torchvision's first models are still passed around."""
        with tarfile.open(fileobj=self.span.stream(), mode="r:") as archive:
            found = {entry.name: entry for entry in itertools.islice(archive, 8)}
        span, listing, main = (
            self.span.part(found[name].offset_data, found[name].size)
            for name in ("storages", "tensors", "pickle")
        )
        self.protocol, self.pickle_bytes, end = 2, listing.size + main.size, 0
        if self.pickle_bytes > pickles.MAX_BYTES:
            raise LimitError("the size of its pickle", format_size(pickles.MAX_BYTES))

        def record(most: int = 512) -> Any:
            nonlocal end
            stream = io.BytesIO(span.head(min(most, span.size), end))
            value = pickles.load(stream, str)
            end += stream.tell()
            return value

        places: dict[str, tuple[Storage, int]] = {}
        for _ in range(record()):
            key, device, kind = record()
            count = int.from_bytes(span.read(end, 8), "little")
            storage = self._storage("", ("storage", kind, _key(key), device, count))
            self._starts[storage.key] = found["storages"].offset_data + end + 8
            places[storage.key] = storage, 0
            end += 8 + span.part(end + 8, storage.nbytes).size
        for key, whole, offset, _ in record(16 << 20):
            places[_key(key)] = places[_key(whole)][0], operator.index(offset)
        stream, calls = io.BytesIO(listing.read()), {}
        for _ in range(pickles.load(stream, str)):
            key, place, _ = pickles.load(stream, str)
            (rank,) = struct.unpack("<B7x", stream.read(8))
            *axes, offset = struct.unpack(f"<{2 * rank + 1}q", stream.read(16 * rank + 8))
            storage, start = places[_key(place)]
            shape, strides = (tuple(axes[:rank]), tuple(axes[rank:])) if rank else ((0,), (1,))
            args = (storage, start + offset, shape, strides)
            calls[_key(key)] = Built(Name("torch._utils", "_rebuild_tensor"), args)
        self.root = pickles.load(
            io.BytesIO(main.read()),
            lambda key: key[0] if isinstance(key, tuple) else calls[_key(key)],
        )

    def _open(self, key: str) -> Span:
        if self.is_zip:
            return self._member(key)
        start, storage = self._starts[key], self._storages[key]
        if int.from_bytes(self.span.read(start - 8, 8), "little") != storage.count:
            raise DamageError("its storage has another length than its pickle says")
        return self.span.part(start, storage.nbytes)

    def extras(self) -> dict[str, Span]:
        """What someone has put into the archive beside PyTorch's own members."""
        own = ("data.pkl", "byteorder", "version")
        names = (name for name in self._members if not name.startswith((".", "data/")))
        return {name: self._member(name) for name in names if name not in own}

    def verify(self, key: str) -> None:
        if isinstance(span := self.open(key), Checked):
            span.verify()


def _is_window(value: Any) -> bool:
    match value:
        case tuple([str(name), int(offset), int(count)]):
            return len(name) < 256 and 0 <= offset < 1 << 60 and 0 <= count < 1 << 60
    return False


def _key(value: Any) -> str:
    return value if isinstance(value, str) else str(operator.index(value))


def _protocol(raw: bytes) -> int:
    return min(5, max(2, raw[1])) if raw[:1] == b"\x80" and raw[1:] else 2


Contents = Callable[[Storage], Iterable[bytes | memoryview]]


def write(file: Path, root: Any, contents: Contents, like: Container | None, protocol: int) -> None:
    """Write `root`, and the bytes of each storage that it refers to, in the format of `like`."""
    is_zip = like is None or like.is_zip
    used: dict[str, tuple[str, Storage]] = {}

    def reference(storage: Storage) -> tuple[Any, ...]:
        key, _ = used.setdefault(storage.key, (str(len(used)), storage))
        found = ("storage", storage.kind, key, storage.device, storage.count)
        return found if is_zip else (*found, storage.window)

    main = pickles.dumps(root, reference, protocol)
    if is_zip:
        order = b"big" if like and like.is_big_endian else b"little"
        small = {"data.pkl": main, "byteorder": order, "version": b"3\n"}
        members: list[tuple[str, int, Iterable[bytes | memoryview]]]
        members = [(name, len(raw), [raw]) for name, raw in small.items()]
        members += [(f"data/{key}", each.nbytes, contents(each)) for key, each in used.values()]
        extras = like.extras() if like and not like.is_script else {}
        members += [(name, span.size, span.blocks()) for name, span in extras.items()]
        with new_archive(file) as archive:
            for name, size, blocks in members:
                archive.add(f"archive/{name}", size, blocks, _ALIGNMENT)
        return
    sizes = Built(pairs=[["short", 2], ["int", 4], ["long", 4]])
    system = [["protocol_version", _LEGACY_VERSION], ["little_endian", True], ["type_sizes", sizes]]
    with open(file, "wb") as stream:
        for value in (LEGACY_MAGIC, _LEGACY_VERSION, Built(pairs=[*map(list, system)])):
            stream.write(pickles.dumps(value, reference))
        stream.write(main + pickles.dumps([key for key, _ in used.values()], reference))
        for _, storage in used.values():
            stream.write(storage.count.to_bytes(8, "little"))
            stream.writelines(contents(storage))
