"""Writing PyTorch files: an altered copy of one, or any tensors as a state_dict."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from h5studio.core import paths, progress
from h5studio.core.errors import RefusedError
from h5studio.core.numpy_types import numpy_dtype
from h5studio.core.output_values import Alterations, OutputTensor, Turns
from h5studio.core.records import Family
from h5studio.core.source import Source
from h5studio.core.text import listed
from h5studio.formats.pytorch import container
from h5studio.formats.pytorch.container import Container, Storage
from h5studio.formats.pytorch.outline import Entry, is_dict, is_scalar, outline_of, text_of
from h5studio.formats.pytorch.pickles import Built, Name
from h5studio.formats.pytorch.source import TorchSource, limited
from h5studio.formats.pytorch.tensors import (
    ORDERED_DICT,
    TYPES,
    View,
    called,
    new_view,
    pickled,
    swapped,
)
from h5studio.formats.selected import Selected, UnfitError
from h5studio.formats.writing import ENUM_NAMES_LOST, Edits, Writer

_PARAMETER = Name("torch._utils", "_rebuild_parameter")


class TorchWriter(Writer):
    def can_copy(self, source: Source) -> bool:
        return isinstance(source, TorchSource)

    def check_copy(self, source: Source, replaced: Sequence[str] = ()) -> None:
        assert isinstance(source, TorchSource)
        for path in replaced:
            if not isinstance(source.leaves.get(path), View | np.ndarray):
                raise RefusedError(
                    "its values are not stored as they are shown, so they cannot be replaced",
                    file=source.file,
                    path=path,
                    advice="Convert the file to safetensors first",
                )

    def check_edits(self, source: Source, edits: Edits) -> dict[str, str]:
        assert isinstance(source, TorchSource)
        altered, entries = edits.alterations, list(source.outline.walk())
        self.check_copy(source, altered.replaced)
        _require_places(source.file, entries, altered)
        _rearranging(source.file, entries, altered)
        warnings = super().check_edits(source, edits)
        for entry in entries:
            if entry.path not in altered.replaced:
                continue
            if isinstance(entry.value, Storage):
                raise _refusal(source.file, entry, "it is a bare storage, and no tensor")
            if not isinstance(view := entry.leaf, View):
                if any(other.value is entry.value for other in entries if other is not entry):
                    raise _refusal(source.file, entry, "this array has several names")
            elif others := [
                path
                for path, leaf in source.leaves.items()
                if isinstance(leaf, View) and leaf != view and leaf.storage.key == view.storage.key
            ]:
                warnings[entry.path] = (
                    f"It shares its memory with {listed(others, most=3)}, whose values stay as "
                    "they are. It will have memory of its own."
                )
        return warnings

    def copy(self, source: Source, file: Path, alterations: Alterations) -> list[str]:
        self.check_copy(source, alterations.replaced)
        with limited(source.file):
            try:
                return _Copy(source.file, alterations).write(file)
            except RecursionError:
                problem, advice = "its objects are nested too deeply to be written", "Convert it"
                raise RefusedError(problem, file=source.file, advice=advice) from None

    def element(self, source: Source, selected: Selected) -> tuple[np.dtype[Any], list[str]]:
        dtype = selected.dtype(source)
        if dtype.name not in TYPES:
            raise UnfitError(f"{selected.type.name} values")
        return dtype, [ENUM_NAMES_LOST] * (selected.type.family is Family.ENUM)

    def renamed(self, held: Collection[str]) -> dict[str, str]:
        return {}

    def write(self, source: Source, file: Path, tensors: Mapping[str, OutputTensor]) -> None:
        pairs = [
            [tensor.name, pickled(new_view(path, tensor.shape, tensor.dtype.name))]
            for path, tensor in tensors.items()
        ]
        root = Built(ORDERED_DICT, pairs=pairs)
        container.write(file, root, lambda storage: _bytes_of(tensors[storage.key]), None, 2)


def _bytes_of(tensor: OutputTensor, is_big_endian: bool = False) -> Iterator[memoryview]:
    for block in tensor.flat_blocks(numpy_dtype(tensor.dtype.name)):
        if block.size:
            yield (swapped(block) if is_big_endian else block).view(np.uint8).data


class _Copy:
    """Changes a fresh reading of the pickle, and writes that."""

    def __init__(self, file: Path, alterations: Alterations) -> None:
        self._file, self._alterations = file, alterations
        self._container = Container(file)
        self._outline = outline_of(self._container)
        self._entries = list(self._outline.walk())
        self._fresh: dict[str, OutputTensor] = {}  # the values of new storages, by key
        self._flattened: dict[str, None] = {}
        self._is_plain = alterations.is_plain or self._container.is_script

    def write(self, output: Path) -> list[str]:
        notes = self._replace()
        if self._is_plain:
            lone = self._outline.stored is None and self._outline.members
            root, protocol = self._plain(lone[0] if lone else self._outline), 2
        else:
            for act in _rearranging(self._file, self._entries, self._alterations):
                act()
            root, protocol = self._container.root, self._container.protocol
        container.write(output, root, self._contents, self._container, protocol)
        if self._flattened:
            notes.append(
                "So that it loads with weights_only=True, modules became state_dicts and other "
                f"objects plain dicts: {listed(list(self._flattened))}."
            )
        return notes

    def _contents(self, storage: Storage) -> Iterator[bytes | memoryview]:
        if storage.key in self._fresh:
            yield from _bytes_of(self._fresh[storage.key], self._container.is_big_endian)
            return
        for block in self._container.open(storage.key).part(0, storage.nbytes).blocks():
            yield block
            progress.advance(len(block))

    def _new(self, path: str, shape: Any, dtype: str, blocks: Callable[[], Iterable[Any]]) -> View:
        key = f"\n{len(self._fresh)}"
        self._fresh[key] = OutputTensor(path, shape, numpy_dtype(dtype), blocks)
        return new_view(key, shape, dtype)

    def _replace(self) -> list[str]:
        """New values get a storage of their own, which all names of the tensor share."""
        replaced = set(self._alterations.replaced)
        views = [(e, e.leaf) for e in self._entries if isinstance(e.leaf, View)]
        moved: dict[View, View] = {}
        turns = Turns(self._alterations)
        for entry, view in views:
            if entry.path in replaced and view not in moved:
                blocks = turns.blocks_of(entry.path)
                moved[view] = self._new(entry.path, view.shape, view.dtype, blocks)
        for entry, view in views:
            if view in moved:
                entry.leaf = moved[view]
                self._repoint(entry, moved[view])
        for entry in self._entries:
            if isinstance(entry.leaf, np.ndarray) and entry.path in replaced:
                self._refill(entry, entry.leaf)
        sharers: dict[str, dict[View, str]] = {}
        for entry, view in views:
            sharers.setdefault(view.storage.key, {}).setdefault(view, entry.path)
        parted = [sharers[v.storage.key][v] for v in moved if len(sharers[v.storage.key]) > 1]
        note = f"No longer views into the memory of other tensors: {listed(parted, most=3)}."
        return [note] * bool(parted)

    def _repoint(self, entry: Entry, view: View) -> None:
        """Parameters and subclasses stay what they are, as only the innermost call changes."""
        call, new = entry.stored, pickled(view)
        while isinstance(call, Built) and not called(call).startswith("_rebuild_tensor"):
            if called(call).startswith("_rebuild_from_type"):
                call.args = (new.maker, call.args[1], _with_flag(new, call.args[2]), call.args[3])
                return
            call = (call.args or call.state)[0]
        if isinstance(call, Built):
            call.maker, call.args = new.maker, _with_flag(new, call.args)
        elif not self._is_plain:
            raise _refusal(self._file, entry, "it is a bare storage, and no tensor")

    def _refill(self, entry: Entry, old: np.ndarray[Any, Any]) -> None:
        blocks = partial(self._alterations.values, entry.path)
        flat = OutputTensor(entry.path, old.shape, old.dtype, blocks).flat_blocks(old.dtype)
        raw, call = b"".join(block.tobytes() for block in flat), entry.value
        entry.leaf = np.frombuffer(raw, old.dtype).reshape(old.shape)
        if called(call) == "_frombuffer":
            call.args = (bytearray(raw), *call.args[1:3], "C")
        else:
            call.state = (*call.state[:3], False, raw)

    def _plain(self, entry: Entry) -> Any:
        """The same tree, of nothing but tensors, dicts, lists, numbers and texts."""
        leaf, value = entry.leaf, entry.value
        if isinstance(leaf, np.ndarray):
            if leaf.dtype.name not in TYPES:
                return leaf.tolist()
            leaf = self._new(entry.path, leaf.shape, leaf.dtype.name, partial(list, [entry.leaf]))
            self._flattened["numpy.ndarray"] = None
        if isinstance(leaf, View):
            if called(entry.stored) == _PARAMETER.name:
                flag = entry.stored.args[1:2] == (True,)
                return Built(_PARAMETER, (pickled(leaf), flag, Built(ORDERED_DICT)))
            return pickled(leaf)
        if leaf is not None:
            raise _refusal(
                self._file, entry, "it is quantised or cannot be read, and so is not written"
            )
        if entry.members is None:
            if not isinstance(value, list):
                return _plain_scalar(value)
            return (tuple if isinstance(entry.stored, tuple) else list)(map(_plain_scalar, value))
        kept = [each for each in entry.members if not self._alterations.drops(each.path)]
        if isinstance(value, list | tuple):
            found = {each.key: self._plain(each) for each in kept}
            return type(value)(map(found.get, range(max(found, default=-1) + 1)))
        if entry.class_name:
            self._flattened[entry.class_name] = None
        pairs = [[_plain_key(each), self._plain(each)] for each in kept]
        if len({key for key, _ in pairs}) < len(pairs):
            pairs = [[paths.name(e.path), pair[1]] for e, pair in zip(kept, pairs, strict=True)]
        if entry.is_module or value.maker == ORDERED_DICT:
            return Built(ORDERED_DICT, pairs=pairs, state=_versions(value))
        return Built(pairs=pairs)


def _rearranging(file: Path, entries: list[Entry], how: Alterations) -> list[Callable[[], None]]:
    """What to do to the dicts and lists themselves, to drop and rename. It changes nothing yet."""
    drops, new_path = how.drops, how.new_path
    kept = [entry for entry in entries if not drops(entry.path)]
    dicts = {new_path(e.path): e.value.pairs for e in kept if is_dict(e.value)}
    acts: list[Callable[[], None]] = []
    fates: dict[tuple[int, int], tuple[Entry, tuple[int, str] | None]] = {}
    taken: dict[int, tuple[list[Any], set[int]]] = {}
    for group in kept:
        for entry in group.members or ():
            parent, path = new_path(group.path), new_path(entry.path)
            stays = path == paths.join(parent, entry.path[len(group.path) :].lstrip("/"))
            fate: tuple[int, str] | None = (0, "") if drops(entry.path) else None
            if not fate and not stays:
                ups = [*paths.lineage(path)[1:], paths.ROOT]
                home = next((up for up in ups if up == parent or up in dicts), None)
                is_own = home == parent and not isinstance(group.value, list)
                pairs = entry.holder if is_own else dicts.get(home or "")
                if home is None or pairs is None:
                    raise _refusal(file, entry, "only what lies in a dict can be renamed")
                key = path[len(home) :].lstrip("/")
                fate = (id(pairs), key)
                if entry.holder and pairs is entry.holder:
                    acts.append(partial(entry.holder[entry.place].__setitem__, 0, key))
                else:
                    acts.append(partial(pairs.append, [key, entry.stored]))
            if entry.holder is None:
                if fate:
                    raise _refusal(file, entry, "it is part of a tuple or of a module")
                continue
            other, same = fates.setdefault((id(entry.holder), entry.place), (entry, fate))
            if same != fate:
                raise _refusal(file, entry, f"it lies in one object with {other.path}")
            if fate and fate[0] != id(entry.holder):
                taken.setdefault(id(entry.holder), (entry.holder, set()))[1].add(entry.place)
    lists = {id(entry.value) for entry in kept if isinstance(entry.value, list)}
    return acts + [partial(_take, *each, id(each[0]) in lists) for each in taken.values()]


def _take(holder: list[Any], places: set[int], is_list: bool) -> None:
    for place in sorted(places, reverse=True):
        # What follows in a list keeps its position, and so its path.
        holder[place : place + 1] = [None] * (is_list and place < len(holder) - 1)


def _refusal(file: Path, entry: Entry, problem: str) -> RefusedError:
    advice = "Convert the file to safetensors first"
    return RefusedError(problem, file=file, path=entry.path, advice=advice)


def _require_places(file: Path, entries: list[Entry], how: Alterations) -> None:
    """Numbers and texts show as attributes, but have keys in the same dicts as the tensors."""
    kept: dict[str, Entry] = {}
    for entry in entries:
        if entry.path in how.renamed and how.drops(entry.path):
            problem = f"{entry.path} was moved out of a group that is being deleted"
            raise RefusedError(problem, file=file, advice="Save first, and then delete the group")
        path = how.new_path(entry.path)
        if not how.drops(entry.path) and kept.setdefault(path, entry) is not entry:
            problem = f"{path} is taken by a value, which is shown as an attribute"
            raise RefusedError(problem, file=file, advice="Choose another name")
    for entry in entries:
        if to := how.renamed.get(entry.path):
            home = next((kept[up] for up in paths.lineage(to)[1:] if up in kept), entries[0])
            holds = any(each is entry for each in home.members or ())
            if not (holds or is_dict(home.value)):
                raise _refusal(file, entry, f"{home.path} is no dict, and takes no new keys")


def _with_flag(new: Built, old: Sequence[Any]) -> tuple[Any, ...]:
    """The new arguments, with the old `requires_grad`."""
    return (*new.args[:4], len(old) > 4 and old[4] is True, *new.args[5:])


def _plain_scalar(value: Any) -> Any:
    if isinstance(value, Name):
        return value if value.module == "torch" and value.name in TYPES else str(value)
    if isinstance(value, complex):
        return Built(Name("builtins", "complex"), (value.real, value.imag))
    is_long = isinstance(value, int) and value.bit_length() > 2000
    return text_of(value) if is_long else "" if value == b"" else value


def _plain_key(entry: Entry) -> Any:
    is_plain = is_scalar(entry.key) and not isinstance(entry.key, Name)
    return _plain_scalar(entry.key) if is_plain else paths.name(entry.path)


def _versions(state_dict: Built) -> Built | None:
    """`load_state_dict` reads from these which layout each layer was saved in."""
    match state_dict.state:
        case Built(None, _, [["_metadata", Built(pairs=layers)]]) if is_dict(state_dict):
            pairs = [
                [name, Built(pairs=[["version", version]])]
                for name, facts in layers
                if isinstance(name, str) and is_dict(facts)
                for key, version in facts.pairs[:1]
                if key == "version" and isinstance(version, int)
            ]
            return Built(pairs=[["_metadata", Built(ORDERED_DICT, pairs=pairs)]])
    return None
