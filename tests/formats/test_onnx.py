import json
import os
import subprocess

import numpy as np
import pytest

import h5studio
from h5studio.analysis.diff.comparing import compare_series
from h5studio.core.errors import ReadError, RefusedError
from h5studio.formats.detect import open_source
from h5studio.formats.onnx.shapes import Known, infer
from h5studio.formats.protobuf_writing import delimited
from h5studio.models import read_model
from h5studio.ops import average
from tests.formats.contract import check_contract
from tests.formats.model_samples import KEPT, copied, described
from tests.systems import needs_symlinks

KINDS = KEPT / "onnx/kinds.onnx"  # written by onnx, which also gave the hashes in kinds.json


def field(number, *parts):
    return b"".join(delimited(number, [x.encode() if isinstance(x, str) else x for x in parts]))


def packed(numbers):
    def one(n):
        return bytes([n]) if n < 128 else bytes([n & 127 | 128]) + one(n >> 7)

    return b"".join(one(int(n) % 2**64) for n in numbers)


def tensor(name, values, rest=None):
    code = {"float32": 1, "int8": 3, "int64": 7}[values.dtype.name]
    stored = field(9, values.tobytes()) if rest is None else rest
    return field(5, field(1, packed(values.shape)), bytes([16, code]), field(8, name), stored)


def node(op, inputs, output, name=""):
    return field(1, *(field(1, x) for x in inputs), field(2, output), field(3, name), field(4, op))


def save(file, *parts):
    graph = field(7, *parts, field(11, field(1, "x")))
    file.write_bytes(b"\x08\x09" + graph + field(8, b"\x10\x12"))
    return file


def outside(location):
    return field(13, field(1, "location"), field(2, location)) + b"\x70\x01"


def test_every_type_and_way_of_storing_reads_as_onnx_reads_it():
    with open_source(KINDS) as source:
        assert described(source) == json.loads(KINDS.with_suffix(".json").read_text())
        check_contract(source)
        choice = read_model(source).graph.layer("choice")
        assert choice.inputs == ("flag", "sum") and choice.parameters == 12


def test_a_long_list_of_numbers_is_read_in_slices(tmp_path):
    values = np.random.default_rng(0).integers(-300, 300, (300, 200))
    file = save(tmp_path / "a", tensor("t", values, field(7, packed(values.flat))))
    with open_source(file) as source:
        assert (source.read("/t") == values).all()
        assert (source.read("/t", np.s_[100::7, 3::50]) == values[100::7, 3::50]).all()
    save(file, tensor("t", values, field(7, packed(values.flat[1:]))))
    with open_source(file) as source, pytest.raises(ReadError, match="does not fit its shape"):
        source.read("/t", (0, 0))


def test_layers_have_wiring_shapes_and_weights():
    with open_source(KEPT / "onnx/external.onnx") as source:
        model = read_model(source)
    assert [(x.class_name, x.inputs, x.output_shape, x.parameters) for x in model.graph.layers] == [
        ("InputLayer", (), (None, 2, 6, 6), 0),
        ("Conv", ("image",), (None, 8, 4, 4), 152),
        ("Relu", ("features_node",), (None, 8, 4, 4), 0),
        ("Reshape", ("active_node",), (None, 128), 0),
        ("MatMul", ("flat_node",), (None, 12), 1536),
        ("Add", ("hidden_node",), (None, 12), 12),
        ("Gemm", ("shifted_node",), (None, 3), 39),
        ("Add", ("logits_node",), (None, 3), 4),
    ]


@pytest.mark.parametrize(
    ("op", "shapes", "settings", "expected"),
    [
        ("Conv", [(1, 3, 7, 5), (4, 3, 3, 3)], {"strides": [2, 2], "pads": [1] * 4}, (1, 4, 4, 3)),
        ("ConvTranspose", [(1, 1, 3, 3), (1, 2, 3, 3)], {"strides": [3, 2]}, (1, 2, 9, 7)),
        ("MaxPool", [(1, 1, 4)], {"kernel_shape": [3], "strides": [2], "ceil_mode": 1}, (1, 1, 2)),
        ("Flatten", [(None, 3, 4)], {}, (None, 12)),
        ("Gather", [(10, 8), (None, 5)], {}, (None, 5, 8)),
        ("Add", [(2, 3), (4,)], {}, None),
    ],
)
def test_shapes(op, shapes, settings, expected):
    assert infer(op, [*map(Known, shapes)], settings, 1)[0].shape == expected


@pytest.mark.parametrize(
    "location",
    [
        "../secret",
        "sub/../../secret",
        "..\\secret",
        "C:x",
        "{}",
        pytest.param("link", marks=needs_symlinks),
    ],
)
def test_external_data_must_lie_in_the_folder(location, tmp_path):
    (tmp_path / "secret").write_bytes(bytes(8))
    (tmp_path / "model/sub").mkdir(parents=True)
    if location == "link":
        (tmp_path / "model/link").symlink_to(tmp_path / "secret")
    place = outside(location.format(tmp_path / "secret"))
    file = save(tmp_path / "model/a.onnx", tensor("t", np.zeros(2, "f4"), place))
    with open_source(file) as source, pytest.raises(ReadError, match="not inside the folder"):
        assert source.info().files == (file,)
        source.read("/t")


