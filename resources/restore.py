"""Restores a file from the parts that H5 Studio split it into.

Keep this script in the folder of the parts, and run it with Python 3.7 or newer. It needs no
arguments and no other package, checks every part, and replaces nothing.
"""

import hashlib
import json
import os
import re
import shutil
import struct
import sys
import tarfile
import tempfile
import zlib
from pathlib import Path

# Only checksums and flags. The file's name is read from the parts.
SET = json.loads("""SET_AS_JSON""")
HEADER = struct.Struct("<96x16s4xI4xIQ8xQQ16s24x")
AGAIN = "Copy or download it again."


def blocks(stream, length):
    while length:
        block = stream.read(min(length, 1 << 20))
        if not block:
            raise OSError("a part ends too soon")
        length -= len(block)
        yield block


def sha256(file):
    digest = hashlib.sha256()
    with open(file, "rb") as stream:
        for block in blocks(stream, file.stat().st_size):
            digest.update(block)
    return digest.hexdigest()


def sound_parts(folder):
    """In order. They are known by their content, so they may have been renamed."""
    found, damaged = {}, {}
    for file in sorted(path for path in folder.iterdir() if path.is_file()):
        with open(file, "rb") as stream:
            _, index, *_, identity = HEADER.unpack(stream.read(HEADER.size).ljust(HEADER.size))
        if identity.hex() == SET["identity"] and index not in found:
            is_sound = [sha256(file)] == SET["parts"][index - 1 : index]
            (found if is_sound else damaged)[index] = file
    for index in range(1, len(SET["parts"]) + 1):
        if index not in found:
            state = f"({damaged[index].name!r}) is damaged" if index in damaged else "is missing"
            sys.exit(f"Part {index} of {len(SET['parts'])} {state}. {AGAIN}")
    return [found[index] for index in sorted(found)]


def original_name(part):
    with open(part, "rb") as stream:
        name = stream.read(HEADER.unpack(stream.read(HEADER.size))[2])
    name = name.decode("utf-8", "surrogateescape")
    name = name[: -len(".folder.tar")] if SET["folder"] else name
    return re.sub(r'[\x00-\x1f<>:"|?*/\\]' if os.name == "nt" else "/", "_", name)


def join(parts, out):
    frames = bytearray()  # the bytes that no part shows as a tensor; a frame can span two parts
    for part in parts:
        with open(part, "rb") as stream:
            _, _, name_length, _, count, rest, _ = HEADER.unpack(stream.read(HEADER.size))
            stream.seek(name_length + -name_length % 8, os.SEEK_CUR)
            for offset, length in struct.iter_unpack("<QQ", stream.read(16 * count)):
                out.seek(offset)
                out.writelines(blocks(stream, length))
            for block in blocks(stream, rest):
                frames += block
                write_whole_frames(frames, out)


def write_whole_frames(frames, out):
    while len(frames) >= 12:
        stored, count, is_deflated = struct.unpack_from("<III", frames)
        if len(frames) < 12 + stored:
            return
        body = frames[12 : 12 + stored]
        body, at = zlib.decompress(body) if is_deflated else body, 16 * count
        for offset, length in struct.iter_unpack("<QQ", body[:at]):
            out.seek(offset)
            out.write(body[at : at + length])
            at += length
        del frames[: 12 + stored]


def unpacked(archive):
    folder = archive.with_name("folder")
    with tarfile.open(archive, "r:") as opened:
        for entry in opened:
            (folder / entry.name).parent.mkdir(parents=True, exist_ok=True)
            with open(folder / entry.name, "xb") as out:
                shutil.copyfileobj(opened.extractfile(entry), out)
    return folder


def restore(folder):
    parts = sound_parts(folder)
    target = folder / original_name(parts[0])
    if target.is_file() and sha256(target) == SET["original"]:
        return f"{target.name!r} is already here, and is identical to the original."
    if os.path.lexists(target):
        sys.exit(f"{target.name!r} already exists. Move it away, and run this again.")
    with tempfile.TemporaryDirectory(prefix=".restoring-", dir=folder) as scratch:
        result = Path(scratch, "file")
        with open(result, "wb") as out:
            join(parts, out)
            out.flush()
            os.fsync(out.fileno())
        if sha256(result) != SET["original"]:
            sys.exit("The result differs from the original, and was not kept. Check the disk.")
        os.rename(unpacked(result) if SET["folder"] else result, target)
    return f"Restored {target.name!r}, byte for byte."


if __name__ == "__main__":
    sys.stdout.reconfigure(errors="backslashreplace")
    try:
        print(restore(Path(__file__).absolute().parent))
    except OSError as error:
        sys.exit(f"Nothing was restored: {error}. Check the folder and its free space.")
