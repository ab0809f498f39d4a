"""Reading the frames of a remainder. Merge needs no more of it, and so loads no NumPy."""

import struct
from collections.abc import Iterator

from isal import isal_zlib

FRAME = struct.Struct("<III")  # stored length, number of ranges, whether it is compressed
FRAME_BYTES = 1 << 20
FRAME_RANGES = 1 << 14
LARGEST_FRAME = FRAME_BYTES + 16 * FRAME_RANGES


def unpack(pending: bytearray) -> Iterator[tuple[bytes, memoryview]]:
    """Take the whole frames off the front: the table of ranges of each, and their bytes.

    Raises ValueError at one that is unsound.
    """
    while len(pending) >= FRAME.size:
        stored, count, is_compressed = FRAME.unpack_from(pending)
        if stored > LARGEST_FRAME or count > FRAME_RANGES or is_compressed > 1:
            raise ValueError("a frame is impossible")
        if len(pending) < (end := FRAME.size + stored):
            return
        contents = bytes(memoryview(pending)[FRAME.size : end])
        del pending[:end]
        if is_compressed:
            try:
                contents = isal_zlib.decompressobj().decompress(contents, LARGEST_FRAME)
            except isal_zlib.error:  # type: ignore[misc]  # its stub says it is an instance
                raise ValueError("a frame cannot be decompressed") from None
        if len(contents) < 16 * count:
            raise ValueError("a frame is too short")
        yield contents[: 16 * count], memoryview(contents)[16 * count :]
