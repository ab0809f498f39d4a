import h5py
import numpy as np
import pytest

import h5studio
from h5studio.models import read_model
from h5studio.models.pairing import pair_strictly
from h5studio.models.similarity import Outlook, measure
from tests.samples import MODELS, needs_shared


def likeness_of(files):
    sources = [h5studio.open(file) for file in files]
    try:
        return measure(sources, pair_strictly([*map(read_model, sources)]).rows)
    finally:
        for source in sources:
            source.close()


def likeness(folder, *every):
    for number, datasets in enumerate(every):
        with h5py.File(folder / f"{number}.h5", "w") as f:
            f.update(datasets)
    return likeness_of(sorted(folder.glob("*.h5")))


def test_cosines_are_of_kernels_weighted_by_size(tmp_path):
    first = {"a/kernel": np.ones((2, 3)), "b/kernel": [[1.0, 0]], "b/gamma": np.ones(99)}
    found = likeness(
        tmp_path, first, first | {"a/kernel": 3 * np.ones((2, 3)), "b/kernel": [[0.0, 1]]}
    )
    assert found.pairs == [(pytest.approx(6 / 8), 0, 1)] and found.share_read == 1
    assert [layer.lowest_cosine for layer in found.layers] == pytest.approx([1, 0])
    assert found.layers[0].spread == pytest.approx(1 / 5**0.5)


def test_without_kernels_there_is_no_verdict(tmp_path):
    zero = {"kernel": np.zeros((2, 2))}
    assert likeness(tmp_path, zero | {"x": [1.0]}, zero | {"x": [-1.0]}).outlook is Outlook.UNKNOWN


def test_large_kernels_are_sampled_and_marked_so(tmp_path):
    a, noise = np.random.default_rng(0).standard_normal((2, 3, 1000, 1000), "f4")
    found = likeness(tmp_path, {"kernel": a}, {"kernel": 0.6 * a + 0.8 * noise})
    assert 0.1 < found.share_read < 0.5
    assert found.pairs[0][0] == pytest.approx(0.6, abs=0.01) and found.outlook is Outlook.DOUBTFUL


def test_nan_is_named_and_does_not_spoil_the_figures(tmp_path):
    found = likeness(tmp_path, {"kernel": [[1.0, 2]]}, {"kernel": [[1.0, np.nan]]})
    assert found.pairs[0][0] == 1
    assert [(item.fold, item.path, item.kind) for item in found.non_finite] == [
        (1, "/kernel", "NaN")
    ]


@needs_shared
@pytest.mark.parametrize(
    ("start", "low", "high"), [("shared", 0.996, 0.997), ("independent", -0.03, 0.08)]
)
def test_the_sample_cnns(start, low, high):
    pairs = likeness_of(sorted(MODELS.glob(f"cnn/{start}_fold?.h5"))).pairs
    assert (pairs[0][0], pairs[-1][0]) == pytest.approx((low, high), abs=0.005)
