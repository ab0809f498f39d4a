"""Listing each weight format beside the same tensors in safetensors, and the memory of `stats`."""

import json
import tempfile
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

from benchmarks.harness import GB, main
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


# Each is given the arrays by name and their safetensors file, and gives what it wrote beside that.
WRITERS = {
    "PyTorch": _pytorch,
    "Hugging Face folder": _hugging_face,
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
