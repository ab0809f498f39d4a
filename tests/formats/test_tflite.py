import json

import numpy as np
import pytest

import h5studio
from h5studio.analysis.diff.comparing import compare_series
from h5studio.analysis.overview import survey
from h5studio.core.errors import ReadError, RefusedError
from h5studio.formats.detect import open_source
from h5studio.models import read_model
from h5studio.models.quantized import RealValues, dequantized
from h5studio.ops import average, convert
from tests.formats.model_samples import KEPT, described
from tests.samples import MODELS, needs_shared

FLOAT, INT8 = KEPT / "tflite/float.tflite", KEPT / "tflite/int8.tflite"


@needs_shared
def test_real_values_are_those_listed():
    listed = json.loads((MODELS.parent / "formats/expected.json").read_text())["files"]
    tensors = listed["tflite/int8.tflite"]["tensors"]
    quantized = {name: x["dequantised"] for name, x in tensors.items() if "dequantised" in x}
    assert len(quantized) == 6
    with h5studio.open(INT8) as source:
        for name, want in quantized.items():
            values = source.read(name, decode=True)
            assert source.read(name).dtype.kind == "i"
            np.testing.assert_allclose(values.flat[:40], want["first"], rtol=1e-5)
            assert values.mean(dtype="f8") == pytest.approx(want["mean"], rel=1e-5)
            part = (slice(1, None, 2),) * values.ndim
            assert (RealValues(source).read(name, part) == values[part]).all()


@pytest.mark.parametrize("file", [FLOAT, INT8])
def test_layers_have_wiring_shapes_and_weights(file):
    with open_source(file) as source:
        graph = read_model(source).graph
    assert graph.is_wired and len(graph.inputs) == len(graph.outputs) == 1
    weighted = [x for x in graph.layers if x.weights]
    assert [(x.class_name, x.parameters, x.output_shape[-1]) for x in weighted] == [
        ("CONV_2D", 60, 6),
        ("DEPTHWISE_CONV_2D", 60, 6),
        ("FULLY_CONNECTED", 388, 4),
    ]
    assert weighted[1].inputs == (weighted[0].name,)
    assert all([w.role for w in x.weights] == ["weight", "bias"] for x in weighted)


def test_diff_compares_real_values():
    with open_source(FLOAT) as first, open_source(INT8) as second:
        (comparison,) = compare_series(first, second)
    errors = [change.relative for change in comparison.changes if change.is_parameter]
    assert len(errors) == 6 and all(0 < error < 0.01 for error in errors)


def test_the_overview_and_the_quantized_view_have_real_values():
    path = "/sequential/dense/MatMul"
    with open_source(FLOAT) as original, open_source(INT8) as source:
        values = original.read(path)
        assert survey(source).summaries[path].std == pytest.approx(values.std(), rel=0.01)
        real = dequantized(source, path).read(source, (range(4), range(96)))
        np.testing.assert_allclose(real, values, atol=0.002)


def test_quantized_folds_are_refused(tmp_path):
    with pytest.raises(RefusedError, match="quantized"):
        average.plan([FLOAT, INT8], tmp_path / "mean.h5")


def test_a_cut_is_noticed(tmp_path):
    raw = INT8.read_bytes()
    for length in range(8, len(raw) - 8, 53):
        (tmp_path / "a").write_bytes(raw[:length])
        with pytest.raises(ReadError, match="cut short"), open_source(tmp_path / "a") as source:
            described(source)


@pytest.mark.parametrize(("name", "is_lost"), [("a.safetensors", True), ("a.h5", False)])
def test_convert_warns_where_the_scales_are_lost(tmp_path, name, is_lost):
    warnings = convert.plan(INT8, tmp_path / name).report.warnings
    assert ("real values are lost" in str(warnings)) == is_lost
