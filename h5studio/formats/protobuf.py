"""Protocol buffers without their schemas. Long fields stay in the file until they are read."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from h5studio.core.text import decode
from h5studio.files.spans import DamageError, Span

LENGTH_PATTERN = rb"[\x80-\xff]{0,4}[\x00-\x7f]"
_INLINE_BYTES = 1024
_WINDOW_BYTES = 1 << 14
MAX_FIELD_BYTES = 256 << 20

Payload = bytes | Span
Address = tuple[tuple[int, int], ...]  # of an inner message: each field's number, and which of them


def varint(data: bytes, at: int) -> tuple[int, int]:
    """The number at `at`, and the position after it."""
    if at < len(data) and data[at] < 0x80:
        return data[at], at + 1
    value = 0
    for index, byte in enumerate(data[at : at + 10]):
        value |= (byte & 0x7F) << (7 * index)
        if byte < 0x80:
            return value & 0xFFFF_FFFF_FFFF_FFFF, at + index + 1
    raise DamageError("a number in it does not end")


def signed(value: int) -> int:
    return value - (1 << 64) if value >> 63 else value


def size_of(payload: Payload) -> int:
    return len(payload) if isinstance(payload, bytes) else payload.size


def load(payload: Payload) -> bytes:
    if size_of(payload) > MAX_FIELD_BYTES:
        raise DamageError("a field in it is beyond the limit of 256 MiB")
    return payload if isinstance(payload, bytes) else payload.read()


def fields(payload: Payload) -> Iterator[tuple[int, int | Payload]]:
    """Each field's number and value. Fixed-width values come as their bytes."""
    return ((number, value) for number, _, value in wired_fields(payload))


def wired_fields(payload: Payload) -> Iterator[tuple[int, int, int | Payload]]:
    size = size_of(payload)
    span, window = (None, payload) if isinstance(payload, bytes) else (payload, b"")
    base = position = 0
    while position < size:
        if span is not None and base + len(window) < min(size, position + _INLINE_BYTES + 20):
            base, window = position, span.read(position, min(_WINDOW_BYTES, size - position))
        tag, at = varint(window, position - base)
        number, wire = divmod(tag, 8)
        if number == 0 or wire not in (0, 1, 2, 5):
            raise DamageError("it is not a valid protocol buffer")
        if wire == 0:
            value, at = varint(window, at)
            position = base + at
            yield number, wire, value
            continue
        length, at = varint(window, at) if wire == 2 else (8 if wire == 1 else 4, at)
        position = base + at + length
        if position > size:
            raise DamageError("it ends in the middle of a field")
        if span is not None and length > _INLINE_BYTES:
            yield number, wire, span.part(base + at, length)
        else:
            yield number, wire, window[at : at + length]


def repeated(payload: Payload, number: int) -> Iterator["Message"]:
    """The messages in one repeated field, one at a time."""
    for found, value in fields(payload):
        if found == number and not isinstance(value, int):
            yield Message.of(value)


@dataclass(frozen=True, slots=True)
class Message:
    values: dict[int, list[int | Payload]]

    @staticmethod
    def of(payload: Payload) -> "Message":
        values: dict[int, list[int | Payload]] = {}
        for number, _, value in wired_fields(payload):
            values.setdefault(number, []).append(value)
        return Message(values)

    def integer(self, number: int) -> int:
        value = self.values.get(number, [0])[-1]
        if not isinstance(value, int):
            raise DamageError("a field in it has the wrong type")
        return signed(value)

    def payloads(self, number: int) -> list[Payload]:
        values = self.values.get(number, [])
        payloads = [value for value in values if not isinstance(value, int)]
        if len(payloads) != len(values):
            raise DamageError("a field in it has the wrong type")
        return payloads

    def payload(self, number: int) -> Payload:
        return self.payloads(number)[-1] if number in self.values else b""

    def text(self, number: int) -> str:
        return decode(load(self.payload(number)))

    def texts(self, number: int) -> list[str]:
        return [decode(load(payload)) for payload in self.payloads(number)]

    def message(self, number: int) -> "Message":
        return Message.of(self.payload(number))

    def messages(self, number: int) -> list["Message"]:
        return [Message.of(payload) for payload in self.payloads(number)]

    def mapping(self, number: int) -> dict[str, "Message"]:
        return {entry.text(1): entry.message(2) for entry in self.messages(number)}


def varints(packed: bytes) -> NDArray[np.uint64]:
    raw = np.frombuffer(packed, np.uint8)
    ends = np.flatnonzero(raw < 0x80)
    lengths = np.diff(ends, prepend=-1)
    if lengths.sum() != len(raw) or lengths.max(initial=0) > 10:
        raise DamageError("a number in it does not end")
    values = np.zeros(len(ends), np.uint64)
    for place in range(lengths.max(initial=0)):
        longer = lengths > place
        digits = raw[(ends - lengths + 1 + place)[longer]] & 0x7F
        values[longer] |= digits.astype(np.uint64) << np.uint64(7 * place)
    return values
