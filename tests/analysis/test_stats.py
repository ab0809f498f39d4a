import math
from fractions import Fraction

import h5py
import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from h5studio.analysis import stats
from h5studio.analysis.summing.bins import cells_for, edges_for
from h5studio.analysis.summing.numbers import numeric_columns
from h5studio.analysis.summing.tally import Tally, tally
from h5studio.core.errors import RefusedError
from h5studio.formats.detect import open_source

LARGE = 1_200_000  # more than is held in memory, so read in one pass


@pytest.fixture
def summary(tmp_path):
    def summarize(data, *, create=None, run=stats.summarize, **options):
        with h5py.File(tmp_path / "a.h5", "w") as file:
            if data.dtype == ml_dtypes.bfloat16:
                file.create_dataset("d", data=data.view("V2")).attrs["dtype"] = "bfloat16"
            else:
                file.create_dataset("d", data=data, **create or {})
        with open_source(tmp_path / "a.h5") as source:
            return run(source, "/d", **options)

    return summarize


def assert_counts_agree(histogram, finite):
    edges = np.array(histogram.edges)
    assert (edges[1:] > edges[:-1]).all()
    wide = finite.astype(np.float64)
    assert list(histogram.counts) == np.histogram(wide, edges)[0].tolist()
    assert (histogram.below, histogram.above) == ((wide < edges[0]).sum(), (wide > edges[-1]).sum())


def assert_matches_numpy(found, data):
    wide = data.astype(np.float64).ravel()
    finite = wide[np.isfinite(wide)]
    assert found.exact
    assert (found.count, found.nan, found.inf) == (
        wide.size,
        np.isnan(wide).sum(),
        np.isinf(wide).sum(),
    )
    assert (found.min, found.max, found.zeros) == (finite.min(), finite.max(), (wide == 0).sum())
    assert found.mean == pytest.approx(finite.mean(), rel=1e-11, abs=1e-13)
    assert found.std == pytest.approx(finite.std(), rel=1e-11)
    assert_counts_agree(found.histogram, finite)


@pytest.mark.parametrize("count", [1001, LARGE + 1])
@pytest.mark.parametrize(
    "dtype", ["f2", ">f2", "f4", ">f8", ml_dtypes.bfloat16, "i1", "u1", ">i2", "i4", "i8", "?"]
)
def test_every_real_type_matches_numpy(summary, dtype, count):
    values = np.random.default_rng(0).normal(3, 30, count) * np.linspace(0.01, 1, count)
    if np.dtype(dtype).kind in "iub":
        values = values.astype(np.int64)
    else:
        values[[5, 6, 7, -1]] = np.nan, np.inf, -np.inf, 0
    data = values.astype(dtype)
    found = summary(data)
    assert_matches_numpy(found, data)
    assert sum(found.histogram.counts) == found.finite


def test_small_float_data_has_the_edges_that_numpy_chooses(summary):
    data = np.random.default_rng(1).normal(size=500)
    counts, edges = np.histogram(data, 10)
    assert summary(data, bins=10).histogram == stats.Histogram(tuple(edges), tuple(counts))


def test_large_data_has_nearly_even_edges_from_least_to_greatest(summary):
    data = np.random.default_rng(1).normal(size=LARGE).astype("f4")
    edges = summary(data).histogram.edges
    assert (edges[0], edges[-1], len(edges)) == (data.min(), data.max(), 65)
    assert np.diff(edges) == pytest.approx((edges[-1] - edges[0]) / 64, rel=0.008)


NUMBERS = st.sampled_from(["f2", "f4", "f8", "i2", "i4", "i8", "u8"]).flatmap(
    lambda dtype: st.lists(arrays.arrays(dtype, st.integers(0, 12)), min_size=1, max_size=4)
)


