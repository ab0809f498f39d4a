"""What `torch.save` and `torch.jit.save` write. The pickle in it is read as data, and never run."""

import re
from pathlib import Path

from h5studio.formats.tensor_tree import TensorSource
from h5studio.formats.writing import Writer
from h5studio.formats.zip_names import zip_names

LEGACY_MAGIC = 0x1950A86A20F9469CFC6C
_FIRST_MEMBER = re.compile(rb"[^/]+/(data\.pkl|version|data/[0-9]+)")


def recognises(path: Path, head: bytes) -> bool:
    if head.startswith(b"PK\x03\x04"):
        first = head[30 : 30 + int.from_bytes(head[26:28], "little")]
        return bool(_FIRST_MEMBER.fullmatch(first)) or "data.pkl" in zip_names(path, head)
    if head[257:262] == b"ustar":
        return b"sys_info" in head[:2048]
    return head.startswith(b"\x80") and LEGACY_MAGIC.to_bytes(10, "little") in head[:24]


def open_source(path: Path) -> TensorSource:
    from h5studio.formats.pytorch.source import TorchSource

    return TorchSource(path)


def writer() -> Writer:
    from h5studio.formats.pytorch.writing import TorchWriter

    return TorchWriter()
