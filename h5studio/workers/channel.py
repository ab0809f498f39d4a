"""Messages between a process and its child, over the child's standard pipes."""

import pickle
import struct
from io import RawIOBase
from typing import Any

_LENGTH = struct.Struct("<Q")

Frames = list[bytes | bytearray | memoryview]


def pack(message: Any) -> Frames:
    """Arrays travel as raw buffers beside the pickle, which saves two copies."""
    buffers: list[pickle.PickleBuffer] = []
    body = pickle.dumps(message, protocol=5, buffer_callback=buffers.append)
    return [body, *(buffer.raw() for buffer in buffers)]


def unpack(frames: Frames) -> Any:
    return pickle.loads(frames[0], buffers=frames[1:])


def send(pipe: RawIOBase, frames: Frames) -> None:
    header = struct.pack(f"<{len(frames) + 1}Q", len(frames), *map(len, frames))
    for frame in (header + frames[0], *frames[1:]):
        rest = memoryview(frame)
        while rest:
            rest = rest[pipe.write(rest) :]


def receive(pipe: RawIOBase) -> Frames:
    """The next message. Raises `EOFError` once the other process has gone."""
    (count,) = _LENGTH.unpack(_read(pipe, _LENGTH.size))
    lengths = struct.unpack(f"<{count}Q", _read(pipe, count * _LENGTH.size))
    return [_read(pipe, length) for length in lengths]


def _read(pipe: RawIOBase, length: int) -> bytearray:
    data = bytearray(length)
    rest = memoryview(data)
    while rest:
        count = pipe.readinto(rest)
        if not count:
            raise EOFError
        rest = rest[count:]
    return data
