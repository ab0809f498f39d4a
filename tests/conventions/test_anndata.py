"""anndata writes the inputs, and judges the results."""

import shutil
from pathlib import Path

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy import sparse

import h5studio
from h5studio.conventions import sparse as compressed
from h5studio.conventions.anndata import elements, matrices
from h5studio.conventions.decoded import decoded, decoding_of
from tests.conventions.writes import append, concat, extract, refused, repack

KINDS = {"csr": sparse.csr_matrix, "csc": sparse.csc_matrix, "dense": np.asarray}
GENES = [f"g{at}" for at in range(9)]


@pytest.fixture
def samples(tmp_path):
    return shutil.copytree(Path(__file__).parent / "files" / "anndata_cells", tmp_path / "samples")


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(elements, "ENTRIES", 17)
    monkeypatch.setattr(compressed, "ENTRIES", 17)
    monkeypatch.setattr(matrices, "_BAND", 40)


def random_cells(folder, seed, kind, genes=GENES):
    rng = np.random.default_rng(seed)
    count = int(rng.integers(8, 25))

    def matrix(width, dtype="f4"):
        return KINDS[kind](rng.poisson(0.6, (count, width)).astype(dtype))

    names = [f"c{seed}_{at}" for at in range(count)]
    obs = {
        "kind": pd.Categorical([None, *rng.choice([f"t{n}" for n in (seed, 2, 10)], count - 1)]),
        "cluster": pd.Categorical(rng.integers(seed, seed + 3, count)),
        "donor": names if seed % 2 else ["same"] * count,
        "age": pd.array([None, *range(1, count)], "Int64") if seed % 2 else np.arange(count),
        "ill": pd.array([None, *(rng.random(count - 1) < 0.5)], "boolean"),
        "depth": rng.random(count) if seed else np.arange(count),
        f"only{seed}": np.zeros(count),
    }
    cells = anndata.AnnData(
        matrix(len(genes), "f4" if seed else "i2"),
        pd.DataFrame(obs, names),
        pd.DataFrame({"length": range(len(genes)), "mean": rng.random(len(genes))}, genes),
        uns={"species": "mouse", "run": {"seed": seed, "tool": "x"}},
        layers={"counts": matrix(len(genes)), f"only{seed}": matrix(len(genes))},
        obsm={"pca": rng.random((count, 3)), "more": pd.DataFrame({"a": range(count)}, names)},
        varm={"loadings": np.ones((len(genes), 2))},
        obsp={"near": matrix(count)},
    )
    cells.raw = cells.copy()
    cells.write_h5ad(file := folder / f"{seed}.h5ad", compression="gzip" if seed % 2 else None)
    return file


def dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def assert_alike(found, expected):
    for ours, theirs in ((found, expected), (found.raw, expected.raw)):
        np.testing.assert_array_equal(dense(ours.X), dense(theirs.X), strict=True)
        assert [*ours.var_names] == [*theirs.var_names]
    assert_frame_equal(found.obs.astype(object), expected.obs.astype(object))
    for slot in ("layers", "obsm", "obsp"):
        assert set(getattr(found, slot)) == set(getattr(expected, slot))
        for name, matrix in getattr(expected, slot).items():
            np.testing.assert_array_equal(dense(getattr(found, slot)[name]), dense(matrix))


@pytest.mark.parametrize("kind", ["csr", "csc"])
def test_sparse_matrices_read_by_region(tmp_path, kind):
    file = random_cells(tmp_path, 1, kind)
    expected = anndata.read_h5ad(file).X.toarray()
    with h5studio.open(file) as source:
        for index in np.s_[..., 3, (2, 4), 1:7:2, :0, (slice(None, None, -3), slice(2, 8, 5))]:
            np.testing.assert_array_equal(source.read("/X", index, decode=True), expected[index])
        assert sum(block.values.sum() for block in decoded(source).scan("/X")) == expected.sum()


def test_obs_is_a_table(tmp_path):
    file = random_cells(tmp_path, 1, "csr")
    obs = anndata.read_h5ad(file).obs
    with h5studio.open(file) as source:
        records = source.read("/obs", decode=True)
        assert [*source.read("/obs/kind", decode=True)] == ["", *obs["kind"][1:]]
    assert records.dtype.names == ("index", *obs.columns)
    np.testing.assert_array_equal(records["age"], obs["age"].astype(float))
    for name, column in obs.reset_index()[["index", "kind", "cluster", "ill"]].items():
        found = [each.decode() if isinstance(each, bytes) else each for each in records[name]]
        assert found == ["" if pd.isna(each) else str(each) for each in column]


def test_samples_concatenate(samples):
    files = [samples / "a.h5ad", samples / "b.h5ad"]
    out = samples / "out.h5ad"
    assert not concat(files, out).warnings
    found, expected = anndata.read_h5ad(out), anndata.concat([*map(anndata.read_h5ad, files)])
    np.testing.assert_array_equal(found.X.toarray(), expected.X.toarray())
    assert_frame_equal(found.obs, expected.obs)
    assert_frame_equal(found.var, expected.var)