def test_external_data_that_is_cut_or_missing(tmp_path):
    file = copied("onnx/external.onnx", tmp_path)
    data = file.with_name("external.onnx.data")
    os.truncate(data, 1000)
    with open_source(file) as source, pytest.raises(ReadError, match="which has only 1,000"):
        source.read("/onnx::MatMul_7")
    data.unlink()
    with open_source(file) as source, pytest.raises(ReadError, match=r'data", which is missing'):
        assert source.read("/fc.bias").shape == (3,)
        source.read("/conv.weight")


def test_every_cut_is_noticed(tmp_path):
    raw = (KEPT / "onnx/external.onnx").read_bytes()
    for length in [*range(4, len(raw), 37), *range(len(raw) - 8, len(raw))]:
        (tmp_path / "a").write_bytes(raw[:length])
        with pytest.raises(ReadError, match="cut short"):
            open_source(tmp_path / "a")


def test_an_input_that_nothing_gives_is_a_fault(tmp_path):
    with open_source(save(tmp_path / "a", node("Add", ["x", "gone"], "y"))) as source:
        assert '"gone"' in source.info().faults[0]


def test_a_damaged_input(tmp_path):
    with pytest.raises(ReadError, match="middle of a field"):
        open_source(save(tmp_path / "a", field(11, b"\x0a\x7f")))


def folds(name, folder):
    """The sample, and a copy in which two of its weights are three times as large."""
    first, second = (copied(f"onnx/{name}", folder / each) for each in "ab")
    with open_source(first) as source:
        weights = {path: source.read(path) for path in ("/onnx::MatMul_7", "/fc.bias")}
    for file in second.parent.glob(f"{name}*"):
        for values in weights.values():
            file.write_bytes(file.read_bytes().replace(values.tobytes(), (3 * values).tobytes()))
    return [first, second], weights


@pytest.mark.parametrize("name", ["inline.onnx", "external.onnx"])
def test_average(name, tmp_path):
    files, weights = folds(name, tmp_path)
    average.run(average.plan(files, tmp_path / "mean.onnx"))
    assert (tmp_path / "mean.onnx.data").exists() == (name == "external.onnx")
    with open_source(tmp_path / "mean.onnx") as mean, open_source(files[0]) as first:
        for path, values in weights.items():
            np.testing.assert_allclose(mean.read(path), 2 * values, rtol=1e-6)
        (comparison,) = compare_series(first, mean)
        assert {item.path for item in comparison.differences} == weights.keys()
        assert mean.computation() == first.computation()


def test_constants_of_the_graph_are_never_averaged(tmp_path):
    files = [
        save(
            tmp_path / f"{n}.onnx",
            tensor("w", np.full((2, 2), n, "f4")),
            tensor("scales", np.array([1, n], "f4")),
            node("MatMul", ["x", "w"], "h"),
            node("Resize", ["h", "", "scales"], "y"),
        )
        for n in (2, 4)
    ]
    plan = average.plan(files, tmp_path / "mean.onnx")
    assert any("Constants of the graph differ" in text for text in plan.report.warnings)
    average.run(plan)
    with open_source(tmp_path / "mean.onnx") as mean:
        assert mean.read("/scales").tolist() == [1, 2] and (mean.read("/w") == 3).all()


def test_quantized_folds_are_refused(tmp_path):
    parts = tensor("w", np.ones((2, 2), "i1")), node("MatMulInteger", ["x", "w"], "y")
    files = [save(tmp_path / name, *parts) for name in "ab"]
    with pytest.raises(RefusedError, match=r"quantized \(MatMulInteger\)"):
        average.plan(files, tmp_path / "mean.onnx")


@pytest.mark.parametrize("way", [1, -1])
def test_a_transposed_matrix_pairs_with_its_original(way, tmp_path):
    weight = np.arange(6, dtype="f4").reshape(2, 3)
    np.savez(tmp_path / "a.npz", **{"head.fc.weight": weight})
    product = node("MatMul", ["x", "onnx::MatMul_3"], "y", "/head/fc/MatMul")
    file = save(tmp_path / "a.onnx", tensor("onnx::MatMul_3", weight.T), product)
    with open_source(tmp_path / "a.npz") as original, open_source(file) as exported:
        (comparison,) = compare_series(*[original, exported][::way])
    assert len(comparison.changes) == 1 and not comparison.differences


@pytest.mark.optin
@pytest.mark.parametrize("name", ["inline.onnx", "external.onnx"])
def test_onnx_and_its_runtime_load_the_average(name, tmp_path):
    files, _ = folds(name, tmp_path)
    h5studio.average(files, tmp_path / "mean.onnx")
    script = """if True:
        import sys, numpy as np, onnx, onnxruntime
        onnx.checker.check_model(sys.argv[3], full_check=True)
        onnxruntime.InferenceSession(sys.argv[3]).run(None, {"image": np.ones((1, 2, 6, 6), "f4")})
        for row in zip(*(onnx.load(file).graph.initializer for file in sys.argv[1:]), strict=True):
            a, b, mean = map(onnx.numpy_helper.to_array, row)
            np.testing.assert_allclose(mean, a / 2 + b / 2, rtol=1e-6, atol=1e-7)
    """
    python = os.environ.get("H5STUDIO_TORCH_PYTHON") or pytest.skip("needs a Python with onnx")
    subprocess.run([python, "-c", script, *files, tmp_path / "mean.onnx"], check=True)
