import os
import subprocess
import sys

import h5py
import hdf5plugin
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from h5studio.core import regions
from h5studio.core.errors import ReadError
from h5studio.core.source import Fill
from h5studio.formats.detect import open_source
from h5studio.hdf5.reading import value_reader as reading
from h5studio.hdf5.reading.files import OpenFile
from tests.systems import needs_fifos, needs_limits, not_on_windows

SHAPE, CHUNKS = (9, 70, 300), (4, 32, 256)
PIPELINES = {
    "plain": {},
    "gzip": {"compression": 1},
    "gzip_shuffle": {"compression": 1, "shuffle": True},
    "gzip_fletcher": {"compression": 1, "fletcher32": True},
    "lzf": {"compression": "lzf"},
    "lzf_shuffle": {"compression": "lzf", "shuffle": True},
    "zstd": hdf5plugin.Zstd(),
}


@pytest.fixture(scope="module")
def data():
    random = np.random.default_rng(0)
    values = random.integers(0, 9, SHAPE).astype(">i4")
    values[:4, :32, :256] = random.integers(-(2**31), 2**31, CHUNKS)  # stays uncompressed
    values[4:8, 32:64] = -7  # never written
    return values


@pytest.fixture(scope="module")
def file(tmp_path_factory, data):
    path = tmp_path_factory.mktemp("values") / "a.h5"
    with h5py.File(path, "w", userblock_size=512) as out:
        out["contiguous"] = data
        out.create_dataset("tiny_chunks", data=data, chunks=(1, 2, 16))
        for name, options in PIPELINES.items():
            dataset = out.create_dataset(name, SHAPE, ">i4", chunks=CHUNKS, fillvalue=-7, **options)
            for index in (np.s_[:4], np.s_[8:], np.s_[4:8, :32], np.s_[4:8, 64:]):
                dataset[index] = data[index]
    return path


@pytest.fixture(params=["ordinary", "large"])
def chunk_class(request, monkeypatch):
    if request.param == "large":
        monkeypatch.setattr(reading, "LARGE_CHUNK", 1000)


def scanned(source, path, region, budget):
    out = np.zeros(regions.shape_of(region), np.int64)
    for piece in source.scan(path, region, budget=budget):
        if isinstance(piece, Fill):
            out[...] = piece.value
        else:
            assert piece.values.nbytes <= budget
            places = [np.searchsorted(a, b) for a, b in zip(region, piece.region, strict=True)]
            out[np.ix_(*places)] = piece.values
    return out