@pytest.mark.parametrize("kinds", ["csr csr csr", "csc csr dense", "dense dense", "dense csc"])
@pytest.mark.parametrize("same_genes", [True, False])
def test_random_files_concatenate(tmp_path, kinds, same_genes):
    genes = [GENES] * 3 if same_genes else [GENES, [*GENES[:1:-1], "new"], GENES[:-1]]
    files = [random_cells(tmp_path, at, kind, genes[at]) for at, kind in enumerate(kinds.split())]
    report = concat(files, out := tmp_path / "out.h5ad")
    expected = anndata.concat([*map(anndata.read_h5ad, files)], merge="same", uns_merge="same")
    found = anndata.read_h5ad(out)
    assert_alike(found, expected)
    assert_frame_equal(found.obs.drop(columns="donor"), expected.obs.drop(columns="donor"))
    assert found.uns == expected.uns
    assert all(lost in str(report.warnings) for lost in ("/obs/only1", "/obsp/near", "/var/mean"))
    if same_genes:
        assert_frame_equal(found.var, expected.var)
        assert set(found.varm) == set(expected.varm)


@pytest.mark.parametrize("kind", KINDS)
def test_selected_observations(tmp_path, kind):
    cells = anndata.read_h5ad(file := random_cells(tmp_path, 1, kind))
    h5studio.select(file, out := tmp_path / "a.h5ad", where='depth > 0.3 and kind != "t2"')
    assert_alike(anndata.read_h5ad(out), cells[(cells.obs.depth > 0.3) & (cells.obs.kind != "t2")])
    h5studio.select(file, out := tmp_path / "b.h5ad", rows="2:7")
    assert_alike(anndata.read_h5ad(out), cells[2:7])
    with refused(tmp_path, "/var"):
        h5studio.select(file, tmp_path / "c.h5ad", where="length > 3")


def test_files_of_an_early_version_are_not_joined(tmp_path):
    for name in "ab":
        with h5py.File(tmp_path / name, "w") as h5:
            h5["X"] = np.ones((2, 2))
            h5["obs"] = h5["var"] = np.array([(b"a",), (b"b",)], [("index", "S1")])
    with refused(tmp_path, "anndata 0.8"):
        concat([tmp_path / "a", tmp_path / "b"], tmp_path / "out.h5ad")


def test_a_conflict_keeps_one_side_whole(tmp_path):
    files = [random_cells(tmp_path, seed, "csr") for seed in (0, 1)]
    h5studio.merge(files, out := tmp_path / "out.h5ad", on_conflict="last")
    assert_alike(anndata.read_h5ad(out), anndata.read_h5ad(files[1]))


def test_edits_keep_the_list_of_columns(tmp_path):
    file = random_cells(tmp_path, 1, "csr")
    obs = anndata.read_h5ad(file).obs
    with h5studio.edit(file) as editor:
        editor.move("/obs/kind", "/obs/sort")
        editor.move("/obs/sort", "/obs/type")
        editor.delete("/obs/age")
        editor.create_dataset("/obs/score", np.ones(len(obs)))
        editor.delete("/layers/counts")
        editor.set_values("/X/data", 0, 77)
    found = anndata.read_h5ad(file)
    expected = obs.rename(columns={"kind": "type"}).drop(columns="age").assign(score=1.0)
    assert_frame_equal(found.obs, expected)
    assert found.X.max() == 77


@pytest.mark.parametrize(
    "change",
    [
        lambda e: e.set_values("/X/indptr", 1, 9),
        lambda e: e.set_values("/obs/kind/codes", 1, 2),
        lambda e: e.set_values("/obs/kind/categories", 1, "B"),
        lambda e: e.delete("/X/indices"),
        lambda e: e.delete("/obs/_index"),
        lambda e: e.move("/var", "/uns/genes"),
        lambda e: e.create_group("/notes"),
        lambda e: e.create_dataset("/obs/short", [1, 2]),
        lambda e: e.create_dataset("/layers/short", np.ones((5, 3))),
        lambda e: e.set_attr("/X", "shape", [4, 4]),
    ],
)
def test_edits_that_would_spoil_it(samples, change):
    with refused(samples, "/"), h5studio.edit(samples / "a.h5ad") as editor:
        change(editor)


def test_append_repack_and_extract(samples):
    file = samples / "a.h5ad"
    with refused(samples, "cannot grow alone"):
        append(file, "/X/data", samples / "b.h5ad")
    with refused(samples, "/uns"):
        append(file, "/more", f"{samples / 'b.h5ad'}:/X/data")
    with refused(samples, "float16 in a sparse matrix"):
        repack(file, samples / "half.h5ad", floats="float16")
    repack(file, samples / "packed.h5ad", compression="gzip")
    extract(file, ["/X/data"], samples / "part.h5ad")
    for name in ("packed.h5ad", "part.h5ad"):
        found, expected = anndata.read_h5ad(samples / name), anndata.read_h5ad(file)
        np.testing.assert_array_equal(found.X.toarray(), expected.X.toarray())
        assert_frame_equal(found.obs, expected.obs)


@pytest.mark.parametrize(
    ("path", "value", "element"),
    [("/X/indices", 4, "/X"), ("/X/indptr", 99, "/X"), ("/obs/kind/codes", 7, "/obs")],
)
def test_a_malformed_element_stays_a_group(samples, path, value, element):
    with h5py.File(file := samples / "a.h5ad", "a") as h5:
        h5[path][1] = value
    with h5studio.open(file) as source:
        assert decoded(source).node(element).is_group
        assert "stored values" in decoding_of(decoded(source), element).note
    with refused(samples, element):
        concat([file, samples / "b.h5ad"], samples / "out.h5ad")
