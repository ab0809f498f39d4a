import shutil
from pathlib import Path

import h5py
import numpy as np
import psutil
import pytest

from h5studio.analysis.runs.order import find_run
from h5studio.analysis.runs.records import Timeline
from h5studio.analysis.runs.scanning import readings
from tests.training_runs import states, write_run

NETWORKS = Path(__file__).parents[3] / "shared/samples/networks"


def scanned(folder):
    run = find_run(folder)
    timeline = Timeline(len(run.checkpoints))
    for reading in readings(run):
        timeline.add(reading)
    return timeline


@pytest.mark.parametrize(
    "names",
    [
        "weights.09-0.91.hdf5 weights.10-0.52.hdf5 weights.11-nan.hdf5",
        "w.9.0.91.h5 w.10.0.52.h5 w.11.0.07.h5",
        "0.91_9.pt 0.52_10.pt 0.07_11.pt",
        "loss=0.9-epoch=2.ckpt loss=0.5-epoch=10.ckpt loss=0.1-epoch=11-v1.ckpt last.ckpt",
        "acc97_ep2.pth acc91_ep10.pth acc99_ep11.pth",
        "m_loss_0_91_step_2.pt m_loss_0_52_step_10.pt m_loss_0_07_step_11.pt",
        "step900_epoch1.pt step100_epoch2.pt step900_epoch2.pt",
        "init.pt iter_500.pt iter_2k.pt iter_10k.pt final.pt best.pt",
        "resnet50_2.pth.tar resnet50_10.pth.tar resnet50_11.pth.tar model_best.pth.tar",
        "ckpt_2_fa39c2b1.pt ckpt_10_0b11e7aa.pt ckpt_11_9d0c44fe.pt",
        "fold1_e2.h5 fold1_e10.h5 fold1_e11.h5",
        "2024-12-31_23-59.h5 2025-01-01_00-10.h5 2025-01-01_09-00.h5",
        "checkpoint-500/model.safetensors checkpoint-1000/model.safetensors",
        "epoch_2/net.pt epoch_10/net.pt best/net.pt",
        "checkpoints/epoch=2.ckpt checkpoints/epoch=10.ckpt",
    ],
)
def test_order_of_training_among_stray_files(tmp_path, names):
    write_run(tmp_path, states(), names.split())
    for stray in ["log.csv", ".DS_Store", "._epoch3.pt", *(f"epoch{n}.png" for n in range(9))]:
        (tmp_path / stray).write_text("stray")
    write_run(tmp_path, states(), [f"optimizer_{n}.pt" for n in range(8)])
    found = [each.file.relative_to(tmp_path).as_posix() for each in find_run(tmp_path).checkpoints]
    assert found == [name.removesuffix("/model.safetensors") for name in names.split()]


@pytest.mark.parametrize(
    "names",
    [
        "fold0.h5 fold1.h5 fold2.h5",
        "fold0_epoch7.h5 fold1_epoch3.h5",
        "seed_1.pt seed_2.pt",
        "model-00001-of-00002.safetensors model-00002-of-00002.safetensors",
        "epoch3.part1.h5 epoch3.part2.h5",
        "epoch3.h5 best.h5",
    ],
)
def test_other_folders_are_no_run(tmp_path, names):
    assert find_run(write_run(tmp_path, states(), names.split())) is None


def test_numbered_data_and_separate_trainings_are_no_run(tmp_path):
    for n in range(3):
        np.save(tmp_path / f"images{n}.npy", np.ones((4, 4)))
    starts = [{"a.weight": np.random.default_rng(n).normal(size=(30, 30))} for n in range(3)]
    assert find_run(write_run(tmp_path, starts, [f"model{n}.pt" for n in range(3)])) is None


@pytest.mark.skipif(not NETWORKS.exists(), reason="needs the samples")
def test_tensorflow_prefixes(tmp_path):
    for file in (NETWORKS / "faults/shadows").iterdir():
        for step in (900, 1000) if file.suffix.startswith((".index", ".data")) else ():
            shutil.copy(file, tmp_path / f"model.ckpt-{step}{file.suffix}")
    (tmp_path / "checkpoint").write_text('model_checkpoint_path: "model.ckpt-1000"')
    run = find_run(tmp_path)
    assert [each.name for each in run.checkpoints] == ["model.ckpt-900", "model.ckpt-1000"]
    assert not run.is_also_model
    assert scanned(tmp_path).readings[1].same_as == 0


