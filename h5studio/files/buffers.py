"""Memory for blocks of a file, where reading is quickest."""

import mmap
from functools import cache

import numpy as np
from numpy.typing import NDArray


def page_aligned(size: int) -> NDArray[np.uint8]:
    """The system copies much faster into a buffer that starts on a page."""
    spare = np.empty(size + mmap.PAGESIZE, np.uint8)
    return spare[-spare.ctypes.data % mmap.PAGESIZE :][:size]


@cache
def recycle_large_blocks() -> None:
    """Once glibc has freed a block this large, it keeps smaller ones for use again, instead of
    handing each back to the system and faulting it in anew."""
    np.empty(24 << 20, np.uint8)
