"""Listing each weight format beside the same tensors in safetensors, and the memory of `stats`."""

import json
import tempfile
from pathlib import Path

import flatbuffers
import gguf
import numpy as np
import tflite
from safetensors.numpy import save_file

from benchmarks.harness import GB, main
from h5studio.formats.protobuf_writing import delimited, varint_bytes
from h5studio.ops import convert

_TENSORS = 1000


def _pytorch(tensors, baseline):
    output = baseline.with_name("model.pt")
    convert.run(convert.plan(baseline, output))
    return output


def _hugging_face(tensors, baseline):
    folder = baseline.with_name("folder")
    folder.mkdir()
    shards = {name: f"model-{n % 4 + 1:05}-of-00004.safetensors" for n, name in enumerate(tensors)}
    for shard in set(shards.values()):
        save_file({name: tensors[name] for name in shards if shards[name] == shard}, folder / shard)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
    (folder / "config.json").write_text("{}")
    return folder


def _onnx(tensors, baseline):
    """With external data, as every model of over 2 GB has."""

    def field(number, *parts):
        return b"".join(delimited(number, parts))

    graph, output = [], baseline.with_name("model.onnx")
    with open(baseline.with_name("data"), "wb") as data:
        for name, values in tensors.items():
            place = {b"location": b"data", b"offset": b"%d" % data.tell()}
            entries = (field(13, field(1, key), field(2, text)) for key, text in place.items())
            sizes = b"".join(b"\x08" + varint_bytes(size) for size in values.shape)
            own = field(8, name.encode())
            graph.append(field(5, sizes, b"\x10\x01", own, *entries, b"\x70\x01"))
            ends = field(1, b"x"), field(1, name.encode()), field(2, name.encode() + b"_out")
            graph.append(field(1, *ends, field(4, b"MatMul")))
            values.tofile(data)
    model = field(7, *graph, field(11, field(1, b"x")))
    output.write_bytes(b"\x08\x09" + model + field(8, b"\x10\x12"))
    return output


def _gguf(tensors, baseline):
    """As many bytes of Q8_0 blocks, which stand for nearly four times as many values."""
    writer = gguf.GGUFWriter(baseline.with_name("model.gguf"), "llama")
    writer.add_token_list([f"token{number}" for number in range(150_000)])
    kind = gguf.GGMLQuantizationType.Q8_0
    row = gguf.quantize(np.tile(tensors["embedding.weight"][0], 4), kind)
    for name, values in tensors.items():
        writer.add_tensor(name, np.broadcast_to(row, (len(values), len(row))), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return baseline.with_name("model.gguf")


def _tflite(tensors, baseline):
    """With the values after the FlatBuffer, as every model of over 2 GB has."""
    builder, start = flatbuffers.Builder(), 1 << 20

    def table(kind, **fields):
        getattr(tflite, f"{kind}Start")(builder)
        for name, value in fields.items():
            getattr(tflite, f"{kind}Add{name}")(builder, value)
        return builder.EndObject()

    def vector(tables):
        builder.StartVector(4, len(tables), 4)
        for each in reversed(tables):
            builder.PrependUOffsetTRelative(each)
        return builder.EndVector()

    buffers, listed, offset = [table("Buffer")], [], start
    for name, values in tensors.items():
        shape = builder.CreateNumpyVector(np.int32(values.shape))
        own = builder.CreateString(name)
        listed.append(table("Tensor", Shape=shape, Name=own, Buffer=len(buffers)))
        buffers.append(table("Buffer", Offset=offset, Size=values.nbytes))
        offset += values.nbytes
    graphs = vector([table("SubGraph", Tensors=vector(listed))])
    builder.Finish(table("Model", Subgraphs=graphs, Buffers=vector(buffers)), b"TFL3")
    with open(baseline.with_name("model.tflite"), "wb") as stream:
        stream.write(builder.Output().ljust(start, b"\0"))
        for values in tensors.values():
            values.tofile(stream)
    return baseline.with_name("model.tflite")


# Each is given the arrays by name and their safetensors file, and gives what it wrote beside that.
WRITERS = {
    "PyTorch": _pytorch,
    "Hugging Face folder": _hugging_face,
    "ONNX": _onnx,
    "TFLite": _tflite,
    "GGUF": _gguf,
}


def run(bench):
    for title, write in WRITERS.items():
        if bench.wants(f"formats: {title}"):
            with tempfile.TemporaryDirectory(dir=bench.folder) as folder:
                _measure(bench, title, write, Path(folder, "baseline.safetensors"))


def _measure(bench, title, write, baseline):
    # Half of the bytes are in one tensor, which must not be read whole.
    rows = max(1, int(GB * bench.scale) // _TENSORS // 4096)
    values = np.random.default_rng(0).standard_normal((rows, 1024), np.float32)
    tensors = {f"layers.{n}.weight": values for n in range(_TENSORS)}
    tensors["embedding.weight"] = np.tile(values, (_TENSORS, 1))
    save_file(tensors, baseline)
    file = write(tensors, baseline)
    ours, theirs = (bench.h5studio("ls", each).seconds for each in (file, baseline))
    bench.at_most(f"ls, {title} of {len(tensors):,} tensors", ours, theirs, 2, "safetensors")
    peak = bench.h5studio("stats", file, repeat=1).peak_bytes
    bench.memory(f"stats, {title} of {2 * bench.scale:g} GB", peak, 300)


if __name__ == "__main__":
    main(run)
