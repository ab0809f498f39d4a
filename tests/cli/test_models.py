import json

import h5py
import numpy as np
import pytest

from tests.models.model_files import mlp, write_legacy, write_plain

KERNEL = "/dense/dense/kernel:0"


def strict(text):
    return json.loads(text, parse_constant=pytest.fail)


def test_check_exits_with_1_for_faults_and_for_cautions_only_if_strict(cli, tmp_path):
    file = write_legacy(tmp_path / "m.h5", mlp())
    with h5py.File(file, "r+") as out:
        out[KERNEL][:, 2] = 0
    done = cli("check", file)
    assert (done.returncode, cli("check", file, "--strict").returncode) == (0, 1)
    assert "No faults and 1 caution" in done.stdout
    with h5py.File(file, "r+") as out:
        out[KERNEL][4, 1] = np.nan
    done = cli("check", file, "--json")
    first = strict(done.stdout)["findings"][0]
    assert done.returncode == 1
    assert (first["path"], first["kind"], first["position"]) == (KERNEL, "nan", [4, 1])


def test_diff_exits_with_0_1_or_2(cli, tmp_path):
    name = "x\x1b[2J\n"
    a = write_plain(tmp_path / "a.h5", {name: [1.0, 2.0], "y": [0.0]})
    b = write_plain(tmp_path / "b.h5", {name: [1.0, 2.5], "y": [np.inf]})
    assert cli("diff", a, a).returncode == 0
    done = cli("diff", a, b)
    assert done.returncode == 1
    assert "x\\x1b[2J\\n" in done.stdout
    differences = strict(cli("diff", a, b, "--atol", 0.5, "--json").stdout)["differences"]
    assert [(item["path"], item["kind"]) for item in differences] == [("/y", "values")]
    done = cli("diff", a, tmp_path / "absent.h5")
    assert (done.returncode, "absent.h5" in done.stderr) == (2, True)
    assert cli("diff", a, b, "--rtol", -1).returncode == 2


def test_three_files_give_the_drift(cli, tmp_path):
    files = [write_legacy(tmp_path / f"{n}.h5", mlp(4 * n, seed=n // 2)) for n in range(3)]
    report = strict(cli("diff", *files, "--json").stdout)
    assert [row["relative"][0] for row in report["drift"]] == [0] * 4
    assert {item["file"] for item in report["differences"]} == {str(files[2])}
    assert "Relative change of each layer from 0.h5" in cli("diff", *files).stdout
