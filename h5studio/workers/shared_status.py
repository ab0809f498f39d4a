"""A little shared memory that outlives a crash of the child, and costs nothing to write."""

import os
import struct
from typing import Self

from h5studio.files import processes

_SIZE = 16384
_BEAT, _CHUNK, _ABANDONED, _PLACE = 0, 4, 8, 16
_NUMBER = struct.Struct("<I")
_ROOM = _SIZE - _PLACE - _NUMBER.size


class SharedStatus:
    """Holds the child's heartbeat, what it is reading, and whether its answer is still wanted."""

    def __init__(self, key: str) -> None:
        self.key = key
        self._beats = 0
        self._memory = processes.shared_memory(key, _SIZE)

    @classmethod
    def create(cls) -> Self:
        return cls(processes.new_shared_memory(_SIZE))

    @property
    def descriptors(self) -> tuple[int, ...]:
        """What the child must inherit."""
        return (int(self.key),) if self.key.isdigit() else ()

    def close(self) -> None:
        self._memory.close()
        for descriptor in self.descriptors:
            os.close(descriptor)

    def beat(self) -> None:
        self._beats = (self._beats + 1) & 0xFFFFFFFF
        _NUMBER.pack_into(self._memory, _BEAT, self._beats)

    @property
    def beats(self) -> int:
        return int(_NUMBER.unpack_from(self._memory, _BEAT)[0])

    @property
    def chunk_bytes(self) -> int:
        """The largest chunk that the current call puts through a filter."""
        return int(_NUMBER.unpack_from(self._memory, _CHUNK)[0])

    @chunk_bytes.setter
    def chunk_bytes(self, size: int) -> None:
        _NUMBER.pack_into(self._memory, _CHUNK, min(size, 0xFFFFFFFF))

    @property
    def abandoned(self) -> bool:
        return bool(self._memory[_ABANDONED])

    @abandoned.setter
    def abandoned(self, value: bool) -> None:
        self._memory[_ABANDONED] = value

    @property
    def place(self) -> tuple[str, str]:
        """The file and the object in it that the child named last."""
        (length,) = _NUMBER.unpack_from(self._memory, _PLACE)
        start = _PLACE + _NUMBER.size
        text = self._memory[start : start + length].decode("utf-8", "surrogateescape")
        file, _, path = text.partition("\0")
        return file, path

    @place.setter
    def place(self, place: tuple[str, str]) -> None:
        raw = "\0".join(place).encode("utf-8", "surrogateescape")[:_ROOM]
        self._memory[_PLACE : _PLACE + _NUMBER.size + len(raw)] = _NUMBER.pack(len(raw)) + raw
