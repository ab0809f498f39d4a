"""Each layer is computed from the parts as we name them, and must give what its library gave."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

import h5studio
from h5studio.analysis.describe import describe
from h5studio.analysis.layer_sheets import read_sheets
from h5studio.models import known_model
from h5studio.models.anatomy.words import words_of

SAMPLES = Path(__file__).parent / "samples"
EXPECTED = json.loads((SAMPLES / "expected.json").read_text())
X = np.array(EXPECTED["x"])


def places(source, name):
    return [x.path for x in known_model(source).weights if x.layer.startswith(name)]


def parts_of(file, name, heads=0):
    """Part, then title: matrices with their inputs first. The whole layer has no name."""
    with h5studio.open(file) as source:
        held, found = places(source, name), {}
        for part in ("", *read_sheets(source, held, heads).parts):
            found[part] = {
                x.sheet.title.replace(" kernel", " weight"): (
                    x.values.T if x.sheet.labels[0].startswith("units") else x.values
                )
                for x in read_sheets(source, held, heads, part).sheets
            }
    return found


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


@pytest.mark.parametrize("file", ["layers.keras", "torch.safetensors", "cells.onnx"])
@pytest.mark.parametrize("cell", ["lstm", "gru"])
def test_gates(file, cell):
    gates = parts_of(SAMPLES / file, cell)
    state = memory = np.zeros(2)

    def halves(gate):
        kernel, recurrent, *biases = gates[gate].values()
        first, second, *_ = (*np.concatenate(biases), 0)
        return row @ kernel + first, state @ recurrent + second

    def opened(gate):
        return sigmoid(sum(halves(gate)))

    for row in X:  # noqa: B007
        if cell == "lstm":
            memory = opened("forget") * memory + opened("input") * np.tanh(sum(halves("cell")))
            state = opened("output") * np.tanh(memory)
        else:
            new, old = halves("candidate")
            candidate = np.tanh(new + opened("reset") * old)
            state = opened("update") * state + (1 - opened("update")) * candidate
    assert state == pytest.approx(EXPECTED[file][cell], abs=1e-5)


@pytest.mark.parametrize(
    ("file", "name"),
    [
        *(("layers.keras", "heads"), ("layers.keras", "grouped"), ("torch.safetensors", "heads")),
        ("llama.gguf", "blk.0"),
        *((kind, *EXPECTED[kind]) for kind in ("gpt2", "bert", "llama", "phi3", "gpt_neox")),
    ],
)
def test_heads(file, name):
    heads = parts_of(SAMPLES / file, name, heads=3)
    whole, results = heads.pop(""), []
    for head in heads.values():
        query, key, value = (
            X @ head[f"{use} weight"] + head.get(f"{use} bias", 0)
            for use in ("query", "key", "value")
        )
        scores = np.exp(query @ key.T / np.sqrt(query.shape[1]))
        results.append(scores / scores.sum(axis=1, keepdims=True) @ value)
    if file == "bert":
        result = np.hstack(results)
    else:
        outputs = (
            x @ head["output weight"] for x, head in zip(results, heads.values(), strict=True)
        )
        result = sum(outputs) + whole.get("output bias", 0)
    assert result == pytest.approx(np.array(EXPECTED[file][name]), abs=1e-4)


@pytest.mark.parametrize(
    ("file", "path", "labels"),
    [
        ("torch.safetensors", "/conv.weight", "filters, inputs, filter row, filter column"),
        ("torch.safetensors", "/up.weight", "inputs, filters, filter row, filter column"),
        ("torch.safetensors", "/table.weight", ", "),
        ("cells.onnx", "/GRU_R", "direction, units by gate, previous state"),
        ("gpt2", "/h.0.mlp.c_fc.weight", "inputs, units"),
        ("gpt2", "/h.0.attn.c_attn.weight", "inputs, query, key, value units"),
        ("llama", "/layers.0.mlp.up_proj.weight", "units, inputs"),
        ("bert", "/embeddings.LayerNorm.weight", "channels"),
        ("layers.keras", "/layers/gru/cell/vars/1", "previous state, units by gate"),
    ],
)
def test_axes_of_one_weight(file, path, labels):
    with h5studio.open(SAMPLES / file) as source:
        assert ", ".join(axis.label for axis in describe(source, path).axes) == labels


@pytest.mark.parametrize(
    ("kind", "change", "note"),
    [
        ("llama", {"num_attention_heads": 5}, "does not give the number of heads"),
        ("llama", {"vision_config": {"num_heads": 2}}, "does not give the number of heads"),
        ("gpt_neox", {"model_type": "other"}, "packs query, key and value is not known"),
    ],
)
def test_heads_are_not_guessed(tmp_path, kind, change, note):
    config = shutil.copytree(SAMPLES / kind, tmp_path / kind) / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | change))
    with h5studio.open(config.parent) as source:
        name = "layers.0.self_attn" if kind == "llama" else "layers.0.attention.query"
        found = read_sheets(source, places(source, name))
    assert not found.parts and note in found.notes[0]


def test_words_are_numbered_as_keras_does():
    with h5studio.open(SAMPLES / "words.keras") as source:
        for name, words in EXPECTED["words.keras"].items():
            found = words_of(source, known_model(source), *places(source, name))
            assert found == [word or "[PAD]" for word in words]


def test_figures_count_what_a_sampled_picture_leaves_out(tmp_path):
    weight = np.zeros((1600, 700), "f4")
    weight[401, 1] = 8
    tensors = {"rnn.weight_ih_l0": weight, "rnn.weight_hh_l0": np.ones((1600, 400), "f4")}
    save_file(tensors, tmp_path / "m.safetensors")
    with h5studio.open(tmp_path / "m.safetensors") as source:
        (drawn,) = read_sheets(source, ["/rnn.weight_ih_l0"]).sheets
    assert drawn.is_sampled and not drawn.values.any() and drawn.figures["input"].rms == 0
    assert drawn.figures["forget"].rms == pytest.approx(8 / np.sqrt(400 * 700))
