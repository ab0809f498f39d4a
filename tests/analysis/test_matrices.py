import numpy as np
import pytest
from safetensors.numpy import save_file

from h5studio.analysis import matrices
from h5studio.analysis.describe import describe
from h5studio.core import regions
from h5studio.core.errors import RefusedError
from h5studio.formats.detect import open_source
from tests.formats.model_samples import KEPT

RNG = np.random.default_rng(0)
LAYERS = ("embedding", "einsum_dense", "einsum_dense_1", "dense", "dense_1")


@pytest.fixture
def weight(tmp_path):
    def save(values, name="fc.weight", **others):
        save_file({name: values, **others}, tmp_path / "a.safetensors")
        source = open_source(tmp_path / "a.safetensors")
        return source, describe(source, f"/{name}")

    return save


@pytest.mark.parametrize(
    ("name", "shape", "matrix"),
    [
        ("fc.weight", (90, 7), (90, 7)),
        ("fc.weight", (7, 90), (7, 90)),
        ("conv.weight", (8, 4, 3, 3), (8, 36)),
        ("conv/kernel", (3, 3, 4, 8), (36, 8)),
    ],
)
def test_norms_and_spectrum_in_small_blocks_equal_numpy(weight, monkeypatch, name, shape, matrix):
    monkeypatch.setattr(regions, "BLOCK_BYTES", 200)
    values = RNG.normal(size=shape).astype("f2")
    flat = values.reshape(matrix).astype(float)
    found = matrices.norms(*weight(values, name))
    np.testing.assert_allclose(found.rows.norms, np.linalg.norm(flat, axis=1))
    np.testing.assert_allclose(found.columns.norms, np.linalg.norm(flat, axis=0))
    np.testing.assert_allclose(
        matrices.spectrum(*weight(values, name)).values, np.linalg.svdvals(flat)
    )


def test_ranks_of_known_matrices(weight):
    three = matrices.spectrum(*weight(np.diag([2.0, 2, 2, 0, 0])))
    assert (three.effective_rank, three.stable_rank, three.rank_holding(0.99)) == pytest.approx(
        (3, 3, 3)
    )
    assert matrices.spectrum(*weight(np.zeros((4, 4)))).effective_rank == 0
    with pytest.raises(RefusedError, match="NaN"):
        matrices.spectrum(*weight(np.full((2, 2), np.nan)))


def test_a_long_side_keeps_its_dead_and_extreme_rows(weight):
    values = np.ones((50_000, 2))
    values[123], values[45_678] = 0, (3e200, 4e200)
    rows = matrices.norms(*weight(values)).rows
    drawn = dict(zip(rows.indices.tolist(), rows.norms.tolist(), strict=True))
    assert len(drawn) <= 4000 and rows.zeros == 1
    assert (drawn[123], drawn[45_678]) == (0, pytest.approx(5e200))


@pytest.mark.parametrize(("mode", "error"), [("int8", 1 / 250), ("int4", 1 / 14)])
def test_real_values_are_those_that_keras_quantized(mode, error):
    with (
        open_source(KEPT / f"quantized/{mode}.keras") as source,
        np.load(KEPT / "quantized/original.npz") as before,
    ):
        for layer, original in zip(LAYERS, before.values(), strict=True):
            found = describe(source, f"/layers/{layer}/vars/0")
            real = matrices.stored_and_real(source, found).real.values
            assert np.abs(real.ravel() - original.ravel()).max() <= error * np.abs(original).max()
            part = matrices.stored_and_real(source, found, (range(1, 4), range(3, 6))).real.values
            assert np.array_equal(part, real[1:4, 3:6])


def test_pytorch_scales_multiply_by_row(weight):
    stored = np.array([[1, 2], [3, 4]], "i1")
    scaled = weight(stored, **{"fc.weight_scale": np.array([10, 100], "f4")})
    assert matrices.stored_and_real(*scaled).real.values.tolist() == [[10, 20], [300, 400]]
    with pytest.raises(RefusedError, match="no scale"):
        matrices.stored_and_real(*weight(stored))
