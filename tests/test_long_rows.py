"""Blocks are bounded in bytes, wherever the long values of variable length lie."""

import h5py
import numpy as np
import pytest

import h5studio
from h5studio.analysis import showing, stats
from h5studio.analysis.diff.pieces import Side, pieces
from h5studio.analysis.previews import cells
from h5studio.analysis.previews.sampling import Values
from h5studio.core import regions
from h5studio.core.slicing import Slicing
from h5studio.formats.selected import Selected
from h5studio.hdf5.clone import value_copy as copying
from h5studio.hdf5.merging import equality
from h5studio.hdf5.reading import value_reader as reading
from h5studio.training import preview
from h5studio.training.gather import Gatherer
from h5studio.training.loader import Loader

RAGGED, TEXT = h5py.vlen_dtype("f4"), h5py.string_dtype()
LONG = 1 << 20
ROWS, LONG_ROWS = 300, 20
EMPTY = regions.OBJECT_BYTES // 2

# Each type, and a value of it that holds so many bytes.
TYPES = {
    "numbers": (RAGGED, lambda size: np.ones(size // 4, "f4")),
    "text": (TEXT, lambda size: "x" * size),
    "compound": (
        np.dtype([("id", "i2"), ("inner", [("clip", RAGGED), ("gain", "f8")]), ("name", TEXT)]),
        lambda size: (7, (np.ones(size // 8, "f4"), 0.5), "x" * (size // 2)),
    ),
    "array": (np.dtype((TEXT, (2,))), lambda size: ["", "x" * size]),
    "nested": (h5py.vlen_dtype(TEXT), lambda size: np.array(["", "x" * size], TEXT)),
}
LAYOUTS = {
    "contiguous": {},
    "chunked": {"chunks": (7,)},
    "compressed": {"chunks": (ROWS,), "compression": "gzip"},
}


def write(path, kind="numbers", first=140, shape=(ROWS,), **options):
    dtype, value = TYPES[kind]
    with h5py.File(path, "w") as file:
        dataset = file.create_dataset("d", shape, dtype, **options)
        for at, index in enumerate(np.ndindex(shape)):
            dataset[index] = value(LONG if first <= at < first + LONG_ROWS else 16)
    return path


def payload(value):
    if isinstance(value, np.ndarray | np.void) and value.dtype.names:
        return sum(payload(value[name]) for name in value.dtype.names)
    if isinstance(value, np.ndarray):
        return sum(map(payload, value.flat)) if value.dtype == object else value.nbytes
    return len(value) if isinstance(value, bytes) else 0


@pytest.fixture
def reads(monkeypatch):
    """The bytes that each read of a source gave. They must be many, in bounded blocks."""
    seen, finish = [], reading.Values.finish

    def noted(self, filled):
        seen.append(payload(filled))
        return finish(self, filled)

    monkeypatch.setattr(reading.Values, "finish", noted)
    yield seen
    assert LONG <= max(seen) <= regions.BLOCK_BYTES


@pytest.mark.parametrize(
    ("kind", "layout", "first"),
    [(kind, layout, 140) for kind, layout in zip(TYPES, [*LAYOUTS] * 2, strict=False)]
    + [("numbers", "chunked", 0), ("numbers", "compressed", ROWS - LONG_ROWS)],
)
def test_a_scan_gives_every_row_once_in_bounded_blocks(tmp_path, reads, kind, layout, first):
    with h5studio.open(write(tmp_path / "a.h5", kind, first, **LAYOUTS[layout])) as source:
        rows = [row for block in source.scan("/d") for row in block.region[0]]
    assert rows == list(range(ROWS))
    assert sum(reads) >= LONG * LONG_ROWS
    assert len(reads) <= 8  # short rows are not read one at a time


@pytest.mark.parametrize("options", [{}, {"chunks": (2, 3, 25), "compression": "lzf"}])
def test_one_row_of_many_long_values_is_cut_too(tmp_path, reads, options):
    seen = np.zeros((3, 4, 25), int)
    with h5studio.open(write(tmp_path / "a.h5", first=125, shape=seen.shape, **options)) as source:
        for block in source.scan("/d"):
            seen[regions.as_slices(block.region)] += 1
    assert (seen == 1).all()


@pytest.mark.parametrize("address_bytes", [4, 8])
def test_sizes_in_every_layout(tmp_path, address_bytes):
    creation, compact = (
        h5py.h5p.create(h5py.h5p.FILE_CREATE),
        h5py.h5p.create(h5py.h5p.DATASET_CREATE),
    )
    creation.set_sizes(address_bytes, address_bytes)
    compact.set_layout(h5py.h5d.COMPACT)
    layouts = {"plain": {}, "compact": {"dcpl": compact}, "sparse": {"chunks": (1,)}}
    with h5py.File(h5py.h5f.create(bytes(tmp_path / "a.h5"), fcpl=creation)) as file:
        for name, options in layouts.items():
            dataset = file.create_dataset(name, (5,), RAGGED, **options)
            dataset[0], dataset[4] = np.ones(1000), np.ones(7)
        virtual = h5py.VirtualLayout((5,), RAGGED)
        virtual[:] = h5py.VirtualSource(file["plain"])
        file.create_virtual_dataset("virtual", virtual)
        file["fixed"] = np.array([b"abc"] * 5)
    with h5studio.open(tmp_path / "a.h5") as source:
        for name in [*layouts, "virtual"]:
            assert (source.sizes(f"/{name}", (range(0, 5, 2),)) - EMPTY).tolist() == [4000, 0, 28]
        assert source.sizes("/fixed", (range(5),)) is None


def test_statistics_and_their_sample(tmp_path, reads):
    with h5studio.open(write(tmp_path / "a.h5", first=0)) as source:
        found = stats.summarize(source, "/d")
    assert found.count == LONG_ROWS * LONG // 4 + (ROWS - LONG_ROWS) * 4


@pytest.mark.parametrize("long_side", [0, 1])
def test_comparing_where_only_one_side_is_long(tmp_path, reads, long_side):

    files = [write(tmp_path / f"{at}.h5", first=140 if at == long_side else ROWS) for at in (0, 1)]
    with h5studio.open(files[0]) as a, h5studio.open(files[1]) as b:
        pairs = pieces(Side(a, a.node("/d")), Side(b, b.node("/d")))
        unequal = [len(x) != len(y) for p in pairs for x, y in zip(p.a, p.b, strict=True)]
        assert np.flatnonzero(unequal).tolist() == list(range(140, 160))
        assert equality.difference(a, a.node("/d"), b, b.node("/d")) == "different values"


def test_a_table_a_plot_and_show(tmp_path, reads):
    with h5studio.open(write(tmp_path / "a.h5", "compound")) as source:
        area = cells.Rectangle(Slicing((ROWS,), (0,), (0,)), range(100, 200), range(4))
        sheet = cells.read_sheet(source, "/d", area)
        assert sheet.texts[0] == ["7"] * 100
        assert [len(text) for text in sheet.texts[3]] == [8] * 40 + [300] * 20 + [8] * 40
        gains = Values.of(source, "/d").read_numbers((range(ROWS),), "inner.gain")
        assert gains.tolist() == [0.5] * ROWS
    with h5studio.open(write(tmp_path / "b.h5", "text")) as source:
        assert showing.show(source, "/d", None, as_json=False).json["notes"] == [
            "These are the values at [:143]; choose others with --slice."
        ]


def test_export_in_reverse(tmp_path, reads):

    with h5studio.open(write(tmp_path / "a.h5", "text", first=10)) as source:
        chosen = Selected(source.node("/d"), *regions.resolve(np.s_[::-1], (ROWS,)))
        found = [len(text) for block in chosen.blocks(source) for text in block]
    assert found == [16] * 270 + [LONG] * 20 + [16] * 10


def test_copies_and_concatenation(tmp_path, monkeypatch):
    counts, read = [], copying.region_values

    def noted(dataset, type_id, element, region):
        counts.append(len(regions.overlap(region[0], 140, 160)))
        return read(dataset, type_id, element, region)

    monkeypatch.setattr(copying, "region_values", noted)
    files = [write(tmp_path / f"{name}.h5", **LAYOUTS["compressed"]) for name in "ab"]
    h5studio.merge(files, tmp_path / "out.h5", concat=True)
    assert sum(counts) == 2 * LONG_ROWS
    assert max(counts) * LONG <= regions.BLOCK_BYTES
    with h5py.File(tmp_path / "out.h5") as file:
        assert list(map(len, file["d"])) == ([4] * 140 + [LONG // 4] * 20 + [4] * 140) * 2


@pytest.mark.parametrize(
    ("shuffle", "layout"), [*zip([False, True, "exact"], LAYOUTS, strict=True)]
)
def test_batches_load_no_more_than_their_memory(tmp_path, monkeypatch, reads, shuffle, layout):
    loads, gather = [], Gatherer.gather

    def noted(*arguments):
        arrays = gather(*arguments)
        loads.append(payload(arrays[0].base if arrays[0].base is not None else arrays[0]))
        return arrays

    monkeypatch.setattr(Gatherer, "gather", noted)
    path = write(tmp_path / "a.h5", **LAYOUTS[layout])
    with h5py.File(path, "a") as file:
        file["id"] = np.arange(ROWS)

    def epoch(memory):
        batches = h5studio.Batches(path, ["d", "id"], batch_size=8, shuffle=shuffle, memory=memory)
        assert batches[17][1].tolist() == [ids for _, ids in batches][17].tolist()
        batches.set_epoch(0)
        return [(at, len(row)) for rows, ids in batches for row, at in zip(rows, ids, strict=True)]

    found = epoch(18 * LONG)
    assert LONG <= max(loads) <= 6 * LONG
    assert sorted(found) == [(at, LONG // 4 if 140 <= at < 160 else 4) for at in range(ROWS)]
    assert found == epoch(300 * LONG)


def test_the_preview_of_batches_shows_fewer_long_rows(tmp_path, monkeypatch, reads):
    monkeypatch.setattr(preview, "_SHOWN_BYTES", 5 * LONG)
    loader = Loader(write(tmp_path / "a.h5", "text"), "/d", batch_size=20, shuffle=False)
    pages = preview.pages(loader, 0, 7)
    assert sum(reads) < 5 * LONG
    assert pages.pages[7].rows == (140, 141, 142, 143)
