"""An ONNX model as a tree of its tensors, and as a graph."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path

from h5studio.core import regions
from h5studio.core.computation import Computation, Counterpart, Edge, GraphNode
from h5studio.core.records import Attribute, FileInfo, Roles, Trait
from h5studio.files.location import FileSpan
from h5studio.files.spans import DamageError, blaming
from h5studio.formats.onnx import roles
from h5studio.formats.onnx.graph import Contents, Operation, Scope
from h5studio.formats.onnx.shapes import Known, infer
from h5studio.formats.protobuf import Message
from h5studio.formats.tensor_tree import (
    GRAPH_LOST,
    MAX_RANK,
    Tensor,
    TensorSource,
    spoil_overlapping,
    text_attribute,
    total_size,
    unique_name,
    with_faults,
)

_TEXTS = {2: "producer_name", 3: "producer_version", 4: "domain", 6: "doc_string"}
_INPUTS, _OUTPUTS, _OTHERS = 11, 12, 13


class OnnxSource(TensorSource):
    def __init__(self, file: Path) -> None:
        self.span = FileSpan(file)
        with blaming(file):
            model = Message.of(self.span)
            self.contents = contents = Contents(file, model)
            sets = [f"{x.text(1) or 'ai.onnx'} {x.integer(2)}" for x in model.messages(8)]
            version = model.integer(1)
            if not sets and version > 2:
                raise DamageError("it names no operator set, which comes at the end of a model")
            self._roles, faults = roles.Roles(contents), _loose_ends(contents.main)
        files = (file, *contents.neighbours.spans)
        info = FileInfo(
            file,
            "onnx",
            "ONNX model",
            total_size(files),
            files,
            facts=(
                ("IR version", str(version)),
                ("Operator sets", ", ".join(sets)),
                ("Operations", f"{contents.operation_count:,}"),
            ),
            traits=Trait.MODEL | Trait.OPERATIONS | Trait.ONNX_RUNTIME,
            unconverted=(GRAPH_LOST,),
            not_averageable=self._obstacle(),
        )
        tensors = _apart([stored.tensor for stored in contents.stored])
        super().__init__(
            with_faults(info, faults),
            tensors,
            lambda: _attributes(model),
            ordered=True,
            computation=cache(self._wired),
        )
        self.paths = dict(zip(contents.stored, self.paths_of(tensors), strict=True))
        settings = (path for stored, path in self.paths.items() if stored not in self._roles.of)
        self._info = replace(self._info, roles=Roles(records=tuple(settings)))

    def _obstacle(self) -> str:
        if op := self._roles.quantized_by:
            return f"it is quantized ({op[:40]}), and each fold's integers have scales of their own"
        if lone := next((x for x in self._roles.of if x.address is None), None):
            return f"its weight {lone.tensor.name[:80]} is stored sparsely or as a list"
        return ""

    def counterparts(self) -> dict[str, Counterpart]:
        return self._counterparts

    @cached_property
    def _counterparts(self) -> dict[str, Counterpart]:
        named = self._roles.transposed.items()
        return {self.paths[x]: Counterpart((name,), is_transposed=True) for x, name in named}

    def _wired(self) -> Computation:
        main, nodes, taken = self.contents.main, list[GraphNode](), set[str]()
        edges: dict[str, Edge] = {}
        known: dict[str, Known] = {}
        constants = {}
        inputs = {k: v for k, v in main.described(_INPUTS).items() if k not in main.stored}
        for name, (kind, shape) in inputs.items():
            nodes.append(
                GraphNode(unique_name(name, taken), "Input", (), (shape,), input_type=kind)
            )
            edges[name], known[name] = (nodes[-1].name, 0), Known(shape)
        names = [unique_name(operation.name, taken) for operation in main.operations]
        for stored, path in self.paths.items():
            role = self._roles.of.get(stored, "")
            constants[stored] = unique_name(path, taken)
            shapes = (stored.tensor.shape,)
            nodes.append(
                GraphNode(constants[stored], "Constant", (), shapes, tensor=path, role=role)
            )
        for name, stored in main.stored.items():
            edges[name], known[name] = (constants[stored], 0), _known(stored.tensor)
        declared = main.described(_OTHERS) | main.described(_OUTPUTS)
        for name, operation in zip(names, main.operations, strict=True):
            edges |= {out: (name, at) for at, out in enumerate(operation.outputs) if out}
        for name, operation in zip(names, main.operations, strict=True):
            given = [known.get(x, Known()) if x else None for x in operation.inputs]
            found = infer(operation.op, given, operation.settings, len(operation.outputs))
            for at, output in enumerate(operation.outputs):
                own = found[at] if at < len(found) else Known()
                known[output] = _completed(own, declared.get(output, ("", None))[1])
            scopes = list(_inner_scopes(operation))
            seen = (x for scope in scopes for each in scope.operations for x in each.inputs)
            feeds = [edges[x] for x in (*operation.inputs, *dict.fromkeys(seen)) if x in edges]
            if function := self.contents.functions.get(operation.op):
                scopes.append(function)
            feeds += [(constants[x], 0) for scope in scopes for x in scope.stored.values()]
            outputs = tuple(known[output].shape for output in operation.outputs)
            nodes.append(GraphNode(name, operation.op, tuple(feeds), outputs, operation.settings))
        ends = (edges[name] for name in main.described(_OUTPUTS) if name in edges)
        return Computation(tuple(nodes), tuple(ends))


def _apart(tensors: list[Tensor]) -> list[Tensor]:
    """Tensors may share one range of external data, but not parts of it."""
    firsts: dict[object, Tensor] = {}
    claims = [
        x if firsts.setdefault(x.extents, x) is x else replace(x, extents=()) for x in tensors
    ]
    return spoil_overlapping(claims)


def _inner_scopes(operation: Operation) -> Iterator[Scope]:
    for scope in operation.inner:
        yield scope
        for inner in scope.operations:
            yield from _inner_scopes(inner)


def _loose_ends(main: Scope) -> list[str]:
    made = {"", *main.stored, *(name for each in main.operations for name in each.outputs)}
    loose = [(each, x) for each in main.operations for x in each.inputs if x not in made]
    inputs = {Message.of(payload).text(1) for payload in main.declared.get(_INPUTS, ())}
    return [
        f'The operation {each.name[:80]} takes "{name[:80]}", which nothing in the model gives.'
        for each, name in loose
        if name not in inputs
    ][:3]


def _known(tensor: Tensor) -> Known:
    shape, is_number = (
        tensor.shape,
        tensor.type and tensor.type.name in ("int64", "int32", "float32"),
    )
    if (
        tensor.read
        and is_number
        and shape is not None
        and len(shape) < 2
        and math.prod(shape) <= MAX_RANK
    ):
        return Known(shape, tensor.read(regions.whole(shape)).reshape(-1).tolist())
    return Known(shape)


def _completed(found: Known, declared: tuple[int | None, ...] | None) -> Known:
    if declared is None:
        return found
    if found.shape is not None and len(found.shape) == len(declared):
        declared = tuple(b if a is None else a for a, b in zip(declared, found.shape, strict=True))
    return replace(found, shape=declared)


def _attributes(model: Message) -> list[Attribute]:
    texts = {name: model.text(number) for number, name in _TEXTS.items() if model.payload(number)}
    texts |= {entry.text(1): entry.text(2) for entry in model.messages(14)}
    return [text_attribute(name, text) for name, text in texts.items()]
