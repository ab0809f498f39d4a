import json
import os
import subprocess
import sys

import h5py
import numpy as np
import pytest

KERNEL = np.random.default_rng(0).normal(size=(50, 40)).astype("f2")


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    path = tmp_path_factory.mktemp("browse") / "a.h5"
    with h5py.File(path, "w") as out:
        out["dense/kernel"] = KERNEL
        out["dense/kernel"].attrs.update(config='{"units":{"n":40}}', limit=np.inf)
        out["dense/tied"] = out["dense/kernel"]
        out["broken"] = h5py.SoftLink("/nowhere")
        out["type"] = np.dtype("u2")
        out[b"caf\xe9\x1b[31m"] = "text"
        out["table"] = np.array([(2**63 + 1, b"a")], [("id", "u8"), ("name", "S1")])
        out.create_dataset("rows", (8,), "i4", chunks=(2,), maxshape=(None,))[:2] = 5
        out["rows"].attrs["last_index"] = 2
        out.create_dataset("coded", (4,), "u1", compression=499, allow_unknown_filter=True)
    return path


def strict(done, status=0):
    assert done.returncode == status, done.stderr
    return json.loads(done.stdout, parse_constant=pytest.fail)


def test_ls_json(cli, file):
    objects = {each.pop("path"): each for each in strict(cli("ls", file, "--json"))["objects"]}
    assert len(objects) == 9
    assert objects["/dense/kernel"] == {"kind": "dataset", "shape": [50, 40], "dtype": "float16"}
    assert objects["/dense"] == {"kind": "group", "shape": None, "dtype": None}
    assert objects["/dense/tied"]["same_as"] == "/dense/kernel"
    assert (objects["/type"]["kind"], objects["/broken"]["kind"]) == ("datatype", "link")
    assert "filter 499" in objects["/coded"]["problem"]


def test_ls_text_cannot_steer_the_terminal_and_its_names_can_be_typed(cli, file):
    done = cli("ls", file)
    assert done.returncode == 0 and "\x1b" not in done.stdout
    assert "soft link to /nowhere; the link is broken" in done.stdout
    spelled = next(line for line in done.stdout.splitlines() if "caf" in line).split()[0]
    assert strict(cli("show", file, spelled, "--json"))["values"] == "text"


def test_ls_of_nothing_and_of_many_batches_is_valid_json(cli, tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as out:
        empty = out.create_group("empty")
        for number in range(5100):
            out.id.links.create_hard(b"n%d" % number, empty.id, b".")
    assert strict(cli("ls", tmp_path / "a.h5", "empty", "--json")) == {"objects": []}
    objects = strict(cli("ls", tmp_path / "a.h5", "--json"))["objects"]
    assert [each["path"] for each in objects[1:]] == [f"/n{number}" for number in range(5100)]
    command = [sys.executable, "-m", "h5studio", "ls", tmp_path / "a.h5", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as head:
        head.stdout.readline()
        head.stdout.close()
        assert head.stderr.read() == b""


def test_show_a_slice(cli, file):
    shown = strict(cli("show", file, "dense/kernel", "--slice", "-1,:4", "--json"))
    assert shown["values"] == KERNEL[-1, :4].tolist()
    assert shown["attributes"]["limit"] == "Inf" and shown["storage"]["layout"] == "contiguous"


def test_show_says_that_it_gives_a_corner_and_indents_json(cli, file):
    text = cli("show", file, "/dense/kernel").stdout
    assert "Values at [:20, :8]" in text and '    "n": 40\n' in text
    last = next(line for line in text.splitlines() if line.startswith("  [19]"))
    assert np.array_equal(np.array(last.split()[1:], "f2"), KERNEL[19, :8])


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["show", "/dense/kernal"], "no such object. Did you mean /dense/kernel?"),
        (["show", "/dense/kernel", "--slice", "50"], "/dense/kernel: index 50 is outside axis 0"),
        (["show", "/dense", "--slice", "0"], "has no values"),
        (["show", "/coded"], "filter 499"),
        (["stats", "/broken"], "the link is broken"),
        (["stats", "/type"], "has no values"),
    ],
)
def test_refusals(cli, file, args, message):
    done = cli(args[0], file, *args[1:])
    assert done.returncode == 2 and message in done.stderr and str(file) in done.stderr


def test_stats_json_names_what_it_left_out(cli, file):
    done = cli("stats", file, "--json", "--bins", "10")
    report = strict(done)
    kernel, rows = report["datasets"]
    wide = KERNEL.astype("f8")
    assert (kernel["path"], kernel["count"], kernel["max"]) == ("/dense/kernel", 2000, wide.max())
    assert kernel["std"] == pytest.approx(wide.std(), rel=1e-12)
    assert kernel["histogram"]["counts"] == np.histogram(wide, 10)[0].tolist()
    assert (rows["fill"], rows["value_counts"]) == (0, [[5, 2]])
    assert "past last_index" in rows["notes"][0]
    assert [(each["column"], each["min"]) for each in report["columns"]] == [("id", 2**63 + 1)]
    assert [each["path"] for each in report["skipped"]] == ["/caf\\xe9\x1b[31m", "/coded"]
    assert done.stderr.startswith("warning: /coded: no statistics") and "499" in done.stderr


def test_stats_text_draws_one_dataset(cli, file):
    text = cli("stats", file, "rows", "--spare-rows").stdout
    assert "  0  6  " + "#" * 40 in text and "6 of 8 values were never written" in text


def test_a_truncated_file_gives_what_it_has_and_fails(cli, tmp_path):
    path = tmp_path / "a.h5"
    with h5py.File(path, "w") as out:
        out["a"], out["b"] = np.ones(10_000), np.ones(10_000)
    os.truncate(path, 100_000)
    assert len(strict(cli("ls", path, "--json"), 2)["objects"]) == 2
    done = cli("stats", path, "--json")
    report = strict(done, 2)
    assert (report["datasets"][0]["mean"], report["skipped"][0]["path"]) == (1, "/b")
    assert "error:" in done.stderr and "truncated" in done.stderr
