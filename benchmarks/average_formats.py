"""Average of five folds in every format, against just reading them all and writing one."""

import io
import json
import shutil
import zipfile

import h5py
import ml_dtypes
import numpy as np
from safetensors.numpy import save_file

from benchmarks.average import BLOCK, BLOCK_BYTES
from benchmarks.harness import MB, main
from h5studio.ops import convert

BARE = """
    buffer = memoryview(mmap.mmap(-1, 1 << 20))
    with open(out, "wb") as written:
        for number, fold in enumerate(files):
            for name in fold:
                with open(name, "rb", buffering=0) as stream:
                    while count := stream.readinto(buffer):
                        if number == 0:
                            written.write(buffer[:count])
        written.flush()
        os.fsync(written.fileno())
"""


def layers_of(size, seed):
    """Each layer's tensors. They repeat from block to block, which no reader can tell."""
    shared, own = np.random.default_rng(0), np.random.default_rng(seed + 1)
    block = [shared.standard_normal(x, "f4") + own.standard_normal(x, "f4") / 10 for x in BLOCK]
    pairs = [(block[kernel], block[bias]) for kernel, bias in enumerate((7, 8, 9, 10, 6, 11))]
    count = max(1, round(size / BLOCK_BYTES))
    return {f"dense_{at}".removesuffix("_0"): pair for at, pair in enumerate(pairs * count)}


def named(layers):
    roles = ("weight", "bias")
    return {f"{k}.{role}": x for k, v in layers.items() for role, x in zip(roles, v, strict=True)}


def legacy(stem, layers):
    with h5py.File(file := stem.with_suffix(".h5"), "w") as h5:
        h5.attrs["layer_names"] = list(layers)
        for name, pair in layers.items():
            names = [f"{name}/kernel:0", f"{name}/bias:0"]
            h5.create_group(name).attrs["weight_names"] = names
            h5[name].update(zip(names, pair, strict=True))
    return file


def write_weights(file, layers):
    with h5py.File(file, "w") as h5:
        h5.create_group("vars")
        for name, pair in layers.items():
            h5.update({f"layers/{name}/vars/{at}": values for at, values in enumerate(pair)})
    return file


def weights(stem, layers):
    return write_weights(stem.with_suffix(".weights.h5"), layers)


def shards(stem, layers):
    where = {}
    for number in range(4):
        own = {name: layers[name] for name in list(layers)[number::4]}
        file = write_weights(stem.with_name(f"fold_{number:05}.weights.h5"), own)
        where |= {f"/layers/{name}/vars": [file.name] for name in own}
    (file := stem.with_suffix(".weights.json")).write_text(json.dumps({"weight_map": where}))
    return file


def keras(stem, layers, prefix=""):
    """Compiled, so that there is an optimizer to drop."""
    with h5py.File(write_weights(inner := io.BytesIO(), layers), "a") as h5:
        h5["optimizer/vars/0"] = 1
        for name in layers:
            h5[f"layers/{name}/vars"].attrs["name"] = prefix + name
    listed = [
        {"class_name": "Dense", "config": {"name": prefix + k, "units": len(v[1])}}
        for k, v in layers.items()
    ]
    config = {"class_name": "Sequential", "config": {"name": "model", "layers": listed}}
    with zipfile.ZipFile(file := stem.with_suffix(".keras"), "w") as archive:
        archive.writestr("metadata.json", '{"keras_version": "3.8.0"}')
        archive.writestr("config.json", json.dumps(config))
        archive.writestr("model.weights.h5", inner.getbuffer())
    return file


def renamed_keras(stem, layers):
    """As folds built in one process are. Each then has to be listed by itself."""
    return keras(stem, layers, f"{stem.parent.name}_")


def safetensors(stem, layers):
    save_file(named(layers), file := stem.with_suffix(".safetensors"))
    return file


def bfloat16(stem, layers):
    halves = {k: [x.astype(ml_dtypes.bfloat16) for x in v] for k, v in layers.items()}
    return safetensors(stem, halves | {f"second_{k}": v for k, v in halves.items()})


def npz(stem, layers):
    np.savez(file := stem.with_suffix(".npz"), **named(layers))
    return file


def pytorch(stem, layers):
    plain, file = safetensors(stem, layers), stem.with_suffix(".pt")
    convert.run(convert.plan(plain, file))
    plain.unlink()
    return file