def check_blocks_against_fractions(blocks):
    found = sum((tally(block, cells=cells_for(64)) for block in blocks), Tally())
    data = np.concatenate(blocks)
    finite = data[np.isfinite(data)]
    assert found.finite == len(finite)
    if not len(finite):
        assert found.mean is found.std is found.least is None
        return
    exact = [Fraction(value) for value in finite.tolist()]
    assert (found.least, found.greatest) == (min(exact), max(exact))
    mean = sum(exact) / len(exact)
    variance = sum((value - mean) ** 2 for value in exact) / len(exact)
    grain = Fraction(5e-324)
    assert abs(Fraction(found.mean) - mean) <= max(map(abs, exact)) / 10**14 + grain
    slack = variance / 10**10 + 2 * grain * (Fraction(found.std) + grain)
    assert abs(Fraction(found.std) ** 2 - variance) <= slack
    histogram = found.cells.histogram(edges_for(found.least, found.greatest, 7))
    assert_counts_agree(histogram, finite)
    assert sum(histogram.counts) == len(finite)


@given(NUMBERS)
def test_blocks_of_any_numbers_add_up_to_the_exact_figures(blocks):
    check_blocks_against_fractions(blocks)


@pytest.mark.parametrize(
    "blocks",
    [
        [[1.7e308, -1.7e308], [1.7e308]],
        [[1.7976931348623157e308] * 2],
        [[1e-310, 3e-310], [5e-324], [0.0]],
        [[-5e-324, 1e300], [-1e300]],
        [[1e15 + 0.125, 1e15 + 0.25], [1e15 + 0.5, 1e15]],
        [[0.5, 0.5], [65000.5, 0.7]],
        [[2**63 - 1, 2**63 - 3], [2**63 - 2]],
        [[-(2**63), 2**63 - 1]],
        [[-(2**63), -(2**63) + 2]],
    ],
)
def test_extreme_numbers(blocks, summary):
    check_blocks_against_fractions([np.array(block) for block in blocks])
    data = np.concatenate(blocks)
    assert_counts_agree(summary(data).histogram, data)


def test_a_large_mean_keeps_its_small_spread(summary):
    noise = np.random.default_rng(2).integers(-1000, 1000, LARGE) / 2**20
    assert summary(1e9 + noise).std == pytest.approx(noise.std(), rel=1e-12)


def test_labels_and_booleans_are_counted_by_value(summary):
    labels = np.random.default_rng(3).choice([-1, 0, 7, 999], LARGE)
    expected = tuple(zip(*np.unique(labels, return_counts=True), strict=True))
    for dtype in ("i2", "i8", "f4"):
        assert summary(labels.astype(dtype)).value_counts == expected
    assert summary(np.array([2**40, 5, 5])).value_counts == ((5, 2), (2**40, 1))
    assert summary(np.array([True, True, False])).value_counts == ((0, 1), (1, 2))
    assert summary(np.arange(5000)).value_counts == ()
    assert summary(np.arange(6.0)).value_counts == ()


def test_bins_of_integers_hold_equally_many(summary):
    assert set(summary(np.arange(100)).histogram.counts) == {2}


