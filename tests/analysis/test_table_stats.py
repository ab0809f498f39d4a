"""All the columns of a table are summed from the same reading."""

import h5py
import numpy as np
import pytest

import h5studio
from h5studio.analysis import stats
from h5studio.analysis.summing import columns
from h5studio.analysis.summing.numbers import Numbers
from h5studio.analysis.summing.records import Binning

FIELDS = [("x", "f4"), ("label", "u1"), ("big", ">f8"), ("z", "c8"), ("void", "f4")]


@pytest.mark.parametrize("batch", [1 << 16, 1 << 30])
@pytest.mark.parametrize("binning", [Binning(), Binning(robust=True), Binning(range=(0, 1))])
def test_each_column_is_as_numpy_has_it(tmp_path, monkeypatch, batch, binning):
    monkeypatch.setattr(columns, "_BATCH_BYTES", batch)
    table, random = np.zeros(200_000, FIELDS), np.random.default_rng(0)
    for name in table.dtype.names:
        table[name][:150_000] = random.uniform(0, 9, table[name][:150_000].shape)
    table["x"][:2], table["void"][:150_000] = (np.inf, 1e9), np.nan
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("t", table.shape, table.dtype, chunks=(5000,))[:150_000] = table[
            :150_000
        ]
    with h5studio.open(tmp_path / "a.h5") as source:
        names = list(table.dtype.names)
        found = stats.measure_columns(Numbers(source, "/t", None, "x", stage=False), names, binning)
    for name, one in zip(names, found, strict=True):
        values = np.abs(table[name].astype(complex))
        finite = values[np.isfinite(values)]
        assert (one.count, one.nan, one.zeros) == (
            values.size,
            np.isnan(values).sum(),
            (values == 0).sum(),
        )
        assert (one.mean, one.std) == pytest.approx((finite.mean(), finite.std()))
        assert one.histogram.counts == tuple(np.histogram(finite, one.histogram.edges)[0])
        assert sum(one.histogram.counts) + one.histogram.below + one.histogram.above == finite.size


@pytest.mark.parametrize(("most_cells", "readings"), [(1 << 20, 1), (1 << 10, 2)])
def test_a_large_table_is_read_once_if_its_cells_fit(tmp_path, monkeypatch, most_cells, readings):
    monkeypatch.setattr(columns, "_BATCH_BYTES", 1 << 12)
    monkeypatch.setattr(columns, "_MOST_CELLS", most_cells)
    table = np.rec.fromarrays(np.random.default_rng(0).normal(size=(3, 5000)), names="a,b,c")
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["t"] = table
    with h5studio.open(tmp_path / "a.h5") as source:
        numbers = Numbers(source, "/t", None, "a", stage=False)
        found = stats.measure_columns(numbers, ["a", "b", "c"], Binning())
    assert numbers.passes == readings
    for name, one in zip("abc", found, strict=True):
        assert one.histogram.counts == tuple(np.histogram(table[name], one.histogram.edges)[0])
