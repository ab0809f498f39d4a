import hashlib
import shutil
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import h5py
import pytest
import xxhash

import h5studio
from h5studio.ops import merge
from h5studio.ops.merging.records import Case
from tests.samples import DEMO, PROJECT

FROZEN = sorted((PROJECT / "tests/frozen/parts-1").iterdir())
FROZEN_SHA256 = "0c5b4a267366ab06da9dd80a4a28e992e30c20550c049091997bc11f97bd1a07"
MODEL = DEMO / "shared_fold0.h5"


@pytest.fixture
def parts(tmp_path):
    return h5studio.split(MODEL, parts=4, out_dir=tmp_path / "parts")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out" / "merged.h5"


def refusal(files, out):
    with pytest.raises(h5studio.Error) as raised:
        h5studio.merge(files, out)
    assert not out.parent.exists()
    return str(raised.value)


def test_parts_of_version_1_still_merge(out):
    assert hashlib.sha256(h5studio.merge(FROZEN, out).read_bytes()).hexdigest() == FROZEN_SHA256


def test_a_merger_written_from_the_document_gives_the_original():
    original, stream, checksums = bytearray(), b"", b""

    def place(table, data):
        for offset, length in struct.iter_unpack("<QQ", table):
            original.extend(bytes(max(0, offset + length - len(original))))
            original[offset : offset + length], data = data[:length], data[length:]
        return data

    for raw in map(Path.read_bytes, FROZEN):
        fields = struct.unpack_from("<16s4I4Q16s16s8s", raw, 96)
        magic, version, _, _, named, _, size, ranges, remainder, identity, checksum, seal = fields
        assert (magic, version, size) == (b"h5studio part\r\n\0", 1, len(raw))
        assert seal == xxhash.xxh3_64_digest(raw[:192])
        assert checksum == xxhash.xxh3_128_digest(raw[200:])
        checksums += checksum
        body = raw[200 + named + -named % 8 :]
        stream += place(body[: 16 * ranges], body[16 * ranges :])[:remainder]
    while stream:
        stored, count, is_compressed = struct.unpack_from("<III", stream)
        frame, stream = stream[12 : 12 + stored], stream[12 + stored :]
        frame = zlib.decompress(frame) if is_compressed else frame
        place(frame[: 16 * count], frame[16 * count :])
    assert identity == xxhash.xxh3_128_digest(checksums)
    assert hashlib.sha256(original).hexdigest() == FROZEN_SHA256


def test_names_order_and_repeats_do_not_matter(parts, out, tmp_path):
    renamed = [part.rename(tmp_path / f"x.00{9 - at}") for at, part in enumerate(parts)]
    copy = shutil.copy(renamed[1], tmp_path / "x (1)")
    assert h5studio.merge([copy, *renamed, renamed[0]], out).read_bytes() == MODEL.read_bytes()
    assert h5studio.merge(renamed, out, force=True).read_bytes() == MODEL.read_bytes()


def test_one_part_or_the_folder_is_enough(parts, out):
    (parts[0].parent / "README.md").write_text("notes")
    assert h5studio.merge(parts[0].parent, out).read_bytes() == MODEL.read_bytes()
    h5studio.split(DEMO / "shared_fold1.h5", parts=4, out_dir=parts[0].parent)
    parts[1].rename(parts[1].with_name("renamed"))
    assert h5studio.merge([parts[2]], out, force=True).read_bytes() == MODEL.read_bytes()


def test_missing_parts_are_named(parts, out):
    message = refusal([parts[0], parts[2]], out)
    assert parts[1].name in message and parts[3].name in message
    parts[1].unlink()
    assert f"missing: part 2 ({parts[1].name})" in refusal(parts[0], out)


@pytest.mark.parametrize("keep", [0, 50, 150, 201, 5000, -1])
@pytest.mark.parametrize("from_one", [False, True])
def test_a_truncated_part_is_named(parts, out, keep, from_one):
    parts[2].write_bytes(parts[2].read_bytes()[:keep])
    message = refusal(parts[0] if from_one else parts, out)
    assert message.startswith(str(parts[2])) and "truncated" in message


