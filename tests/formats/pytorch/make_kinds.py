"""Writes kinds.zip with PyTorch itself: files of many kinds, and what it reads back from them."""

import argparse
import collections
import dataclasses
import hashlib
import json
import pathlib
import sys
import tempfile
import zipfile

import numpy as np
import torch
from torch import nn

Pair = collections.namedtuple("Pair", "left right")


@dataclasses.dataclass
class Holder:
    inner: torch.Tensor
    note: str


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.ReLU())
        self.head = nn.Linear(4, 2, bias=False)

    def forward(self, x):
        return self.head(self.body(x))


def described(value):
    if isinstance(value, torch.Tensor):
        value = value.dequantize() if value.is_quantized else value.detach()
        value = value.resolve_conj().resolve_neg().contiguous()
        raw = bytes(value.reshape(-1).view(torch.uint8).tolist())
    else:
        raw = np.ascontiguousarray(value).tobytes()
    dtype = str(value.dtype).removeprefix("torch.")
    return {"shape": list(value.shape), "dtype": dtype, "sha256": hashlib.sha256(raw).hexdigest()}


def files():
    """Each name, what is saved, and the tensors in it by path."""
    names = (
        "bool uint8 int8 int16 int32 int64 uint16 uint32 uint64 float16 bfloat16 float32 float64"
    )
    names += " complex64 complex128 float8_e4m3fn float8_e5m2 float8_e4m3fnuz"
    names += " float8_e5m2fnuz"
    types = {name: (torch.rand(2, 3) * 9).to(getattr(torch, name)) for name in names.split()}
    yield "types.pt", types, types

    base, waves = torch.randn(4, 5, 6), torch.randn(3, dtype=torch.complex64)
    views = {
        "base": base,
        "permuted": base.permute(2, 0, 1),
        "stepped": base[1:, ::2, 1::3],
        "diagonal": base.diagonal(0, 1, 2),
        "windows": base.flatten().unfold(0, 7, 3),
        "spread": base[2, :, :1].expand(3, 5, 4),
        "as_integers": base.clone().view(torch.int32),
        "last": torch.randn(2, 3, 4, 5).to(memory_format=torch.channels_last),
        "conjugate": waves.conj(),
        "negated": torch.randn(3)._neg_view(),
    }
    yield "views.pt", views, views
    plain = {name: views[name] for name in list(views)[:8]}
    yield "views_legacy.pt", plain, plain

    net, marked = Net(), torch.randn(2)
    marked.note = "kept"
    own = nn.Parameter(torch.randn(2))
    own.note = "kept"
    a, b, c = torch.randn(3, 2)
    arrays = {"rows": np.arange(6.0).reshape(2, 3), "columns": np.arange(6).reshape(2, 3).T}
    objects = {
        "args": argparse.Namespace(lr=0.1, out=pathlib.PurePosixPath("/runs/a"), mean=a),
        "holder": Holder(b, "text"),
        "pair": Pair(c, 3),
        "best": np.float64(0.25),
        "tags": {"x"},
        "device": torch.device("cpu"),
        "dtype": torch.float16,
        "size": torch.Size([2, 3]),
        "counts": collections.defaultdict(int, a=1),
        "marked": marked,
        "own": own,
        **arrays,
    }
    found = {"args/mean": a, "holder/inner": b, "pair/0": c, "marked": marked, "own": own, **arrays}
    yield "objects.pt", objects, found
    yield "objects_protocol5.pt", objects, found
    yield "module.pt", net, net.state_dict()
    yield "module_legacy.pt", net, net.state_dict()
    yield "script.pt", torch.jit.script(net), net.state_dict()
    yield "bare.pt", a, {"tensor": a}

    dense = torch.randn(3, 4)
    scales, zeros = torch.rand(4) / 9 + 0.01, torch.tensor([1, 2, 3, 4])
    quantised = {
        "whole": torch.quantize_per_tensor(dense, 0.05, 3, torch.qint8),
        "channels": torch.quantize_per_channel(dense, scales, zeros, 1, torch.quint8),
    }
    yield "quantised.pt", quantised, quantised
    coo, csr = dense.relu().to_sparse(), dense.relu().to_sparse_csr()
    found = {"coo/indices": coo.indices(), "coo/values": coo.values(), "csr/values": csr.values()}
    yield "sparse.pt", {"coo": coo, "csr": csr, "meta": torch.empty(2, 3, device="meta")}, found

    optimizer = torch.optim.AdamW(net.parameters())
    net(torch.randn(5, 3)).sum().backward()
    optimizer.step()
    lightning = {
        "epoch": 3,
        "state_dict": net.state_dict(),
        "optimizer_states": [optimizer.state_dict()],
        "rng_state": torch.get_rng_state()[:16].clone(),
    }
    yield "lightning.ckpt", lightning, {f"state_dict/{k}": v for k, v in net.state_dict().items()}


def main(output):
    torch.manual_seed(0)
    expected = {}
    with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(output, "w", 8) as archive:
        for name, saved, tensors in files():
            file = pathlib.Path(folder, name)
            if name == "script.pt":
                saved.save(file)
            else:
                options = {"_use_new_zipfile_serialization": "legacy" not in name}
                torch.save(saved, file, pickle_protocol=5 if "5" in name else 2, **options)
            archive.write(file, name)
            expected[name] = {path: described(value) for path, value in tensors.items()}
        archive.writestr("expected.json", json.dumps(expected))


if __name__ == "__main__":
    main(sys.argv[1])
