import math

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from h5studio.analysis.previews.lines import Detail, Stretch, read_line, scan_line
from h5studio.analysis.previews.pictures import read_captions, read_page
from h5studio.analysis.previews.pixels import to_pixels
from h5studio.analysis.previews.sampling import GLANCE, Values
from h5studio.analysis.previews.tiles import Window, read_tile, refine_tile
from h5studio.core import progress
from h5studio.core.errors import RefusedError
from h5studio.core.regions import as_slices
from h5studio.core.slicing import Slicing
from h5studio.formats.detect import open_source

LENGTH = 30_000


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    path = tmp_path_factory.mktemp("previews") / "data.h5"
    random = np.random.default_rng(0)
    with h5py.File(path, "w") as file:
        gappy = file.create_dataset("gappy", (2, LENGTH), ">f4", chunks=(1, 777), fillvalue=9)
        gappy[1, 5000:20_000] = random.normal(size=15_000)
        gappy[1, [5001, 5002, 19_000]] = np.nan, np.inf, -np.inf
        plane = np.arange(900 * 800, dtype="u4").reshape(900, 800)
        file.create_dataset("plane", data=plane, chunks=(5, 16))
        file.create_dataset("stack", (10**8, 28, 28), "u1", chunks=(500, 28, 28), compression="lzf")
        file["one_hot"] = np.eye(3, dtype="f4")[[2, 0]]
    return path


@pytest.fixture(scope="module")
def source(file):
    with open_source(file) as source:
        yield source


def direct(file, path):
    with h5py.File(file, locking=False) as opened:
        return opened[path][()]


@given(st.integers(0, 21_000), st.integers(2049, LENGTH))
def test_an_envelope_holds_the_extremes_of_each_run(file, source, start, length):
    span = range(LENGTH)[start : start + length]
    slicing = Slicing.of((2, LENGTH), (1,)).with_index(0, 1)
    trace = scan_line(source, "/gappy", Stretch(slicing, span))
    row, step = direct(file, "gappy")[1, : span.stop].astype(float), trace.positions.step
    runs = np.full((len(trace.positions), step), np.nan)
    runs.flat[: len(span)] = np.where(np.isfinite(row), row, np.nan)[start:]
    assert trace.detail is Detail.ENVELOPE
    assert np.array_equal(trace.low, np.fmin.reduce(runs, axis=1), equal_nan=True)
    assert np.array_equal(trace.high, np.fmax.reduce(runs, axis=1), equal_nan=True)
    assert trace.odd.sum() == (~np.isfinite(row[start:])).sum()


def test_a_costly_line_is_a_sample_that_touches_few_chunks(source):
    trace = read_line(source, "/stack", Stretch(Slicing.of((10**8, 28, 28), (0,)), range(10**8)))
    assert (trace.detail, trace.finer_cost > 10**10) == (Detail.SAMPLE, True)
    assert 4 <= len(trace.positions) <= GLANCE // (500 * 28 * 28)


@given(st.integers(0, 899), st.integers(0, 799), st.integers(1, 10**8))
def test_thinning_keeps_to_its_budget_and_reads_true_values(file, source, top, left, budget):
    values = Values.of(source, "/plane")
    rows, columns = region = values.thin((range(top, 900), range(left, 800)), budget)
    touched = len({row // 5 for row in rows}) * len({column // 16 for column in columns})
    assert (rows.stop, columns.stop) == (900, 800)
    assert touched <= max(4, budget // (5 * 16 * 4))
    assert np.array_equal(values.read(region), np.add.outer(np.multiply(rows, 800), columns))


def test_a_tile_is_coarse_at_first_and_refined_to_every_value(file, source):
    class Partials(progress.Listener):
        def partial(self, value):
            tiles.append(value)

    window = Window(Slicing.of((900, 800), (1, 0)), range(800), range(900))
    tiles, expected = [read_tile(source, "/plane", window)], direct(file, "plane").T
    with progress.listening(Partials()):
        tiles.append(refine_tile(source, "/plane", window))
    assert (tiles[0].finer_cost > 0, tiles[-1].values.shape) == (True, expected.shape)
    for tile in tiles:
        assert np.array_equal(tile.values, expected[as_slices((tile.rows, tile.columns))])


def test_a_dataset_that_shrank_is_refused(source):
    with pytest.raises(RefusedError, match="has changed"):
        read_page(source, "/plane", Slicing.of((9, 9, 9), (0, 1, 2)), range(3), "")


def test_one_hot_labels_are_captioned_by_class(source):
    assert read_captions(source, "/one_hot", range(2)) == (["2", "0"], "")


@pytest.mark.parametrize(
    ("values", "pixels", "is_noted"),
    [
        ([0, 0.5, 1], [0, 128, 255], False),
        ([10, 100], [10, 100], False),
        ([0, 8, 16], [0, 128, 255], True),
        ([-2, 0, 2], [0, 128, 255], True),
        ([math.nan, 1, math.inf], [0, 255, 255], True),
        ([-1.7e308, 1.7e308], [0, 255], True),
    ],
)
def test_brightness_follows_the_usual_ranges_and_says_when_it_does_not(values, pixels, is_noted):
    found, note = to_pixels(np.array([values]), colour=False)
    assert (found.tolist(), bool(note)) == ([pixels], is_noted)
