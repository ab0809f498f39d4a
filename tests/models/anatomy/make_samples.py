"""Makes the samples beside it. Needs Keras 3, PyTorch, Transformers, ONNX Runtime and gguf.

Each library says for itself where its gates and heads lie: `expected.json` holds what its layers
compute, which the tests compute again from the parts that we name.
"""

import json
from pathlib import Path

import gguf
import keras
import numpy as np
import onnx
import onnxruntime
import torch
import transformers
from safetensors.torch import load_file, save_file

HERE = Path(__file__).parent / "samples"
HERE.mkdir(exist_ok=True)
torch.manual_seed(0)
torch.set_grad_enabled(False)
random = np.random.default_rng(0)
x = torch.randn(1, 3, 12)
expected = {"x": x[0].tolist()}

layers = keras.layers
rows = keras.Input((3, 12))
made = [layers.LSTM(2, name="lstm"), layers.GRU(2, name="gru")]
heads = layers.MultiHeadAttention(2, 3, name="heads")
grouped = layers.GroupQueryAttention(2, 4, 2, name="grouped")
model = keras.Model(rows, [*(f(rows) for f in made), heads(rows, rows), grouped(rows, rows)])
model.set_weights([random.normal(0, 0.4, w.shape) for w in model.get_weights()])
model.save(HERE / "layers.keras")
outputs = model.predict(x.numpy(), verbose=0)
names = ("lstm", "gru", "heads", "grouped")
expected["layers.keras"] = {k: v[0].tolist() for k, v in zip(names, outputs, strict=True)}

words = keras.Input((1,), dtype="string")
lookups = {
    "adapted": layers.TextVectorization(),
    "masked": layers.StringLookup(vocabulary=["b", "a"], mask_token="-", num_oov_indices=2),
    "plain": layers.StringLookup(),
}
lookups["adapted"].adapt(["the cat", "the dog"])
lookups["plain"].adapt(["x", "None", "None"])
tables = [layers.Embedding(6, 2, name=name)(f(words)) for name, f in lookups.items()]
keras.Model(words, tables).save(HERE / "words.keras")
expected["words.keras"] = {name: [*map(str, f.get_vocabulary())] for name, f in lookups.items()}

nn = torch.nn
modules = nn.ModuleDict({"lstm": nn.LSTM(12, 2), "gru": nn.GRU(12, 2)})
modules["heads"] = nn.MultiheadAttention(12, 3)
modules["up"], modules["conv"] = nn.ConvTranspose2d(2, 5, 3), nn.Conv2d(2, 5, 3)
modules["table"] = nn.Embedding(5, 2)
for weight in modules.parameters():
    weight.normal_(0, 0.4)
save_file(modules.state_dict(), HERE / "torch.safetensors")
expected["torch.safetensors"] = {
    "lstm": modules["lstm"](x[0])[0][-1].tolist(),
    "gru": modules["gru"](x[0])[0][-1].tolist(),
    "heads": modules["heads"](x[0], x[0], x[0])[0].tolist(),
}

small = {"hidden_size": 12, "num_attention_heads": 6, "num_hidden_layers": 1, "vocab_size": 4}
small |= {"pad_token_id": 0, "bos_token_id": 0, "eos_token_id": 0, "max_position_embeddings": 4}
for kind, block, more in (
    ("gpt2", "h.0.attn", {"n_inner": 4}),
    ("bert", "encoder.layer.0.attention.self", {"intermediate_size": 4}),
    (
        "llama",
        "layers.0.self_attn",
        {"num_key_value_heads": 2, "head_dim": 4, "intermediate_size": 4},
    ),
    ("phi3", "layers.0.self_attn", {"num_key_value_heads": 3, "intermediate_size": 4}),
    ("gpt_neox", "layers.0.attention", {"intermediate_size": 4, "rotary_pct": 1.0}),
):
    config = transformers.AutoConfig.for_model(kind, **small, **more)
    model = transformers.AutoModel.from_config(config, attn_implementation="eager").eval()
    for weight in model.parameters():
        weight.normal_(0, 0.4)
    model.save_pretrained(HERE / kind)
    unturned = torch.ones(1, 3, more.get("head_dim", 2)), torch.zeros(1, 3, more.get("head_dim", 2))
    options = {} if kind in ("gpt2", "bert") else {"position_embeddings": unturned}
    result = model.get_submodule(block)(x, attention_mask=torch.zeros(1, 1, 3, 3), **options)
    expected[kind] = {block: result[0][0].tolist()}

nodes, tensors, make = [], [], onnx.helper
for op, size, settings in (("LSTM", 8, {}), ("GRU", 6, {"linear_before_reset": 1})):
    shapes = {f"{op}_W": (1, size, 12), f"{op}_R": (1, size, 2), f"{op}_B": (1, 2 * size)}
    values = {name: random.normal(0, 0.4, shape).astype("f4") for name, shape in shapes.items()}
    tensors += [onnx.numpy_helper.from_array(each, name) for name, each in values.items()]
    nodes.append(
        make.make_node(op, ["x", *shapes], ["", op], op.lower(), hidden_size=2, **settings)
    )
ends = [make.make_tensor_value_info(name, 1, None) for name in ("x", "LSTM", "GRU")]
graph = make.make_graph(nodes, "cells", ends[:1], ends[1:], tensors)
versions = {"ir_version": 9, "opset_imports": [make.make_opsetid("", 17)]}
onnx.save(make.make_model(graph, **versions), HERE / "cells.onnx")
states = onnxruntime.InferenceSession(HERE / "cells.onnx").run(None, {"x": x[0, :, None].numpy()})
expected["cells.onnx"] = {"lstm": states[0].ravel().tolist(), "gru": states[1].ravel().tolist()}

writer = gguf.GGUFWriter(HERE / "llama.gguf", "llama")
writer.add_head_count(6)
writer.add_key_length(4)
names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, 1)
for name, values in load_file(HERE / "llama/model.safetensors").items():
    if "self_attn" in name:
        writer.add_tensor(names.get_name(f"model.{name}", (".weight",)), values.numpy())
writer.write_header_to_file()
writer.write_kv_data_to_file()
writer.write_tensors_to_file()
expected["llama.gguf"] = {"blk.0": expected["llama"]["layers.0.self_attn"]}

(HERE / "expected.json").write_text(json.dumps(expected) + "\n")