@pytest.mark.parametrize("count", [50, LARGE])
def test_a_robust_range_leaves_outliers_out_of_the_histogram_alone(summary, count):
    data = np.random.default_rng(4).normal(size=count).astype("f4")
    data[[11, count // 2 + 7]] = 1e30, -9999
    found = summary(data, robust=True)
    assert -9 < found.histogram.edges[0] < -1 < 1 < found.histogram.edges[-1] < 9
    assert_matches_numpy(found, data)


def test_a_robust_range_changes_nothing_without_outliers(summary):
    data = np.random.default_rng(4).normal(size=5000)
    assert summary(data, robust=True) == summary(data)


def test_a_given_range_and_many_bins(summary):
    data = (np.arange(LARGE) % 1000 / 10).astype("f4")
    found = summary(data, range=(10, 20), bins=500)
    assert found.histogram.edges == tuple(np.linspace(10, 20, 501))
    assert_matches_numpy(found, data)


def test_a_region_of_compressed_data(summary):
    data = np.random.default_rng(5).normal(size=(40, 300, 200)).astype("f4")
    create = {"chunks": (3, 128, 128), "compression": 1, "shuffle": True}
    found = summary(data, create=create, region=(range(1, 40, 2), range(300), range(5, 200)))
    assert_matches_numpy(found, data[1::2, :, 5:])


def test_unwritten_chunks_are_counted_without_being_read(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        huge = file.create_dataset("d", (10**6, 10**6), "f4", chunks=(32, 32), fillvalue=-1)
        huge[0, 0], huge[-1, -1] = 1, 2
        file.create_dataset("nan", (10, 10), "f8", fillvalue=np.nan)
    with open_source(tmp_path / "a.h5") as source:
        found, nothing = stats.summarize(source, "/d"), stats.summarize(source, "/nan")
    assert (found.count, found.fill, found.min, found.max) == (10**12, 10**12 - 2048, -1, 2)
    assert found.mean == float(Fraction(-(10**12) + 5, 10**12))
    assert found.std == pytest.approx(math.sqrt(13e-12))
    assert found.histogram.counts[0] == 10**12 - 2
    assert (nothing.nan, nothing.fill, nothing.mean, nothing.histogram.counts) == (
        100,
        100,
        None,
        (),
    )


def test_complex_numbers_are_summarised_by_magnitude(summary):
    found = summary(np.array([3 + 4j, -1j], "c8"))
    assert (found.of, found.min, found.max) == ("magnitude", 1, 5)


def test_columns_arrays_and_ragged_rows(tmp_path):
    row = np.dtype([("name", "S3"), ("at", [("xy", "f4", (2,))]), ("n", "i4")])
    with h5py.File(tmp_path / "a.h5", "w") as file:
        table = file.create_dataset("table", (4,), row, chunks=(2,))
        table[:2] = np.array([(b"a", ([1, 2],), 7), (b"b", ([3, 6],), 8)], row)
        file.create_dataset("array", (3,), np.dtype(("i2", (2,))), chunks=(1,))[0] = [4, 8]
        file.create_dataset("ragged", (3,), h5py.vlen_dtype("i4"), chunks=(1,))[1] = [1, 2, 6]
    with open_source(tmp_path / "a.h5") as source:
        assert numeric_columns(source.node("/table").type) == ["at.xy[0]", "at.xy[1]", "n"]
        column = stats.summarize(source, "/table", column="at.xy[1]")
        array, ragged = stats.summarize(source, "/array"), stats.summarize(source, "/ragged")
        with pytest.raises(RefusedError, match=r"Choose from at\.xy"):
            stats.summarize(source, "/table")
    assert (column.count, column.mean, column.fill) == (4, 2, 2)
    assert (array.count, array.mean, array.fill) == (6, 2, 4)
    assert (ragged.count, ragged.mean, ragged.max) == (3, 3, 6)


@pytest.mark.parametrize("data", [np.zeros((0, 3)), h5py.Empty("f4")])
def test_no_values(summary, data):
    for run in (stats.summarize, stats.estimate):
        found = summary(data, run=run)
        assert (found.count, found.min, found.std, found.exact) == (0, None, None, True)


def test_a_scalar(summary):
    found = summary(np.float64(3.5), run=stats.estimate)
    assert (found.count, found.mean, found.std, found.histogram.counts) == (1, 3.5, 0, (1,))


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (np.array([b"a"]), {}, "not numbers"),
        (np.ones(2), {"bins": 0}, "0 bins"),
        (np.ones(2), {"range": (2, 1)}, "no range"),
        (np.ones(2), {"range": (0, math.nan)}, "no range"),
    ],
)
def test_refusals(summary, data, options, message):
    with pytest.raises(RefusedError, match=message):
        summary(data, **options)


@pytest.mark.parametrize("create", [{}, {"chunks": (100, 50)}, {"chunks": (20_000, 1)}])
def test_an_estimate_is_labelled_bounded_and_spread_out(summary, create):
    data = np.arange(2_000_000, dtype="f4").reshape(-1, 100)
    found = summary(data, create=create, run=stats.estimate)
    assert (found.exact, found.count) == (False, data.size)
    assert 10_000 < found.sampled == sum(found.histogram.counts) <= 1 << 17
    assert found.min < 0.1 * data.size and found.max > 0.4 * data.size


def test_an_estimate_of_little_data_is_the_exact_result(summary):
    data = np.arange(1000.0)
    assert summary(data, run=stats.estimate) == summary(data)
