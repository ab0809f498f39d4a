"""A PyTorch file as a tree: tensors are datasets, what holds them groups, the rest attributes."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from h5studio.core import paths, regions
from h5studio.core.attribute_names import CLASS
from h5studio.core.numpy_types import TEXT, data_type, named_type
from h5studio.core.records import Attribute, FileInfo, Node, Roles, Trait
from h5studio.core.regions import Region
from h5studio.core.text import counted, encode, listed
from h5studio.files.spans import blaming
from h5studio.formats.pytorch.container import Container
from h5studio.formats.pytorch.outline import Entry, outline_of, sparse_layout, text_of
from h5studio.formats.pytorch.pickles import LimitError
from h5studio.formats.pytorch.tensors import Quantised, Unread, View, c_strides, called
from h5studio.formats.tensor_tree import (
    Tensor,
    TensorSource,
    array_attribute,
    beyond_limit,
    text_attribute,
)

# Views can repeat a few stored values without end.
MAX_REPEATS = 64
_REPEATED_BYTES = 1 << 30
_RECORDS = re.compile(
    r"(?i)(?<![a-z])(logs?|loss(es)?|history|metrics?|scores?|acc(uracy)?|rng|random|schedulers?"
    r"|scaler|callbacks|loops)(?![a-z])"
)


@contextmanager
def limited(file: Path) -> Iterator[None]:
    try:
        with blaming(file):
            yield
    except LimitError as error:
        raise beyond_limit(file, *error.args) from None


class TorchSource(TensorSource):
    def __init__(self, file: Path) -> None:
        self._name = file.name  # the shards of a model number their storages alike
        with limited(file):
            self.container = Container(file)
            self.outline = outline_of(self.container)
            entries = list(self.outline.walk())
            self.leaves = {e.path: e.leaf for e in entries if e.leaf is not None}
            tensors = [self._tensor(entry) for entry in entries if entry.leaf is not None]
            readable = [(t.shape or (), t.type) for t in tensors if t.read]
            size = sum(math.prod(shape) * kind.itemsize for shape, kind in readable if kind)
            if size > _REPEATED_BYTES + MAX_REPEATS * self.container.span.size:
                raise LimitError("the size of its tensors", f"{MAX_REPEATS} times the file's")
        groups = {e.path: partial(_attributes, e) for e in entries if e.members is not None}
        self._classes = {e.path: e.class_name for e in entries if e.path in groups}
        info = _info(file, self.container, entries)
        super().__init__(info, tensors, groups.pop(paths.ROOT), ordered=True, groups=groups)

    def node(self, path: str, *, follow: bool = True) -> Node:
        node = super().node(path)
        name = self._classes.get(node.path)
        return replace(node, class_name=name) if name else node

    def verify(self) -> None:
        """Reading a view may never reach the end of its storage, and so its checksum."""
        views = [leaf for leaf in self.leaves.values() if isinstance(leaf, View)]
        whole = {view.storage.key for view in views if view.is_whole}
        with blaming(self.file):
            for key in {view.storage.key for view in views} - whole:
                self.container.verify(key)

    def _read(self, view: View, region: Region) -> NDArray[Any]:
        span = self.container.open(view.storage.key)
        return view.read(span, region, self.container.is_big_endian)

    def _dequantised(self, leaf: Quantised, region: Region) -> NDArray[Any]:
        def spread(given: View | float) -> NDArray[np.float32]:
            if not isinstance(given, View):
                return np.array(given, np.float32)
            values = self._read(given, (region[leaf.axis],)).astype(np.float32)
            return values.reshape(-1, *[1] * (len(region) - leaf.axis - 1))

        with np.errstate(all="ignore"):
            stored = self._read(leaf.stored, region).astype(np.float32)
            return np.asarray((stored - spread(leaf.zero)) * spread(leaf.scale))

    def _tensor(self, entry: Entry) -> Tensor:
        leaf, name = entry.leaf, entry.path[1:]
        if isinstance(leaf, Unread):
            return Tensor(name, leaf.shape, leaf.type, None, leaf.problem)
        if isinstance(leaf, np.ndarray):
            return Tensor(
                name,
                leaf.shape,
                data_type(leaf.dtype),
                lambda region: np.array(leaf[regions.as_slices(region)], leaf.dtype),
                stored_bytes=leaf.nbytes,
                facts=(("Saved as", "a NumPy array"),),
            )
        assert leaf is not None
        view = leaf.stored if isinstance(leaf, Quantised) else leaf
        kind = named_type(view.dtype)
        facts = [("Storage", view.storage.key), ("Saved from", view.storage.device[:40])]
        facts += [("Layer", entry.class_name)] * bool(entry.class_name)
        if not view.is_whole:
            facts.append(("View", f"offset {view.offset:,}, strides {view.strides}"))
        tensor = Tensor(
            name,
            view.shape,
            kind,
            partial(self._read, view),
            stored_bytes=min(view.storage.nbytes, math.prod(view.shape) * kind.itemsize),
            facts=tuple(facts),
            fortran=not view.is_contiguous and view.strides[::-1] == c_strides(view.shape[::-1]),
            identity=(self._name, leaf) if all(view.shape) else None,
        )
        if not isinstance(leaf, Quantised):
            is_plain = view.is_whole and not (view.is_negated or self.container.is_big_endian)
            plain = partial(self.container.open, view.storage.key) if is_plain else None
            return replace(tensor, plain=plain)
        how = f"scale {leaf.scale}, zero point {leaf.zero}"
        how = f"a scale for each index of axis {leaf.axis}" if isinstance(leaf.scale, View) else how
        return replace(
            tensor,
            type=named_type("float32"),
            read=partial(self._dequantised, leaf),
            facts=(("Quantised", f"stored as {view.dtype}, with {how}"), *facts),
        )


def _attributes(group: Entry) -> list[Attribute]:
    values = [each for each in group.members or () if each.leaf is None and each.members is None]
    found = [_attribute(each.path[len(group.path) :].lstrip("/"), each.value) for each in values]
    if group.class_name:
        found = [replace(item, name=f"{CLASS}~2") if item.name == CLASS else item for item in found]
        found.insert(0, text_attribute(CLASS, group.class_name))
    return found


def _attribute(name: str, value: Any) -> Attribute:
    each = value if isinstance(value, list) else [value]
    kinds = {type(item) for item in each}
    is_exact = all(abs(n) < 1 << (53 if float in kinds else 63) for n in each if type(n) is int)
    if is_exact and (kinds <= {int, float, complex} or kinds == {bool}):
        return array_attribute(name, np.array(value))
    texts = [item if isinstance(item, bytes) else _encoded(text_of(item)) for item in each]
    if isinstance(value, list):
        return Attribute(name, np.array(texts, object), TEXT, (len(texts),))
    return text_attribute(name, texts[0])


def _encoded(text: str) -> bytes:
    try:
        return encode(text)
    except UnicodeError:
        return text.encode(errors="surrogatepass")


def _info(file: Path, container: Container, entries: list[Entry]) -> FileInfo:
    title = "PyTorch" if container.is_zip else "PyTorch, older format"
    notes = ["A PyTorch file holds named tensors, but not how the layers are connected."]
    if container.is_script:
        title, notes = "TorchScript", ["The code in a TorchScript archive is neither read nor run."]
    objects = (e.class_name for e in entries if e.class_name and e.members is not None)
    if classes := list(dict.fromkeys(objects)):
        notes.append(f"Objects are shown by their class, and not loaded: {listed(classes)}.")
    refusal = ""
    if wrapped := [e for e in entries if e.members and called(e.value).startswith("_rebuild")]:
        refusal = f"{wrapped[0].path} is a kind of tensor whose parts cannot be averaged one by one"
    if sparse := [entry.path for entry in entries if sparse_layout(entry.value)]:
        notes.append(f"Sparse, and shown as their indices and values: {listed(sparse, most=3)}.")
        refusal = f"{sparse[0]} is sparse, and its values may lie elsewhere in each fold"
    if quantised := [entry.path for entry in entries if isinstance(entry.leaf, Quantised)]:
        notes.append(f"Quantised, and shown as real values: {counted(len(quantised), 'tensor')}.")
        refusal = f"{quantised[0]} is quantised, and a mean would not lie on its steps"
    return FileInfo(
        file,
        "pytorch",
        title,
        container.span.size,
        (file,),
        tuple(notes),
        traits=Trait.MODEL if container.is_script else Trait.MODEL | Trait.REWRITTEN,
        unconverted=("The script's code is not converted.",) * container.is_script,
        roles=_roles(entries),
        not_averageable=refusal,
    )


def _roles(entries: list[Entry]) -> Roles:
    """A training checkpoint calls its parts what it likes, so they are known by what they hold."""
    optimizers, models, records = [], [], []
    pending = entries[:1]
    while pending:
        entry = pending.pop()
        members = entry.members or []
        names = [(paths.name(each.path), each.leaf is not None) for each in members]
        if {("state", False), ("param_groups", False)} <= set(names):
            optimizers.append(entry.path)
        elif entry.is_module or any(is_leaf and _is_weight(name) for name, is_leaf in names):
            models.append(entry.path)
        elif entry.leaf is None:
            pending += reversed(members)
        elif getattr(entry.leaf, "shape", None) == () or _RECORDS.search(entry.path):
            records.append(entry.path)
    # An optimizer that was saved by itself is all that the file has to show.
    return Roles(
        models[0] if len(models) == 1 else paths.ROOT,
        tuple(path for path in optimizers if path != paths.ROOT),
        tuple(records) if models else (),
    )


def _is_weight(name: str) -> bool:
    return name.rpartition(".")[2].startswith(("weight", "bias"))
