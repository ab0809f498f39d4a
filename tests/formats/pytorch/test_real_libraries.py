"""PyTorch and Transformers load what is written here."""

import os
import subprocess

import numpy as np
import pytest

import h5studio
from h5studio.ops import convert
from tests.formats.pytorch.test_bad_input import tar_of_2017
from tests.formats.pytorch.test_writing import copy

pytestmark = [pytest.mark.optin, pytest.mark.filterwarnings("ignore::h5studio.ResultWarning")]

JUDGE = """
import json, sys, numpy, torch, transformers
samples, kinds, out, tests = sys.argv[1:]
sys.path.insert(0, tests)
import make_kinds

def load(file, **options):
    return torch.load(file, weights_only=True, **options)

mean = load(f"{out}/mean.pt", mmap=True)
for name, values in numpy.load(f"{samples}/pytorch/folds_mean.npz").items():
    torch.testing.assert_close(mean[name], torch.from_numpy(values))
assert mean._metadata == load(f"{samples}/pytorch/fold0.pt")._metadata
for name in ("types.pt", "types_legacy.pth"):
    ours = load(f"{out}/{name}")
    torch.testing.assert_close(ours, load(f"{samples}/pytorch/{name}"), rtol=0, atol=0)
    assert ours["embed.weight"].data_ptr() == ours["head.weight"].data_ptr()
assert isinstance(next(iter(load(f"{out}/parameters.bin").values())), torch.nn.Parameter)
for name in ("training.ckpt", "slim.ckpt"):
    assert "optimizer" not in load(f"{out}/{name}") and "scheduler" in load(f"{out}/{name}")
for name in ("module.pt", "module_legacy.pt", "script.pt"):
    make_kinds.Net().load_state_dict(load(f"{out}/{name}"))
for name in ("objects.pt", "objects_protocol5.pt"):
    assert load(f"{out}/{name}")["args"]["lr"] == 0.1
    edited = torch.load(f"{out}/edited_{name}", weights_only=False)
    assert edited["args"].lr == 0.1 and edited["own"].note == "kept" and "tags" not in edited
    assert edited["own"].tolist() == [1, 2] and edited["renamed"].shape == (2, 3)
assert isinstance(torch.load(f"{out}/edited_module.pt", weights_only=False), make_kinds.Net)
expected = json.load(open(f"{kinds}/expected.json"))
for name, like in (("converted.pt", "types.pt"), ("views.pt", "views.pt")):
    found = {key: make_kinds.described(value) for key, value in load(f"{out}/{name}").items()}
    assert found == expected[like], name
assert torch.load(f"{out}/2017.pth", weights_only=False)["bias"].tolist() == [4, 5]
assert load(f"{out}/2017_mean.pth")["bias"].tolist() == [4, 5]

ours, report = transformers.AutoModelForCausalLM.from_pretrained(
    f"{out}/llama", output_loading_info=True
)
theirs = transformers.AutoModelForCausalLM.from_pretrained(f"{samples}/huggingface")
assert not any(report.values()), report
torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), rtol=0, atol=0)
assert ours.lm_head.weight is ours.model.embed_tokens.weight
"""


def test_the_libraries_load_what_is_written(samples, kinds, tmp_path):
    python = os.environ.get("H5STUDIO_TORCH_PYTHON")
    if not python:
        pytest.skip("H5STUDIO_TORCH_PYTHON is not set")
    h5studio.average(sorted(samples.glob("pytorch/fold?.pt")), tmp_path / "mean.pt")
    h5studio.average([samples / "huggingface"] * 2, tmp_path / "llama")
    h5studio.average([tar_of_2017(tmp_path / "2017.pth")] * 2, tmp_path / "2017_mean.pth")
    for pattern in ("module*", "script.pt", "objects*", "views.pt", "t*.p*", "*.bin", "tr*.ckpt"):
        for file in (*kinds.glob(pattern), *samples.glob(f"pytorch/{pattern}")):
            h5studio.average([file, file], tmp_path / file.name, force=True)
    training = samples / "pytorch/training.ckpt"
    convert.run(convert.plan(training, tmp_path / "slim.ckpt", drop_optimizer=True))
    convert.run(convert.plan(kinds / "types.pt", tmp_path / "converted.h5"))
    convert.run(convert.plan(tmp_path / "converted.h5", tmp_path / "converted.pt"))
    changes = {"dropped": frozenset(["/tags"]), "renamed": {"/rows": "/renamed"}}
    for file in kinds.glob("objects*"):
        copy(file, tmp_path / f"edited_{file.name}", {"/own": np.float32([1, 2])}, **changes)
    copy(kinds / "module.pt", tmp_path / "edited_module.pt")
    arguments = [samples, kinds, tmp_path, os.path.dirname(__file__)]
    subprocess.run([python, "-B", "-c", JUDGE, *arguments], check=True, timeout=600)
