"""The tree of names in a pickled object: its tensors, the groups around them and the rest."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from h5studio.core import paths, progress
from h5studio.core.text import printable
from h5studio.formats.pytorch.container import Container
from h5studio.formats.pytorch.pickles import Built, LimitError, Name
from h5studio.formats.pytorch.tensors import (
    ORDERED_DICT,
    Leaf,
    called,
    leaf_of,
    scalar_of,
    unwrapped,
)
from h5studio.formats.tensor_tree import MAX_NAME, MAX_TENSORS

MAX_DEPTH = 100
MAX_GROWTH = 16  # times the pickle's size, which an object that is named many times can exceed
_ALLOWANCE = 16 << 20
_NAME_COST = 48
_LONE_TENSOR = "tensor"
_MODULE_PARTS = ("_parameters", "_buffers", "_modules")
_SPARSE_PARTS = {
    "torch.sparse_coo": ("indices", "values", "size", "is_coalesced"),
    "torch.sparse_csr": ("crow_indices", "col_indices", "values", "size"),
    "torch.sparse_bsr": ("crow_indices", "col_indices", "values", "size"),
    "torch.sparse_csc": ("ccol_indices", "row_indices", "values", "size"),
    "torch.sparse_bsc": ("ccol_indices", "row_indices", "values", "size"),
}


@dataclass(eq=False, slots=True)
class Entry:
    """One name. It is a tensor if it has a `leaf`, a group if it has `members`, else a value."""

    key: Any
    path: str
    stored: Any  # as the pickle has it
    value: Any  # without wrappers
    holder: list[Any] | None = None  # the list, or the pairs of the dict, that it can be taken from
    place: int = 0
    leaf: Leaf | None = None
    members: "list[Entry] | None" = None
    class_name: str = ""  # of an object; for a tensor of a module, that of its layer
    is_module: bool = False

    def walk(self) -> Iterator["Entry"]:
        pending = [self]
        while pending:
            yield (entry := pending.pop())
            pending += reversed(entry.members or ())


@dataclass(eq=False, slots=True)
class _Member:
    key: Any
    value: Any
    holder: list[Any] | None = None
    place: int = 0


def is_scalar(value: Any) -> bool:
    return value is None or isinstance(value, int | float | complex | str | bytes | Name)


def is_dict(value: Any) -> bool:
    return isinstance(value, Built) and (value.maker is None or value.maker == ORDERED_DICT)


def text_of(value: Any) -> str:
    if isinstance(value, int) and value.bit_length() > 4096:
        return hex(value)
    return str(value)


def outline_of(container: Container) -> Entry:
    """Raises `DamageError` or `LimitError`."""
    walk = _Walk(_ALLOWANCE + MAX_GROWTH * container.pickle_bytes)
    root = walk.entry(_Member(_LONE_TENSOR, container.root), paths.ROOT)
    if root.members is None:
        root.path = paths.join(paths.ROOT, _LONE_TENSOR if root.leaf is not None else "value")
        return Entry("", paths.ROOT, None, None, members=[root])
    return root


@dataclass
class _Walk:
    _room: int
    _count: int = 0
    _taken: set[str] = field(default_factory=set)
    _above: dict[int, str] = field(default_factory=dict)

    def _spend(self, amount: int) -> None:
        self._room -= amount
        if self._room < 0:
            raise LimitError("what its pickle expands to", f"{MAX_GROWTH} times its size")

    def entry(self, member: _Member, path: str) -> Entry:
        self._count += 1
        if self._count > MAX_TENSORS:
            raise LimitError("the number of its names", f"{MAX_TENSORS:,}")
        if len(self._above) > MAX_DEPTH:
            raise LimitError("its nesting", f"{MAX_DEPTH} levels")
        if not self._count % 4096:
            progress.advance(0)
        value = scalar_of(unwrapped(member.value))
        entry = Entry(member.key, path, member.value, value, member.holder, member.place)
        self._spend(_NAME_COST + len(path) + _size(value))
        if is_scalar(value):
            return entry
        if id(value) in self._above:
            entry.value = f"the same object as {self._above[id(value)]}"
            return entry
        entry.leaf = leaf_of(value)
        if entry.leaf is not None:
            self._spend(entry.leaf.nbytes if isinstance(entry.leaf, np.ndarray) else 0)
            return entry
        if isinstance(value, list | tuple) and (flat := self._flat(value)) is not None:
            entry.value = flat
            return entry
        self._above[id(value)] = path
        entry.class_name, entry.is_module = _class_name(value), _is_module(value)
        if entry.is_module:
            entry.members = list(self._state_dict(value, path, ""))
        else:
            members = enumerate(_members(value))
            entry.members = [self._below(path, each, place) for place, each in members]
        del self._above[id(value)]
        return entry

    def _flat(self, values: list[Any] | tuple[Any, ...]) -> list[Any] | None:
        """A list of nothing but numbers and texts is one value."""
        flat = []
        for each in map(scalar_of, values):
            self._spend(2 + _size(each))
            if not is_scalar(each):
                return None
            flat.append(each)
        return flat

    def _below(self, parent: str, member: _Member, place: int) -> Entry:
        key = scalar_of(member.key)
        name = text_of(key) if is_scalar(key) else str(place)
        if len(parent) + len(name) > MAX_NAME:
            raise LimitError("a name", f"{MAX_NAME:,} characters")
        path = paths.join(parent, "/".join(paths.parts(name)) or "_")
        while path in self._taken:
            path += f"~{place + 1}"
        self._taken.add(path)
        return self.entry(member, path)

    def _state_dict(self, module: Built, path: str, prefix: str) -> Iterator[Entry]:
        """A module's tensors, under the names that its `state_dict()` gives them."""
        fields = list(_members(module.state))
        self._spend(_NAME_COST + len(prefix) + len(fields))
        parts = [each for each in fields if each.key in _MODULE_PARTS]
        members = [each for part in parts for each in _members(part.value)]
        self._spend(len(members))
        # Every module has a dozen empty dicts of hooks.
        others = [each for each in fields if each not in parts and _holds(each.value)]
        # An RNN lists its parameters a second time.
        members += [each for each in others if each.key != "_flat_weights"]
        for place, member in enumerate(members):
            name = prefix + (member.key if isinstance(member.key, str) else str(place))
            if not _is_module(member.value):
                found = self._below(path, _Member(name, member.value), place)
                if found.leaf is not None:
                    found.class_name = _class_name(module)
                if any(each.leaf is not None for each in found.walk()):
                    yield found
            elif id(member.value) not in self._above:
                if len(self._above) > MAX_DEPTH:
                    raise LimitError("its nesting", f"{MAX_DEPTH} levels")
                self._above[id(member.value)] = path
                yield from self._state_dict(member.value, path, f"{name}.")
                del self._above[id(member.value)]