def field(number, value):
    """Of a protocol buffer."""
    is_number = isinstance(value, int)
    head = bytearray()
    for rest in (number << 3 | (0 if is_number else 2), value if is_number else len(value)):
        while rest > 127:
            head.append(rest & 127 | 128)
            rest >>= 7
        head.append(rest)
    return bytes(head) + (b"" if is_number else value)


def onnx(stem, layers):
    graph, last = [field(11, field(1, b"x"))], "x"
    for name in layers:
        inputs = (field(1, x.encode()) for x in (last, f"{name}.weight", f"{name}.bias"))
        graph.append(field(1, b"".join([*inputs, field(2, name.encode()), field(4, b"Gemm")])))
        last = name
    for name, values in named(layers).items():
        head = b"".join(field(1, n) for n in values.shape) + field(2, 1) + field(8, name.encode())
        graph.append(field(5, head + field(9, values.tobytes())))
    file = stem.with_suffix(".onnx")
    file.write_bytes(field(1, 8) + field(7, b"".join(graph)) + field(8, field(2, 17)))
    return file


def folder(stem, layers):
    tensors, where = named(layers), {}
    for number in range(4):
        name, own = f"model-{number + 1:05}-of-00004.safetensors", list(tensors)[number::4]
        save_file({key: tensors[key] for key in own}, stem.with_name(name))
        where |= dict.fromkeys(own, name)
    stem.with_name("model.safetensors.index.json").write_text(json.dumps({"weight_map": where}))
    stem.with_name("config.json").write_text('{"model_type": "bert"}')
    return stem.parent


FORMATS = {
    ".h5": (legacy, ".h5"),
    ".weights.h5": (weights, ".weights.h5"),
    "sharded Keras": (shards, ".weights.h5"),
    ".keras": (keras, ".keras"),
    ".keras with other names in each": (renamed_keras, ".keras"),
    "safetensors": (safetensors, ".safetensors"),
    "safetensors in bfloat16": (bfloat16, ".safetensors"),
    ".npz": (npz, ".npz"),
    "PyTorch": (pytorch, ".pt"),
    "ONNX": (onnx, ".onnx"),
    "Hugging Face folders": (folder, ""),
}


def make_folds(home, write, size):
    folds = []
    for number in range(5):
        (home / f"fold{number}").mkdir(parents=True)
        folds.append(write(home / f"fold{number}" / "fold", layers_of(size, number)))
    return folds


def measure(bench, title, write, ending):
    home, results = bench.folder / "folds", bench.folder / "results"
    folds = [*map(str, make_folds(home, write, 200 * MB * bench.scale))]
    files = [[*map(str, own.iterdir())] for own in sorted(home.iterdir())]
    setup = f"import mmap, os; {folds = }; {files = }; out = {str(results / f'out{ending}')!r}"

    # Small folds first, so that the time to import what the format needs is left out.
    small = [*map(str, make_folds(bench.folder / "small", write, 0)[:2])]
    warm = f"\nimport h5studio; h5studio.average({small}, {str(results / f'small{ending}')!r})"

    def clear():
        shutil.rmtree(results, ignore_errors=True)
        results.mkdir()

    def average(arguments):
        return bench.python(f"h5studio.average({arguments})", setup=setup + warm, before=clear)

    bare, ours = bench.python(BARE, setup=setup, before=clear).seconds, average("folds, out")
    work, of = f"Average of 5 x 200 MB, {title}", "the bare reading and writing"
    bench.at_most(work, ours.seconds, bare, 2, of)
    bench.memory(work, ours.peak_bytes, 150)
    if write is safetensors and bench.wants("average formats, methods"):
        for work, arguments in (
            ("Slerp of 2 x 200 MB", "folds[:2], out, method='slerp'"),
            ("TIES of 4 x 200 MB and a base", "folds[1:], out, method='ties', base=folds[0]"),
        ):
            found = average(arguments)
            bench.note(work, f"{found.seconds / ours.seconds:.2f}x the mean of five")
            bench.memory(work, found.peak_bytes, 150)
    shutil.rmtree(home)
    shutil.rmtree(bench.folder / "small")


def run(bench):
    for title, (write, ending) in FORMATS.items():
        if bench.wants(f"average formats, {title}" + ", methods" * (write is safetensors)):
            measure(bench, title, write, ending)


if __name__ == "__main__":
    main(run)