def test_reads_and_scans_of_any_region_match_the_data(file, data, chunk_class):
    axes = [
        st.builds(
            range, st.integers(0, n // 2), st.integers(n // 2, n), st.sampled_from([1, 3, 40])
        )
        for n in SHAPE
    ]

    @given(st.tuples(*axes), st.sampled_from([20_000, 1 << 20]))
    def check(region, budget):
        expected = data[regions.as_slices(region)]
        for name in ["contiguous", *PIPELINES]:
            assert np.array_equal(source.read_region(f"/{name}", region), expected), name
            assert np.array_equal(scanned(source, f"/{name}", region, budget), expected), name

    with open_source(file) as source:
        check()
        assert np.array_equal(source.read("/tiny_chunks"), data)
        assert np.array_equal(source.read("/tiny_chunks", np.s_[::4, ::33, 5]), data[::4, ::33, 5])


needs_lzf = not_on_windows("h5py does not export its lzf decoder there, so HDF5 reads whole chunks")


@pytest.mark.parametrize("compression", ["gzip", pytest.param("lzf", marks=needs_lzf)])
def test_the_start_of_a_large_chunk_costs_only_the_start(made, monkeypatch, compression):
    data = np.random.default_rng(0).integers(0, 4, (65, 512, 256), dtype="u2")
    options = {"compression": compression, "compression_opts": 1 if compression == "gzip" else None}
    source = made(lambda f: f.create_dataset("d", data=data, chunks=data.shape, **options))
    sizes, read_into = [], OpenFile.read_into

    def counting(self, offset, buffer):
        sizes.append(len(buffer))
        read_into(self, offset, buffer)

    monkeypatch.setattr(OpenFile, "read_into", counting)
    monkeypatch.setattr(reading.Values, "_fetch_through_hdf5", None)
    assert np.array_equal(source.read("/d", 0), data[0])
    assert np.array_equal(
        next(source.scan("/d", (range(1), range(2), range(3)))).values, data[:1, :2, :3]
    )
    assert 0 < sum(sizes) < source.storage("/d").stored_bytes / 10
    for row in (1, 5, 64):
        assert np.array_equal(source.read("/d", row), data[row])
    sizes.clear()
    assert np.array_equal(source.read("/d"), data)
    assert not sizes


def test_a_damaged_chunk_is_refused_and_the_others_are_read(file, data, tmp_path, chunk_class):
    content = bytearray(file.read_bytes())
    with h5py.File(file) as original:
        chunk = original["gzip"].id.get_chunk_info_by_coord((8, 0, 0))
    content[chunk.byte_offset + chunk.size - 2] ^= 0xFF
    (tmp_path / "bad.h5").write_bytes(content)
    with open_source(tmp_path / "bad.h5") as source:
        with pytest.raises(ReadError, match=r"/gzip: its values cannot be read.*damaged"):
            list(source.scan("/gzip"))
        assert np.array_equal(source.read("/gzip", np.s_[:8]), data[:8])


@pytest.mark.parametrize("libver", ["earliest", "latest"])
@pytest.mark.parametrize(
    "maxshape", [None, (None, 12, 9), (5, None, 9), (9, 20, None), (None, None, None)]
)
def test_written_regions_cover_exactly_the_written_chunks(made, libver, maxshape):
    expected = np.zeros((5, 12, 9), bool)

    def fill(file):
        dataset = file.create_dataset(
            "d", expected.shape, "u1", chunks=(2, 4, 3), maxshape=maxshape
        )
        for index in (np.s_[:2, 8:, 3:], np.s_[4:, 4:8, :3], np.s_[2:4, :, 6:]):
            dataset[index] = expected[index] = True

    covered = np.zeros(expected.shape, int)
    for region in made(fill, libver=libver).written_regions("/d"):
        covered[regions.as_slices(region)] += 1
    assert np.array_equal(covered, expected)


def test_a_sparse_terabyte_is_read_at_any_stride(made):
    def fill(file):
        huge = file.create_dataset("d", (10**6, 10**6), "f4", chunks=(32, 32), fillvalue=-1)
        huge[0, 0], huge[999_000, 500_000] = 1, 2

    source = made(fill)
    assert source.read("/d", (0, 40)) == -1
    fill_piece, block = source.scan("/d", (range(1), range(64)))
    assert (fill_piece, block.region) == (Fill(32, -1), (range(1), range(32)))
    overview = source.read("/d", np.s_[::1000, ::1000])
    assert (overview[0, 0], overview[999, 500], (overview == -1).sum()) == (1, 2, 10**6 - 2)
    assert source.read("/d", np.s_[::333_000, ::250_000])[3].tolist() == [-1, -1, 2, -1]
    assert source.node("/d").stored_bytes is None
    assert (source.storage("/d").stored_bytes, source.storage("/d").chunks_written) == (8192, 2)


def test_storage_names_the_pipeline(file):
    with open_source(file) as source:
        storage = source.storage("/gzip_shuffle")
    assert (storage.layout, storage.filters, storage.fill) == ("chunked", ("shuffle", "gzip 1"), -7)
    assert (storage.chunks, storage.chunks_written, storage.maxshape) == (CHUNKS, 16, SHAPE)


def test_a_missing_filter_is_named(made):
    def fill(file):
        options = {"compression": 499, "allow_unknown_filter": True}
        file.create_dataset("d", (4,), "u1", **options).id.write_direct_chunk((0,), b"abcd")

    source = made(fill)
    assert "filter 499" in source.node("/d").problem
    with pytest.raises(ReadError, match="filter 499"):
        source.read_region("/d", (range(4),))


def test_external_storage_is_found_beside_the_file_or_named(made, tmp_path):
    source = made(lambda f: f.create_dataset("d", (4,), "u1", external=[("raw.bin", 1, 4)]))
    assert "raw.bin, which is missing" in source.node("/d").problem
    (tmp_path / "raw.bin").write_bytes(b"\0\1\2")
    assert "too short" in source.node("/d").problem
    (tmp_path / "raw.bin").write_bytes(b"\0\1\2\3\4")
    assert source.read("/d").tolist() == [1, 2, 3, 4]
    assert source.storage("/d").layout == "external"
    assert not source.node("/d").problem


@needs_fifos
@pytest.mark.parametrize(
    ("name", "path", "message"),
    [
        ("absent.h5", "/row", r"\[1:2, 0:4\] comes from absent.h5:/row, and absent.h5 is missing"),
        ("other.h5", "/gone", "other.h5:/gone, which does not exist"),
        ("pipe", "/row", "pipe is missing"),
        (".", "/d", "virtual too"),
    ],
)
def test_a_missing_virtual_source_is_named_and_never_read_as_data(
    made, tmp_path, name, path, message
):
    def fill(file):
        layout = h5py.VirtualLayout((3, 4), "i4")
        layout[0] = layout[2] = h5py.VirtualSource("other.h5", "/row", (4,))
        layout[1] = h5py.VirtualSource(name, path, (4,))
        file.create_virtual_dataset("d", layout, fillvalue=-1)

    os.mkfifo(tmp_path / "pipe")
    made(lambda file: file.create_dataset("row", data=[4, 5, 6, 7]), "other.h5").close()
    source = made(fill)
    assert source.read("/d", 0).tolist() == [4, 5, 6, 7]
    assert source.read("/d", np.s_[::2, 1]).tolist() == [5, 5]
    with pytest.raises(ReadError, match=message):
        source.read("/d")
    with pytest.raises(ReadError, match=message):
        list(source.scan("/d"))
    assert "lacks 1 source" in source.storage("/d").warnings[0]


FEW_FILES = """
import resource, sys
from h5studio.formats.detect import open_source
resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))
with open_source(sys.argv[1]) as source:
    for path in ("/listed", "/numbered"):
        assert source.read(path).tolist() == [[row] * 2 for row in range(150)], path
    assert [source.read("/listed", (row, 0)) for row in range(150)] == list(range(150))
"""


@needs_limits
def test_a_virtual_dataset_with_more_sources_than_can_be_open(tmp_path):
    layout = h5py.VirtualLayout((150, 2), "i4")
    for row in range(150):
        with h5py.File(tmp_path / f"{row}.h5", "w") as file:
            file["row"] = [row] * 2
        layout[row] = h5py.VirtualSource(f"{row}.h5", "row", (2,))
    space = h5py.h5s.create_simple((0, 2), (h5py.h5s.UNLIMITED, 2))
    space.select_hyperslab((0, 0), (h5py.h5s.UNLIMITED, 1), (1, 1), (1, 2))
    creation = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    creation.set_virtual(space, b"%b.h5", b"row", h5py.h5s.create_simple((2,)))
    with h5py.File(tmp_path / "all.h5", "w") as file:
        file.create_virtual_dataset("listed", layout, fillvalue=-1)
        h5py.h5d.create(file.id, b"numbered", h5py.h5t.STD_I32LE, space, creation)
    subprocess.run([sys.executable, "-c", FEW_FILES, tmp_path / "all.h5"], check=True)