def test_figures_are_numpys_and_a_sound_run_has_no_alarm(tmp_path):
    weights = states()
    write_run(tmp_path, weights)
    write_run(tmp_path, [weights[2], weights[-1]], ["best.safetensors", "last.safetensors"])
    timeline = scanned(tmp_path)
    assert timeline.events == []
    assert [reading.same_as for reading in timeline.readings[-2:]] == [7, 2]
    flat = np.array([np.append(x["hidden.weight"], x["hidden.bias"]) for x in weights], "f8")
    norms, own = np.linalg.norm(flat, axis=1), timeline.layers["hidden"]
    assert timeline.norms(own)[:8] == pytest.approx(norms)
    steps = np.linalg.norm(np.diff(flat, axis=0), axis=1) / norms[:-1]
    assert timeline.changes(own) == pytest.approx([np.nan, *steps, np.nan, np.nan], nan_ok=True)
    spread = np.percentile(weights[3]["out.weight"], [0, 5, 25, 50, 75, 95, 100])
    assert timeline.spread(*timeline.layers["out"])[3] == pytest.approx(spread, abs=1e-7)


def test_a_tensor_of_many_blocks(tmp_path):
    values = np.random.default_rng(0).normal(size=(900, 1000)).astype("f2")
    timeline = scanned(write_run(tmp_path, [{"a.weight": values}, {"a.weight": values * 2}]))
    assert timeline.norms([0])[0] == pytest.approx(np.linalg.norm(values.astype("f8")))
    assert timeline.changes([0])[1] == pytest.approx(1)
    assert timeline.spread(0)[0, [0, -1]].tolist() == [values.min(), values.max()]


FAULTS = {
    "not-finite": lambda new, old: np.where(np.eye(10, 40), np.inf, new).astype("f4"),
    "blow-up": lambda new, old: new * 40,
    "dying": lambda new, old: np.concatenate([new[:6], 0 * new[6:]]),
    "dying ": lambda new, old: np.concatenate([new[:4], old[4:]]),
    "stopped": lambda new, old: old,
    "shape": lambda new, old: new[:9],
}


@pytest.mark.parametrize("kind", FAULTS)
def test_first_fault(tmp_path, kind):
    def fault(at, now, before):
        if at >= 5:
            now["out.weight"] = FAULTS[kind](now["out.weight"], before["out.weight"])

    events = scanned(write_run(tmp_path, states(fault=fault))).events
    assert (events[0].checkpoint, events[0].kind) == (5, kind.strip())
    assert {event.layer for event in events} == {"out"}


def test_a_frozen_layer_and_a_rate_that_runs_out_are_sound(tmp_path):
    def slow(at, now, before):
        for name in now:
            now[name] = before[name] + (now[name] - before[name]) * 0.2**at * (name != "out.weight")

    assert scanned(write_run(tmp_path, states(16, slow))).events == []


def test_cut_files_are_named_and_passed_over(tmp_path):
    write_run(tmp_path, states())
    cut = tmp_path / "epoch4.safetensors"
    cut.write_bytes(cut.read_bytes()[:-100])
    (tmp_path / "epoch8.safetensors").write_bytes(b"")
    timeline = scanned(tmp_path)
    assert [event[:2] for event in timeline.events] == [(3, "unreadable"), (7, "unreadable")]
    assert "epoch4.safetensors" in timeline.events[0].reason
    assert np.isnan(timeline.changes([0])).nonzero()[0].tolist() == [0, 3, 7]


def test_no_more_than_two_files_are_open(tmp_path):
    for at, tensors in enumerate(states(6)):
        with h5py.File(tmp_path / f"step{at}.h5", "w") as file:
            file.update(tensors)

    def held():
        return {x.path for x in psutil.Process().open_files() if str(tmp_path) in x.path}

    assert max(len(held()) for _ in readings(find_run(tmp_path))) == 1
    assert not held()
