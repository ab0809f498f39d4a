"""A protocol buffer with some of its inner messages changed, as pieces to write end to end."""

from collections.abc import Callable, Collection, Container, Iterator, Sequence

from h5studio.core.output_values import OutputTensor
from h5studio.formats.protobuf import Address, Payload, size_of, wired_fields

Piece = Payload | OutputTensor


def varint_bytes(number: int) -> bytes:
    shifts = range(0, max(1, number.bit_length()), 7)
    return bytes(number >> at & 0x7F | 0x80 * (at != shifts[-1]) for at in shifts)


def delimited(number: int, pieces: Sequence[Piece]) -> list[Piece]:
    size = sum(x.nbytes if isinstance(x, OutputTensor) else size_of(x) for x in pieces)
    return [varint_bytes(number << 3 | 2) + varint_bytes(size), *pieces]


def _field(number: int, wire: int, value: int | Payload) -> list[Piece]:
    if isinstance(value, int):
        return [varint_bytes(number << 3) + varint_bytes(value)]
    return delimited(number, [value]) if wire == 2 else [varint_bytes(number << 3 | wire), value]


def without(payload: Payload, numbers: Container[int]) -> Iterator[Piece]:
    for number, wire, value in wired_fields(payload):
        if number not in numbers:
            yield from _field(number, wire, value)


def rewritten(
    payload: Payload,
    addresses: Collection[Address],
    change: Callable[[Address, Payload], list[Piece]],
) -> list[Piece]:
    leading = {address[:depth] for address in addresses for depth in range(len(address) + 1)}

    def rebuilt(message: Payload, address: Address) -> list[Piece]:
        if address in addresses:
            return change(address, message)
        pieces, seen = list[Piece](), dict[int, int]()
        for number, wire, value in wired_fields(message):
            seen[number] = seen.get(number, -1) + 1
            here = (*address, (number, seen[number]))
            if here in leading and not isinstance(value, int):
                pieces += delimited(number, rebuilt(value, here))
            else:
                pieces += _field(number, wire, value)
        return pieces

    return rebuilt(payload, ())
