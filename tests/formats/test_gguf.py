import hashlib
import json
import os
import struct

import gguf
import numpy as np
import pytest

from h5studio.analysis.diff.comparing import compare_series
from h5studio.analysis.diff.pictures import pictures
from h5studio.core.errors import ReadError, RefusedError
from h5studio.formats.detect import open_source
from h5studio.formats.gguf import BLOCKS
from h5studio.ops import average
from tests.formats.contract import check_contract
from tests.formats.model_samples import KEPT, copied
from tests.samples import MODELS, needs_shared

MIXED = KEPT / "gguf/mixed.gguf"
Type = gguf.GGMLQuantizationType


def save(file, tensors, kind=None, architecture="llama", **options):
    writer = gguf.GGUFWriter(file, architecture, **options)
    writer.add_head_count(4)
    writer.add_head_count_kv(2)
    writer.add_array("nested", [[1, 2], [3]])
    for name, values in tensors.items():
        writer.add_tensor(name, values, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return file


@needs_shared
def test_the_sample_has_its_listed_values_and_metadata():
    listed = json.loads((MODELS.parent / "formats/expected.json").read_text())["files"]
    listed = listed["gguf/mixed.gguf"]
    with open_source(MIXED) as source:
        for name, want in listed["tensors"].items():
            node, values = source.dataset(name), source.read(name)
            assert [list(node.shape), node.dtype] == [want["shape"], want["dtype"]]
            if "first" in want:
                np.testing.assert_allclose(values.flat[:40], want["first"], rtol=1e-6)
            else:
                assert hashlib.sha256(values.tobytes()).hexdigest() == want["sha256"]
        found = {name: np.asarray(value).tolist() for name, value in source.attrs().items()}
        assert json.loads(json.dumps(found, default=bytes.decode)) == listed["metadata"]
        assert source.vocabulary() == listed["metadata"]["tokenizer.ggml.tokens"]


def test_the_contract():
    with open_source(MIXED) as source:
        check_contract(source)
        assert source.node("/blk.0.ffn_up.weight").size == 45 * 2 * 18


@pytest.mark.parametrize("kind", [*map(Type, BLOCKS)], ids=lambda kind: kind.name)
def test_every_kind_of_block_reads_as_gguf_reads_it(kind, tmp_path):
    assert BLOCKS[kind] == (kind.name, *gguf.GGML_QUANT_SIZES[kind])
    values, size = gguf.GGML_QUANT_SIZES[kind]
    blocks = np.random.default_rng(0).integers(0, 256, (2, 9, 768 // values * size), np.uint8)
    with np.errstate(all="ignore"):
        expected = gguf.dequantize(blocks, kind)
    with open_source(save(tmp_path / "a", {"t": blocks}, kind)) as source:
        for index in (), np.s_[:, 1::3, 30:700:7], np.s_[1, 8, 767]:
            np.testing.assert_array_equal(source.read("/t", index), expected[index])


def test_big_endian(tmp_path):
    values = np.arange(6, dtype="f4").reshape(2, 3)
    file = save(tmp_path / "a", {"t": values.copy()}, endianess=gguf.GGUFEndian.BIG)
    with open_source(file) as source:
        assert (source.read("/t") == values).all()
        assert source.attrs()["nested.0"].tolist() == [1, 2]


@pytest.mark.parametrize("way", [1, -1])
@pytest.mark.parametrize("architecture", ["llama", "qwen2"])
def test_the_quantization_error_against_the_original(architecture, way, tmp_path):
    rng, original, exported, errors = np.random.default_rng(0), {}, {}, []
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, 1)
    for part, heads in (("self_attn.q", 4), ("self_attn.k", 2), ("mlp.up", 0)):
        name = f"model.layers.0.{part}_proj.weight"
        original[name] = values = rng.normal(size=(24, 64)).astype("f4")
        if heads and architecture == "llama":
            values = values.reshape(heads, 2, -1, 64).swapaxes(1, 2).reshape(24, 64)
        blocks = exported[names.get_name(name, [".weight"])] = gguf.quantize(values, Type.Q8_0)
        errors.append(np.linalg.norm(gguf.dequantize(blocks, Type.Q8_0) - values))
    np.savez(tmp_path / "a.npz", **original)
    file = save(tmp_path / "a.gguf", exported, Type.Q8_0, architecture)
    with open_source(tmp_path / "a.npz") as a, open_source(file) as b:
        sources = [a, b][::way]
        (comparison,) = compare_series(*sources)
        for change in comparison.changes:
            drawn = pictures(*sources, change, range(1, 24, 2), range(64))
            assert 0 < abs(drawn.difference).max() < 0.03
    found = sorted(change.distance for change in comparison.changes)
    assert found == pytest.approx(sorted(errors), rel=1e-4)
    assert any("quantization error" in note for note in comparison.notes)


def test_quantized_folds_are_refused(tmp_path):
    with pytest.raises(RefusedError, match="quantized"):
        average.plan([MIXED, copied("gguf/mixed.gguf", tmp_path)], tmp_path / "mean.h5")


def test_a_cut_file(tmp_path):
    file = copied("gguf/mixed.gguf", tmp_path)
    os.truncate(file, 8000)
    with open_source(file) as source, pytest.raises(ReadError, match="the file at 8,000"):
        source.read("/output.weight")
    os.truncate(file, 200)
    with pytest.raises(ReadError, match="ends within its header"):
        open_source(file)


def test_counts_beyond_the_limit(tmp_path):
    (tmp_path / "a").write_bytes(b"GGUF" + struct.pack("<IQQ", 3, 1 << 40, 0))
    with pytest.raises(ReadError, match="beyond the limit"):
        open_source(tmp_path / "a")
