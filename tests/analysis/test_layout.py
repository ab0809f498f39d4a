import math

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from h5studio.analysis.layout import describe_layout
from h5studio.core import chunk_shapes
from h5studio.formats.detect import open_source
from tests.samples import needs_shared, public_files


@pytest.fixture
def layout(tmp_path):
    def describe(*args, write=None, **options):
        with h5py.File(tmp_path / "a.h5", "w") as out:
            dataset = out.create_dataset("x", *args, **options)
            if write:
                write(dataset)
        with open_source(tmp_path / "a.h5") as source:
            return describe_layout(source, "/x")

    return describe


def test_huge_chunks_show_what_one_row_decodes(layout):
    shape, limits = (13, 80, 512, 768), (13, None, 512, 768)
    found = layout(shape, "f2", maxshape=limits, chunks=(13, 8, 512, 768), compression="lzf")
    facts = dict(found.facts)
    assert facts["One row"] == "10.2 MB along axis 1; decodes 81.8 MB, in 1 chunk"
    assert facts["Written"] == "0 of 10 chunks"
    assert facts["Can grow"] == "to 13 × ∞ × 512 × 768"
    [advice] = found.advice
    assert "too large" in advice.text
    assert "Try 1 × 1 × 512 × 768" in advice.text


@pytest.mark.parametrize(
    ("chunks", "words"),
    [((500, 28, 28), ""), ((1, 28, 28), "too small"), ((100_000, 1, 1), "slow to read by row")],
)
def test_advice_on_a_stack_of_images(layout, chunks, words):
    found = layout((10**8, 28, 28), "u1", chunks=chunks, compression="lzf")
    assert [words in advice.text for advice in found.advice] == [True] * bool(words)


def test_the_ratio_leaves_out_unwritten_chunks(layout):
    noise = np.random.default_rng(0).bytes(10_000)

    def write(dataset):
        dataset[:10_000] = np.frombuffer(noise, "u1")

    found = layout((10**6,), "u1", chunks=(10_000,), compression="gzip", fillvalue=7, write=write)
    assert dict(found.facts)["Ratio"] == "1.00 to 1"
    assert dict(found.facts)["Fill value"] == "7"
    assert found.grid.shares.tolist() == [1] + [0] * 99


def test_the_grid_shows_the_two_longest_axes(layout):
    def write(dataset):
        dataset[:, 0, 2:4] = dataset[0, 5, 8] = 1

    grid = layout((2, 6, 9), "u1", chunks=(1, 2, 2), write=write).grid
    assert grid.axes == (1, 2)
    assert grid.shares.tolist() == [[0, 1, 0, 0, 0], [0] * 5, [0, 0, 0, 0, 0.5]]
    assert grid.caption() == "Each cell is about 2 chunks, axis 1 down, axis 2 across."
    assert grid.caption(["", "lat", ""]).endswith("lat down, axis 2 across.")


def test_a_full_preallocated_dataset_is_told_to_grow(layout):
    found = layout((4,), "f4", write=lambda dataset: dataset.attrs.create("last_index", 4))
    assert [advice.growable for advice in found.advice] == [True]


@needs_shared
def test_every_sample_dataset_has_a_layout(awkward):
    described = 0
    for file in [*public_files(), *awkward.glob("*.h5")]:
        with open_source(file) as source:
            nodes = [n for n, _ in zip(source.walk(), range(30), strict=False) if n.type]
            for node in nodes:
                described += bool(describe_layout(source, node.path).type_facts)
    assert described > 500


@given(
    st.lists(st.integers(0, 5000), min_size=1, max_size=4), st.sampled_from([1, 2, 8]), st.data()
)
def test_chosen_chunks_are_valid_and_at_most_a_megabyte(shape, itemsize, data):
    axis = data.draw(st.integers(0, len(shape) - 1))
    limits = tuple(size or None for size in shape)
    for chunks in (
        chunk_shapes.for_rows(tuple(shape), limits, itemsize, axis),
        chunk_shapes.automatic(tuple(shape), limits, itemsize),
    ):
        assert math.prod(chunks) * itemsize <= 1 << 20
        assert all(1 <= edge <= (limit or edge) for edge, limit in zip(chunks, limits, strict=True))


def test_chunks_for_the_usual_shapes():
    images, embeds = (10**8, 28, 28), (13, 80, 512, 768)
    assert chunk_shapes.for_rows(images, images, 1, 0) == (256, 28, 28)
    assert chunk_shapes.for_rows((0,), (None,), 8, 0) == (8192,)
    assert chunk_shapes.automatic(embeds, embeds, 2) == (1, 1, 512, 768)
