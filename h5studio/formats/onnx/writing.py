"""Writing a copy of an ONNX model with other values. All else keeps its bytes."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import IO

from h5studio.core import progress
from h5studio.core.errors import ReadError, RefusedError
from h5studio.core.numpy_types import numpy_dtype
from h5studio.core.output_values import Alterations, OutputTensor, Turns
from h5studio.core.source import Source
from h5studio.core.text import encode
from h5studio.files.spans import blaming
from h5studio.formats.onnx import tensors
from h5studio.formats.onnx.source import OnnxSource
from h5studio.formats.protobuf import (
    Address,
    Message,
    Payload,
)
from h5studio.formats.protobuf_writing import Piece, delimited, rewritten, without
from h5studio.formats.writing import Writer, write_values

_PAGE = 4096  # external values start on one, so that they can be mapped
_VALUES = (tensors.FLOATS, tensors.INT32S, tensors.INT64S, tensors.DOUBLES, tensors.UINT64S)


class OnnxWriter(Writer):
    needs = "a graph"

    def can_copy(self, source: Source) -> bool:
        return isinstance(source, OnnxSource)

    def check_copy(self, source: Source, replaced: Sequence[str] = ()) -> None:
        assert isinstance(source, OnnxSource)
        wanted = set(replaced)
        for stored, path in source.paths.items():
            node = source.node(path)
            if node.problem and not node.is_undecodable:
                raise ReadError(node.problem, file=source.file, path=path)
            if path in wanted and (stored.address is None or node.stored_bytes != node.nbytes):
                raise RefusedError(
                    "it is sparse, packed or text, and cannot be given other values",
                    file=source.file,
                    path=path,
                    advice="Write safetensors or HDF5",
                )

    def outputs(self, source: Source, output: Path) -> tuple[Path, ...]:
        has_data = isinstance(source, OnnxSource) and source.contents.external
        return (output, output.with_name(f"{output.name}.data")) if has_data else (output,)

    def stage(
        self, source: Source, output: Path, add: Callable[[Path], Path], alterations: Alterations
    ) -> list[str]:
        assert isinstance(source, OnnxSource)
        self.check_copy(source, alterations.replaced)
        _, *beside = self.outputs(source, output)
        wanted, external = set(alterations.replaced), set(source.contents.external)
        new = {x.address: path for x, path in source.paths.items() if x.address and path in wanted}
        data: list[Piece] = []
        end, inside, outside = 0, Turns(alterations), Turns(alterations)

        def change(address: Address, payload: Payload) -> list[Piece]:
            nonlocal end
            values: Piece
            if address in new:
                node = source.dataset(new[address])
                blocks = (outside if address in external else inside).blocks_of(node.path)
                values = OutputTensor(
                    node.path, node.shape or (), numpy_dtype(node.dtype or ""), blocks
                )
                size = values.nbytes
            else:
                proto = Message.of(payload)
                size = tensors.tensor_of("", proto, source.contents.neighbours).stored_bytes or 0
                values = source.contents.neighbours.range_of(proto, size or None)[2]
                size = values.size
            rest: list[Piece] = [*without(payload, {*_VALUES, tensors.RAW, tensors.EXTERNAL})]
            if address not in external:
                return [*rest, *delimited(tensors.RAW, [values])]
            gap = -end % (_PAGE if size >= _PAGE else 64)
            data.extend([bytes(gap), values])
            place = {"location": beside[0].name, "offset": str(end + gap), "length": str(size)}
            end += gap + size
            return [*rest, *_entries(place)]

        with blaming(source.file):
            model = rewritten(source.span, {*new, *external}, change)
            # The model comes last, so that it never names data that is not in place yet.
            for file, pieces in (*((file, data) for file in beside), (output, model)):
                with open(add(file), "wb") as stream:
                    _write(stream, pieces)
        return [f"Its larger tensors are in {file.name}; keep the two together." for file in beside]


def _entries(place: dict[str, str]) -> Iterator[Piece]:
    for key, text in place.items():
        pair: list[Piece] = [*delimited(1, [encode(key)]), *delimited(2, [encode(text)])]
        yield from delimited(tensors.EXTERNAL, pair)


def _write(stream: IO[bytes], pieces: Sequence[Piece]) -> None:
    for piece in pieces:
        if isinstance(piece, OutputTensor):
            write_values(stream, piece, piece.dtype)
        else:
            for block in [piece] if isinstance(piece, bytes) else piece.blocks():
                stream.write(block)
                progress.advance(0)