def _size(value: Any) -> int:
    if isinstance(value, Name):
        return len(value.module) + len(value.name)
    if isinstance(value, int):
        return value.bit_length() // 8
    return len(value) if isinstance(value, str | bytes) else 0


def _holds(value: Any) -> bool:
    return not is_scalar(value) and not (is_dict(value) and not value.pairs)


def _is_module(value: Any) -> bool:
    if not isinstance(value, Built) or not isinstance(value.maker, Name):
        return False
    if not is_dict(value.state):
        return False
    is_scripted = value.maker.module.startswith("__torch__")
    return is_scripted or any(key == "_parameters" for key, _ in value.state.pairs[:64])


def sparse_layout(value: Any) -> str:
    match value:
        case Built(args=(Built(args=(str(layout),)), tuple())) if layout in _SPARSE_PARTS:
            return layout if called(value) == "_rebuild_sparse_tensor" else ""
    return ""


def _class_name(value: Any) -> str:
    if not isinstance(value, Built) or is_dict(value):
        return ""
    match value:
        case Built(Name("copyreg" | "copy_reg", _), (Name() as kind, *_)):
            return printable(str(kind), limit=200)
        case Built(_, (_, Name() as kind, *_)) if called(value).startswith("_rebuild_from_type"):
            return printable(str(kind), limit=200)
        case Built(Name() as kind):
            name = str(kind).replace("__builtin__.", "builtins.")
            return sparse_layout(value) or printable(name, limit=200)
    return "an object without a name"


def _members(value: Any) -> Iterator[_Member]:
    if isinstance(value, list | tuple):
        holder = value if isinstance(value, list) else None
        yield from (_Member(place, each, holder, place) for place, each in enumerate(value))
    if not isinstance(value, Built):
        return
    if layout := sparse_layout(value):
        yield from map(_Member, _SPARSE_PARTS[layout], value.args[1])
        return
    for place, (key, each) in enumerate(value.pairs):
        yield _Member(key, each, value.pairs, place)
    if is_dict(value):
        # Python 2 gave an OrderedDict its pairs in the call.
        given = value.args[0] if value.args and isinstance(value.args[0], list) else ()
        yield from (_Member(*pair) for pair in given if isinstance(pair, list) and len(pair) == 2)
    else:
        yield from _members((*value.args, *value.items))
    match value.state:
        case (None | Built(None), Built(None)):  # its `__dict__` and its slots
            states = value.state
        case _:
            states = (value.state, value.keywords, None if _is_named(value) else value.maker)
    for state in states:
        if not is_dict(state):
            yield from [_Member("state", state)] * (state is not None)
            continue
        for place, (key, each) in enumerate(state.pairs):
            if key != "_metadata" or not is_dict(value):  # the versions of a state_dict's layers
                yield _Member(key, each, state.pairs, place)


def _is_named(value: Built) -> bool:
    return isinstance(value.maker, Name)
