import numpy as np
import pytest

from tests.formats.model_samples import KEPT
from tests.systems import needs_limits


def test_convert_a_checkpoint_by_its_prefix_then_export_from_it(cli, tmp_path):
    out = tmp_path / "a.h5"
    dry = cli("convert", KEPT / "tf1/model.ckpt", "-o", out, "--dry-run")
    assert "/hidden/kernel_/Adam" in dry.stdout and not out.exists()
    done = cli("convert", KEPT / "tf1/model.ckpt", "-o", out, "--drop-optimizer")
    assert (done.returncode, done.stderr) == (0, "")
    assert "4 tensors" in done.stdout
    assert (
        cli("export", out, "/hidden/kernel", "-o", tmp_path / "k.csv", "--slice", ":2").returncode
        == 0
    )
    assert np.loadtxt(tmp_path / "k.csv", delimiter=",").shape == (2, 6)


@needs_limits
@pytest.mark.parametrize("out", ["a.h5", "a.safetensors", "a.npz"])
def test_a_full_disk_leaves_nothing(cli, tmp_path, out):
    np.save(tmp_path / "big.npy", np.ones(1 << 19))

    import resource

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

    done = cli("convert", tmp_path / "big.npy", "-o", tmp_path / out, preexec_fn=limit)
    assert done.returncode == 2 and "could not be written" in done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["big.npy"]
