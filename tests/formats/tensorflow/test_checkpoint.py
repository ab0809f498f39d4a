import subprocess

import numpy as np
import pytest

from h5studio.core.errors import Error, ReadError
from h5studio.formats.detect import open_source
from h5studio.formats.tensorflow import table
from tests.formats.model_samples import KEPT, copied, described, expected, flip

VALUE = "/.ATTRIBUTES/VARIABLE_VALUE"
PARTITIONED = "tf1_partitioned/model.ckpt.index"


@pytest.mark.parametrize(
    "name",
    ["", "checkpoint", "model.ckpt", "model.ckpt.meta", "model.ckpt.data-00000-of-00001"],
)
def test_it_opens_by_any_of_its_names(name):
    with open_source(KEPT / "tf1_partitioned" / name) as source:
        assert described(source) == expected(PARTITIONED)
        assert b"SaveV2" in source.attrs()["nodes"]["op"]


@pytest.mark.parametrize(
    "text",
    [
        b'model_checkpoint_path: "/home/someone/run 1/model.ckpt"\n',
        b'model_checkpoint_path: "C:\\\\me\\\\model.ckpt"\r\nall_model_checkpoint_paths: "x"\r\n',
        b'model_checkpoint_path: "C:\\new\\model.ckpt"',
        b'\xef\xbb\xbf# best\nmodel_checkpoint_path: "gs://b/\\346\\250\\241/model.ckpt" # ok',
        "model_checkpoint_path: 'model.ckpt.index'\r\n".encode("utf-16"),
    ],
)
def test_a_checkpoint_file_from_elsewhere(text, tmp_path):
    folder = copied(PARTITIONED, tmp_path).parent
    (folder / "checkpoint").write_bytes(text)
    with open_source(folder) as source:
        assert described(source) == expected(PARTITIONED)


def test_a_folder_without_a_clear_latest(tmp_path):
    index = copied(PARTITIONED, tmp_path)
    (index.parent / "checkpoint").write_text('model_checkpoint_path: "gone-7"')
    with pytest.raises(ReadError, match=r"gone-7\.index is missing\. Open model\.ckpt\.index"):
        open_source(index.parent)
    (index.parent / "checkpoint").unlink()
    assert open_source(index.parent).node("/whole").shape == (4,)
    (index.parent / "other.index").write_bytes(index.read_bytes())
    with pytest.raises(Error, match="several checkpoints"):
        open_source(index.parent)


@pytest.mark.parametrize("selection", [np.s_[60:140:7, 1:], np.s_[::-1, 2], np.s_[199], np.s_[5:5]])
def test_slices_across_partitions(selection):
    with open_source(KEPT / PARTITIONED) as source:
        assert np.array_equal(
            source.read("/by_rows", selection), source.read("/by_rows")[selection]
        )
        assert np.array_equal(
            source.read("/by_columns", np.s_[:, 1::2]), source.read("/by_columns")[:, 1::2]
        )


def test_a_tensor_has_children_and_a_variable_name():
    assert open_source(KEPT / "tf1").names("/hidden/kernel") == ["Adam", "Adam_1"]
    source = open_source(KEPT / "tf2")
    name = source.attrs(f"/model/layer_with_weights-0/kernel{VALUE}")["variable_name"]
    assert name.startswith(b"dense") and name.endswith(b"/kernel")
    assert "no graph" in source.info().notes[0]


def test_missing_files_are_named(tmp_path):
    index = copied("tf2_sharded/ckpt-1.index", tmp_path)
    lost, kept = sorted(index.parent.glob("*.data-*"))
    lost.unlink()
    with open_source(index) as source:
        assert f"{lost.name} is missing" in source.info().warnings[0]
        with pytest.raises(ReadError, match=f"{lost.name} is missing"):
            source.read(f"/kernel{VALUE}")
        assert any(node.is_dataset and not node.problem for node in source.walk())
    index.unlink()
    with pytest.raises(ReadError, match=r"ckpt-1\.index, is missing"):
        open_source(kept)


def test_a_meta_graph_alone_says_where_its_weights_are(tmp_path):
    index = copied(PARTITIONED, tmp_path)
    index.unlink()
    assert "no trained weights" in open_source(index.with_suffix(".meta")).info().notes[0]


@pytest.mark.parametrize("name", ["tf1/model.ckpt.index", "tf2/ckpt-1.index", PARTITIONED])
def test_any_changed_byte_of_the_data_is_noticed(name, tmp_path):
    index = copied(name, tmp_path)
    (data,) = index.parent.glob("*.data-*")
    size = data.stat().st_size
    for offset in (0, size // 3, size - 1):
        flip(data, offset)
        with pytest.raises(ReadError, match="damaged"), open_source(index) as source:
            described(source)
        flip(data, offset)
    flip(index, 30)
    with pytest.raises(ReadError, match="checksum"):
        open_source(index)


def test_snappy_blocks():
    literal, short_copy, long_copy = b"\x08abc", b"\x0d\x03", b"\x06\x0a\x00"
    assert table._unsnap(b"\x0c" + literal + short_copy + long_copy) == b"abcabcabcaab"


MAKE = """
import sys, numpy as np, tensorflow as tf
rng, folder = np.random.default_rng(0), sys.argv[1]
arrays = {f"layer{n:04}/{'w' * 60}": rng.normal(size=3).astype("f4") for n in range(3500)}
arrays |= {"big": rng.normal(size=(9000, 300)).astype("f4"), "z": np.array([1 + 2j], "c8")}
tf.raw_ops.SaveV2(prefix=f"{folder}/many", tensor_names=[*arrays, "words"],
    shape_and_slices=[""] * (len(arrays) + 1),
    tensors=[*arrays.values(), [[b"a\\0", b""], [b"", b"bc"]]])
np.savez(f"{folder}/many.npz", **arrays)
cut = tf.train.experimental.MaxShardSizePolicy(max_shard_size=1_000_000)
tf.train.Checkpoint(big=tf.Variable(arrays["big"])).write(
    f"{folder}/cut", tf.train.CheckpointOptions(experimental_sharding_callback=cut))
constants = {}
with tf.Graph().as_default() as graph:
    for kind in "i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 c8 c16 ?".split():
        for count in (1, 700):
            values = (np.arange(count) % 100 - 3 * (kind[0] != "u") + 1).astype(kind)
            name = f"{values.dtype.name}/{count}"
            constants[name] = values
            tf.constant(values, name=name)
        constants[f"{values.dtype.name}/padded"] = values[[0, 1, 1, 1]]
        tf.compat.v1.constant(values[:2], shape=[4], name=f"{values.dtype.name}/padded")
tf.io.write_graph(graph, folder, "constants.pb", as_text=False)
np.savez(f"{folder}/constants.npz", **constants)
"""


@pytest.mark.optin
def test_files_that_tensorflow_writes_now(keras_python, tmp_path):
    (tmp_path / "make.py").write_text(MAKE)
    subprocess.run([keras_python, tmp_path / "make.py", tmp_path], check=True)
    for name, answers in (("many", "many.npz"), ("constants.pb", "constants.npz")):
        with open_source(tmp_path / name) as source, np.load(tmp_path / answers) as arrays:
            for key, array in arrays.items():
                np.testing.assert_array_equal(source.read(f"/{key}"), array, key, strict=True)
    many = open_source(tmp_path / "many")
    assert many.read("/words").tolist() == [[b"a\0", b""], [b"", b"bc"]]
    assert np.array_equal(open_source(tmp_path / "cut").read(f"/big{VALUE}"), many.read("/big"))
