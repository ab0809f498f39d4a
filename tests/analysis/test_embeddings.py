import numpy as np
import pytest
from safetensors.numpy import save_file

import h5studio
from h5studio.analysis.embeddings import nearest_rows, survey_embedding

PATH = "/embed_tokens.weight"


def opened(folder, table, words=()):
    save_file({PATH[1:]: table}, folder / "model.safetensors")
    (folder / "config.json").write_text('{"model_type": "llama"}')
    if words:
        (folder / "vocab.txt").write_text("\n".join(words), encoding="utf-8")
    return h5studio.open(folder)


@pytest.mark.parametrize("shape", [(9000, 70), (5, 40)])
def test_norms_projection_and_neighbours_agree_with_numpy(tmp_path, shape):
    table = np.random.default_rng(0).normal(1, np.linspace(1, 3, shape[1]), shape)
    with opened(tmp_path, table) as source:
        found = survey_embedding(source, [PATH])
        nearest = nearest_rows(source, PATH, "4", found.projection)
    norms = np.linalg.norm(table, axis=1)
    assert found.norms.median == pytest.approx(np.median(norms))
    sample = table[[row.number for row in found.rows]]
    left, values, _ = np.linalg.svd(sample - sample.mean(axis=0), full_matrices=False)
    assert np.abs([row.place for row in found.rows]) == pytest.approx(np.abs(left * values)[:, :2])
    assert found.projection.shares == pytest.approx(values[:2] ** 2 / (values**2).sum())
    cosines = table @ table[4] / norms / norms[4]
    assert [row.number for row in nearest] == np.argsort(-cosines)[:31].tolist()
    assert nearest[1].cosine == pytest.approx(np.sort(cosines)[-2])


def test_words_are_found_and_bad_rows_are_no_neighbours(tmp_path):
    table = np.array([[0, 0], [1, 0], [np.nan, 1], [2, 1], [-1, 0]], "f2")
    with opened(tmp_path, table, ["pad", "Ġking", "bad", "1", "king"]) as source:
        found = survey_embedding(source, [PATH])

        def near(text):
            return [row.word for row in nearest_rows(source, PATH, text, found.projection)]

        assert near(" king") == near("#1") == ["Ġking", "1", "king"]
        assert (near("King")[0], near("1")[0], near("pad")) == ("king", "1", ["pad"])
        assert (found.norms.zeros, found.norms.not_finite) == (1, 1)
        with pytest.raises(h5studio.Error, match="no row for “queen”"):
            near("queen")


def test_a_vocabulary_of_another_size_is_not_used(tmp_path):
    with opened(tmp_path, np.eye(9), ["a", "b"]) as source:
        assert survey_embedding(source, [PATH]).words == 0
