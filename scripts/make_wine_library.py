"""Write bcryptprimitives.dll, which Windows has, Wine 8 lacks, and libraries in Rust load.

They want one function of it, for random bytes. This one has no code: its table of exports forwards
that name to advapi32's function for the same job. Usage: make_wine_library.py FILE
"""

import struct
import sys
from pathlib import Path

NAME, TARGET = b"ProcessPrng\0", b"advapi32.SystemFunction036\0"
PAGE = 0x1000  # the headers fill the first, and the exports the second

# The directory is followed by its tables of one address, one name and one ordinal, then the text.
tables, text = PAGE + 40, PAGE + 50
exports = struct.pack("<12x7I", text, 1, 1, 1, tables, tables + 4, tables + 8)
exports += struct.pack("<IIH", text + len(NAME), text, 0) + NAME + TARGET

headers = struct.pack("<2s58xI", b"MZ", 64)
headers += struct.pack("<4sHH12xHH", b"PE", 0x8664, 1, 240, 0x2022)  # an x64 DLL of one section
headers += struct.pack("<H22xQIIH6xH6x", 0x20B, 0x180000000, PAGE, PAGE, 6, 6)  # for Windows 6 on
headers += struct.pack("<II4xHH36xI", 2 * PAGE, PAGE, 3, 0x140, 16)  # sizes; it may be moved
headers += struct.pack("<II120x", PAGE, len(exports))
headers += struct.pack("<8s4I12xI", b".edata", PAGE, PAGE, PAGE, PAGE, 0x40000040)  # read-only

Path(sys.argv[1]).write_bytes(headers.ljust(PAGE, b"\0") + exports.ljust(PAGE, b"\0"))
