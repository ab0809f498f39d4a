import h5py
import numpy as np
import pytest

import h5studio
from h5studio.ops import append, extract


def demonstrations(path, lengths, env="Lift"):
    with h5py.File(path, "w") as file:
        file.create_group("data").attrs.update(total=sum(lengths), env_args=env)
        for at, steps in enumerate(lengths):
            demo = file.create_group(f"data/demo_{at}")
            demo.attrs.update(num_samples=steps, id=at)
            demo.create_dataset("actions", data=np.full((steps, 2), steps), maxshape=(None, 2))
        file["mask/valid"] = np.array([f"demo_{len(lengths) - 1}"], "S")
    return path


@pytest.mark.parametrize("case", [None, "concat"])
def test_episodes_stay_whole_and_are_numbered_on(tmp_path, case):
    days = [(4, 6), tuple(range(1, 13)), (5,)]
    files = [demonstrations(tmp_path / f"{at}.hdf5", day) for at, day in enumerate(days)]
    h5studio.merge(files, tmp_path / "all.hdf5", case=case)
    lengths = [steps for day in days for steps in day]
    with h5py.File(tmp_path / "all.hdf5") as out:
        assert out["data"].attrs["total"] == sum(lengths) and len(out["data"]) == len(lengths)
        for at, steps in enumerate(lengths):
            demo = out[f"data/demo_{at}"]
            assert dict(demo.attrs) == {"num_samples": steps, "id": at}
            assert demo["actions"][()].tolist() == [[steps] * 2] * steps
        assert out["mask/valid"][()].tolist() == [b"demo_1", b"demo_13", b"demo_14"]


def test_other_settings_are_still_a_conflict(tmp_path):
    files = [demonstrations(tmp_path / f"{env}.hdf5", (2,), env) for env in ("Lift", "Can")]
    with pytest.raises(h5studio.RefusedError, match="env_args") as refusal:
        h5studio.merge(files, tmp_path / "all.hdf5")
    assert "concat" not in str(refusal.value)


def test_the_total_follows_appending_deleting_and_extracting(tmp_path):
    def total(path):
        with h5py.File(path) as out:
            assert all(d.attrs["num_samples"] == len(d["actions"]) for d in out["data"].values())
            return out["data"].attrs["total"]

    file = demonstrations(tmp_path / "a.hdf5", (4, 6, 3))
    np.save(tmp_path / "more.npy", np.ones((5, 2), int))
    append.run(append.plan(file, {"/data/demo_1/actions": [tmp_path / "more.npy"]}))
    assert total(file) == 18
    with h5studio.edit(file) as editor:
        editor.delete("/data/demo_0")
    assert total(file) == 14
    extract.run(extract.plan(file, ["/data/demo_2"], tmp_path / "one.hdf5"))
    assert total(tmp_path / "one.hdf5") == 3


def test_steps_are_selected_from_one_episode_only(tmp_path):
    file, out = demonstrations(tmp_path / "a.hdf5", (4, 4)), tmp_path / "b.hdf5"
    with pytest.raises(h5studio.RefusedError, match="2 unrelated episodes"):
        h5studio.select(file, out, rows="0:3")
    assert not out.exists()
    h5studio.select(file, out, rows="0:3", keep="/data/demo_1")
    with h5py.File(out) as found:
        assert [len(demo["actions"]) for demo in found["data"].values()] == [3, 4]
        assert [demo.attrs["num_samples"] for demo in found["data"].values()] == [3, 4]
        assert found["data"].attrs["total"] == 7