def test_a_changed_byte_anywhere_is_blamed_on_its_part(tmp_path, out):
    parts = [Path(shutil.copy(part, tmp_path)) for part in FROZEN]
    for number, part in enumerate(parts):
        sound = part.read_bytes()
        start = range(number, 280, len(parts))
        for at in [*start, *range(280, len(sound), 97), len(sound) - 1]:
            part.write_bytes(sound[:at] + bytes([sound[at] ^ 0x10]) + sound[at + 1 :])
            message = refusal(parts, out)
            assert message.startswith(str(part)) and "altered" in message, at
        part.write_bytes(sound)


def test_a_part_edited_with_hdf5_is_named(parts, out):
    with h5py.File(parts[0], "r+"):
        pass
    with h5py.File(parts[1], "r+") as h5:
        h5.attrs["note"] = "edited"
    assert refusal(parts, out).startswith(str(parts[1]))


def test_rewritten_parts_are_not_taken_for_ordinary_files(parts, out, tmp_path):
    copies = [tmp_path / part.name for part in parts]
    for part, copy in zip(parts, copies, strict=True):
        with h5py.File(part) as source, h5py.File(copy, "w") as target:
            for name in source:
                source.copy(name, target)
    assert "altered" in refusal(copies, out)


def test_foreign_files_are_named(parts, out, tmp_path):
    twin = shutil.copy(DEMO / "shared_fold1.h5", tmp_path / MODEL.name)
    foreign = h5studio.split(twin, parts=4)[0]
    assert refusal([foreign, *parts[1:]], out).startswith(f"{foreign}: this part of")
    assert refusal([*parts, MODEL], out).startswith(f"{MODEL}: this is not a part")


def forge(parts, change):
    """Change the first part, and make all checksums agree with the change."""
    raws = [bytearray(part.read_bytes()) for part in parts]
    change(raws[0])
    raws[0][176:192] = xxhash.xxh3_128_digest(raws[0][200:])
    identity = xxhash.xxh3_128_digest(b"".join(raw[176:192] for raw in raws))
    for part, raw in zip(parts, raws, strict=True):
        raw[160:176] = identity
        raw[192:200] = xxhash.xxh3_64_digest(raw[:192])
        part.write_bytes(raw)


@pytest.mark.parametrize(
    ("at", "value", "expected"),
    [
        (216, 0, "gap or overlap"),  # the offset of the first range
        (216, 2**63, "outside the original"),
        (224, 2**40, "outside the original"),  # its length
        (128, 2**50, "about the original"),
        (144, 2**50, "more bytes than it holds"),  # the number of ranges
        (152, 2**50, "altered"),  # the length of the remainder
    ],
)
def test_a_manifest_is_not_trusted(parts, out, at, value, expected):
    forge(parts, lambda raw: struct.pack_into("<Q", raw, at, value))
    assert expected in refusal(parts, out)


def test_a_newer_version_is_refused(parts, out):
    forge(parts, lambda raw: struct.pack_into("<I", raw, 112, 2))
    assert "version 2" in refusal(parts, out)


def test_the_recorded_name_is_only_a_base_name(parts):
    forge(parts, lambda raw: struct.pack_into("15s", raw, 200, b"../../escape.h5"))
    assert merge.plan(parts).outputs == (parts[0].with_name("escape.h5"),)


def test_an_input_is_never_replaced(parts):
    with pytest.raises(h5studio.WriteError, match="replace an input"):
        h5studio.merge(parts[0], parts[3], force=True)


def test_recognize_finds_siblings_and_leaves_other_files(parts, tmp_path):
    absent = tmp_path / "absent.h5"
    found = merge.recognize([MODEL, parts[2], absent, parts[0]])
    assert (found.case, found.files, found.others) == (Case.PARTS, tuple(parts), (MODEL, absent))
    assert merge.recognize([parts[0].parent]).files == tuple(parts)
    parts[1].unlink()
    assert "3 of the 4" in merge.recognize([parts[0]]).message
    assert merge.recognize([MODEL, DEMO / "shared_fold1.h5", DEMO]).files == ()


def test_merging_parts_does_not_load_hdf5(parts, out):
    code = "import sys, h5studio; h5studio.merge(*sys.argv[1:]); assert 'h5py' not in sys.modules"
    subprocess.run([sys.executable, "-c", code, parts[0], out], check=True)
