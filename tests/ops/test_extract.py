import h5py
import numpy as np
import pytest

from h5studio.core.errors import NotFoundError, RefusedError
from h5studio.ops import extract
from tests.hdf5.checker import losses
from tests.hdf5.clone.test_clone import fill_rich
from tests.ops import folds


@pytest.fixture
def rich(tmp_path):
    with h5py.File(tmp_path / "rich.h5", "w") as f:
        fill_rich(f)
        f["bulk"], f["shortcut"] = np.zeros(10**6), h5py.SoftLink("/top")
        f.attrs["title"] = np.bytes_("kept")
    return tmp_path / "rich.h5"


def extracted(file, *chosen):
    return extract.run(extract.plan(file, chosen, file.with_name("out.h5"), force=True)).outputs[0]


def test_a_group_loses_nothing_and_the_rest_takes_no_room(rich):
    out = extracted(rich, "top/", "/top/image")
    assert losses(rich, out, ignore=["/bulk", "/shortcut"]) == []
    assert out.stat().st_size < 10**6
    assert losses(rich, extracted(rich, "/")) == []


def test_what_an_object_needs_comes_along(rich):
    plan = extract.plan(rich, ["/top/table", "/top/points"], rich.with_name("out.h5"))
    assert {row[0]: row[-1] for row in plan.report.tables[0].rows} == {
        "/top/table": "chosen",
        "/top/points": "chosen",
        "/top/image": "referred to by /top/table",
        "/top/z_type": "the named type of /top/points",
        "/top/time": "a dimension scale of /top/image",
    }
    with h5py.File(extract.run(plan).outputs[0]) as f:
        assert list(f["top"]) == ["z_type", "points", "image", "time", "table"]
        assert f[f["top/table"][1]["objects"][0]].dims[0][0] == f["top/time"]
        assert f.attrs["title"] == b"kept"


def test_links_stay_links_and_bring_their_targets(rich):
    with h5py.File(extracted(rich, "/shortcut")) as f:
        assert f.get("shortcut", getlink=True).path == "/top"
        assert f["shortcut/image"][0, 1] == 1


def test_a_group_under_its_second_name(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as f:
        f.update({"a/x": 1, "a/y": 2, "a/z": 3})
        f["b"] = f["a"]
    with h5py.File(extracted(tmp_path / "a.h5", "/a/x", "/b/y")) as f:
        assert list(f["a"]) == ["x", "y"] and f["a"] == f["b"]


def test_from_a_keras_archive(tmp_path):
    weights = folds.random_weights(folds.MLP, 0)
    file = folds.save_keras(tmp_path / "m.keras", folds.MLP, weights)
    with h5py.File(extracted(file, "/layers/dense_1")) as f:
        assert list(f["layers"]) == ["dense_1"]
        assert np.array_equal(f["layers/dense_1/vars/0"], weights[2])


def test_refusals(rich, tmp_path):
    with pytest.raises(NotFoundError, match="/top/absent"):
        extracted(rich, "/top/absent")
    with pytest.raises(RefusedError, match="under its own path, /top/image"):
        extracted(rich, "/shortcut/image")
    with pytest.raises(RefusedError, match="no object is chosen"):
        extracted(rich)
    np.savez(tmp_path / "a.npz", x=[1])
    with pytest.raises(RefusedError, match="Convert it to HDF5"):
        extracted(tmp_path / "a.npz", "/x")
    assert not (tmp_path / "out.h5").exists()


def test_every_top_object_of_the_awkward_files(awkward, tmp_path):
    for file in sorted(awkward.glob("*.h5")):
        with h5py.File(file) as f:
            names = [name for name in f if isinstance(name, str)][:2]
            hard = [name for name in names if type(f.get(name, getlink=True)) is h5py.HardLink]
        for name in names:
            plan = extract.plan(file, [name], tmp_path / "out.h5", force=True)
            (out,) = extract.run(plan).outputs
            found = losses(file, out, root=f"/{name}") if name in hard else []
            # A scale no longer lists the datasets that stayed behind, nor a root its other members.
            assert [
                loss for loss in found if "REFERENCE_LIST" not in loss and "/root" not in loss
            ] == []
