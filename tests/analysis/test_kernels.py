import numpy as np
import pytest

from h5studio.analysis import kernels
from h5studio.analysis.describe import describe
from h5studio.analysis.kernels import Inputs, Kernel
from h5studio.formats.detect import open_source
from h5studio.models.axes import Order

FILTERS = np.random.default_rng(0).normal(size=(70, 3, 5, 5))  # out, in, y, x


@pytest.fixture
def opened(tmp_path):
    def save(name, values):
        np.savez(tmp_path / "a.npz", **{name: values})
        return open_source(tmp_path / "a.npz")

    return save


@pytest.mark.parametrize(
    ("name", "axes", "order"),
    [
        ("conv2d/kernel", (2, 3, 1, 0), Order.KERAS),
        ("conv2d_transpose/kernel", (2, 3, 0, 1), Order.KERAS_TRANSPOSED),
        ("features.0.weight", (0, 1, 2, 3), Order.PYTORCH),
        ("features.0.weight", (0, 2, 3, 1), Order.CHANNELS_LAST),
        ("conv1/weight", (2, 3, 1, 0), Order.KERAS),
    ],
)
def test_every_framework_gives_the_same_filters(opened, name, axes, order):
    stored = FILTERS.transpose(axes)
    source = opened(name, stored)
    assert kernels.order_of(describe(source, f"/{name}")) is order
    assert Kernel(stored.shape, order).ways[0] is Inputs.COLOUR
    assert stored[Kernel(stored.shape, order).first_cell(9, 2)] == FILTERS[9, 2, 0, 0]
    colour = kernels.read_filters(source, f"/{name}", order, Inputs.COLOUR, page=1)
    assert colour.numbers == range(64, 70)
    assert np.array_equal(kernels.tiles(colour)[0], FILTERS[64:].transpose(0, 2, 3, 1))
    one = kernels.read_filters(source, f"/{name}", order, Inputs.ONE, channel=2)
    assert np.array_equal(kernels.tiles(one)[0], FILTERS[:64, 2])


def test_all_inputs_lie_side_by_side(opened):
    filters = kernels.read_filters(opened("w", FILTERS), "/w", Order.PYTORCH, Inputs.ALL)
    tiles, gaps = kernels.tiles(filters)
    assert np.array_equal(tiles[7, :5, 6:], FILTERS[7, 1])
    assert np.array_equal(tiles[7, 6:, :5], FILTERS[7, 2])
    assert (~gaps).sum() == 75


def test_depthwise_filters_are_numbered_as_their_outputs(opened):
    stored = np.random.default_rng(1).normal(size=(3, 3, 30, 3))
    source = opened("block/depthwise_kernel", stored)
    order = kernels.order_of(describe(source, "/block/depthwise_kernel"))
    filters = kernels.read_filters(source, "/block/depthwise_kernel", order, Inputs.ONE, page=1)
    assert filters.numbers == range(64, 90)
    assert np.array_equal(kernels.tiles(filters)[0][0], stored[:, :, 21, 1])


def test_a_one_dimensional_filter_has_a_row_for_each_input(opened):
    stored = np.random.default_rng(2).normal(size=(7, 4, 6))
    way = Kernel(stored.shape, Order.KERAS).ways[0]
    filters = kernels.read_filters(opened("k", stored), "/k", Order.KERAS, way)
    assert np.array_equal(kernels.tiles(filters)[0][5], stored[:, :, 5].T)
