"""Random HDF5 files, each with a NumPy model of what it holds.

    columns = random_columns(rng)          # what several shards have in common
    model = write(path, columns, rng)      # {path in the file: expected values}
    assert_holds(path, model)

The model is worked out here and never read back from the file. Every file has freed space full of
non-zero bytes, so that stale data shows. H5STUDIO_SEEDS=500 widens `seeds()` to that many.
"""

import os
from dataclasses import dataclass

import h5py
import numpy as np
from h5py import h5d, h5p

TEXT, RAGGED = h5py.string_dtype(), h5py.vlen_dtype("i2")
NUMBERS = [np.dtype(code) for code in ("u1", "i2", ">i4", "i8", "f2", "f4", ">f8")]
RECORD = np.dtype([("id", "i4"), ("xy", "f4", (2,))])
DTYPES = [*NUMBERS, np.dtype("?"), np.dtype("c8"), np.dtype("S5"), RECORD, TEXT, RAGGED]
FILTERS = [
    {},
    {"compression": "gzip"},
    {"compression": "gzip", "shuffle": True},
    {"compression": "lzf"},
    {"fletcher32": True},
]


@dataclass(frozen=True)
class Column:
    path: str
    dtype: np.dtype
    row_shape: tuple


def seeds(usual):
    return range(int(os.environ.get("H5STUDIO_SEEDS", usual)))


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def random_columns(rng, count=5, dtypes=DTYPES, prefix=""):
    return [
        Column(
            f"{pick(rng, ['', '/g', '/g/h'])}/{prefix}d{index}",
            pick(rng, dtypes),
            pick(rng, [(), (), (3,), (2, 5), (40,)]),
        )
        for index in range(count)
    ]


def random_values(rng, dtype, shape):
    """Values that are never zero or empty, and so never the default fill value."""
    numbers = rng.integers(1, 100, shape)
    if dtype.hasobject:
        is_text = h5py.check_string_dtype(dtype)
        values = np.empty(shape, dtype)
        for at, n in np.ndenumerate(numbers):
            values[at] = f"é{n}".encode() if is_text else np.full(n % 4 + 1, n, "i2")
        return values
    return np.asarray(numbers).astype(dtype)


def blank(dtype, shape, fill=None):
    """What a dataset reads as before anything is written to it."""
    values = np.zeros(shape, dtype)
    if dtype.hasobject:
        for at in np.ndindex(shape):
            values[at] = b"" if h5py.check_string_dtype(dtype) else np.zeros(0, "i2")
    elif fill is not None:
        values[...] = fill
    return values


def write_dataset(file, column, rows, rng, *, growable=False):
    """Make one dataset of a random layout, written wholly, partly or not at all."""
    dtype, shape = column.dtype, (rows, *column.row_shape)
    layout = "chunked" if growable else pick(rng, ["contiguous", "chunked", "chunked", "compact"])
    creation, options = h5p.create(h5p.DATASET_CREATE), {}
    if layout == "chunked":
        options["chunks"] = tuple(int(rng.integers(1 + n // 6, n + 2)) for n in shape)
        options["maxshape"] = (None,) * len(shape)
        if rows and not growable and sum(options["chunks"]) % 3 == 0:  # indexed in other ways
            options = {"chunks": tuple(map(min, options["chunks"], shape))}
        options |= {} if dtype.hasobject else pick(rng, FILTERS)
    if layout == "compact" and 0 < np.prod(shape) < 2000:
        creation.set_layout(h5d.COMPACT)
    elif rng.random() < 0.2:
        creation.set_alloc_time(h5d.ALLOC_TIME_EARLY)
    fill = pick(rng, [None, None, 101, 102]) if dtype in NUMBERS else None
    written = pick(rng, ["all", "all", "part", "none"])
    # With "never", HDF5 itself defines only the values that were written.
    times = ["ifset", "ifset", "alloc"] + ["never"] * (written == "all" and not dtype.hasobject)
    dataset = file.create_dataset(
        column.path, shape, dtype, fillvalue=fill, fill_time=pick(rng, times), dcpl=creation,
        **options,
    )  # fmt: skip
    model = blank(dtype, shape, fill)
    if dataset.chunks is None and dataset.id.get_storage_size() and not dtype.hasobject:
        _store(dataset, model, 0, rows)  # room that was given early is not cleared either
    if rows and written != "none":
        start, stop = (0, rows) if written == "all" else sorted(rng.integers(0, rows + 1, 2))
        model[start:stop] = random_values(rng, dtype, model[start:stop].shape)
        if written == "all" or start < stop:
            _store(dataset, model, start, stop)
    return model


def _store(dataset, model, start, stop):
    if dataset.dtype.hasobject:  # h5py would take equally long rows for a matrix
        dataset.write_direct(model, np.s_[start:stop], np.s_[start:stop])
    else:
        # HDF5 leaves the rest of a contiguous block as it found it, unless a fill value is set.
        whole = dataset.chunks is None
        dataset[np.s_[:] if whole else np.s_[start:stop]] = model if whole else model[start:stop]


def write(path, columns, rng, *, rows=None, spare=0, growable=False, links=False):
    """Write `columns`, all of one length, and return their values by path.

    With `spare`, that many more rows follow `last_index`; the model includes them. With `links`,
    the first column is also reached by /hard and /soft, and the root's attribute `first` refers
    to it.
    """
    rows = int(rng.integers(1, 40)) if rows is None else rows
    with h5py.File(path, "w", libver=pick(rng, ["earliest", "latest"])) as file:
        file["litter"] = np.full(30_000, 0xA5, "u1")
        file["stop"] = np.full(3000, 0xA5, "u1")  # keeps the freed space inside the file
        file.flush()
        del file["litter"]
        model = {
            column.path: write_dataset(file, column, rows + spare, rng, growable=growable)
            for column in columns
        }
        del file["stop"]
        for column in columns if spare else ():
            file[column.path].attrs["last_index"] = rows
        if links:
            first = columns[0].path
            file["hard"], file["soft"] = file[first], h5py.SoftLink(first)
            file.attrs["first"] = file[first].ref
            model["/hard"] = model["/soft"] = model[first]
    return model


def plain(values):
    """Nested lists, which compare with == whatever the type."""
    if isinstance(values, np.ndarray | np.generic):
        values = values.tolist()
    return [plain(one) for one in values] if isinstance(values, list | tuple) else values


def assert_holds(path, model):
    with h5py.File(path) as file:
        for name, values in model.items():
            assert file[name].shape == values.shape, name
            assert plain(file[name][()]) == plain(values), name
